"""The arithmetic that prediction takes. It is counted, not timed, so it is the same on every machine."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import nn

from qe_ray.estimator.model import Estimator
from qe_ray.features.batch import Features
from qe_ray.predictors.layers import Dense
from qe_ray.tasks import TASKS


@dataclass(frozen=True)
class Cost:
    """GFLOP a sentence, in the matrix products of layers."""

    trunk_name: Hashable
    trunk: float
    own: float


def together(costs: Sequence[Cost]) -> float:
    """Members that read the same trunk pay for it once."""
    return sum({cost.trunk_name: cost.trunk for cost in costs}.values()) + sum(cost.own for cost in costs)


@contextmanager
def _counted() -> Iterator[list[int]]:
    """torch's own counter misses the oneDNN and int8 products."""
    operations: list[int] = []

    def count(module: nn.Module, inputs: Any, output: Any) -> None:
        if isinstance(module, Dense | nn.Linear):
            operations.append(2 * inputs[0].shape[-1] * output.numel())

    with nn.modules.module.register_module_forward_hook(count):
        yield operations


@torch.no_grad()
def costs_of(estimators: Sequence[Estimator], sample: Features) -> list[Cost]:
    """The estimators must share their models."""
    models, rows = estimators[0].models, list(range(len(sample.word_counts)))
    trials, scale = [estimator.settings for estimator in estimators], 1e9 * len(rows)
    # An int8 network does some work only the first time.
    for estimator, batch in zip(estimators, sample.batches(models, trials, rows[:1]), strict=True):
        estimator(batch, list(TASKS))
    costs, trunks, batches = [], dict[Hashable, float](), sample.batches(models, trials, rows)
    for estimator, trial in zip(estimators, trials, strict=True):
        with _counted() as in_trunk:
            batch = next(batches)
        with _counted() as in_member:
            estimator(batch, list(TASKS))
        name = trial.predictor, models.plan(trial)
        costs.append(Cost(name, trunks.setdefault(name, sum(in_trunk) / scale), sum(in_member) / scale))
    return costs
