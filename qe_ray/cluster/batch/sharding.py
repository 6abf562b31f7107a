"""The first step of a corpus job: one pass over a file splits it into shards that any node can take."""

import json
import logging
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from qe_ray.cluster.batch.duplicates import DIGEST, NO_DIGEST, digest_of
from qe_ray.data.labelling import chunks
from qe_ray.data.split import ReadOptions, Split
from qe_ray.errors import CellError
from qe_ray.formats.carried import CarriedColumns
from qe_ray.formats.cells import row_pair
from qe_ray.formats.columns import LABEL_FIELDS
from qe_ray.scoring.columns import OutputColumns
from qe_ray.storage import Location

LINE, CELLS = "\0line", "\0cells"


class _Warnings(logging.Handler):
    """A worker's log reaches nobody."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.messages: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.messages.append(record.getMessage())


def _digest(cells: Mapping[str, Any], pair: str | None) -> bytes:
    src, mt = cells.get("src"), cells.get("mt")
    try:
        return digest_of(row_pair(cells, pair), src, mt) if isinstance(src, str) and isinstance(mt, str) else NO_DIGEST
    except CellError:
        return NO_DIGEST


@dataclass(frozen=True)
class Sharding:
    """Of the input with this `number`."""

    number: int
    location: Location
    options: ReadOptions
    work: Location
    # What a job file's rows call their file.
    title: str
    dedupe: bool

    @property
    def record(self) -> Location:
        """Written after all its shards."""
        return self.work / f"{self.number:05d}.json"

    def name(self, shard: int) -> str:
        return f"part-{self.number:05d}-{shard:06d}.parquet"

    def is_done(self, present: Collection[str]) -> bool:
        """`present` names the files among the shards."""
        shards = range(len(self.record.read_json()["sizes"])) if self.record.name in present else None
        return shards is not None and all(self.name(shard) in present for shard in shards)

    def _shard(self, columns: OutputColumns, shard_rows: int) -> dict[str, Any]:
        split = Split(self.location, self.options, name=self.title)
        names, declared = [name for name in split.other_columns if name != "lp"], split.table and split.table.schema
        whole, sizes = CarriedColumns(columns.carried(names), declared or None), []
        for shard, chunk in enumerate(chunks(split.cells(without=LABEL_FIELDS), shard_rows)):
            lines, cells, rows = zip(*chunk, strict=True)
            own = CarriedColumns(columns.carried(names), declared or None)
            for carried in (own, whole):
                carried.observe(rows)
            table = pa.table({LINE: lines, CELLS: [json.dumps(row, default=str) for row in cells]})
            if self.dedupe:
                table = table.append_column(DIGEST, pa.array(_digest(row, split.options.pair) for row in cells))
            with (self.work / self.name(shard)).writing() as stream:
                pq.write_table(own.append_to(table, rows), stream)
            sizes.append(len(chunk))
        place = split.table.place if split.table else "line"
        # Opening it may have told more than the options did.
        about = {"file": str(split.location), "pair": split.options.pair, "raw": split.is_raw, "place": place}
        left_alone = split.table.left_alone if split.table else {}
        return {"sizes": sizes, "about": about, "left_alone": left_alone, "columns": names, "types": whole.as_text()}

    def run(self, columns: OutputColumns, shard_rows: int) -> None:
        log, warnings = logging.getLogger("qe_ray"), _Warnings()
        log.addHandler(warnings)
        try:
            self.record.write_json(self._shard(columns, shard_rows) | {"warnings": warnings.messages})
        finally:
            log.removeHandler(warnings)
