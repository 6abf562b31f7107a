"""Which columns and rows a batch job writes, and so which tasks it must run."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa

from qe_ray.errors import InputError
from qe_ray.formats.predictions import as_table, schema_for
from qe_ray.formats.results import Prediction
from qe_ray.model.store import Manifest
from qe_ray.scoring.risk import risk_tasks
from qe_ray.scoring.scorer import PredictOptions
from qe_ray.tasks import ERROR_TASKS, SENTENCE_TASKS, TAG_TASKS

_COLUMNS = {name: task.columns for name, task in SENTENCE_TASKS.items()} | {
    name: (f"{task.prefix}_tags", f"{task.prefix}_probs") for name, task in TAG_TASKS.items()
}
_ALSO = {"spans": ("words", *ERROR_TASKS), "source_spans": tuple(ERROR_TASKS), "omissions": ("gaps",)}
# Without these a row could be neither found again nor explained.
_ALWAYS = ("id", "error")


@dataclass(frozen=True, kw_only=True)
class OutputColumns:
    options: PredictOptions = field(default_factory=PredictOptions)
    only: tuple[str, ...] = ()
    keep_below: float | None = None

    def checked(self, manifest: Manifest, carried: Sequence[str] | None) -> "OutputColumns":
        """With no more tasks than its columns need. No `carried` means that they are not known yet."""
        own = schema_for(manifest.weights, with_pair=True, checks=True).names
        known = [*own, *(title for name in carried or () for title in (name, f"input_{name}"))]
        if unknown := [name for name in self.only if carried is not None and name not in known]:
            raise InputError(f"--only {unknown[0]}: no such column; there are {', '.join(known)}")
        if "flags" in self.only and not self.options.checks:
            raise InputError("--only flags needs --checks")
        risky = self.keep_below is not None or "risk" in self.only or self.options.paragraphs
        if risky and not risk_tasks(manifest.weights):
            raise InputError("this model predicts neither HTER, word tags nor critical errors, so it has no risk")
        if not self.only:
            return self
        tasks = {task for task, columns in _COLUMNS.items() if set(columns) & set(self.only)}
        tasks |= {task for name in self.only for task in _ALSO.get(name, ())} | set(
            risk_tasks(manifest.weights) * risky
        )
        # A job that wants no score at all runs them all, since some tasks need others.
        tasks = tasks & manifest.weights.keys() or set(manifest.weights)
        return replace(
            self, options=replace(self.options, tasks=tuple(task for task in manifest.weights if task in tasks))
        )

    def schema(self, manifest: Manifest, with_pair: bool) -> pa.Schema:
        if not self.only:
            return schema_for(manifest.weights, with_pair, self.options.checks)
        return pa.schema(own for own in schema_for(manifest.weights, True, True) if own.name in (*self.only, *_ALWAYS))

    def carried(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if not self.only or name in self.only or f"input_{name}" in self.only]

    def table(self, predictions: Sequence[Prediction], first_id: int, schema: pa.Schema) -> pa.Table:
        """The rows to write. Their ids count from `first_id`, over all the predictions."""
        table, threshold = as_table(predictions, first_id, schema), self.keep_below
        if threshold is None:
            return table
        return table.filter(
            pa.array([row.risk is not None and row.risk < threshold for row in predictions], pa.bool_())
        )
