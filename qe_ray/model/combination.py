"""How members' outputs become the ensemble's."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from qe_ray.data.arrays import Ragged
from qe_ray.metrics.layouts import labelled_values
from qe_ray.metrics.scores import pearson
from qe_ray.metrics.thresholds import sigmoid
from qe_ray.model.inference import Outputs
from qe_ray.tasks import SENTENCE_TASKS, is_logit


def equal_weights(trained: Sequence[bool]) -> list[float]:
    """A member whose loss gave a task no weight has nothing to say about it."""
    return [knows / sum(trained) for knows in trained]


def average(members: Sequence[Outputs], weights: Mapping[str, Sequence[float]]) -> Outputs:
    averaged: Outputs = {}
    for task, shares in weights.items():
        heard = [(share, member[task]) for share, member in zip(shares, members, strict=True) if share]
        mean = np.array([share for share, _ in heard]) @ np.stack([np.hstack(rows) for _, rows in heard]).astype(float)
        if task not in SENTENCE_TASKS:
            averaged[task] = Ragged(mean, np.array(list(map(len, heard[0][1])))).rows()
        else:
            averaged[task] = mean.tolist()
    return averaged


def greedy_weights(
    task: str, members: Sequence[Outputs], gold: Sequence[Any], allowed: Sequence[bool], rounds: int
) -> list[float]:
    """Adds, with repeats, whichever member most raises the correlation with the labels.

    For tags that is the probabilities' correlation: an MCC without a threshold, and so less apt to fit dev's noise.
    """
    numbers = np.flatnonzero(allowed).tolist()
    flat = np.stack([labelled_values(members[at][task], gold)[0] for at in numbers])
    picks, labels = np.zeros(len(members)), labelled_values(members[numbers[0]][task], gold)[1]
    for size in range(1, rounds + 1):
        tried = (picks[numbers] @ flat + flat) / size
        picks[numbers[np.argmax([pearson(sigmoid(m) if is_logit(task) else m, labels) or 0.0 for m in tried])]] += 1
    return (picks / rounds).tolist()
