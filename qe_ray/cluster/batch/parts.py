"""The finished pieces of a batch job, which outlive it so that it can resume."""

import hashlib
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from qe_ray.data.inputs import stamps
from qe_ray.data.split import ReadOptions
from qe_ray.model.store import Manifest
from qe_ray.scoring.columns import OutputColumns
from qe_ray.scoring.drift import Drift
from qe_ray.storage import Location

PLAN = "_job.json"
_KEY = b"qe_ray_part"


@dataclass
class PartSummary:
    rows: int = 0
    written: int = 0
    errors: int = 0
    drift: Drift = field(default_factory=Drift)

    def add(self, other: "PartSummary") -> None:
        self.rows, self.written, self.errors = (
            self.rows + other.rows,
            self.written + other.written,
            self.errors + other.errors,
        )
        self.drift.add(other.drift)


def write_part(file: Location, table: pa.Table, counts: PartSummary) -> None:
    about = json.dumps(vars(counts) | {"drift": vars(counts.drift)})
    with file.writing() as stream:
        pq.write_table(table.replace_schema_metadata({_KEY: about}), stream)


def counts_of(file: Location) -> PartSummary:
    with file.open() as stream:
        about = json.loads(pq.read_schema(stream).metadata[_KEY])
    return PartSummary(**about | {"drift": Drift(**about["drift"] | {"pairs": Counter(about["drift"]["pairs"])})})


def read_part(file: Location) -> pa.Table:
    with file.open() as stream:
        return pq.ParquetFile(stream).read().replace_schema_metadata()


def identity(
    manifest: Manifest, inputs: Sequence[Location], options: ReadOptions, wanted: OutputColumns, precision: str
) -> dict[str, Any]:
    """All that decides a job's results. A predictor counts by its weights, wherever they lie."""
    model = asdict(manifest) | {"models": sorted(source.fingerprint for source in manifest.models.values())}
    found = {
        "model": hashlib.sha256(json.dumps(model, sort_keys=True).encode()).hexdigest(),
        "input": stamps(inputs),
        "options": asdict(options) | asdict(wanted) | {"precision": precision},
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
