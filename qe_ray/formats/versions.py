"""Post-edits from a later version of the same file."""

import itertools
import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from qe_ray.errors import InputError
from qe_ray.formats.cells import PAIR_FIELDS
from qe_ray.formats.columns import plain_name
from qe_ray.formats.rows import KEY, Rows, Table

_ID_COLUMNS = ("id", "key", "segment_id", "string_id", "unit_id", "sheet")
log = logging.getLogger(__name__)


class _Row(NamedTuple):
    line: int
    id: tuple[Any, ...]
    # With its pair.
    source: tuple[str, ...]
    translation: Any
    # None for a row that is not scored.
    number: int | None


def _rows(table: Table, found: Mapping[str, str], with_pair: bool, with_key: bool) -> list[_Row]:
    """In the file's order. Locked rows count, since a reviewer may lock or unlock any."""
    names = [found[name] for name in ("src", *(PAIR_FIELDS if with_pair else ())) if name in found]
    ids = [column for column in table.header if plain_name(column) in _ID_COLUMNS]
    # A job file's own ids may only count its units.
    ids = ([KEY] if table.locked_rows else [*ids, KEY]) if with_key else ids
    locked = table.locked_rows() if table.locked_rows else ()
    rows = []
    for number, (line, row) in itertools.chain(enumerate(table.rows()), ((None, own) for own in locked)):
        source = tuple(" ".join(str(row.get(name)).split()) for name in names)
        rows.append(_Row(line, tuple(str(row.get(name)) for name in ids), source, row.get(found["mt"]), number))
    return rows if table.locked_rows is None else sorted(rows, key=lambda row: row.line)


def _grouped(rows: Sequence[_Row], by_id: bool) -> dict[Any, list[_Row]]:
    groups: dict[Any, list[_Row]] = {}
    for row in rows:
        groups.setdefault((row.id if by_id else None, row.source), []).append(row)
    return groups


def _paired(earlier: Sequence[_Row], later: Sequence[_Row]) -> dict[int | None, Any]:
    """By id and source, and what is left by source alone.

    Rows that are alike pair by their order, but only where both files have as many: one that is missing would shift
    the others' post-edits.
    """
    edits: dict[int | None, Any] = {}
    for by_id in (True, False):
        versions, unpaired = _grouped(later, by_id), []
        for key, rows in _grouped(earlier, by_id).items():
            others = versions.get(key, [])
            if len(others) > len(rows) and all(other.translation == others[0].translation for other in others):
                others = others[: len(rows)]
            if len(others) == len(rows):
                edits |= {row.number: other.translation for row, other in zip(rows, others, strict=True)}
                del versions[key]
            else:
                unpaired += rows
        left = (unpaired, itertools.chain(*versions.values()))
        earlier, later = (sorted(rows, key=lambda row: row.line) for rows in left)
    edits.pop(None, None)
    return edits


def with_post_edits(
    table: Table, found: Mapping[str, str], later: Table, found_later: Mapping[str, str], where: object
) -> Table:
    """`found` names each field's column. The new column is `pe`."""
    if "pe" in found or "pe" in table.header:
        raise InputError(f"{where}: the MT's file has a post-edit column already; use one or the other")
    with_pair = found.keys() & PAIR_FIELDS == found_later.keys() & PAIR_FIELDS
    # Of a job file and a table, such as its review sheet, only the ids that are shown can be compared.
    with_key = (table.locked_rows is None) == (later.locked_rows is None)
    earlier = _rows(table, found, with_pair, with_key)
    edits = _paired(earlier, _rows(later, found_later, with_pair, with_key))
    if not edits:
        raise InputError(f"{where}: has none of the MT's segments, so it is no version of the same file")
    if lacking := [row.line for row in earlier if row.number is not None and row.number not in edits]:
        log.warning(f"{where}: lacks {len(lacking):,} of the segments, the first from {table.place} {lacking[0]}")

    def rows() -> Rows:
        return ((line, row | {"pe": edits.get(number)}) for number, (line, row) in enumerate(table.rows()))

    return replace(table, header=[*table.header, "pe"], rows=rows, schema=None)
