"""What every reader gives: a header, and rows with their lines."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from qe_ray.errors import InputError
from qe_ray.storage import Location

TITLE_LINES = 10
NO_HEADER = (
    "no header names the columns (src and mt, source and translation, or languages such as en and de); "
    "map yours with --columns src=COLUMN,mt=COLUMN or, if there is none, list the columns: --columns src,mt"
)
# The cell in which a reader says what finds a row in a later version of its file. No column can have this name.
KEY = "\0key"
MAX_COLUMNS, MAX_NESTING = 2000, 32
_PASSED_OVER = "\0column "

Rows = Iterator[tuple[int, dict[str, Any]]]
# Counts the expected columns among some names, which tells a header from a title above it.
Known = Callable[[Sequence[str]], int]


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: Callable[[], Rows]
    schema: pa.Schema | None = None
    # Whether its format implies text that is not tokenised.
    raw: bool = False
    # What a row's number counts.
    place: str = "line"
    # Whether its columns have our names already, so that --columns no longer applies.
    resolved: bool = False
    # By reason, what the file holds beside its rows. It is complete once they have all been read.
    left_alone: Counter[str] = field(default_factory=Counter)
    # For a job file: from a note for each row to the file's content.
    annotated: Callable[[Sequence[str]], bytes] | None = None
    # For a job file: the translated units that are left alone as locked.
    locked_rows: Callable[[], Rows] | None = None
    # The file that holds the sources, if another does.
    source_file: Location | None = None


class HeaderError(InputError):
    pass


def check_width(columns: int, where: object) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"{where}: {columns:,} columns, past the limit of {MAX_COLUMNS:,}")


def distinct_names(names: Sequence[str], known: Known, where: str) -> list[str]:
    """A column without a name, or with an earlier one's, is told apart by its number."""
    check_width(len(names), where)
    header: dict[str, None] = {}
    for at, name in enumerate(names, 1):
        if name in header and known([name]):
            raise InputError(f"{where}: two columns are named {name!r}")
        while not name or name in header:
            name = f"{name or 'column'}_{at}"
        header[name] = None
    return list(header)


def given_header(names: Sequence[str], first_row: Sequence[str], known: Known, where: str) -> list[str]:
    """For a table that has none. A column called `_` is passed over."""
    if known(first_row) >= 2 and known(first_row) >= known(names):
        raise InputError(f"{where}: this row is a header, so --columns need not list the columns; leave that out")
    return distinct_names(
        [f"{_PASSED_OVER}{at}" if name == "_" else name for at, name in enumerate(names)], known, where
    )


def without_passed_over(table: Table) -> Table:
    header, rows = [name for name in table.header if not name.startswith(_PASSED_OVER)], table.rows
    return replace(table, header=header, rows=lambda: ((n, {name: row[name] for name in header}) for n, row in rows()))
