"""The search: Ray Tune with Optuna and ASHA, rebuilt from the run's records each time it starts."""

import itertools
import logging
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from types import SimpleNamespace
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from ray import tune
from ray.tune.schedulers import ASHAScheduler
from ray.tune.search.optuna import OptunaSearch

from qe_ray.cluster.progress import StatusLine, search_status
from qe_ray.cluster.worker import TrialWorker
from qe_ray.config.space import Range, Space
from qe_ray.data.segment import Segment
from qe_ray.errors import RunError
from qe_ray.training import cache
from qe_ray.training.records import Run, TrialRecord

# How often a trial may lose its worker before it counts as the cause, as when it runs out of memory.
LOST_WORKER_RETRIES = 3
_NO_LIMIT = 10**6
log = logging.getLogger(__name__)


def _distribution(entry: Range) -> BaseDistribution:
    if entry.kind == "choice":
        # By position, since a choice may be a whole group of settings.
        return CategoricalDistribution(range(len(entry.values)))
    low, high = entry.values
    if entry.kind == "randint":
        return IntDistribution(low, high)
    return FloatDistribution(low, high, log=entry.kind == "loguniform")


class _Searcher(OptunaSearch):
    """Offers the unfinished trials again, then new ones, having told Optuna of those that ended."""

    def __init__(self, space: Space, records: Sequence[TrialRecord]) -> None:
        self._ranges, search = space.ranges, space.run.search
        unfinished = [record for record in records if record.state == "running"]
        taken = {record.id for record in records}
        self._numbers: Iterator[int] = iter(
            [record.id for record in unfinished] + [n for n in range(search.trials) if n not in taken]
        )
        # The same seed would make an extended search draw its first trials again.
        sampler = optuna.samplers.TPESampler(seed=search.seed + len(records), n_startup_trials=search.random_trials)
        distributions = {key: _distribution(entry) for key, entry in space.ranges.items()}
        super().__init__(
            distributions or {"nothing": IntDistribution(0, 0)},
            metric="score",
            mode="max",
            sampler=sampler,
            points_to_evaluate=[self._point(record) for record in unfinished],
        )
        for record in records:
            if record.state != "running":
                self.add_evaluated_point(self._point(record), record.score, error=record.score is None)

    def _point(self, record: TrialRecord) -> dict[str, Any]:
        point = {
            key: entry.values.index(record.drawn[key]) if entry.kind == "choice" else record.drawn[key]
            for key, entry in self._ranges.items()
        }
        return point or {"nothing": 0}

    def suggest(self, trial_id: str) -> dict[str, Any]:
        point = super().suggest(trial_id)
        drawn = {key: e.values[point[key]] if e.kind == "choice" else point[key] for key, e in self._ranges.items()}
        return {"trial": (next(self._numbers), drawn)}

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        """Optuna needs only the last result; ASHA acts on the others."""

    def on_trial_complete(self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False) -> None:
        super().on_trial_complete(trial_id, result, error or "score" not in (result or {}))


def _scheduler(space: Space, records: Sequence[TrialRecord]) -> ASHAScheduler:
    """ASHA, with its rungs filled again from the trials that ended."""
    search = space.run.search
    scheduler = ASHAScheduler(
        "epoch",
        "score",
        "max",
        max_t=_NO_LIMIT,
        grace_period=search.grace_epochs,
        reduction_factor=search.reduction_factor,
    )
    for record in (record for record in records if record.state == "finished"):
        trial = SimpleNamespace(trial_id=f"recorded-{record.id}")
        scheduler.on_trial_add(None, trial)
        for epoch, best in enumerate(itertools.accumulate((e["score"] for e in record.epochs), max), 1):
            scheduler.on_trial_result(None, trial, {"epoch": epoch, "score": best})
    return scheduler


class _Recorder(tune.Callback):
    """Writes down the endings that a worker cannot know of, and shows progress."""

    def __init__(self, run: Run, slots: int) -> None:
        self._run, self._slots, self._line = run, slots, StatusLine()
        self._records = {record.id: record for record in run.records()}
        self._epochs = run.space.structures()[0].train.epochs
        self.cache_bytes: dict[str, int] = {}
        self.halted_by: str | None = None

    def show(self, last: bool = False) -> None:
        trials = max(self._run.space.run.search.trials, len(self._records))
        self._line.show(search_status(list(self._records.values()), trials, self._epochs, self._slots), last)

    def _refresh(self, trial: Any) -> TrialRecord:
        number, drawn = trial.config["trial"]
        self._records[number] = self._run.record(number) or TrialRecord(id=number, drawn=drawn)
        return self._records[number]

    def on_trial_start(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        self._refresh(trial)
        self.show()

    def on_trial_result(self, iteration: int, trials: list[Any], trial: Any, result: Any, **info: Any) -> None:
        if "halt" in result:
            self.halted_by = result["halt"]
            raise RunError(result["halt"])
        if "cache_bytes" in result:
            self.cache_bytes[result["hostname"]] = result["cache_bytes"]
        self._refresh(trial)
        self.show()

    def on_trial_complete(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        if (record := self._refresh(trial)).state == "running":
            record.state, record.stopped_early = "finished", True
            self._run.save(record)
        elif record.state == "failed":
            log.warning(f"Trial {record.id} failed: {record.error}")

    def on_trial_error(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        if (record := self._refresh(trial)).state == "running" and not self.halted_by:
            cause = " ".join(str(trial.get_error()).split())[:500]
            record.state, record.error = "failed", f"its worker kept dying, perhaps out of memory: {cause}"
            self._run.save(record)
            log.warning(f"Trial {record.id} failed: {record.error}")


def search(run: Run, train: list[Segment], dev: list[Segment], gpus: float, slots: int) -> None:
    space, records = run.space, run.records()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    worker = tune.with_parameters(TrialWorker, folder=run.folder, train=train, dev=dev)
    recorder = _Recorder(run, slots)
    # Tune's own files are scratch: restoring from them would unpickle, and could not add trials.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch, redirect_stdout(sys.stderr):
        tuner = tune.Tuner(
            tune.with_resources(worker, {"cpu": space.run.resources.cpus, "gpu": gpus}),
            tune_config=tune.TuneConfig(
                search_alg=_Searcher(space, records),
                scheduler=_scheduler(space, records),
                num_samples=run.trials_left(),
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                storage_path=scratch,
                verbose=0,
                callbacks=[recorder],
                failure_config=tune.FailureConfig(max_failures=LOST_WORKER_RETRIES),
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        )
        try:
            tuner.fit()
        except (tune.TuneError, RunError) as error:
            cause = recorder.halted_by or str(error).strip().splitlines()[-1]
            raise RunError(f"the search had to stop: {cause}. The same command resumes it") from error
    recorder.show(last=True)
    for host, size in recorder.cache_bytes.items():
        log.info(
            f"Trunk cache on {host}: {size / 1e9:.2f} GB, of at most {cache.cap_bytes() / 1e9:g} (QE_RAY_CACHE_GB)"
        )
