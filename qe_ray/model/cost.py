"""The arithmetic that prediction takes. It is counted, not timed, so it is the same on every machine."""

from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import nn

from qe_ray.backbones.nn.layers import Dense
from qe_ray.config.settings import Companion, with_companions
from qe_ray.features.batch import Features
from qe_ray.model.estimator import Estimator
from qe_ray.tasks import TASKS


@dataclass(frozen=True)
class Cost:
    """GFLOP a sentence, in the matrix products of layers."""

    # By what they are: the predictor and how it is read.
    trunks: dict[Hashable, float]
    own: float


def together(costs: Sequence[Cost]) -> float:
    """Members that read the same trunk pay for it once."""
    trunks = {name: gflop for cost in costs for name, gflop in cost.trunks.items()}
    return sum(trunks.values()) + sum(cost.own for cost in costs)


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
    readings = {(own.predictor, models.plan(own)): own for own in with_companions(trials)}
    alone = (replace(own, companion=Companion()) for own in readings.values())
    batches, trunks, costs = sample.batches(models, [*alone, *trials], rows), {}, []
    for name in readings:
        with _counted() as operations:
            next(batches)
        trunks[name] = sum(operations) / scale
    for estimator, batch in zip(estimators, batches, strict=True):
        with _counted() as operations:
            estimator(batch, list(TASKS))
        names = [(own.predictor, models.plan(own)) for own in with_companions([estimator.settings])]
        costs.append(Cost({name: trunks[name] for name in names}, sum(operations) / scale))
    return costs
