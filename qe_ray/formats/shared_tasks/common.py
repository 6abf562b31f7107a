"""What the shared tasks' files have in common, such as spans as three lists between spaces."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from qe_ray.errors import CellError, InputError
from qe_ray.formats.cells import parse_number
from qe_ray.formats.columns import plain_name
from qe_ray.formats.spans import parse_spans
from qe_ray.formats.tables import Rows, Table, open_table
from qe_ray.metrics.spans import Mark
from qe_ray.storage import Location

NO_ERROR, MISSING = "no-error", "missing"
_UNSCORED = (NO_ERROR, "undecided")


def plain_table(file: Location, encoding: str, expected: Collection[str]) -> Table:
    return open_table(file, encoding, "auto", lambda names: sum(plain_name(name) in expected for name in names))


def converted(
    file: Location, rows: Callable[[], Rows], convert: Callable[[dict[str, Any]], Sequence[dict[str, Any]]]
) -> Callable[[], Rows]:
    """Each of the file's rows as the rows that `convert` makes of it, with the line of any fault."""

    def new_rows() -> Rows:
        for line, row in rows():
            try:
                made = convert({plain_name(name): value for name, value in row.items()})
            except CellError as error:
                raise InputError(f"{file}, line {line}: {error}") from error
            yield from ((line, one) for one in made)

    return new_rows


def parse_marks(spans: Any) -> list[Mark]:
    """From a list of {start, end, severity}."""
    return [Mark(span["start"], span["end"], span["severity"]) for span in parse_spans("errors", spans)]


def parse_span_lists(starts: str, ends: str, severities: str) -> list[Mark]:
    """Without what the organisers' scorers pass over: omissions, and spans that end before they start."""
    lists = starts.split(), ends.split(), severities.lower().split()
    if len(set(map(len, lists))) > 1:
        raise CellError("errors", "has {} starts, {} ends and {} severities".format(*map(len, lists)))
    spans = []
    for start, end, severity in zip(*lists, strict=True):
        if severity in _UNSCORED or MISSING in (start, end):
            continue
        first, last = (parse_number("errors", offset, "the offset") for offset in (start, end))
        if first != -1 and first <= last:
            spans.append({"start": first, "end": last, "severity": severity})
    return parse_marks(spans)


def span_lists(marks: Sequence[Sequence[object]]) -> list[str]:
    """The starts, the ends and the severities."""
    return [" ".join(map(str, column)) for column in zip(*marks or [(-1, -1, NO_ERROR)], strict=True)]


def listed_marks(row: Mapping[str, str], columns: Sequence[str]) -> list[Mark] | None:
    """Blank cells are no label."""
    cells = [row[name] for name in columns]
    return parse_span_lists(*cells) if "".join(cells).strip() else None


def as_errors(marks: Sequence[Mark] | None, text: str) -> list[dict[str, Any]] | None:
    """For the `errors` column. Some of the real spans end past their text."""
    if marks is None:
        return None
    return [mark._replace(end=min(mark.end, len(text)))._asdict() for mark in marks if mark.start <= len(text)]
