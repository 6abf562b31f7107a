"""Excel workbooks as tables."""

import datetime
import io
import logging
import re
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterator, Sequence
from decimal import ROUND_HALF_UP, Decimal, localcontext
from typing import Any, NamedTuple

from qe_ray.errors import InputError
from qe_ray.formats.columns import candidates
from qe_ray.formats.jobs.units import content_of
from qe_ray.formats.rows import (
    NO_HEADER,
    TITLE_LINES,
    HeaderError,
    Known,
    Rows,
    Table,
    distinct_names,
    given_header,
    without_passed_over,
)
from qe_ray.storage import Location
from qe_ray.tasks import SENTENCE_TASKS

MAX_UNPACKED_BYTES, MAX_CELLS = 500 * 10**6, 10**7
SHEET = "sheet"
# Digits, with what stands before and after them. Fractions, exponents and patterns such as 000-000 do not fit.
_AFFIX = r"""((?:"[^"]*+"|\[[^\]]*+\]|[\\_*].|[^0#?"\[\\_*@/A-Za-z.,])*+)"""
_NUMBER_FORMAT = re.compile(rf"{_AFFIX}([0#,]*0)(?:\.(0{{1,30}})#*)?{_AFFIX}")
# Quoted text, an escaped character and a currency are shown. Colours and padding are not.
_LITERAL = re.compile(r'"([^"]*)"|\\(.)|\[\$([^\]-]*)[^\]]*\]|\[[^\]]*\]|[_*].')
# Excel escapes nothing else, and openpyxl has already dropped what protects a text that only looks like an escape.
_CONTROL_CHARACTER = re.compile(r"_x(00[01][0-9A-Fa-f])_")
log = logging.getLogger(__name__)


class _Cell(NamedTuple):
    shown: str
    stored: str


def _shown_number(value: float, number_format: str) -> str:
    """With the per cent sign, unit, currency or leading zeros that its format adds, since a translation has them."""
    plain, first = f"{value:.15g}", number_format.partition(";")[0]
    parts = _NUMBER_FORMAT.fullmatch(first)
    if not parts:
        return plain
    before, after = (_LITERAL.sub(lambda found: "".join(filter(None, found.groups())), parts[side]) for side in (1, 4))
    digits, decimals = parts[2].count("0"), len(parts[3] or "")
    if not (before + after).strip() and digits < 2:
        return plain
    exact = Decimal(plain) * (100 if "%" in _LITERAL.sub("", first) else 1)
    with localcontext(rounding=ROUND_HALF_UP):
        number = f"{abs(exact):0{digits + bool(decimals) + decimals}.{decimals}f}"
    return f"{'-' if value < 0 else ''}{before}{number}{after}".strip()


def _cell(cell: Any) -> _Cell:
    value = cell.value
    if isinstance(value, int | float) and not isinstance(value, bool):
        stored = f"{value:.15g}" if isinstance(value, float) else str(value)
        return _Cell(stored if cell.number_format == "General" else _shown_number(value, cell.number_format), stored)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    text = _CONTROL_CHARACTER.sub(lambda found: chr(int(found[1], 16)), "" if value is None else str(value))
    return _Cell(text, text)


def _sheets(file: Location) -> Iterator[tuple[str, bool, list[list[_Cell]]]]:
    """Each one's title, whether it is hidden, and its rows. Formulas give the values that Excel last saved for them."""
    import openpyxl

    content, cells = io.BytesIO(content_of(file)), 0
    try:
        if sum(member.file_size for member in zipfile.ZipFile(content).infolist()) > MAX_UNPACKED_BYTES:
            raise InputError(f"{file}: unpacks to more than the limit of {MAX_UNPACKED_BYTES // 10**6} MB; split it")
        # It warns of each feature that it would lose in saving.
        with warnings.catch_warnings(action="ignore"):
            for sheet in openpyxl.load_workbook(content, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()
                rows = []
                for row in sheet.iter_rows():
                    if (cells := cells + len(row) + 1) > MAX_CELLS:
                        raise InputError(f"{file}: past the limit of {MAX_CELLS:,} cells; split it")
                    rows.append(list(map(_cell, row)))
                yield sheet.title, sheet.sheet_state != "visible", rows
    except InputError:
        raise
    except Exception as error:  # A damaged workbook fails in zipfile, in the XML parser or in openpyxl.
        raise InputError(f"{file}: damaged, encrypted, or not an XLSX workbook ({error})") from error


def _header(
    lines: Sequence[Sequence[str]], known: Known, given: Sequence[str] | None, where: str
) -> tuple[list[str], int]:
    """The columns' names, none if there is no header, and how many rows stand above the first with text."""
    top = 0 if given else next((at for at, names in enumerate(lines[:TITLE_LINES]) if known(names) >= 2), len(lines))
    width = max((at for cells in lines[top:] for at, cell in enumerate(cells, 1) if cell.strip()), default=0)
    if not width:
        return [], 0
    if given and width > len(given):
        raise InputError(f"{where}: has {width} columns; --columns must list them all, with _ for one to pass over")
    if given:
        return given_header(given, lines[0], known, where), 0
    return distinct_names([cell.strip() for cell in [*lines[top], *[""] * width][:width]], known, where), top + 1


def open_workbook(file: Location, known: Known, given: Sequence[str] | None = None) -> Table:
    """Every visible sheet that has a header. With several, the column `sheet` says which a row is from."""
    found, unread, left_alone = {}, [], Counter[str]()
    for title, hidden, lines in _sheets(file):
        shown = [[cell.shown for cell in cells] for cells in lines]
        header, start = _header(shown, known, None if hidden else given, f"{file}, sheet {title}")
        if header and not hidden:
            found[title] = header, start, lines
        elif count := sum(any(map(str.strip, cells)) for cells in shown[start:]):
            why = "is hidden" if hidden else "has no header that names a source and a translation"
            unread.append(f"the sheet {title!r} is not read, since it {why}")
            if header:
                left_alone[f"on the hidden sheet {title}"] += count
    if not found:
        raise HeaderError("; ".join([f"{file}: {NO_HEADER}", *(unread if left_alone else [])]))
    if unread:
        log.warning(f"{file}: {'; '.join(unread)}")
    several = len(found) > 1 and all(SHEET not in header for header, _, _ in found.values())
    every = dict.fromkeys([SHEET] * several + [name for header, _, _ in found.values() for name in header], "")
    fields = candidates(list(every), {})
    if lacking := [title for title, (header, _, _) in found.items() if known(header) < known(list(every))]:
        raise InputError(f"{file}: the sheet {lacking[0]!r} lacks columns that another has; give them the same header")
    # A score counts as it is stored, however it is rounded for show.
    scores = {column for task in SENTENCE_TASKS for column in fields.get(task, ())}

    def rows() -> Rows:
        for title, (header, start, lines) in found.items():
            for number, cells in enumerate(lines[start:], start + 1):
                row = {name: c.stored if name in scores else c.shown for name, c in zip(header, cells, strict=False)}
                if any(map(str.strip, row.values())):
                    yield number, every | ({SHEET: title} if several else {}) | row

    return without_passed_over(Table(list(every), rows, raw=True, place="row", left_alone=left_alone))
