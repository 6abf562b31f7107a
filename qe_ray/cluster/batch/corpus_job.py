"""Predicting a corpus into a folder of Parquet parts. Workers read, score and write; the driver only keeps count."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import pyarrow as pa

from qe_ray.cluster.batch.parts import PLAN, PartSummary, counts_of, difference, identity, read_part, write_part
from qe_ray.cluster.batch.pool import Pool, Spool, Work, map_chunks
from qe_ray.cluster.batch.sharding import CELLS, LINE, Sharding
from qe_ray.cluster.runtime import preflight
from qe_ray.cluster.runtime.progress import StatusLine
from qe_ray.data.inputs import options_for
from qe_ray.data.segment import Segment, parse_segment
from qe_ray.data.split import ReadOptions
from qe_ray.errors import CellError, InputError
from qe_ray.formats.carried import CarriedColumns
from qe_ray.formats.predictions import FORMAT_VERSION
from qe_ray.model.store import MANIFEST, Manifest
from qe_ray.scoring.columns import OutputColumns
from qe_ray.scoring.scorer import Scorer
from qe_ray.storage import Location

DONE, WORK, SKIPPED = "_SUCCESS", "_work", "_skipped"
_BYTES_A_ROW = 200
# Small enough that a kill loses minutes on a CPU, until there would be more parts than Ray likes to hold.
_FEWEST_ROWS, _USUAL_ROWS, _FEWEST_PARTS, _MOST_PARTS = 256, 4096, 64, 20_000
log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class _Shard:
    name: str
    file: str
    # Of its file's rows, how many come before it.
    first_row: int
    rows: int
    place: str
    pair: str | None
    raw: bool


@dataclass(frozen=True, kw_only=True)
class _Scoring:
    folder: Location
    manifest: Manifest
    precision: str
    wanted: OutputColumns
    carried: CarriedColumns
    skip_invalid: bool
    out: Location

    def _segment(self, shard: _Shard, row: dict[str, Any]) -> Segment:
        cells = json.loads(row[CELLS])
        try:
            segment = parse_segment(cells, row[LINE], shard.pair, shard.raw)
        except CellError as error:
            if not self.skip_invalid:
                raise InputError(f"{shard.file}, {shard.place} {row[LINE]}: {error}; --skip-invalid goes on") from error
            return Segment(line=row[LINE], src="", mt="", src_tokens=[], mt_tokens=[], error=str(error))
        if not segment.pair:
            raise InputError(f"{shard.file}, {shard.place} {row[LINE]}: has no pair; add an lp column, or pass --pair")
        return segment

    def _score(self, ensemble: Scorer, shard: _Shard) -> PartSummary:
        # An earlier actor may have finished it without the driver having heard.
        if (self.out / shard.name).is_file():
            return counts_of(self.out / shard.name)
        rows, asked = read_part(self.out / WORK / shard.name).to_pylist(), self.wanted.asked
        segments = [self._segment(shard, row) for row in rows]
        limits = ensemble.limits(next((shard.file for s in segments if not (s.pseudo_pes or s.error)), None))
        for segment in segments:
            ensemble.mark(limits, segment, f"{shard.file}, {shard.place} {segment.line}", self.skip_invalid, asked)
        predictions, drift = ensemble.predict(segments, asked)
        table, kept = self.wanted.table(predictions, shard.first_row, self.wanted.schema(self.manifest, with_pair=True))
        table = table.rename_columns({"id": "row"}).add_column(
            0, "file", pa.array([shard.file] * len(kept), pa.string())
        )
        errors = [
            {"file": shard.file, "row": at, "error": p.error}
            for at, p in enumerate(predictions, shard.first_row)
            if p.error
        ]
        counts = PartSummary(len(rows), len(kept), len(errors), drift)
        if errors and self.wanted.keep_below is not None:
            write_part(self.out / SKIPPED / shard.name, pa.Table.from_pylist(errors), counts)
        write_part(self.out / shard.name, self.carried.append_to(table, [rows[at] for at in kept]), counts)
        return counts

    def start(self) -> Work:
        score = partial(self._score, Scorer(self.folder, self.manifest, self.precision))
        return lambda shards: list(map(score, shards))


class CorpusJob:
    """Making one checks the output folder, and needs no Ray; `run` does."""

    def __init__(
        self, ensemble: Scorer, inputs: Sequence[Location], options: ReadOptions, wanted: OutputColumns, out: Location
    ) -> None:
        self._ensemble, self._out, self._wanted = ensemble, out, wanted.checked(ensemble.manifest, None)
        default = ensemble.manifest.default_pair
        self._shardings = [
            Sharding(n, one, options_for(one, options, default), out / WORK) for n, one in enumerate(inputs)
        ]
        self._identity = identity(ensemble.manifest, inputs, options, wanted, ensemble.precision)
        self._plan = (out / PLAN).read_versioned(FORMAT_VERSION) if (out / PLAN).is_file() else None
        if self._plan and (changed := difference(self._plan, self._identity)):
            raise InputError(f"{out}: was begun with {changed}; delete it, or choose another --out")
        if not self._plan and (out.is_file() or any(not name.startswith(".") for name in out.names())):
            raise InputError(f"--out {out}: exists, and is not a job's folder; choose a new one")

    @property
    def is_done(self) -> bool:
        return (self._out / DONE).is_file()

    def _shard_rows(self, given: int | None) -> int:
        rows = sum(size for size, _ in self._identity["input"].values()) // _BYTES_A_ROW
        return given or max(_FEWEST_ROWS, min(rows // _FEWEST_PARTS, _USUAL_ROWS), rows // _MOST_PARTS)

    def _shard(self, shard_rows: int) -> list[dict[str, Any]]:
        """A local file is read on the driver's node, which is the one known to have it."""
        import ray

        here = preflight.on_this_node()
        has_cpus = any(node["NodeID"] == here.node_id and node["Resources"].get("CPU") for node in ray.nodes())
        anywhere, cut = {"num_cpus": 1}, ray.remote(Sharding.run)
        local = {"num_cpus": int(bool(has_cpus)), "scheduling_strategy": here}
        present, line = set((self._out / WORK).names()), StatusLine()
        tasks = [
            cut.options(**anywhere if one.location.scheme else local).remote(one, self._wanted, shard_rows)
            for one in self._shardings
            if one.record.name not in present
        ]
        try:
            for done, task in enumerate(tasks, 1):
                preflight.answer_of(task, "reading the input")
                line.show(f"Read {done:,} of {len(tasks):,} files", done == len(tasks))
        except InputError:
            for task in tasks:
                ray.cancel(task, force=True)
            ray.wait(tasks, num_returns=len(tasks))
            raise
        return [sharding.record.read_json() for sharding in self._shardings]

    def _shards(self, records: Sequence[dict[str, Any]]) -> list[_Shard]:
        shards = []
        for sharding, record in zip(self._shardings, records, strict=True):
            about = {"file": str(sharding.location), "place": record["place"], "raw": record["raw"]}
            first = 0
            for number, rows in enumerate(record["sizes"]):
                shards.append(
                    _Shard(name=sharding.name(number), first_row=first, rows=rows, pair=sharding.options.pair, **about)
                )
                first += rows
        return shards

    def _score(self, shards: Sequence[_Shard], scoring: _Scoring, pool: Pool, needs: preflight.Needs) -> PartSummary:
        total, present, line = PartSummary(), set(self._out.names()), StatusLine()
        for shard in (shard for shard in shards if shard.name in present):
            total.add(counts_of(self._out / shard.name))
        left, done = [shard for shard in shards if shard.name not in present], 0
        if total.rows:
            log.info(f"Resuming: {total.rows:,} rows were done before")
        with Spool(1, fixed=True) as spool:
            for shard in left:
                spool.add(shard, None)
            rows = sum(shard.rows for shard in left)
            for counts, _ in map_chunks(scoring.start, spool, pool, needs):
                total.add(counts)
                line.count("Predicted", done := done + counts.rows, rows)
        return total

    def run(self, pool: Pool, skip_invalid: bool, shard_rows: int | None) -> None:
        out, ensemble = self._out, self._ensemble
        plan = (
            self._plan
            or {"format_version": FORMAT_VERSION, "shard_rows": self._shard_rows(shard_rows)} | self._identity
        )
        (out / PLAN).write_json(plan)
        try:
            records = self._shard(plan["shard_rows"])
            self._wanted.checked(ensemble.manifest, [name for record in records for name in record["columns"]])
        except InputError:
            # Until something has been scored, the mended input or command may begin here again.
            if not any(name.endswith(".parquet") for name in out.names()):
                for name in (WORK, PLAN):
                    (out / name).delete()
            raise
        for message in dict.fromkeys(message for record in records for message in record["warnings"]):
            log.warning(message)
        scoring = _Scoring(
            folder=ensemble.folder,
            manifest=ensemble.manifest,
            precision=ensemble.precision,
            wanted=self._wanted,
            carried=CarriedColumns.joined([record["types"] for record in records]),
            skip_invalid=skip_invalid,
            out=out,
        )
        needs = preflight.Needs(
            [ensemble.folder / MANIFEST, out / PLAN], [m.name for m in ensemble.manifest.models.values()]
        )
        total = self._score(self._shards(records), scoring, pool, needs)
        out.sweep_partial()
        (out / DONE).write_json({name: getattr(total, name) for name in ("rows", "written", "errors")})
        (out / WORK).delete()
        total.drift.warn(ensemble.manifest, out)
        if self._wanted.keep_below is not None:
            log.info(f"Kept {total.written:,} of {total.rows:,} rows")
        if total.errors:
            where = f"; {out / SKIPPED} has the reasons" * (self._wanted.keep_below is not None)
            log.warning(f"{out}: {total.errors:,} rows got an error instead of scores{where}")
