"""Rows as JSON Lines, and the side of the split on which each stands."""

import json
import re
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

Row = dict[str, Any]
Span = tuple[int, int]
TRAIN, DEV, TEST = "train", "dev", "test"
PENALTIES = {"minor": 1, "major": 5}
UNSPACED = frozenset(["zh", "ja", "th"])


def read_rows(file: Path) -> list[Row]:
    with file.open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def write_rows(file: Path, rows: Iterable[Row]) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    unfinished = file.with_suffix(".part")
    unfinished.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), "utf-8")
    unfinished.replace(file)


def cached(file: Path, make: Callable[..., Iterable[Row]], *arguments: Any) -> list[Row]:
    if not file.is_file():
        write_rows(file, make(*arguments))
    return read_rows(file)


def key_of(text: str) -> str:
    """The same for one sentence in any data set, however it is cased, spaced or punctuated there."""
    return re.sub(r"[\W_]+", "", text.casefold())


def percentile_of(text: str) -> int:
    return zlib.crc32(key_of(text).encode()) % 100


def side_of(text: str, dev: int = 3, test: int = 5) -> str:
    """`dev` and `test` are percentages."""
    percentile = percentile_of(text)
    return DEV if percentile < dev else TEST if percentile < dev + test else TRAIN


def span_row(
    pair: str, src: str, mt: str, errors: Iterable[Span] = (), omitted: Iterable[Span] = (), severity: str = "major"
) -> Row:
    """With no error, or with one, which may lie in several places."""
    marked = {
        name: [{"start": start, "end": end, "severity": severity} for start, end in spans]
        for name, spans in (("errors", errors), ("source_errors", omitted))
    }
    penalty = PENALTIES[severity] if any(marked.values()) else 0
    return {"lp": pair, "src": src, "mt": mt, **marked, "raters": 1, "mqm": -penalty}


def major_share(row: Row) -> float:
    """Of its raters, the share who marked a major error."""
    spans = [*row["errors"], *row["source_errors"]]
    return len({span.get("rater") for span in spans if span["severity"] == "major"}) / int(row["raters"])


def by_source(rows: Iterable[Row]) -> list[list[Row]]:
    groups: dict[tuple[str, str], list[Row]] = {}
    for row in rows:
        groups.setdefault((row["lp"], row["src"]), []).append(row)
    return list(groups.values())


def keys_of(row: Row) -> set[str]:
    """Of the texts by which a row could give away another: its source, and its MT where that is English."""
    return {key_of(row[name]) for name in (("src", "mt") if row["lp"].endswith("-en") else ("src",))} - {""}
