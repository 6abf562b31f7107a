"""Which trials to stop early: ASHA, rebuilt from the run's records each time it starts."""

import itertools
from types import SimpleNamespace
from typing import Any

from ray.tune.schedulers import ASHAScheduler, FIFOScheduler

from qe_ray.config.settings import TrialSettings
from qe_ray.training.folder.records import Run
from qe_ray.training.recorded import is_rung

_NO_LIMIT = 10**6


def cost_class(trial: TrialSettings) -> str:
    """Equal for trials whose evaluations cost about the same, and take them as far through their schedule."""
    reading = trial.predictor, trial.input, trial.layer, trial.companion
    adapters, train = trial.adapters, trial.train
    depth = adapters.sites, adapters.layers if adapters.rank else 0, trial.apart_layers, trial.fine_tune
    pace = train.epochs, train.eval_steps and (train.eval_steps, train.batch_tokens or train.batch_size)
    return repr((*reading, *depth, *pace))


class AshaByCost(FIFOScheduler):
    """A ladder for each cost class.

    On one ladder, a cheap trial would be stopped for trailing one that had spent ten times as much, and a deep one
    for starting slowly. The ensemble would lose just the members that differ.
    """

    def __init__(self, run: Run) -> None:
        super().__init__()
        self._search = run.space.run.search
        self._ladders: dict[str, ASHAScheduler] = {}
        self._climbing: set[str] = set()
        for record in (record for record in run.records() if record.state == "finished"):
            trial, own = SimpleNamespace(trial_id=f"recorded-{record.id}"), cost_class(run.settings(record))
            for epochs, best in enumerate(itertools.accumulate((e["score"] for e in record.epochs), max), 1):
                if is_rung(epochs, self._search):
                    self.on_trial_result(None, trial, {"rung": epochs, "score": best, "cost_class": own})

    def on_trial_result(self, tune_controller: Any, trial: Any, result: dict[str, Any]) -> str:
        if "rung" not in result:
            return self.CONTINUE
        if result["cost_class"] not in self._ladders:
            rungs = {"grace_period": self._search.grace_epochs, "reduction_factor": self._search.reduction_factor}
            self._ladders[result["cost_class"]] = ASHAScheduler("rung", "score", "max", max_t=_NO_LIMIT, **rungs)
        ladder = self._ladders[result["cost_class"]]
        if trial.trial_id not in self._climbing:
            self._climbing.add(trial.trial_id)
            ladder.on_trial_add(tune_controller, trial)
        return ladder.on_trial_result(tune_controller, trial, result)
