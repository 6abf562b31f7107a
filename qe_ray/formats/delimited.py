"""Rows of TSV and CSV files. Cells stay text."""

import csv
import itertools
import logging
import re
from collections.abc import Callable, Iterator, Sequence

from qe_ray.errors import InputError
from qe_ray.formats.lines import read_lines
from qe_ray.formats.rows import (
    NO_HEADER,
    TITLE_LINES,
    HeaderError,
    Known,
    Rows,
    Table,
    distinct_names,
    given_header,
)
from qe_ray.storage import Location

_DELIMITERS = "\t;,"
_QUOTED_CELL = re.compile(r'"(?:[^"]++|"")*+"')
# WMT21's files of critical errors have no header: id, source, MT, three ratings and their majority.
_CRITICAL_ERRORS_ROW = re.compile(r"\d+\t[^\t]*\t[^\t]*\t\[[\d, ]*\]\t(ERR|NOT)\s*")
log = logging.getLogger(__name__)
# Overlong text is refused by the readers' own limits, which name the line.
csv.field_size_limit(2**30)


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
    sniffer, sample = csv.Sniffer(), re.sub("[\"']", "", sample)
    sniffer.preferred = sorted(_DELIMITERS, key=lambda delimiter: -fit(sample.split(delimiter)))
    return sniffer.sniff(f"{sample}\n".replace("\n", "\t\n"), _DELIMITERS).delimiter


def _header_line(file: Location, top: Sequence[str], known: Known) -> tuple[int, str]:
    """How many lines stand above it, and its delimiter."""
    guesses = []
    for at, line in enumerate(top):
        delimiter = _delimiter(line, known)
        cells = next(csv.reader([line.replace("\r", " ")], delimiter=delimiter, skipinitialspace=True), [])
        guesses.append((known(cells), at, delimiter))
    # The header is the first line that names two known columns, or failing that, one.
    found, skipped, delimiter = max(guesses, key=lambda guess: min(guess[0], 2), default=(0, 0, ""))
    if not found:
        raise HeaderError(f"{file}, line 1: {NO_HEADER}")
    return skipped, delimiter


def _first_row(file: Location, top: Sequence[str], width: int) -> tuple[int, str]:
    """Like `_header_line`, for a table without one. Sentences are full of commas, so only a .csv is split at them."""
    skipped = int(bool(top) and top[0].startswith("sep="))
    if file.format != ".csv":
        return skipped, "\t"
    rows = [row for row in _QUOTED_CELL.sub("", "\n".join(top[skipped:])).split("\n") if row.strip()]
    # The last line may end within a quoted cell.
    rows = list(itertools.takewhile(lambda row: '"' not in row, rows)) or rows[:1]
    expected = len(rows) * (width - 1) + 1
    try:
        return skipped, _delimiter("\n".join(rows), lambda cells: (len(cells) > 1) + (len(cells) == expected))
    except csv.Error as error:
        raise InputError(f"{file}: its first lines do not each have {width} cells; quote those with commas") from error


def open_delimited(file: Location, encoding: str, tsv_quotes: str, known: Known, given: Sequence[str] | None) -> Table:
    top = list(itertools.islice(read_lines(file, encoding), TITLE_LINES))
    if top and not given and _CRITICAL_ERRORS_ROW.fullmatch(top[0]):
        return _critical_errors(file, encoding)
    skipped, delimiter = _first_row(file, top, len(given)) if given else _header_line(file, top, known)
    quoted = delimiter != "\t" or tsv_quotes == "spreadsheet"
    if not quoted and tsv_quotes == "auto" and (quoted := _spreadsheet_quoted(file, encoding)):
        log.info(f"{file}: reading quote marks as a spreadsheet's (--tsv-quotes text keeps them)")

    # A space after each separator is a typist's habit if the header has it too, and else part of the text.
    spaced = not given and delimiter != "\t" and f"{delimiter} " in top[skipped]

    def lines() -> Iterator[tuple[int, list[str]]]:
        below_title = itertools.islice(read_lines(file, encoding, keep_ends=True), skipped, None)
        return _cells(below_title, delimiter, quoted, spaced, str(file), skipped + 1)

    names, where = [cell.strip() for cell in next(lines(), (0, []))[1]], f"{file}, line {skipped + 1}"
    while names and not names[-1]:
        names.pop()
    header = given_header(given, names, known, where) if given else distinct_names(names, known, where)
    # Editors trim the tabs at the end of a line. That is harmless only for columns that we do not read.
    needed = max((at for at, name in enumerate(header, 1) if known([name])), default=0)

    def rows() -> Rows:
        blank, warned_of_short = 0, False
        for number, cells in itertools.islice(lines(), 0 if given else 1, None):
            if not any(cell.strip() for cell in cells):
                blank = blank or number
                continue
            if len(cells) < needed or any(cell.strip() for cell in cells[len(header) :]):
                cause = f"a cell that holds {delimiter!r} or a line break must be quoted"
                cause += "" if quoted else ", and then needs --tsv-quotes spreadsheet"
                cause += "; --columns must list every column, with _ for one to pass over" if given else ""
                raise InputError(f"{file}, line {number}: {len(cells)} cells under {len(header)} columns; {cause}")
            if len(cells) < len(header) and not warned_of_short:
                log.warning(f"{file}, line {number}: cells missing at the end count as empty, here and below")
                warned_of_short = True
            cells += [""] * (len(header) - len(cells))
            if not given and [cell.strip(' "\ufeff') for cell in cells[: len(names)]] == names:
                raise InputError(f"{file}, line {number}: the header is repeated here; remove this line")
            if blank > 0:
                log.warning(f"{file}, line {blank}: blank rows are skipped, here and below")
                blank = -1
            yield number, dict(zip(header, cells, strict=False))

    return Table(header, rows)
