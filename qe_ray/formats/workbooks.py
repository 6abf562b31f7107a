"""Excel workbooks as tables."""

import datetime
import io
import logging
import warnings
import zipfile
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from qe_ray.errors import InputError
from qe_ray.formats.jobs.units import content_of
from qe_ray.formats.tables import NO_HEADER, TITLE_LINES, HeaderError, Rows, Table, distinct_names
from qe_ray.storage import Location

MAX_UNPACKED_BYTES, MAX_CELLS = 500 * 10**6, 10**7
SHEET = "sheet"
log = logging.getLogger(__name__)


def _text(value: Any) -> str:
    from openpyxl.utils.escape import unescape

    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    return "" if value is None else f"{value:.15g}" if isinstance(value, float) else unescape(str(value))


def _sheets(file: Location) -> Iterator[tuple[str, list[list[str]]]]:
    """Formulas give the values that Excel last saved for them."""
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
                for row in sheet.iter_rows(values_only=True):
                    if (cells := cells + len(row) + 1) > MAX_CELLS:
                        raise InputError(f"{file}: past the limit of {MAX_CELLS:,} cells; split it")
                    rows.append(list(map(_text, row)))
                yield sheet.title, rows
    except InputError:
        raise
    except Exception as error:  # A damaged workbook fails in zipfile, in the XML parser or in openpyxl.
        raise InputError(f"{file}: damaged, encrypted, or not an XLSX workbook ({error})") from error


def open_workbook(file: Location, known: Callable[[Sequence[str]], int]) -> Table:
    """Every sheet that has a header. With several, the column `sheet` says which a row is from."""
    found, others = {}, []
    for title, lines in _sheets(file):
        top = next((at for at, names in enumerate(lines[:TITLE_LINES]) if known(names) >= 2), None)
        if top is not None:
            width = max(at for cells in lines[top:] for at, cell in enumerate(cells, 1) if cell.strip())
            names = [cell.strip() for cell in [*lines[top], *[""] * width][:width]]
            found[title] = distinct_names(names, known, f"{file}, sheet {title}"), top + 1, lines
        elif any(map(any, lines)):
            others.append(title)
    if not found:
        raise HeaderError(f"{file}: {NO_HEADER}")
    if others:
        log.warning(f"{file}: no header names a source and a translation in the sheets {others}, which are not read")
    several = len(found) > 1 and all(SHEET not in header for header, _, _ in found.values())
    every = dict.fromkeys([SHEET] * several + [name for header, _, _ in found.values() for name in header], "")
    for title in (title for title, (header, _, _) in found.items() if known(header) < known(list(every))):
        raise InputError(f"{file}: the sheet {title!r} lacks columns that another has; give them the same header")

    def rows() -> Rows:
        for title, (header, start, lines) in found.items():
            for number, cells in enumerate(lines[start:], start + 1):
                if any(map(str.strip, cells)):
                    yield number, every | ({SHEET: title} if several else {}) | dict(zip(header, cells, strict=False))

    return Table(list(every), rows, raw=True, place="row")
