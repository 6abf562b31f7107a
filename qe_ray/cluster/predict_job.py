"""Predicting a split of any size on Ray."""

import logging
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import pyarrow as pa

from qe_ray.cluster.batch import Pool, Spool, Work, map_chunks
from qe_ray.cluster.progress import StatusLine
from qe_ray.data.labelling import chunks
from qe_ray.data.segment import Segment
from qe_ray.data.split import Split
from qe_ray.ensemble.prediction import Ensemble, PseudoPeCheck
from qe_ray.ensemble.store import MANIFEST, Manifest
from qe_ray.output.predictions import CarriedColumns, about, as_table, write_predictions
from qe_ray.storage import Location

CHUNK_ROWS = 256
log = logging.getLogger(__name__)


def _start(folder: Location, manifest: Manifest, precision: str) -> Work:
    ensemble = Ensemble(folder, manifest, precision)

    def work(chunk: tuple[int, list[Segment]]) -> tuple[pa.Table, PseudoPeCheck]:
        first_id, segments = chunk
        return as_table(ensemble.predict(segments), first_id), ensemble.check_pseudo_pes(segments)

    return work


class PredictJob:
    """`load` checks all the input and needs no Ray; `run` does."""

    def __init__(self, ensemble: Ensemble, split: Split, spool: Spool) -> None:
        self._ensemble, self._split, self._spool = ensemble, split, spool
        self._carried = CarriedColumns(split.other_columns, split.table and split.table.schema)
        self.rows = self.errors = 0

    def load(self, rows: Iterable[tuple[Segment, dict[str, Any]]], skip_invalid: bool, chunk_rows: int) -> None:
        split = self._split
        if not split.pseudo_pe_fields:
            self._ensemble.expect_no_pseudo_pe(f"{split.location}{'' if split.table else '.ppe'}")
        for chunk in chunks(rows, chunk_rows):
            segments = [segment for segment, _ in chunk]
            for segment in segments:
                self._ensemble.limits.mark(segment, split.where(segment.line), skip_invalid)
            others = [{name: row.get(name) for name in split.other_columns} for _, row in chunk]
            self._carried.observe(others)
            self._spool.add((self.rows, segments), others)
            self.rows += len(segments)
            self.errors += sum(bool(segment.error) for segment in segments)

    def run(self, out: Location, pool: Pool, precision: str) -> None:
        folder, manifest = self._ensemble.folder, self._ensemble.manifest
        start, total = partial(_start, folder, manifest, precision), PseudoPeCheck()
        models = [source.name for source in manifest.models.values()]

        def tables() -> Iterator[pa.Table]:
            line, done = StatusLine(), 0
            for (table, check), others in map_chunks(start, self._spool, pool, [folder / MANIFEST], models):
                total.add(check)
                line.count("Predicted", done := done + len(table), self.rows)
                yield self._carried.append_to(table, others)

        write_predictions(out, tables(), about(manifest))
        total.warn(manifest, self._split.location)
        if self.errors:
            log.warning(f"{self._split.location}: {self.errors} rows got an error instead of scores")
