"""Trials in TensorBoard and MLflow, through Tune's loggers.

Tune's own trials know neither their number in the run nor their settings, so the loggers are fed from our records.
"""

import logging
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ray.tune.logger import LoggerCallback, TBXLoggerCallback

from qe_ray.config.keys import dotted
from qe_ray.errors import InputError
from qe_ray.scratch import Scratch
from qe_ray.training.folder.records import Run, TrialRecord

_MLFLOW_DEFAULTS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_ALLOW_FILE_STORE": "true",
    # Left alone, it retries a dead server for minutes, during which no trial would be given its next epoch.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "20",
}
log = logging.getLogger(__name__)


@dataclass(eq=False)
class _LoggedTrial:
    """As much of a Tune trial as its loggers read."""

    name: str
    config: dict[str, Any]
    local_path: str
    epochs_logged: int = 0

    def __str__(self) -> str:
        return self.name

    @property
    def evaluated_params(self) -> dict[str, Any]:
        return self.config

    def init_local_path(self) -> None:
        Path(self.local_path).mkdir(parents=True, exist_ok=True)


def _mlflow_logger(address: str, experiment: str) -> LoggerCallback:
    os.environ.update(_MLFLOW_DEFAULTS | os.environ)
    from ray.air.integrations.mlflow import MLflowLoggerCallback

    try:
        logger = MLflowLoggerCallback(address, experiment_name=experiment)
    except ImportError as error:
        raise InputError("search.mlflow needs MLflow: pip install 'qe-ray[mlflow]'") from error
    try:
        logger.setup()
    except Exception as error:
        raise InputError(f"search.mlflow: cannot log to {address}: {' '.join(str(error).split())[:300]}") from error
    return logger


class Tracking:
    """A trial that resumes is logged again from its first epoch. A logger that fails is dropped, not the search."""

    def __init__(self, run: Run, mlflow: str | None) -> None:
        self._run, self._scratch = run, Scratch()
        self._loggers = {"TensorBoard": TBXLoggerCallback()}
        if mlflow:
            self._loggers["MLflow"] = _mlflow_logger(mlflow, run.folder.name)
        self._open: dict[int, _LoggedTrial] = {}

    def __enter__(self) -> "Tracking":
        return self

    def __exit__(self, *exception: object) -> None:
        for number in list(self._open):
            self._close(number, failed=True)
        self._scratch.cleanup()

    def _tell(self, action: Callable[[LoggerCallback], None]) -> None:
        for name, logger in list(self._loggers.items()):
            try:
                action(logger)
            except Exception as error:
                log.warning(f"The search goes on without {name}: {' '.join(str(error).split())[:300]}")
                del self._loggers[name]

    def _opened(self, record: TrialRecord) -> _LoggedTrial:
        if record.id not in self._open:
            name = f"trial-{record.id:04d}"
            (folder := self._run.tensorboard / name).delete()
            path = str(Path(self._scratch.name) / name) if folder.scheme else folder.path
            trial = self._open[record.id] = _LoggedTrial(name, dotted(self._run.settings(record)), path)
            self._tell(lambda logger: logger.log_trial_start(trial))
        return self._open[record.id]

    def _log_epoch(self, trial: _LoggedTrial, epoch: dict[str, Any]) -> None:
        trial.epochs_logged += 1
        result = {name: value for name, value in epoch.items() if name not in ("began", "ended")}
        result["training_iteration"] = trial.epochs_logged
        self._tell(lambda logger: logger.log_trial_result(0, trial, result))

    def _close(self, number: int, failed: bool) -> None:
        trial = self._open.pop(number)
        self._tell(lambda logger: logger.log_trial_end(trial, failed))
        for file in Path(self._scratch.name).glob(f"{trial.name}/*"):
            (self._run.tensorboard / trial.name / file.name).write_bytes(file.read_bytes())

    def update(self, record: TrialRecord) -> None:
        trial = self._opened(record)
        for epoch in record.epochs[trial.epochs_logged :]:
            self._log_epoch(trial, epoch)

    def end(self, record: TrialRecord) -> None:
        self.update(record)
        self._close(record.id, failed=record.state == "failed")
