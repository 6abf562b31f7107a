"""Rows that come as mappings or as a frame, from Python or over HTTP."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from qe_ray.data.segment import Segment, parse_segment
from qe_ray.data.split import SAMPLE_ROWS, warn_if_untokenised
from qe_ray.errors import CellError, InputError
from qe_ray.formats import columns
from qe_ray.formats.cells import CONTEXT, checked_pair, is_blank, row_pair
from qe_ray.formats.frames import as_arrow, is_frame, plain_value
from qe_ray.model.store import Manifest
from qe_ray.text.languages import parse_pair_tags

row_place = "rows[{}]".format
_NOTE_COLUMNS = ("context", "note", "notes", "developer_note", "developer_comment")


def unreadable(line: int, error: CellError) -> Segment:
    return Segment(line=line, src="", mt="", src_tokens=[], mt_tokens=[], error=str(error))


def unscored(segment: Segment) -> dict[str, Any]:
    """The columns of its prediction that need no model."""
    text = {name: getattr(segment, name) for name in ("src", "mt", "src_tokens", "mt_tokens", "error")}
    return text | {"lp": segment.pair}


def notes_in(row: Mapping[str, Any]) -> list[str]:
    """What its developers tell translators about it."""
    return [str(text) for name, text in row.items() if _is_note(name) and not is_blank(text)]


@lru_cache(4096)
def _is_note(column: str) -> bool:
    return columns.plain_name(column) in _NOTE_COLUMNS


def _mapping(row: object, where: str) -> dict[str, Any]:
    if not isinstance(row, Mapping):
        raise InputError(f'{where}: expected a mapping such as {{"src": ..., "mt": ...}}, not {type(row).__name__}')
    return {str(key): plain_value(value) for key, value in row.items()}


def _cells(row: Mapping[str, Any], strangers: list[str], evidence: Iterable[str], where: str) -> dict[str, Any]:
    """By field. In a frame, a row without a pseudo-PE has a null there."""
    found = columns.resolve([key for key in row if key not in strangers], {}, where)
    cells = {name: row[key] for name, key in found.items() if name not in columns.LABEL_FIELDS and row[key] is not None}
    numbers = {columns.evidence_field(n): row[columns.evidence_column(list(row), n, where)] for n in evidence}
    return {"src": None, "mt": None} | cells | numbers


def read_rows(given: Any, manifest: Manifest, pair: str | None, raw: bool, skip_invalid: bool = False) -> list[Segment]:
    """With `skip_invalid`, a row with a cell that cannot be read gets an error."""
    listed = as_arrow(given).to_pylist() if is_frame(given) else given
    rows = [_mapping(row, row_place(at)) for at, row in enumerate(listed)]
    tags = dict(zip(("source_tag", "target_tag"), parse_pair_tags(pair or "") or (), strict=False))
    pair, top = checked_pair(pair, "pair") or manifest.default_pair, rows[:SAMPLE_ROWS]
    strangers = columns.misleading(list({key: None for row in top for key in row}), {}, lambda: top, "rows")
    segments, evidence = [], manifest.evidence_columns
    for at, row in enumerate(rows):
        cells = _cells(row, strangers, evidence, row_place(at))
        cells[CONTEXT] = tags | {"note": "; ".join(notes_in(row))}
        try:
            if not row_pair(cells, pair):
                cure = 'give the row an "lp", or pass pair='
                raise InputError(f"{row_place(at)}: this model knows several pairs; {cure}")
            segments.append(parse_segment(cells, at, pair, raw))
        except CellError as error:
            if not skip_invalid:
                raise InputError(f"{row_place(at)}: {error}") from error
            segments.append(unreadable(at, error))
    if not raw:
        warn_if_untokenised([{"src": s.src, "mt": s.mt} for s in segments[:SAMPLE_ROWS]], "rows", "raw=True")
    return segments
