"""Predicting into one file on Ray. The driver reads and writes, so workers need reach neither."""

import itertools
import json
import logging
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any

import pyarrow as pa

from qe_ray.cluster.batch.parts import PLAN, PartSummary, counts_of, difference, identity, read_part, write_part
from qe_ray.cluster.batch.pool import Pool, Spool, Work, map_chunks
from qe_ray.cluster.runtime.preflight import Needs
from qe_ray.cluster.runtime.progress import StatusLine
from qe_ray.data.labelling import chunks, split_like
from qe_ray.data.segment import Segment
from qe_ray.data.split import Split
from qe_ray.errors import InputError
from qe_ray.formats.carried import CarriedColumns
from qe_ray.formats.cells import PAIR_FIELDS
from qe_ray.formats.predictions import write_predictions
from qe_ray.model.store import MANIFEST, Manifest
from qe_ray.scoring.columns import OutputColumns
from qe_ray.scoring.drift import Drift
from qe_ray.scoring.scorer import Scorer
from qe_ray.storage import Location

CHUNK_ROWS = 256
Row = tuple[Segment, dict[str, Any]]
log = logging.getLogger(__name__)


def _start(folder: Location, manifest: Manifest, precision: str, schema: pa.Schema, wanted: OutputColumns) -> Work:
    ensemble = Scorer(folder, manifest, precision)

    def work(numbered: list[tuple[int, list[Segment]]]) -> list[tuple[pa.Table, Drift]]:
        found, drift = ensemble.predict([segment for _, segments in numbered for segment in segments], wanted.asked)
        parts = zip(numbered, split_like(found, [segments for _, segments in numbered]), strict=True)
        return [
            (wanted.table(own, first, schema)[0], Drift() if at else drift)
            for at, ((first, _), own) in enumerate(parts)
        ]

    return work


def _resumable(folder: Location, job: Mapping[str, Any]) -> int:
    """How many chunks an earlier try finished. What it left of another job is deleted."""
    if (folder / PLAN).is_file() and (changed := difference((folder / PLAN).read_json(), job)):
        log.warning(f"An unfinished job for this file was begun with {changed}, so this one starts again")
        folder.delete()
    names = set(folder.names())
    return next(chunk for chunk in itertools.count() if f"{chunk}.parquet" not in names)


class PredictJob:
    """`load` checks the input of each split, and needs no Ray; `run` does."""

    def __init__(
        self, ensemble: Scorer, splits: Sequence[Split], spool: Spool, wanted: OutputColumns | None = None
    ) -> None:
        self._ensemble, self._manifest, self._splits, self._spool = ensemble, ensemble.manifest, splits, spool
        self._others = list(dict.fromkeys(name for split in splits for name in split.other_columns))
        self._wanted = (wanted or OutputColumns()).checked(ensemble.manifest, self._others)
        self._others, self._asked = self._wanted.carried(self._others), self._wanted.asked
        # A model of several pairs always says each row's, in a column that takes the place of the input's own.
        self._own_pair_column = ensemble.manifest.default_pair is None
        if self._own_pair_column and all(split.columns.get("lp", "lp") == "lp" for split in splits):
            self._others = [name for name in self._others if name != "lp"]
        self._carried = CarriedColumns(
            self._others, splits[0].table.schema if len(splits) == 1 and splits[0].table else None
        )
        self._pairs: set[str | None] = set()
        self._errors: list[dict[str, Any]] = []
        self.rows = 0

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
            self._errors += [{"id": at, "error": s.error} for at, s in enumerate(segments, self.rows) if s.error]
            self.rows += len(segments)

    def _layout(self) -> tuple[pa.Schema, dict[str, Any]]:
        """The columns, and what says each row's pair: the metadata, the input's own columns, or one of ours."""
        first, manifest = self._splits[0], self._manifest
        carried_along = len(self._splits) == 1 and first.table is not None
        with_pair = self._own_pair_column or (len(self._pairs) > 1 and not carried_along)
        schema = self._wanted.schema(manifest, with_pair)
        about = manifest.about | ({"checks": True} if "risk" in schema.names else {})
        if "lp" in schema.names:
            return schema, about | {"pair_columns": {"lp": "lp"}}
        titles = self._carried.titles(schema.names)
        columns = {
            name: titles[column] for name, column in first.columns.items() if name in PAIR_FIELDS and column in titles
        }
        pair = next(iter(self._pairs)) if len(self._pairs) == 1 else first.options.pair
        return schema, about | {"pair": pair, "pair_columns": columns}

    def _chunks(self, saved: Location, schema: pa.Schema, pool: Pool) -> Iterator[tuple[pa.Table, PartSummary]]:
        """Each is saved as it comes, in case the job must resume."""
        ensemble, manifest, spool, line = self._ensemble, self._manifest, self._spool, StatusLine()
        inputs = [split.location for split in self._splits]
        job = identity(manifest, inputs, self._splits[0].options, self._wanted, ensemble.precision)
        job["options"]["batch_size"] = spool.chunk_rows
        first, done = _resumable(saved, job), 0
        for chunk in range(first):
            done += (counts := counts_of(saved / f"{chunk}.parquet")).rows
            yield read_part(saved / f"{chunk}.parquet"), counts
        if before := done:
            log.info(f"Resuming: {done:,} rows were done before")
        start = partial(_start, ensemble.folder, manifest, ensemble.precision, schema, self._wanted)
        needs = Needs([ensemble.folder / MANIFEST], [source.name for source in manifest.models.values()])
        for chunk, ((table, drift), others) in enumerate(map_chunks(start, spool, pool, needs, first), first):
            table = self._carried.append_to(table, [others[number - done] for number in table["id"].to_pylist()])
            counts, done = PartSummary(rows=len(others), written=len(table), drift=drift), done + len(others)
            if chunk == 0:
                (saved / PLAN).write_json(job)
            write_part(saved / f"{chunk}.parquet", table, counts)
            line.count("Predicted", done - before, self.rows - before)
            yield table, counts

    def run(self, out: Location, pool: Pool) -> None:
        (schema, about), total, saved = self._layout(), PartSummary(), out.parent / f".{out.name}.parts"

        def tables() -> Generator[pa.Table, None, None]:
            for table, counts in self._chunks(saved, schema, pool):
                total.add(counts)
                yield table

        out.sweep_partial()
        # After Ctrl-C or a failed write, Ray Data would otherwise still be running when Ray shuts down.
        with closing(tables()) as coming:
            write_predictions(out, coming, about)
        saved.delete()
        where = self._splits[0].location if len(self._splits) == 1 else self._splits[0].location.name
        total.drift.warn(self._manifest, where)
        if self._errors:
            log.warning(f"{where}: {len(self._errors)} rows got an error instead of scores")
        if self._wanted.keep_below is not None:
            log.info(f"Kept {total.written:,} of {total.rows:,} rows")
            (skipped := out + ".skipped.jsonl").delete()
            if self._errors:
                skipped.write_bytes("".join(json.dumps(error) + "\n" for error in self._errors).encode())
                log.info(f"{skipped} has the errors")
