"""Predicting into one file on Ray. The driver reads and writes, so workers need reach neither."""

import itertools
import json
import logging
from collections.abc import Collection, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from qe_ray.cluster.batch.duplicates import digest_of, duplicates_in_file
from qe_ray.cluster.batch.parts import (
    PLAN,
    PartSummary,
    as_part,
    difference,
    identity,
    read_part,
    summary_of,
    write_part,
)
from qe_ray.cluster.batch.pool import Pool, Spool, Step, finish, needs_of
from qe_ray.data.labelling import chunks, split_like
from qe_ray.data.segment import Segment
from qe_ray.data.split import Split
from qe_ray.formats.carried import CarriedColumns
from qe_ray.formats.cells import PAIR_FIELDS
from qe_ray.formats.predictions import write_predictions
from qe_ray.scoring.asking import Asking, worth_asking
from qe_ray.scoring.columns import OutputColumns
from qe_ray.scoring.scorer import CheckedRow, Scorer
from qe_ray.storage import Location

CHUNK_ROWS = 256
Row = tuple[Segment, dict[str, Any]]
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Chunk:
    ids: Sequence[int]
    rows: list[CheckedRow]
    duplicates: int = 0

    def without(self, duplicates: Collection[int]) -> "_Chunk":
        kept = [at for at in range(len(self.rows)) if at not in duplicates]
        return _Chunk([self.ids[at] for at in kept], [self.rows[at] for at in kept], len(duplicates))


def _predict(
    scorer: Scorer, columns: OutputColumns, schema: pa.Schema, several: list[_Chunk]
) -> list[tuple[pa.Table, PartSummary]]:
    """The first chunk gets the drift of all."""
    found, drift = scorer.predict_checked([row for chunk in several for row in chunk.rows], columns.options)
    by_chunk = zip(several, split_like(found, [chunk.rows for chunk in several]), strict=True)
    parts = [as_part(own, chunk.ids, chunk.duplicates, columns, schema) for chunk, own in by_chunk]
    parts[0][1].drift = drift
    return parts


