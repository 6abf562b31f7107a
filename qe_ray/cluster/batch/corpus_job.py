"""Predicting a corpus into a folder of Parquet parts. Workers read, score and write; the driver only keeps count."""

import json
import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa

from qe_ray.cluster.batch.duplicates import duplicates_in_shards
from qe_ray.cluster.batch.parts import (
    PLAN,
    PartSummary,
    as_part,
    difference,
    identity,
    log_counts,
    read_part,
    summary_of,
    write_part,
)
from qe_ray.cluster.batch.pool import Pool, Spool, Step, Work, finish, needs_of
from qe_ray.cluster.batch.sharding import CELLS, LINE, Sharding
from qe_ray.cluster.runtime import preflight
from qe_ray.cluster.runtime.progress import StatusLine
from qe_ray.data.arguments import Input
from qe_ray.data.folders import options_for
from qe_ray.data.guard import refuse_others, visible_names
from qe_ray.data.inputs import name_below
from qe_ray.data.segment import Segment, parse_segment
from qe_ray.data.split import ReadOptions
from qe_ray.errors import CellError, InputError
from qe_ray.formats.carried import CarriedColumns
from qe_ray.formats.predictions import FORMAT_VERSION
from qe_ray.scoring.asking import Asking, set_answer, worth_asking
from qe_ray.scoring.columns import OutputColumns
from qe_ray.scoring.rows import unreadable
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
    # The rows, counted within it, that repeat earlier ones.
    duplicates: Collection[int] = ()
    # What a service answered, by the row's number in its file. Empty text for a rejected answer.
    answers: tuple[tuple[int, str], ...] = ()

    def where(self, line: int) -> str:
        return f"{self.file}, {self.place} {line}"


@dataclass(frozen=True, kw_only=True)
class _Scoring:
    scorer: Scorer
    columns: OutputColumns
    carried: CarriedColumns
    skip_invalid: bool
    out: Location

    def _segment(self, shard: _Shard, row: dict[str, Any]) -> Segment:
        try:
            return parse_segment(json.loads(row[CELLS]), row[LINE], shard.pair, shard.raw)
        except CellError as error:
            if not self.skip_invalid:
                raise InputError(f"{shard.where(row[LINE])}: {error}; --skip-invalid goes on") from error
            return unreadable(row[LINE], error)

    def _segments(self, shard: _Shard, rows: Sequence[dict[str, Any]]) -> dict[int, Segment]:
        """By the row's number in its file."""
        kept = (at for at in range(len(rows)) if at not in shard.duplicates)
        segments = {shard.first_row + at: self._segment(shard, rows[at]) for at in kept}
        for number, text in shard.answers:
            set_answer(segments[number], text, self.scorer.manifest)
        return segments

    def answered(self, shard: _Shard, asking: Asking) -> _Shard:
        """On the driver, so that workers need neither the service nor its key, and one limit holds for the job."""
        numbered = self._segments(shard, read_part(self.out / WORK / shard.name).to_pylist())
        ids, segments = list(numbered), list(numbered.values())
        asked = worth_asking(
            self.scorer, segments, self.columns.options, lambda at: shard.where(segments[at].line), self.skip_invalid
        )
        texts = asking.fill([segments[at] for at in asked], self.scorer.manifest)
        return replace(shard, answers=tuple((ids[at], text) for at, text in zip(asked, texts, strict=True)))

    def _score(self, shard: _Shard) -> PartSummary:
        # An earlier actor may have finished it without the driver having heard.
        if (self.out / shard.name).is_file():
            return summary_of(self.out / shard.name)
        scorer, columns, first = self.scorer, self.columns, shard.first_row
        rows = read_part(self.out / WORK / shard.name).to_pylist()
        numbered = self._segments(shard, rows)
        ids, segments = list(numbered), list(numbered.values())
        checked = scorer.check(segments, columns.options, lambda at: shard.where(segments[at].line), self.skip_invalid)
        predictions, drift = scorer.predict_checked(checked, columns.options)
        schema = columns.schema(scorer.manifest, with_pair=True)
        table, summary = as_part(predictions, ids, len(shard.duplicates), columns, schema)
        summary.drift = drift
        if summary.errors and columns.keep_below is not None:
            errors = [
                {"file": shard.file, "row": n, "error": s.error} for n, s in zip(ids, segments, strict=True) if s.error
            ]
            write_part(self.out / SKIPPED / shard.name, pa.Table.from_pylist(errors), summary)
        kept = [rows[number - first] for number in table["id"].to_pylist()]
        table = table.rename_columns({"id": "row"}).add_column(0, "file", pa.repeat(shard.file, len(kept)))
        write_part(self.out / shard.name, self.carried.append_to(table, kept), summary)
        return summary

    def start(self) -> Work:
        return lambda shards: list(map(self._score, shards))


def _options(one: Input) -> ReadOptions:
    """A file that was named alone takes its folder's pair, if nothing else gives one."""
    return one.options if one.options.pair else options_for(one.location, one.options, None)


