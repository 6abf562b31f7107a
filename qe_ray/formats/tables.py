"""Rows of TSV, CSV, JSON Lines and Parquet files. Cells of the text formats stay text."""

import csv
import itertools
import json
import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from qe_ray.errors import InputError
from qe_ray.formats.lines import read_lines
from qe_ray.storage import Location

SUFFIXES = (".tsv", ".csv", ".jsonl", ".parquet")
TITLE_LINES = 10
NO_HEADER = (
    "no header names the columns (src and mt, source and translation, or languages such as en and de); "
    "add one, or map yours with --columns src=COLUMN,mt=COLUMN"
)
MAX_COLUMNS, MAX_NESTING = 2000, 32
_DELIMITERS = "\t,;"
_QUOTED_CELL = re.compile(r'"(?:[^"]|"")*"')
# WMT21's files of critical errors have no header: id, source, MT, three ratings and their majority.
_CRITICAL_ERRORS_ROW = re.compile(r"\d+\t[^\t]*\t[^\t]*\t\[[\d, ]*\]\t(ERR|NOT)\s*")
log = logging.getLogger(__name__)
# Overlong text is refused by the readers' own limits, which name the line.
csv.field_size_limit(2**30)

Rows = Iterator[tuple[int, dict[str, Any]]]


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
    # By reason, what the file holds beside its rows.
    left_alone: Counter[str] = field(default_factory=Counter)
    # For a job file: from a note for each row to the file's content.
    annotated: Callable[[Sequence[str]], bytes] | None = None


class HeaderError(InputError):
    pass


def _spreadsheet_quoted(file: Location, encoding: str) -> bool:
    """A TSV is plain, since real sentences start with a quote mark, unless its quote marks prove otherwise."""
    doubled, enclosed, all_enclosed = False, 0, False
    for number, line in enumerate(read_lines(file, encoding), 1):
        if '"' not in line:
            continue
        cells = line.split("\t")
        all_enclosed |= number <= TITLE_LINES and len(cells) > 1 and all(re.fullmatch(r'"\w+"', c) for c in cells)
        for cell in (cell for cell in cells if '"' in cell):
            if not _QUOTED_CELL.fullmatch(cell):
                return all_enclosed or doubled
            doubled |= '""' in cell[1:-1]
            # Tokenised text has a space after its opening quote mark, and no spreadsheet adds one.
            enclosed = enclosed or (0 if cell.startswith('" ') else number)
    if enclosed and not (doubled or all_enclosed):
        log.warning(
            f"{file}, line {enclosed}: a cell is enclosed in quote marks, which are kept as text; "
            "if a spreadsheet added them, pass --tsv-quotes spreadsheet"
        )
    return doubled or all_enclosed


def _cells(
    lines: Iterator[str], delimiter: str, quoted: bool, spaced: bool, where: str, start: int
) -> Iterator[tuple[int, list[str]]]:
    if not quoted:
        yield from enumerate((line.rstrip("\r\n").split(delimiter) for line in lines), start)
        return
    reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=spaced)
    number = start
    try:
        for cells in reader:
            yield number, cells
            number = start + reader.line_num
    except csv.Error as error:
        advice = 'enclose the cell in quote marks and write each " inside it as ""'
        advice += ", or pass --tsv-quotes text" if delimiter == "\t" else ""
        raise InputError(f"{where}, line {number}: broken quoting ({error}); {advice}") from error


def _check_width(columns: int, where: object) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"{where}: {columns:,} columns, past the limit of {MAX_COLUMNS:,}")


def distinct_names(names: Sequence[str], known: Callable[[Sequence[str]], int], where: str) -> list[str]:
    """A column without a name, or with an earlier one's, is told apart by its number."""
    _check_width(len(names), where)
    header: dict[str, None] = {}
    for at, name in enumerate(names, 1):
        if name in header and known([name]):
            raise InputError(f"{where}: two columns are named {name!r}")
        while not name or name in header:
            name = f"{name or 'column'}_{at}"
        header[name] = None
    return list(header)


def _nesting(value: Any) -> int:
    level, depth = [value], 0
    while level := [v for v in level if isinstance(v, dict | list)]:
        level, depth = [inner for v in level for inner in (v.values() if isinstance(v, dict) else v)], depth + 1
    return depth


def _too_deep(file: Location, line: int) -> InputError:
    return InputError(f"{file}, line {line}: nested past the limit of {MAX_NESTING} levels")


def _critical_errors(file: Location, encoding: str) -> Table:
    header = ["segment", "src", "mt", "ratings", "critical"]

    def rows() -> Rows:
        for number, line in enumerate(read_lines(file, encoding), 1):
            if len(cells := line.split("\t")) == len(header):
                yield number, dict(zip(header, cells, strict=True))
            elif line.strip():
                raise InputError(f"{file}, line {number}: {len(cells)} cells, but the first line has {len(header)}")

    return Table(header, rows)


def _delimiter(sample: str, fit: Callable[[Sequence[str]], int]) -> str:
    """Where several would do, `fit` says how good the cells are that each gives."""
    # The sniffer would take an apostrophe for quoting. A lone column has no delimiter to find, hence the tab.
    sniffer, sample = csv.Sniffer(), re.sub("[\"']", "", sample) + "\t"
    sniffer.preferred = sorted(_DELIMITERS, key=lambda delimiter: -fit(sample.split(delimiter)))
    return sniffer.sniff(sample, _DELIMITERS).delimiter


