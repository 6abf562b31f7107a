"""Error spans as labels: character ranges with a severity, from one rater or several."""

import json
from collections.abc import Mapping
from typing import Any, TypedDict

from qe_ray.errors import CellError

SEVERITIES = ("minor", "major")
# WMT's span tasks score a critical error as a major one.
_ALSO = {"critical": "major"}


class ErrorSpan(TypedDict):
    """`text[start:end]`. An empty span stands for something missing at that place."""

    start: int
    end: int
    severity: str
    rater: str


def _span(name: str, given: Any, length: int | None) -> ErrorSpan:
    if not isinstance(given, Mapping) or not {"start", "end", "severity"} <= given.keys():
        raise CellError(name, f"{name} must be a list of {{start, end, severity}}, but holds {given!r:.60}")
    start, end, severity = given["start"], given["end"], str(given["severity"]).strip().lower()
    whole = all(type(offset) in (int, float) and offset % 1 == 0 for offset in (start, end))
    if not whole or not 0 <= start <= end <= (end if length is None else length):
        limit = "" if length is None else f" of {length} characters"
        raise CellError(name, f"{name}: {start!r} to {end!r} is no span in a text{limit}; the end is exclusive")
    if (severity := _ALSO.get(severity, severity)) not in SEVERITIES:
        raise CellError(name, f"{name}: the severity {given['severity']!r:.40} is neither {' nor '.join(SEVERITIES)}")
    rater = given.get("rater")
    return ErrorSpan(start=int(start), end=int(end), severity=severity, rater="" if rater is None else str(rater))


def parse_spans(name: str, value: Any, length: int | None = None) -> list[ErrorSpan]:
    """From a list, or its JSON in a cell. `length` is that of the text that they mark."""
    try:
        spans = json.loads(value) if isinstance(value, str) else value
    except (ValueError, RecursionError) as error:
        raise CellError(name, f"{name} {value!r:.40} is not a JSON list; write [] for no error") from error
    if not isinstance(spans, list):
        raise CellError(name, f"{name} must be a list of {{start, end, severity}}, not {value!r:.40}")
    return [_span(name, span, length) for span in spans]
