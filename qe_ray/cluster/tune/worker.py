"""A trial as Ray Tune sees it. One worker runs many trials, and keeps its predictor and data between them."""

import os
from typing import Any

import ray
import torch
from ray import tune

from qe_ray import cache, hardware
from qe_ray.cluster.runtime.preflight import Needs
from qe_ray.cluster.tune.stopping import cost_class
from qe_ray.config.values import SettingError
from qe_ray.errors import DiskError, InputError, RunError
from qe_ray.storage import Location
from qe_ray.training.folder.records import Run, TrialRecord
from qe_ray.training.recorded import RecordedTrial, TrainingData, is_rung


class TrialWorker(tune.Trainable):
    def setup(self, config: dict[str, Any], folder: Location, needs: Needs, on_cluster: bool) -> None:
        self._run, self._needs, self._on_cluster = Run(folder), needs, on_cluster
        self._data: TrainingData | None = None
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._trial: RecordedTrial | None = None
        return True

    def assign(self, number: int | None, drawn: dict[str, Any]) -> None:
        """The driver calls this before the first step. No number means that there is no time for another trial."""
        self._number, self._drawn, self._out_of_time = number, drawn, False

    def wrap_up(self) -> None:
        """The next step ends the trial."""
        self._out_of_time = True

    def _advance(self) -> dict[str, Any]:
        run, news = self._run, {}
        if self._number is None:
            return {"done": True}
        if self._data is None:
            self._needs.check_here()
        record = self._trial.record if self._trial else run.record(self._number)
        record = record or TrialRecord(id=self._number, drawn=self._drawn)
        try:
            # It may have ended just before its last worker was lost.
            if record.state == "running" and self._trial and self._out_of_time:
                self._trial.end_early()
            elif record.state == "running":
                if self._trial is None:
                    torch.set_num_threads(run.space.run.resources.cpus)
                    self._data = self._data or TrainingData(run, self._on_cluster)
                    self._trial = RecordedTrial(run, record, self._data)
                self._trial.step()
                news = {"cache_bytes": cache.size_bytes()} if len(record.epochs) == 1 else {}
        except Exception as error:
            if isinstance(error, InputError | OSError) and not isinstance(error, SettingError):
                raise
            record.state = "failed"
            record.error = (
                str(error) if isinstance(error, RunError | SettingError) else f"{type(error).__name__}: {error}"
            )
            run.save(record)
            if hardware.gpu_is_broken():
                # Only a new process gets a working GPU again. Tune starts one, which finds this trial ended.
                os._exit(1)
        # Optuna is told a trial's last report, so each report is the best so far.
        score = {} if record.score is None else {"score": record.score}
        # Only at a rung are the best weights sure to be saved, so only then does ASHA get to hear of the trial.
        rung = {"rung": len(record.epochs)} if is_rung(len(record.epochs), run.space.run.search) else {}
        return news | score | rung | {"cost_class": cost_class(run.settings(record)), "done": record.state != "running"}

    def step(self) -> dict[str, Any]:
        """Raises nothing, since Tune would try a failing trial again; that is for lost workers only."""
        try:
            return self._advance()
        except (InputError, OSError) as error:
            # A full disk or a GPU that torch cannot use is not this trial's fault, and would fail the others too.
            node = ray.get_runtime_context().get_node_id() if isinstance(error, DiskError) else None
            return {"halt": str(error), "refused": isinstance(error, InputError), "unfit_node": node}
