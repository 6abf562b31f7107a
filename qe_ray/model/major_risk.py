"""The chance that a rater marks a major error in a sentence: a logistic model over all the heads, fitted on dev."""

from collections.abc import Mapping, Sequence

import numpy as np

from qe_ray.metrics.layouts import Array, Labels
from qe_ray.metrics.thresholds import ENOUGH_FOR_A_PAIR, sigmoid
from qe_ray.tasks import ERROR_TASKS, SENTENCE_TASKS

RISK_TASKS = (*ERROR_TASKS, *SENTENCE_TASKS)
_LENGTH, INTERCEPT = "log_words", "intercept"
# Heads that are nearly alike share their weight, instead of dev's noise deciding between them. It is for each row.
_MIX_RIDGE = 0.4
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


def _logistic(inputs: Array, target: Array, ridge: Array, rising: Sequence[bool]) -> tuple[Array, float]:
    """The slopes and the intercept. `ridge` acts on standardised inputs. The `rising` get no negative slope."""
    from scipy.optimize import minimize

    centre, spread = inputs.mean(0), inputs.std(0) + 1e-6
    design, ridge = np.column_stack([(inputs - centre) / spread, np.ones(len(inputs))]), np.append(ridge, 1e-3)

    def loss(weights: Array) -> tuple[float, Array]:
        logits = design @ weights
        total = (np.logaddexp(0, logits) - target * logits).sum() + ridge @ weights**2 / 2
        return float(total), design.T @ (sigmoid(logits) - target) + ridge * weights

    bounds = [(0 if rises else None, None) for rises in (*rising, False)]
    weights = minimize(loss, np.zeros(len(bounds)), jac=True, bounds=bounds).x
    slopes = weights[:-1] / spread
    return slopes, float(weights[-1] - slopes @ centre)


def fit_risk(outputs: Labels, shares: Sequence[Sequence[float] | None]) -> dict[str, float]:
    """The coefficient of each input. Nothing if there are too few labels, and then the `major` head serves alone.

    First the heads are mixed, and one that finds a sentence worse never lowers its risk. Then that mix and the length
    are scaled to a chance.
    """
    rows = [at for at, share in enumerate(shares) if share and len(outputs["major_words"][at])]
    if len(rows) < ENOUGH_FOR_A_PAIR:
        return {}
    heads, target = _inputs(outputs), np.concatenate([shares[at] or () for at in rows])
    lengths, verdicts = heads.pop(_LENGTH)[rows], np.stack(list(heads.values()), 1)[rows]
    mix, _ = _logistic(verdicts, target, np.full(len(heads), _MIX_RIDGE * len(rows)), [True] * len(heads))
    both = np.column_stack([verdicts @ mix, lengths])
    (scale, by_length), intercept = _logistic(both, target, np.full(2, _RIDGE), [True, False])
    return dict(zip(heads, (scale * mix).tolist(), strict=True)) | {_LENGTH: float(by_length), INTERCEPT: intercept}


def fitted_risk(coefficients: Mapping[str, float], outputs: Labels) -> Array:
    terms = (coefficients.get(name, 0.0) * values for name, values in _inputs(outputs).items())
    return sigmoid(np.sum(list(terms), axis=0) + coefficients[INTERCEPT])
