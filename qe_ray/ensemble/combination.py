"""How members' outputs become the ensemble's: weights, then calibrated probabilities."""

from collections.abc import Mapping, Sequence

import numpy as np
from scipy.special import expit

from qe_ray.config.settings import TAG_TASKS
from qe_ray.metrics.scores import Array, pearson
from qe_ray.model.features import Outputs


def equal_weights(trained: Sequence[bool]) -> list[float]:
    """A member whose loss gave a task no weight has nothing to say about it."""
    return [knows / sum(trained) for knows in trained] if any(trained) else [1 / len(trained)] * len(trained)


def average(members: Sequence[Outputs], weights: Mapping[str, Sequence[float]]) -> Outputs:
    averaged: Outputs = {}
    for task, shares in weights.items():
        mean = np.array(shares) @ np.stack([np.hstack(member[task]) for member in members]).astype(np.float64)
        if task in TAG_TASKS:
            averaged[task] = np.split(mean, np.cumsum([len(row) for row in members[0][task]])[:-1])
        else:
            averaged[task] = mean.clip(0, 1).tolist()
    return averaged


def greedy_weights(task: str, members: Sequence[Outputs], gold: Array, allowed: Sequence[bool], rounds: int) -> Array:
    """Adds, with repeats, whichever member most raises the correlation with the labels.

    For tags that is the probabilities' correlation: an MCC without a threshold, and so less apt to fit dev's noise.
    """
    flat = np.stack([np.hstack(member[task]) for member in members]).astype(np.float64)
    picks, gold = np.zeros(len(members)), gold.astype(np.float64)
    for size in range(1, rounds + 1):
        tried = (picks @ flat + flat) / size
        scores = [pearson(expit(mean) if task in TAG_TASKS else mean, gold) or 0.0 for mean in tried]
        picks[np.where(allowed, scores, -np.inf).argmax()] += 1
    return picks / rounds


def calibrate(logits: Array, bad: Array) -> list[float]:
    """Platt scaling: the slope and intercept that make sigmoid(slope * logit + intercept) the rate of BAD."""
    from scipy.optimize import minimize

    # Targets short of 0 and 1 keep the fit finite where dev is small or separable.
    target = np.where(bad, (bad.sum() + 1) / (bad.sum() + 2), 1 / ((~bad).sum() + 2))

    def loss(line: Array) -> tuple[float, Array]:
        z = line[0] * logits + line[1]
        error = expit(z) - target
        return float((np.logaddexp(0, z) - target * z).sum()), np.array([error @ logits, error.sum()])

    # A positive slope keeps the probabilities in the order of the logits, and so in step with the tags.
    return minimize(loss, [1.0, 0.0], jac=True, bounds=[(1e-3, None), (None, None)]).x.tolist()
