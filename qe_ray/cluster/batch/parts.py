"""The finished pieces of a batch job, which outlive it so that it can resume."""

import json
import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from qe_ray.data.inputs import stamps
from qe_ray.data.split import ReadOptions
from qe_ray.formats.results import Prediction
from qe_ray.model.store import Manifest
from qe_ray.scoring.asking import Asking
from qe_ray.scoring.columns import OutputColumns
from qe_ray.scoring.drift import Drift
from qe_ray.scoring.scorer import Scorer
from qe_ray.storage import Location
from qe_ray.text.flags import RISKY_KINDS
from qe_ray.text.languages import languages_of

PLAN = "_job.json"
_KEY = b"qe_ray_part"
log = logging.getLogger(__name__)


@dataclass
class PartSummary:
    """Each row that was read is written, or dropped for one reason."""

    rows: int = 0
    written: int = 0
    errors: int = 0
    dropped: Counter[str] = field(default_factory=Counter)
    drift: Drift = field(default_factory=Drift)

    def add(self, other: "PartSummary") -> None:
        self.rows += other.rows
        self.written += other.written
        self.errors += other.errors
        self.dropped += other.dropped
        self.drift.add(other.drift)

    def add_left_alone(self, by_reason: Mapping[str, int]) -> None:
        """What the readers passed over, such as a job file's locked units."""
        dropped = Counter({f"left alone: {reason}": count for reason, count in by_reason.items()})
        self.add(PartSummary(rows=dropped.total(), dropped=dropped))

    @property
    def counts(self) -> dict[str, Any]:
        dropped = dict(sorted(self.dropped.items()))
        return {"rows": self.rows, "written": self.written, "errors": self.errors, "dropped": dropped}

    def report(self, manifest: Manifest, columns: OutputColumns, where: object, skipped: Location) -> None:
        """Rows with an error cannot pass `keep_below`, so they are in `skipped`."""
        self.drift.warn(manifest, where)
        glossary, pairs = columns.options.glossary, sorted(self.drift.pairs)
        if unchecked := [pair for pair in pairs if glossary and not glossary.covers(*languages_of(pair))]:
            log.warning(f"{where}: the glossary has no terms for {', '.join(unchecked)}, so none were checked")
        log_counts(self.counts)
        if self.errors:
            reasons = f"; {skipped} has the reasons" if columns.keep_below is not None else ""
            log.warning(f"{where}: {self.errors:,} rows got an error instead of scores{reasons}")


def log_counts(counts: Mapping[str, Any]) -> None:
    log.info(f"Kept {counts['written']:,} of {counts['rows']:,} rows")
    for reason, count in counts.get("dropped", {}).items():
        log.info(f"Dropped {count:,}: {reason}")


def _why_dropped(row: Prediction) -> str:
    """A row with several flags counts under its first."""
    if row.error:
        # Of a row that could not be read, no text is kept.
        return "too long" if row.src or row.mt else "unreadable"
    return next((f"flag: {flag.kind}" for flag in row.flags or () if flag.kind in RISKY_KINDS), "risk")


def as_part(
    predictions: Sequence[Prediction], ids: Sequence[int], duplicates: int, columns: OutputColumns, schema: pa.Schema
) -> tuple[pa.Table, PartSummary]:
    """`duplicates` counts the chunk's rows that were dropped unscored."""
    table = columns.table(predictions, 0, schema)
    kept = dict.fromkeys(table["id"].to_pylist())
    dropped = Counter(_why_dropped(row) for at, row in enumerate(predictions) if at not in kept)
    summary = PartSummary(
        rows=len(predictions) + duplicates,
        written=len(table),
        errors=sum(bool(row.error) for row in predictions),
        dropped=dropped + Counter(duplicate=duplicates),
    )
    return table.set_column(0, "id", pa.array([ids[at] for at in kept], pa.int64())), summary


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
        total.add(PartSummary(**about | {"drift": drift, "dropped": Counter(about["dropped"])}))
    return total


def read_part(file: Location) -> pa.Table:
    with file.open() as stream:
        return pq.ParquetFile(stream).read().replace_schema_metadata()


def identity(
    scorer: Scorer,
    inputs: Sequence[Location],
    options: ReadOptions,
    columns: OutputColumns,
    dedupe: bool,
    asking: Asking | None,
) -> dict[str, Any]:
    """All that decides a job's results."""
    glossary = columns.options.glossary
    asked = asdict(replace(columns, options=replace(columns.options, glossary=None)))
    asked |= asked.pop("options") | {"glossary": glossary and glossary.digest}
    asked["service_model"] = asking.translator.service.model if asking else None
    found = {
        "model": scorer.manifest.digest,
        "input": stamps(inputs, options),
        "options": asdict(options) | asked | {"precision": scorer.precision, "dedupe": dedupe},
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
