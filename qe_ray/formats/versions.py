"""Post-edits from a later version of the same file."""

import logging
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from qe_ray.errors import InputError
from qe_ray.formats.cells import PAIR_FIELDS
from qe_ray.formats.columns import plain_name
from qe_ray.formats.tables import Rows, Table

log = logging.getLogger(__name__)


def _keyed(table: Table, found: Mapping[str, str], ids: bool) -> Iterator[tuple[Any, int, dict[str, Any]]]:
    """Rows that are alike in all else are told apart by their order."""
    names = [found[name] for name in ("src", *PAIR_FIELDS) if name in found]
    names += [column for column in table.header if ids and plain_name(column) == "id"]
    seen: Counter[Any] = Counter()
    for line, row in table.rows():
        seen[key := tuple(" ".join(str(row.get(name)).split()) for name in names)] += 1
        yield (key, seen[key]), line, row


def with_post_edits(
    table: Table, found: Mapping[str, str], later: Table, found_later: Mapping[str, str], where: object
) -> Table:
    """`found` names each field's column. The new column is `pe`."""
    if "pe" in found or "pe" in table.header:
        raise InputError(f"{where}: the MT's file has a post-edit column already; use one or the other")
    # A catalogue's entries have no ids but their places, which an added entry would shift.
    for ids in (True, False):
        edits = {key: row.get(found_later["mt"]) for key, _, row in _keyed(later, found_later, ids)}
        if not (lacking := [line for key, line, _ in _keyed(table, found, ids) if key not in edits]):
            break
    if len(lacking) == sum(1 for _ in table.rows()):
        raise InputError(f"{where}: has none of the MT's sources, so it is no version of the same file")
    if lacking:
        log.warning(f"{where}: lacks {len(lacking):,} of the segments, the first from {table.place} {lacking[0]}")

    def rows() -> Rows:
        return ((line, row | {"pe": edits.get(key)}) for key, line, row in _keyed(table, found, ids))

    return replace(table, header=[*table.header, "pe"], rows=rows, schema=None)
