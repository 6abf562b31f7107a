"""Predicting a split of any size on Ray."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import pyarrow as pa

from qe_ray.cluster.batch import Pool, Spool, Work, map_chunks
from qe_ray.cluster.preflight import Needs
from qe_ray.cluster.progress import StatusLine
from qe_ray.data.labelling import chunks, split_like
from qe_ray.data.segment import Segment
from qe_ray.data.split import Split
from qe_ray.ensemble.drift import Drift
from qe_ray.ensemble.prediction import Asked, Ensemble
from qe_ray.ensemble.store import MANIFEST, Manifest
from qe_ray.errors import InputError
from qe_ray.formats.cells import PAIR_FIELDS
from qe_ray.formats.predictions import CarriedColumns, as_table, schema_for, write_predictions
from qe_ray.storage import Location

CHUNK_ROWS = 256
Row = tuple[Segment, dict[str, Any]]
log = logging.getLogger(__name__)


def _start(folder: Location, manifest: Manifest, precision: str, schema: pa.Schema, asked: Asked) -> Work:
    ensemble = Ensemble(folder, manifest, precision)

    def work(numbered: list[tuple[int, list[Segment]]]) -> list[tuple[pa.Table, Drift]]:
        predictions, drift = ensemble.predict([segment for _, segments in numbered for segment in segments], asked)
        parts = zip(numbered, split_like(predictions, [segments for _, segments in numbered]), strict=True)
        return [(as_table(own, first, schema), Drift() if at else drift) for at, ((first, _), own) in enumerate(parts)]

    return work


class PredictJob:
    """`load` checks the input of each split, and needs no Ray; `run` does."""

    def __init__(self, ensemble: Ensemble, splits: Sequence[Split], spool: Spool, asked: Asked | None = None) -> None:
        self._asked = asked or Asked()
        self._ensemble, self._manifest, self._splits, self._spool = ensemble, ensemble.manifest, splits, spool
        self._others = list(dict.fromkeys(name for split in splits for name in split.other_columns))
        # A model of several pairs always says each row's, in a column that takes the place of the input's own.
        self._own_pair_column = ensemble.manifest.default_pair is None
        if self._own_pair_column and all(split.columns.get("lp", "lp") == "lp" for split in splits):
            self._others = [name for name in self._others if name != "lp"]
        self._carried = CarriedColumns(
            self._others, splits[0].table.schema if len(splits) == 1 and splits[0].table else None
        )
        self._pairs: set[str | None] = set()
        self.rows = self.errors = 0

    def load(self, split: Split, rows: Iterable[Row], skip_invalid: bool) -> None:
        limits = self._ensemble.limits()
        for chunk in chunks(rows, self._spool.chunk_rows):
            segments = [segment for segment, _ in chunk]
            if self._manifest.reads_post_edit and any(not s.pseudo_pes and not s.error for s in segments):
                limits = self._ensemble.limits(f"{split.location}{'' if split.table else '.ppe'}")
                self._manifest = self._ensemble.translating_manifest()
            for segment in segments:
                if not segment.pair:
                    cure = "this model knows several pairs; add an lp column, or pass --pair"
                    raise InputError(f"{split.where(segment.line)}: has no pair, and {cure}")
                self._ensemble.mark(limits, segment, split.where_too_long(segment), skip_invalid, self._asked)
                self._pairs.add(segment.pair)
            others = [{name: row.get(name) for name in self._others} for _, row in chunk]
            self._carried.observe(others)
            self._spool.add((self.rows, segments), others)
            self.rows += len(segments)
            self.errors += sum(bool(segment.error) for segment in segments)

    def _layout(self) -> tuple[pa.Schema, dict[str, Any]]:
        """The columns, and what says each row's pair: the metadata, the input's own columns, or one of ours."""
        first, manifest = self._splits[0], self._manifest
        carried_along = len(self._splits) == 1 and first.table is not None
        with_pair = self._own_pair_column or (len(self._pairs) > 1 and not carried_along)
        schema = schema_for(manifest.weights, with_pair, self._asked.checks)
        about = manifest.about | ({"checks": True} if self._asked.checks else {})
        if with_pair:
            return schema, about | {"pair_columns": {"lp": "lp"}}
        titles = self._carried.titles(schema.names)
        columns = {name: titles[column] for name, column in first.columns.items() if name in PAIR_FIELDS}
        pair = next(iter(self._pairs)) if len(self._pairs) == 1 else first.options.pair
        return schema, about | {"pair": pair, "pair_columns": columns}

    def run(self, out: Location, pool: Pool, precision: str) -> None:
        folder, manifest, (schema, about) = self._ensemble.folder, self._manifest, self._layout()
        start, total = partial(_start, folder, manifest, precision, schema, self._asked), Drift()
        needs = Needs([folder / MANIFEST], [source.name for source in manifest.models.values()])

        def tables() -> Iterator[pa.Table]:
            line, done = StatusLine(), 0
            for (table, drift), others in map_chunks(start, self._spool, pool, needs):
                total.add(drift)
                line.count("Predicted", done := done + len(table), self.rows)
                yield self._carried.append_to(table, others)

        write_predictions(out, tables(), about)
        where = self._splits[0].location if len(self._splits) == 1 else self._splits[0].location.name
        total.warn(manifest, where)
        if self.errors:
            log.warning(f"{where}: {self.errors} rows got an error instead of scores")
