"""One source should have one translation throughout a job."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable

from qe_ray.text.context import RowContext
from qe_ray.text.flags import Flag, shortened


def _plain(text: str) -> str:
    return unicodedata.normalize("NFC", " ".join(text.split()))


def inconsistent(rows: Iterable[tuple[str, str, str | None, RowContext | None]]) -> list[Flag | None]:
    """For each of a job's rows, given as `check` takes them, a flag if another translates its source differently."""
    translations: dict[Hashable, Counter[str]] = defaultdict(Counter)
    keyed: list[tuple[Hashable, str]] = []
    for src, mt, pair, given in rows:
        context = given or RowContext()
        # Plural forms must differ, and another note may ask for another meaning.
        compared = src.strip() and mt.strip() and not context.other_source
        key = (_plain(src), context.tags(pair), context.note) if compared else None
        keyed.append((key, _plain(mt)))
        if compared:
            translations[key][_plain(mt)] += 1
    commonest = {key: [mt for mt, _ in own.most_common(2)] for key, own in translations.items() if len(own) > 1}
    others = (next((other for other in commonest.get(key, ()) if other != mt), None) for key, mt in keyed)
    return [Flag("inconsistent", f"the same source is also “{shortened(mt)}”") if mt else None for mt in others]
