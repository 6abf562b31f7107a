"""Members and weights chosen for what they add to the ensemble, on sentences that the weights did not see."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qe_ray.metrics.layouts import Array, Labels, labelled_values
from qe_ray.model.inference import Outputs

# Members that are nearly alike share their weight, instead of dev's noise deciding between them.
_RIDGE = 0.03


def _covariances(moments: Array) -> Array:
    """From the summed products of (..., label, 1)."""
    means = moments[-1, :-1] / max(1.0, moments[-1, -1])
    return moments[:-1, :-1] / max(1.0, moments[-1, -1]) - np.outer(means, means)


def _shares(moments: Array) -> Array:
    """Non-negative least squares, scaled to a sum of 1. Equal shares where no member tells anything."""
    from scipy.optimize import nnls

    covariances = _covariances(moments)
    among, with_label = covariances[:-1, :-1], covariances[:-1, -1]
    root = np.linalg.cholesky(among + np.diag(_RIDGE * among.diagonal() + 1e-9))
    weights = nnls(root.T, np.linalg.solve(root, with_label))[0]
    return weights / weights.sum() if weights.sum() > 0 else np.full(len(weights), 1 / len(weights))


@dataclass(frozen=True)
class _Task:
    """All that a fit needs of one task, however many words dev has."""

    # The candidates that learnt it.
    knowing: list[int]
    # By fold, the summed products of (each of those, label, 1).
    moments: Array

    @classmethod
    def of(cls, task: str, members: Sequence[Outputs], gold: Labels, folds: Array) -> "_Task":
        knowing, moments = [at for at, member in enumerate(members) if task in member], []
        for fold in np.unique(folds):
            labels = [row if own == fold else None for row, own in zip(gold.get(task, ()), folds, strict=False)]
            found = [labelled_values(members[at][task][: len(labels)], labels) for at in knowing]
            columns = np.stack([*(values for values, _ in found), found[0][1], np.ones_like(found[0][1])])
            moments.append(columns @ columns.T)
        return cls(knowing, np.stack(moments))

    def _of(self, chosen: Sequence[int]) -> Array:
        kept = [*(self.knowing.index(at) for at in chosen if at in self.knowing), -2, -1]
        return self.moments[:, kept][:, :, kept]

    def weights(self, chosen: Sequence[int]) -> list[float]:
        shares = iter(_shares(self._of(chosen).sum(0)).tolist())
        return [next(shares) if at in self.knowing else 0.0 for at in chosen]

    def is_known_to(self, chosen: Sequence[int]) -> bool:
        return not set(chosen).isdisjoint(self.knowing)

    def correlation(self, chosen: Sequence[int]) -> float:
        """Of each fold's labels with the mean that the other folds weighted. A task left out is worse than any."""
        if not self.is_known_to(chosen):
            return -2.0
        moments, sums = self._of(chosen), np.zeros(3)
        for fold in moments:
            shares, covariances = _shares(moments.sum(0) - fold), _covariances(fold) * fold[-1, -1]
            sums += shares @ covariances[:-1, -1], shares @ covariances[:-1, :-1] @ shares, covariances[-1, -1]
        return float(sums[0] / np.sqrt(max(1e-12, sums[1] * sums[2])))


class Stack:
    """Tags are judged by their logits' correlation with the labels, which has no threshold to fit dev's noise."""

    def __init__(self, members: Sequence[Outputs], gold: Labels, folds: Array, tasks: Sequence[str]) -> None:
        self._count, self._tasks = len(members), {task: _Task.of(task, members, gold, folds) for task in tasks}

    def weights(self, chosen: Sequence[int]) -> dict[str, list[float]]:
        return {name: task.weights(chosen) for name, task in self._tasks.items() if task.is_known_to(chosen)}

    def members(self, most: int) -> list[int]:
        """Each is the one that adds most to those before it. It ends early where none adds anything."""
        chosen, reached = list[int](), -np.inf
        while len(chosen) < min(most, self._count):
            tried = {
                at: sum(task.correlation([*chosen, at]) for task in self._tasks.values())
                for at in range(self._count)
                if at not in chosen
            }
            if tried[best := max(tried, key=tried.__getitem__)] <= reached + 1e-9:
                break
            chosen, reached = [*chosen, best], tried[best]
        heard = np.sum(list(self.weights(chosen).values()), axis=0)
        return [at for at, weight in zip(chosen, heard, strict=True) if weight]
