"""WMT25's tables: a row for each paragraph and system, with its line breaks escaped."""

import re
from collections.abc import Iterable
from typing import Any

from qe_ray.formats.columns import plain_name
from qe_ray.formats.shared_tasks.common import as_errors, converted, listed_marks, plain_table
from qe_ray.formats.tables import Table
from qe_ray.metrics.spans import Mark
from qe_ray.storage import Location

KEYS = ("doc_id", "segment_id", "source_lang", "target_lang", "set_id", "system_id", "domain_name", "method")
# It is carried into the predictions, since offsets in the task's files count its escapes.
WRITTEN_MT = "hypothesis_segment"
SCORE, SPAN_COLUMNS = "overall", ("start_indices", "end_indices", "error_types")
RECOGNISED_BY = {"segment_id", "source_segment", WRITTEN_MT}
# Task 1 has the spaces, and task 2 does not.
_LINE_BREAK = re.compile(r" \\n |\\n")


def unescaped(written: str) -> str:
    return _LINE_BREAK.sub("\n", written)


def marks_as_written(marks: Iterable[Mark], written: str) -> list[Mark]:
    """From offsets into the unescaped text."""
    breaks = [found.span() for found in _LINE_BREAK.finditer(written)]

    def moved(offset: int) -> int:
        for start, end in breaks:
            if start < offset:
                offset += end - start - 1
        return offset

    return [Mark(moved(start), moved(end), severity) for start, end, severity in marks]


def marks_unescaped(marks: Iterable[Mark], written: str) -> list[Mark]:
    """From offsets into the text as written. A span that has part of an escape gets its line break."""
    breaks = [found.span() for found in _LINE_BREAK.finditer(written)]

    def moved(offset: int, is_end: bool) -> int:
        before = [(start, end) for start, end in breaks if start < offset]
        lost = sum(min(end, offset) - start - (is_end or end <= offset) for start, end in before)
        return offset - lost

    return [Mark(moved(start, False), moved(end, start < end), severity) for start, end, severity in marks]


def open_input(file: Location, encoding: str) -> Table:
    table = plain_table(file, encoding, {*RECOGNISED_BY, *KEYS})
    names = list(map(plain_name, table.header))
    has_spans, has_score = set(SPAN_COLUMNS) <= set(names), SCORE in names and "da" not in names
    others = [name for name in names if name not in ("source_segment", "src", "mt", "errors", *SPAN_COLUMNS)]

    def convert(row: dict[str, Any]) -> list[dict[str, Any]]:
        written = row[WRITTEN_MT]
        made = {name: row[name] for name in others}
        made |= {"src": unescaped(row["source_segment"]), "mt": unescaped(written)}
        if has_spans:
            marks = listed_marks(row, SPAN_COLUMNS)
            made["errors"] = as_errors(marks and marks_unescaped(marks, written), made["mt"])
        if has_score:
            made["da"] = None if row[SCORE] == "NaN" else row[SCORE]
        return [made]

    header = [*others, "src", "mt", *["errors"] * has_spans, *["da"] * has_score]
    return Table(header, converted(file, table.rows, convert), raw=True, resolved=True)
