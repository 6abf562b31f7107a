"""The chance that a rater marks a major error in a sentence: a logistic model over all the heads, fitted on dev."""

from collections.abc import Mapping, Sequence

import numpy as np

from qe_ray.metrics.layouts import Array, Labels
from qe_ray.metrics.thresholds import ENOUGH_FOR_A_PAIR, sigmoid
from qe_ray.tasks import ERROR_TASKS, SENTENCE_TASKS

RISK_TASKS = (*ERROR_TASKS, *SENTENCE_TASKS)
_LENGTH, INTERCEPT = "log_words", "intercept"
# Heads that are nearly alike share their weight, instead of dev's noise deciding between them.
_RIDGE = 10.0


def _inputs(outputs: Labels) -> dict[str, Array]:
    """Each head's verdict, with higher meaning worse. Of words the worst counts, so that good ones cannot dilute it."""
    found = {_LENGTH: np.log1p([len(words) for words in outputs["major_words"]])}
    for task in (task for task in RISK_TASKS if task in outputs):
        if task in SENTENCE_TASKS:
            found[task] = np.array(outputs[task]) * (-1 if SENTENCE_TASKS[task].higher_is_better else 1)
        else:
            found[task] = np.array([np.logaddexp.reduce(logits, initial=-10) for logits in outputs[task]], float)
    return found


def fit_risk(outputs: Labels, shares: Sequence[Sequence[float] | None]) -> dict[str, float]:
    """The coefficient of each input. Nothing if there are too few labels, and then the `major` head serves alone."""
    from scipy.optimize import minimize

    if (
        len(rows := [at for at, share in enumerate(shares) if share and len(outputs["major_words"][at])])
        < ENOUGH_FOR_A_PAIR
    ):
        return {}
    inputs, target = _inputs(outputs), np.concatenate([shares[at] or () for at in rows])
    values = np.stack(list(inputs.values()), 1)[rows]
    centre, spread = values.mean(0), values.std(0) + 1e-6
    design = np.column_stack([(values - centre) / spread, np.ones(len(rows))])
    ridge = np.append(np.full(len(inputs), _RIDGE), 1e-3)

    def loss(weights: Array) -> tuple[float, Array]:
        logits = design @ weights
        total = (np.logaddexp(0, logits) - target * logits).sum() + ridge @ weights**2 / 2
        return float(total), design.T @ (sigmoid(logits) - target) + ridge * weights

    # A head that finds a sentence worse never lowers its risk.
    bounds = [(None if name in (_LENGTH, INTERCEPT) else 0, None) for name in (*inputs, INTERCEPT)]
    weights = minimize(loss, np.zeros(len(bounds)), jac=True, bounds=bounds).x
    slopes = weights[:-1] / spread
    return dict(zip(inputs, slopes.tolist(), strict=True)) | {INTERCEPT: float(weights[-1] - slopes @ centre)}


def fitted_risk(coefficients: Mapping[str, float], outputs: Labels) -> Array:
    terms = (coefficients.get(name, 0.0) * values for name, values in _inputs(outputs).items())
    return sigmoid(np.sum(list(terms), axis=0) + coefficients[INTERCEPT])
