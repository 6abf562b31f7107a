"""A prediction in words and marks, as a reviewer reads it."""

import itertools
from collections.abc import Sequence
from typing import Any

from qe_ray.formats.columns import plain_name
from qe_ray.formats.results import Prediction
from qe_ray.review.scored import Scored
from qe_ray.text.words import offsets

# A stretch of text, and whether it is marked.
Stretch = tuple[str, bool]
OWN_COLUMNS = ("risk", "decision", "flags", "suspect", "hter", "critical", "da")


def _stretches(text: str, places: Sequence[tuple[int, int]]) -> list[Stretch]:
    marked = [False] * len(text)
    for start, end in places:
        marked[start:end] = [True] * (end - start)
    runs = itertools.groupby(zip(text, marked, strict=True), lambda both: both[1])
    return [("".join(character for character, _ in run), bad) for bad, run in runs]


def marked_mt(prediction: Prediction) -> list[Stretch]:
    flagged = [(flag.start or 0, flag.end or 0) for flag in prediction.flags or ()]
    return _stretches(prediction.mt, [(span.start, span.end) for span in prediction.spans or ()] + flagged)


def marked_source(prediction: Prediction) -> list[Stretch]:
    """Where words are missing from the MT, only the source can show which."""
    places = zip(offsets(prediction.src, prediction.src_tokens), prediction.src_tags or (), strict=False)
    return _stretches(prediction.src, [place for place, tag in places if tag == "BAD" and prediction.omissions])


def flags_in_words(prediction: Prediction) -> str:
    return prediction.error or "; ".join(f"{flag.kind}: {flag.message}" for flag in prediction.flags or ())


def suspects_in_words(prediction: Prediction) -> str:
    found = [f'"{span.text}"' for span in prediction.spans or ()]
    for offset in prediction.omissions or () if prediction.mt_tokens else ():
        before = " ".join(prediction.mt[:offset].split()[-2:])[-20:]
        found.append(f'something missing after "{before}"' if before else "something missing at the start")
    return ", ".join(found)


def decision(row: Scored, threshold: float | None) -> str | None:
    return None if threshold is None else "skip" if row.risk < threshold else "review"


def note(row: Scored, threshold: float | None) -> str:
    """One line."""
    verdict, suspects = decision(row, threshold), suspects_in_words(row.prediction)
    parts = [f"risk {row.risk:.2f}" + (f" ({verdict})" if verdict else ""), flags_in_words(row.prediction)]
    return " ".join("; ".join(filter(None, [*parts, suspects and f"suspect: {suspects}"])).split())


def review_table(rows: Sequence[Scored], threshold: float | None) -> list[dict[str, Any]]:
    """The user's columns, the id first, and then ours. All rows have the same keys."""
    theirs = sorted(dict.fromkeys(name for row in rows for name in row.row), key=lambda name: plain_name(name) != "id")
    titles = {name: f"input_{name}" if plain_name(name) in OWN_COLUMNS else name for name in theirs}
    ours = [
        {
            "risk": row.risk,
            "decision": decision(row, threshold),
            "flags": flags_in_words(row.prediction),
            "suspect": suspects_in_words(row.prediction),
        }
        | {name: getattr(row.prediction, name) for name in ("hter", "critical", "da")}
        for row in rows
    ]
    used = [name for name in OWN_COLUMNS if any(own[name] is not None for own in ours)]
    several = len({row.file for row in rows}) > 1 and not {"file", "sheet"} & set(theirs)
    return [
        {titles[name]: row.row.get(name) for name in theirs}
        | ({"file": row.file} if several else {})
        | {n: own[n] for n in used}
        for row, own in zip(rows, ours, strict=True)
    ]