def _delimited(file: Location, encoding: str, tsv_quotes: str, known: Callable[[Sequence[str]], int]) -> Table:
    top = list(itertools.islice(read_lines(file, encoding), TITLE_LINES))
    if top and _CRITICAL_ERRORS_ROW.fullmatch(top[0]):
        return _critical_errors(file, encoding)
    guesses = []
    for at, line in enumerate(top):
        delimiter = _delimiter(line, known)
        cells = next(csv.reader([line.replace("\r", " ")], delimiter=delimiter, skipinitialspace=True), [])
        guesses.append((known(cells), at, delimiter))
    # The header is the first line that names two known columns, or failing that, one.
    found, skipped, delimiter = max(guesses, key=lambda guess: min(guess[0], 2), default=(0, 0, ""))
    if not found:
        raise HeaderError(f"{file}, line 1: {NO_HEADER}")
    quoted = delimiter != "\t" or tsv_quotes == "spreadsheet"
    if not quoted and tsv_quotes == "auto" and (quoted := _spreadsheet_quoted(file, encoding)):
        log.info(f"{file}: reading quote marks as a spreadsheet's (--tsv-quotes text keeps them)")

    # A space after each separator is a typist's habit if the header has it too, and else part of the text.
    spaced = delimiter != "\t" and f"{delimiter} " in top[skipped]

    def lines() -> Iterator[tuple[int, list[str]]]:
        below_title = itertools.islice(read_lines(file, encoding, keep_ends=True), skipped, None)
        return _cells(below_title, delimiter, quoted, spaced, str(file), skipped + 1)

    names = [cell.strip() for cell in next(lines())[1]]
    while not names[-1]:
        names.pop()
    header = distinct_names(names, known, f"{file}, line {skipped + 1}")
    # Editors trim the tabs at the end of a line. That is harmless only for columns that we do not read.
    needed = max(at for at, name in enumerate(header, 1) if known([name]))

    def rows() -> Rows:
        blank, warned_of_short = 0, False
        for number, cells in itertools.islice(lines(), 1, None):
            if not any(cell.strip() for cell in cells):
                blank = blank or number
                continue
            if len(cells) < needed or any(cell.strip() for cell in cells[len(header) :]):
                cause = f"a cell that holds {delimiter!r} or a line break must be quoted"
                cause += "" if quoted else ", and then needs --tsv-quotes spreadsheet"
                raise InputError(f"{file}, line {number}: {len(cells)} cells under {len(header)} columns; {cause}")
            if len(cells) < len(header) and not warned_of_short:
                log.warning(f"{file}, line {number}: cells missing at the end count as empty, here and below")
                warned_of_short = True
            cells += [""] * (len(header) - len(cells))
            if [cell.strip(' "\ufeff') for cell in cells[: len(names)]] == names:
                raise InputError(f"{file}, line {number}: the header is repeated here; remove this line")
            if blank > 0:
                log.warning(f"{file}, line {blank}: blank rows are skipped, here and below")
                blank = -1
            yield number, dict(zip(header, cells, strict=False))

    return Table(header, rows)


def _json_lines(file: Location, encoding: str) -> Table:
    def rows() -> Rows:
        for number, line in enumerate(read_lines(file, encoding), 1):
            if not line.strip():
                continue
            try:
                row = json.loads(line)
            except json.JSONDecodeError as error:
                raise InputError(f"{file}, line {number}: not valid JSON ({error.msg}); one object a line") from error
            except ValueError as error:
                raise InputError(f"{file}, line {number}: a number has too many digits") from error
            except RecursionError as error:
                raise _too_deep(file, number) from error
            if line.count("[") + line.count("{") > MAX_NESTING and _nesting(row) > MAX_NESTING:
                raise _too_deep(file, number)
            if not isinstance(row, dict):
                raise InputError(f"{file}, line {number}: expected one JSON object a line")
            yield number, row

    header: dict[str, None] = {}
    for number, row in rows():
        header |= dict.fromkeys(row)
        _check_width(len(header), f"{file}, line {number}")
    return Table(list(header), rows)


def _parquet(file: Location) -> Table:
    import pyarrow.parquet as pq

    @contextmanager
    def naming_damage() -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            raise InputError(f"{file}: damaged, or not a Parquet file ({error})") from error

    def rows() -> Rows:
        with naming_damage():
            batches = pq.ParquetFile(file.open(), pre_buffer=False, buffer_size=2**20).iter_batches(1024)
            yield from enumerate((row for batch in batches for row in batch.to_pylist()), 1)

    with naming_damage():
        schema = pq.read_schema(file.open())
    _check_width(len(schema), file)
    return Table(schema.names, rows, schema, place="row")


def open_table(file: Location, encoding: str, tsv_quotes: str, known: Callable[[Sequence[str]], int]) -> Table:
    """`known` counts the expected columns among some names, which tells a header from a title above it."""
    if file.suffix == ".parquet":
        return _parquet(file)
    return _json_lines(file, encoding) if file.format == ".jsonl" else _delimited(file, encoding, tsv_quotes, known)