def check_job_folder(out: Location) -> None:
    if not (out / PLAN).is_file():
        refuse_others(out, visible_names(out), "a job's folder")


class CorpusJob:
    """Making one compares it with the job that `out` was begun with, and needs no Ray; `run` does."""

    def __init__(
        self,
        scorer: Scorer,
        inputs: Sequence[Input],
        options: ReadOptions,
        columns: OutputColumns,
        out: Location,
        dedupe: bool = False,
        asking: Asking | None = None,
    ) -> None:
        self._scorer, self._out, self._columns = scorer, out, columns.checked(scorer.manifest, None)
        self._dedupe, self._asking = dedupe, asking
        self._shardings = [
            Sharding(number, one.location, _options(one), out / WORK, name_below(one.top, one.location), dedupe)
            for number, one in enumerate(inputs)
        ]
        self._identity = identity(scorer, [one.location for one in inputs], options, columns, dedupe, asking)
        self._plan = (out / PLAN).read_versioned(FORMAT_VERSION) if (out / PLAN).is_file() else {}
        if self._plan and (changed := difference(self._plan, self._identity)):
            raise InputError(f"{out}: was begun with {changed}; delete it, or choose another --out")

    @property
    def is_done(self) -> bool:
        """Not if the user has since deleted a part."""
        return {DONE, *self._plan.get("parts", ())} <= set(self._out.names())

    def report_again(self) -> None:
        log_counts((self._out / DONE).read_json())

    def _shard_rows(self, given: int | None) -> int:
        rows = sum(size for size, _ in self._identity["input"].values()) // _BYTES_A_ROW
        return given or max(_FEWEST_ROWS, min(rows // _FEWEST_PARTS, _USUAL_ROWS), rows // _MOST_PARTS)

    def _shard(self, shard_rows: int) -> list[dict[str, Any]]:
        """A local file is read on the driver's node, which is the one known to have it."""
        import ray

        here = preflight.on_this_node()
        has_cpus = any(node["NodeID"] == here.node_id and node["Resources"].get("CPU") for node in ray.nodes())
        anywhere, sharding_task = {"num_cpus": 1}, ray.remote(Sharding.run)
        local = {"num_cpus": int(bool(has_cpus)), "scheduling_strategy": here}
        present, line = set((self._out / WORK).names()), StatusLine()
        tasks = [
            sharding_task.options(**anywhere if one.location.scheme else local).remote(one, self._columns, shard_rows)
            for one in self._shardings
            if not one.is_done(present)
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
            first = 0
            for number, rows in enumerate(record["sizes"]):
                shards.append(_Shard(name=sharding.name(number), first_row=first, rows=rows, **record["about"]))
                first += rows
        return shards

    def _score(self, shards: Sequence[_Shard], scoring: _Scoring, pool: Pool) -> PartSummary:
        parts, total = [self._out / shard.name for shard in shards], PartSummary()
        done_before, step = set(parts), Step(scoring.start, needs_of(self._scorer, self._out / PLAN))
        with Spool(1, fixed=True) as spool:
            for shard in shards:
                spool.add(shard, shard.rows)
            if self._dedupe and shards:
                files, sizes = [self._out / WORK / shard.name for shard in shards], list(spool.sizes)
                for at, rows in duplicates_in_shards(files, sizes):
                    spool.change(at, partial(replace, duplicates=rows), sizes[at] - len(rows))
            for at, part in enumerate(parts):
                if self._asking and not part.is_file():
                    spool.change(at, partial(scoring.answered, asking=self._asking), spool.sizes[at])
            for summary, part in finish(step, spool, parts, pool):
                total.add(summary)
                done_before.remove(part)
        total.add(summary_of(*done_before))
        return total

    def run(self, pool: Pool, skip_invalid: bool, shard_rows: int | None) -> None:
        out, scorer = self._out, self._scorer
        plan = (
            self._plan
            or {"format_version": FORMAT_VERSION, "shard_rows": self._shard_rows(shard_rows)} | self._identity
        )
        (out / PLAN).write_json(plan)
        (out / DONE).delete()
        try:
            records = self._shard(plan["shard_rows"])
            self._columns.checked(scorer.manifest, [name for record in records for name in record["columns"]])
        except InputError:
            # Until something has been scored, the mended input or command may begin here again.
            if not any(name.endswith(".parquet") for name in out.names()):
                for name in (WORK, PLAN):
                    (out / name).delete()
            raise
        for message in dict.fromkeys(message for record in records for message in record["warnings"]):
            log.warning(message)
        carried, shards = CarriedColumns.joined([record["types"] for record in records]), self._shards(records)
        scoring = _Scoring(scorer=scorer, columns=self._columns, carried=carried, skip_invalid=skip_invalid, out=out)
        total = self._score(shards, scoring, pool)
        for record in records:
            total.add_left_alone(record["left_alone"])
        out.sweep_partial()
        (out / PLAN).write_json(plan | {"parts": [shard.name for shard in shards]})
        (out / DONE).write_json(total.counts)
        (out / WORK).delete()
        total.report(scorer.manifest, self._columns, out, out / SKIPPED)
