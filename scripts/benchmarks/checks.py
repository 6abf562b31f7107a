"""How often the exact checks flag a project's own gettext catalogues, and how fast they are.

python -m scripts.benchmarks.checks FOLDER [--locales de,fr] [--show]
"""

import argparse
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from qe_ray.cli.printing import print_table
from qe_ray.data.segment import Segment
from qe_ray.data.split import ReadOptions, Split
from qe_ray.formats.jobs.catalogue import Catalogue
from qe_ray.storage import Location
from qe_ray.text.checks import check

LOCALES = "ar,de,es,fr,he,ja,pl,ru,tr,zh_Hans"


def translations(folder: Path, locale: str) -> Iterator[Segment]:
    """Without fuzzy entries, which are guesses that no translator has accepted."""
    for file in sorted(folder.glob(f"**/{locale}/LC_MESSAGES/*.po")):
        entries = (entry for entry in Catalogue(Location.of(file)).entries if "fuzzy" in entry.flags)
        fuzzy = {line for entry in entries for line in entry.lines.values()}
        yield from (row for row in Split(str(file), ReadOptions()).segments() if row.line not in fuzzy)


def measured(rows: Sequence[Segment], show: bool) -> list[str]:
    start = time.process_time()
    found = [check(row.src, row.mt, row.pair, row.context) for row in rows]
    seconds = time.process_time() - start
    flagged = [(row, flags) for row, flags in zip(rows, found, strict=True) if flags]
    for row, flags in flagged if show else ():
        print(row.pair, [flag.message for flag in flags], repr(row.src), repr(row.mt), sep=" | ")
    kinds = Counter(flags[0].kind for _, flags in flagged)
    listed = ", ".join(f"{kind} {count}" for kind, count in kinds.most_common())
    return [f"{len(rows):,}", str(len(flagged)), f"{len(flagged) / len(rows):.2%}", listed, f"{seconds:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds LOCALE/LC_MESSAGES/*.po at any depth, as a wheel unpacked may")
    parser.add_argument("--locales", default=LOCALES)
    parser.add_argument("--show", action="store_true", help="print each flagged row")
    given = parser.parse_args()
    sets = {locale: list(translations(given.folder, locale)) for locale in given.locales.split(",")}
    if lacking := [locale for locale, rows in sets.items() if not rows]:
        parser.error(f"{given.folder} has no translations for {', '.join(lacking)}")
    lines = [[locale, *measured(rows, given.show)] for locale, rows in sets.items()]
    print_table([["", "rows", "flagged", "share", "first flag", "CPU s"], *lines])


if __name__ == "__main__":
    main()
