"""The ways to choose an ensemble's members and weights, from the candidates' outputs on labelled sentences."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qe_ray.config.settings import Selection
from qe_ray.metrics.layouts import Array, Labels, unfolded_labels
from qe_ray.model.combination import average, equal_weights, greedy_weights
from qe_ray.model.inference import Outputs
from qe_ray.model.store import Weights
from qe_ray.tasks import TASKS
from qe_ray.training.selection.stacking import Stack


@dataclass(frozen=True)
class Choice:
    # Places among the candidates.
    members: list[int]
    weights: Weights

    def outputs(self, candidates: Sequence[Outputs]) -> Outputs:
        return average([candidates[at] for at in self.members], self.weights)


def _learnt(candidates: Sequence[Outputs]) -> dict[str, list[bool]]:
    """For each task that any of them learnt, which did."""
    found = {task: [task in outputs for outputs in candidates] for task in TASKS}
    return {task: knows for task, knows in found.items() if any(knows)}


def first(candidates: Sequence[Outputs], size: int) -> Choice:
    learnt = _learnt(top := candidates[:size])
    return Choice(list(range(len(top))), {task: equal_weights(knows) for task, knows in learnt.items()})


def _greedy(candidates: Sequence[Outputs], gold: Labels, size: int) -> Choice:
    """The `size` members that the tasks lean on most, and then each task's weights among those."""

    def weights(pool: Sequence[Outputs]) -> Weights:
        return {
            task: greedy_weights(task, pool, gold[task], knows, size) if task in gold else equal_weights(knows)
            for task, knows in _learnt(pool).items()
        }

    leaned_on = np.sum(list(weights(candidates).values()), axis=0)
    pool = sorted(np.argsort(-leaned_on, kind="stable")[:size].tolist())
    shares = weights([candidates[at] for at in pool])
    heard = np.flatnonzero(np.sum(list(shares.values()), axis=0))
    return Choice([pool[at] for at in heard], {task: [own[at] for at in heard] for task, own in shares.items()})


def choose(
    candidates: Sequence[Outputs], gold: Labels, folds: Array, selection: Selection
) -> tuple[Choice, list[Choice]]:
    """From candidates that are ranked. Also gives an ensemble of each size, to show what more members buy."""
    if selection.method == "stack":
        stack = Stack(candidates, unfolded_labels(gold), folds, list(_learnt(candidates)))
        order = stack.members(selection.size)
        by_size = [Choice(order[:size], stack.weights(order[:size])) for size in range(1, len(order) + 1)]
        return by_size[-1], by_size
    by_size = [first(candidates, size) for size in range(1, len(candidates) + 1)]
    if selection.method == "greedy":
        return _greedy(candidates, unfolded_labels(gold), selection.size), by_size
    return first(candidates, selection.size), by_size
