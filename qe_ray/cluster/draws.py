"""Which trial comes next, and which to stop: Optuna and ASHA, rebuilt from the run's records each time they start."""

import itertools
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState
from ray.tune.schedulers import ASHAScheduler

from qe_ray.config.space import Range, Space
from qe_ray.runs.records import TrialRecord
from qe_ray.runs.training import is_rung

_NO_LIMIT = 10**6


def _distribution(entry: Range) -> BaseDistribution:
    if entry.kind == "choice":
        # By position, since a choice may be a whole group of settings.
        return CategoricalDistribution(range(len(entry.values)))
    low, high = entry.values
    if entry.kind == "randint":
        return IntDistribution(low, high)
    return FloatDistribution(low, high, log=entry.kind == "loguniform")


class Draws:
    """Offers the unfinished trials again, then new ones, having told Optuna of those that ended."""

    def __init__(self, space: Space, records: Sequence[TrialRecord]) -> None:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        self._ranges, search = space.ranges, space.run.search
        self._distributions = {key: _distribution(entry) for key, entry in space.ranges.items()}
        # The same seed would make an extended search draw its first trials again.
        sampler = optuna.samplers.TPESampler(seed=search.seed + len(records), n_startup_trials=search.random_trials)
        self._study = optuna.create_study(direction="maximize", sampler=sampler)
        self._asked: dict[int, optuna.Trial] = {}
        for record in records:
            if record.state != "running":
                self.tell(record)
        taken = {record.id for record in records}
        unfinished = (record for record in records if record.state == "running")
        self._coming = itertools.chain(unfinished, map(self._draw, sorted(set(range(search.trials)) - taken)))

    def _draw(self, number: int) -> TrialRecord:
        self._asked[number] = self._study.ask(self._distributions)
        point = self._asked[number].params
        drawn = {key: e.values[point[key]] if e.kind == "choice" else point[key] for key, e in self._ranges.items()}
        return TrialRecord(id=number, drawn=drawn)

    def next(self) -> TrialRecord:
        return next(self._coming)

    def tell(self, record: TrialRecord) -> None:
        state = TrialState.FAIL if record.score is None else TrialState.COMPLETE
        if record.id in self._asked:
            self._study.tell(self._asked.pop(record.id), record.score, state)
            return
        point: dict[str, Any] = {
            key: entry.values.index(record.drawn[key]) if entry.kind == "choice" else record.drawn[key]
            for key, entry in self._ranges.items()
        }
        ended = optuna.trial.create_trial(
            state=state, value=record.score, params=point, distributions=self._distributions
        )
        self._study.add_trial(ended)


def restored_asha(space: Space, records: Sequence[TrialRecord]) -> ASHAScheduler:
    """With its rungs filled again from the trials that ended."""
    search = space.run.search
    scheduler = ASHAScheduler(
        "rung",
        "score",
        "max",
        max_t=_NO_LIMIT,
        grace_period=search.grace_epochs,
        reduction_factor=search.reduction_factor,
    )
    for record in (record for record in records if record.state == "finished"):
        trial = SimpleNamespace(trial_id=f"recorded-{record.id}")
        scheduler.on_trial_add(None, trial)
        for epochs, best in enumerate(itertools.accumulate((e["score"] for e in record.epochs), max), 1):
            if is_rung(epochs, search):
                scheduler.on_trial_result(None, trial, {"rung": epochs, "score": best})
    return scheduler