class PredictJob:
    """`load` checks the input of each split, and needs no Ray; `run` does."""

    def __init__(
        self,
        scorer: Scorer,
        splits: Sequence[Split],
        spool: Spool,
        columns: OutputColumns | None = None,
        dedupe: bool = False,
        asking: Asking | None = None,
    ) -> None:
        self._asking = asking
        self._scorer, self._splits, self._spool = scorer, splits, spool
        self._digests = spool.folder / "digests" if dedupe else None
        others = list(dict.fromkeys(name for split in splits for name in split.other_columns))
        self._columns = (columns or OutputColumns()).checked(scorer.manifest, others)
        self._others = self._columns.carried(others)
        # A model of several pairs always says each row's, in a column that takes the place of the input's own.
        self._own_pair_column = scorer.manifest.default_pair is None
        if self._own_pair_column and all(split.columns.get("lp", "lp") == "lp" for split in splits):
            self._others = [name for name in self._others if name != "lp"]
        self._carried = CarriedColumns(
            self._others, splits[0].table.schema if len(splits) == 1 and splits[0].table else None
        )
        self._pairs: set[str | None] = set()
        self._errors: dict[int, str] = {}
        self.rows = 0

    def _load_chunk(self, split: Split, chunk: Sequence[Row], skip_invalid: bool) -> None:
        segments, first = [segment for segment, _ in chunk], self.rows
        checking = (segments, self._columns.options, lambda at: split.where_too_long(segments[at]), skip_invalid)
        if self._asking:
            self._asking.fill([segments[at] for at in worth_asking(self._scorer, *checking)], self._scorer.manifest)
        rows = self._scorer.check(*checking)
        others = {at: {name: row.get(name) for name in self._others} for at, (_, row) in enumerate(chunk, first)}
        self._carried.observe(list(others.values()))
        self._spool.add(_Chunk(range(first, first + len(rows)), rows), len(rows), others)
        if self._digests:
            with self._digests.open("ab") as stream:
                stream.writelines(digest_of(segment.pair, segment.src, segment.mt) for segment in segments)
        self._pairs.update(segment.pair for segment in segments)
        self._errors |= {at: s.error for at, s in enumerate(segments, first) if s.error}
        self.rows += len(rows)

    def load(self, split: Split, rows: Iterable[Row], skip_invalid: bool) -> None:
        for chunk in chunks(rows, self._spool.chunk_rows):
            self._load_chunk(split, chunk, skip_invalid)

    def _drop_duplicates(self, digests: Path) -> None:
        sizes = list(self._spool.sizes)
        firsts = list(itertools.accumulate(sizes, initial=0))
        for at, rows in duplicates_in_file(digests, sizes):
            self._spool.change(at, partial(_Chunk.without, duplicates=rows), sizes[at] - len(rows))
            for row in rows:
                self._errors.pop(firsts[at] + row, None)

    def _layout(self) -> tuple[pa.Schema, dict[str, Any]]:
        """The columns, and what says each row's pair: the metadata, the input's own columns, or one of ours."""
        first, manifest = self._splits[0], self._scorer.manifest
        carried_along = len(self._splits) == 1 and first.table is not None
        with_pair = self._own_pair_column or (len(self._pairs) > 1 and not carried_along)
        schema = self._columns.schema(manifest, with_pair)
        about = manifest.about | ({"checks": True} if "risk" in schema.names else {})
        if "lp" in schema.names:
            return schema, about | {"pair_columns": {"lp": "lp"}}
        titles = self._carried.titles(schema.names)
        columns = {
            name: titles[column] for name, column in first.columns.items() if name in PAIR_FIELDS and column in titles
        }
        pair = next(iter(self._pairs)) if len(self._pairs) == 1 else first.options.pair
        return schema, about | {"pair": pair, "pair_columns": columns}

    def _predict_parts(self, folder: Location, schema: pa.Schema, pool: Pool) -> list[Location]:
        """What an earlier try left of another job is deleted."""
        scorer, columns, spool = self._scorer, self._columns, self._spool
        files = [file for split in self._splits for file in split.all_files]
        plan = identity(scorer, files, self._splits[0].options, columns, bool(self._digests), self._asking)
        plan["options"]["batch_size"] = spool.chunk_rows
        if not (folder / PLAN).is_file():
            folder.delete()
        elif changed := difference((folder / PLAN).read_json(), plan):
            log.warning(f"An unfinished job for this file was begun with {changed}, so this one starts again")
            folder.delete()
        parts = [folder / f"{chunk}.parquet" for chunk in range(len(spool.sizes))]
        step = Step(lambda: partial(_predict, scorer, columns, schema), needs_of(scorer))
        # After Ctrl-C or a failed write, Ray Data would otherwise still be running when Ray shuts down.
        with closing(finish(step, spool, parts, pool)) as results:
            for at, ((table, summary), file) in enumerate(results):
                if at == 0:
                    folder.make_private_folder()
                    (folder / PLAN).write_json(plan)
                write_part(file, table, summary)
        return parts

    def _with_carried(self, chunk: int, part: Location) -> pa.Table:
        table, others = read_part(part), self._spool.kept(chunk)
        return self._carried.append_to(table, [others[number] for number in table["id"].to_pylist()])

    def run(self, out: Location, pool: Pool) -> None:
        (schema, about), folder, skipped = self._layout(), out.parent / f".{out.name}.parts", out + ".skipped.jsonl"
        out.sweep_partial()
        if self._digests:
            self._drop_duplicates(self._digests)
        parts = self._predict_parts(folder, schema, pool)
        write_predictions(out, itertools.starmap(self._with_carried, enumerate(parts)), about)
        if self._columns.keep_below is not None and self._errors:
            lines = (json.dumps({"id": at, "error": error}) + "\n" for at, error in self._errors.items())
            skipped.write_bytes("".join(lines).encode())
        elif self._columns.keep_below is not None and skipped.is_file():
            skipped.delete()
        total = summary_of(*parts)
        for split in self._splits:
            total.add_left_alone(split.table.left_alone if split.table else {})
        where = self._splits[0].location if len(self._splits) == 1 else self._splits[0].location.name
        total.report(self._scorer.manifest, self._columns, where, skipped)
        folder.delete()
