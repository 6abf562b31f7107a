"""WMT23's span files: a row for each translation, with or without its errors."""

import itertools
import re
from typing import Any

from qe_ray.errors import InputError
from qe_ray.formats.columns import plain_name
from qe_ray.formats.lines import read_lines
from qe_ray.formats.shared_tasks.common import as_errors, converted, listed_marks, plain_table
from qe_ray.formats.tables import Rows, Table
from qe_ray.storage import Location
from qe_ray.text.languages import column_language

RECOGNISED_BY = {"mt_system", "seg_id", "source", "target"}
_SPAN_COLUMNS = ("start_ids", "end_ids", "errors")
# A cell is quoted only if it holds a quote mark, and not always then.
_QUOTED = re.compile(r'"[^"]*(""[^"]*)+"')
# A spreadsheet took some rows' two texts for one quoted cell. That left a spare tab, and moved the target's opening
# quote mark, from which the offsets count, to its end.
_QUOTED_TOGETHER = re.compile(r'"[^"]*"')


def _unquoted(cell: str, always: bool) -> str:
    return cell[1:-1].replace('""', '"') if _QUOTED.fullmatch(cell) or (always and cell.startswith('"')) else cell


def _tab_separated(file: Location, encoding: str, header_line: int) -> Table:
    """Quoting is judged cell by cell, since the real files mix quoted cells with stray quote marks."""
    names = next(itertools.islice(read_lines(file, encoding), header_line - 1, None)).rstrip().split("\t")
    header, all_quoted = [plain_name(name.strip('" ')) for name in names], names[0].startswith('"')

    def rows() -> Rows:
        for number, line in itertools.islice(enumerate(read_lines(file, encoding), 1), header_line, None):
            if not line.strip():
                continue
            cells = [_unquoted(cell, all_quoted) for cell in line.split("\t")]
            if len(cells) < len(header) or any(map(str.strip, cells[len(header) :])):
                raise InputError(f"{file}, line {number}: {len(cells)} cells under {len(header)} columns")
            row = dict(zip(header, cells, strict=False))
            if len(cells) > len(header) and _QUOTED_TOGETHER.fullmatch(f"{row['source']}\t{row['target']}"):
                row["target"] = '"' + row["target"][:-1]
            yield number, row

    return Table(header, rows)


def _named_pair(file: Location) -> dict[str, str]:
    """The languages are in the file's name alone, as in 2022_en-de_dev_processed.tsv."""
    found = re.findall(r"(?<![a-z-])([a-z]{2})-([a-z]{2})(?![a-z-])", file.name)
    pairs = ["-".join(languages) for languages in found if all(map(column_language, languages))]
    return {"lp": pairs[0]} if len(pairs) == 1 else {}


def open_input(file: Location, encoding: str, header_line: int | None) -> Table:
    """No `header_line` means that a spreadsheet has saved it with another delimiter."""
    table = _tab_separated(file, encoding, header_line) if header_line else plain_table(file, encoding, RECOGNISED_BY)
    names = list(map(plain_name, table.header))
    labelled, pair = set(_SPAN_COLUMNS) <= set(names), {} if "lp" in names else _named_pair(file)
    others = [name for name in names if name not in ("source", "target", *_SPAN_COLUMNS)]

    def convert(row: dict[str, Any]) -> list[dict[str, Any]]:
        made = {name: row[name] for name in others} | pair | {"src": row["source"], "mt": row["target"]}
        if labelled:
            made["errors"] = as_errors(listed_marks(row, _SPAN_COLUMNS), row["target"])
        return [made]

    header = [*others, *pair, "src", "mt", *["errors"] * labelled]
    return Table(header, converted(file, table.rows, convert), raw=True, resolved=True)
