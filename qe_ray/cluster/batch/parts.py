"""The finished pieces of a batch job, which outlive it so that it can resume."""

import hashlib
import json
import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from qe_ray.data.inputs import stamps
from qe_ray.data.split import ReadOptions
from qe_ray.formats.results import Prediction
from qe_ray.model.store import Manifest
from qe_ray.scoring.columns import OutputColumns
from qe_ray.scoring.drift import Drift
from qe_ray.scoring.scorer import Scorer
from qe_ray.storage import Location

PLAN = "_job.json"
_KEY = b"qe_ray_part"
log = logging.getLogger(__name__)


@dataclass
class PartSummary:
    rows: int = 0
    written: int = 0
    errors: int = 0
    drift: Drift = field(default_factory=Drift)

    def add(self, other: "PartSummary") -> None:
        self.rows += other.rows
        self.written += other.written
        self.errors += other.errors
        self.drift.add(other.drift)

    def report(self, manifest: Manifest, columns: OutputColumns, where: object, skipped: Location) -> None:
        """Rows with an error cannot pass `keep_below`, so they are in `skipped`."""
        self.drift.warn(manifest, where)
        if filtered := columns.keep_below is not None:
            log.info(f"Kept {self.written:,} of {self.rows:,} rows")
        if self.errors:
            reasons = f"; {skipped} has the reasons" if filtered else ""
            log.warning(f"{where}: {self.errors:,} rows got an error instead of scores{reasons}")


def as_part(
    predictions: Sequence[Prediction], drift: Drift, first_id: int, columns: OutputColumns, schema: pa.Schema
) -> tuple[pa.Table, PartSummary]:
    table = columns.table(predictions, first_id, schema)
    return table, PartSummary(len(predictions), len(table), sum(bool(row.error) for row in predictions), drift)


def write_part(file: Location, table: pa.Table, summary: PartSummary) -> None:
    about = json.dumps(vars(summary) | {"drift": vars(summary.drift)})
    with file.writing() as stream:
        pq.write_table(table.replace_schema_metadata({_KEY: about}), stream)


def summary_of(*files: Location) -> PartSummary:
    total = PartSummary()
    for file in files:
        with file.open() as stream:
            about = json.loads(pq.read_schema(stream).metadata[_KEY])
        drift = Drift(**about["drift"] | {"pairs": Counter(about["drift"]["pairs"])})
        total.add(PartSummary(**about | {"drift": drift}))
    return total


def read_part(file: Location) -> pa.Table:
    with file.open() as stream:
        return pq.ParquetFile(stream).read().replace_schema_metadata()


def identity(
    scorer: Scorer, inputs: Sequence[Location], options: ReadOptions, columns: OutputColumns
) -> dict[str, Any]:
    """All that decides a job's results. A predictor counts by its weights, wherever they lie."""
    manifest = scorer.manifest
    model = asdict(manifest) | {"models": sorted(source.fingerprint for source in manifest.models.values())}
    found = {
        "model": hashlib.sha256(json.dumps(model, sort_keys=True).encode()).hexdigest(),
        "input": stamps(inputs),
        "options": asdict(options) | asdict(columns) | {"precision": scorer.precision},
    }
    return json.loads(json.dumps(found))


def difference(before: Mapping[str, Any], now: Mapping[str, Any]) -> str | None:
    if before.get("model") != now["model"]:
        return "another model"
    for part, title in (("input", "other input"), ("options", "other options")):
        old = before.get(part, {})
        if changed := sorted(name for name in {*old, *now[part]} if old.get(name) != now[part].get(name)):
            return f"{title} ({changed[0]})"
    return None
