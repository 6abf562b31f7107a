"""Which trial comes next: Optuna, rebuilt from the run's records each time it starts."""

import random
from collections.abc import Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.trial import TrialState

from qe_ray.config.space import Range, Space
from qe_ray.training.folder.records import TrialRecord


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
        self._drawn, self._random_trials = [record.drawn for record in records], search.random_trials
        self._ties = random.Random(search.seed + len(records))
        for record in records:
            if record.state != "running":
                self.tell(record)
        taken = {record.id for record in records}
        self.interrupted = [record for record in records if record.state == "running"]
        self._new = map(self._draw, (number for number in range(search.trials) if number not in taken))

    def _overdue(self) -> dict[str, int]:
        """Choices take turns in the random trials, and after them until each has been tried."""
        overdue = {}
        for key, entry in ((key, entry) for key, entry in self._ranges.items() if entry.kind == "choice"):
            # A value listed twice is wanted twice as often.
            turns = [sum(d[key] == value for d in self._drawn) / entry.values.count(value) for value in entry.values]
            if len(self._drawn) < self._random_trials or not min(turns):
                overdue[key] = self._ties.choice([at for at, taken in enumerate(turns) if taken == min(turns)])
        return overdue

    def _draw(self, number: int) -> TrialRecord:
        self._study.enqueue_trial(self._overdue())
        self._asked[number] = self._study.ask(self._distributions)
        point = self._asked[number].params
        drawn = {key: e.values[point[key]] if e.kind == "choice" else point[key] for key, e in self._ranges.items()}
        self._drawn.append(drawn)
        return TrialRecord(id=number, drawn=drawn)

    def next(self) -> TrialRecord:
        return self.interrupted.pop(0) if self.interrupted else next(self._new)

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
