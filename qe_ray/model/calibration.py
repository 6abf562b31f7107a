"""What turns the members' mean into answers: thresholds for tags, and lines for probabilities and scores."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from qe_ray.metrics.layouts import Array, Labels, labelled_values, unfolded_labels
from qe_ray.metrics.thresholds import fit_by_pair, sigmoid, tune
from qe_ray.model.major_risk import fit_risk
from qe_ray.tasks import ERROR_TASKS, SENTENCE_TASKS, is_logit

# A positive slope keeps the answers in the order of the model's outputs, and so in step with the tags.
_LEAST_SLOPE = 1e-3
Line = list[float]
IDENTITY = [1.0, 0.0]
CUTS = ("mcc", "review")
# Review thresholds mark something in this share of dev's error-free sentences.
_FALSE_ALARMS = {"words": 0.1, "gaps": 0.03, "source": 0.1}
# With fewer such sentences, they mark what is this likely to be BAD.
_ENOUGH_ERROR_FREE, _LIKELY = 30, 0.75


@dataclass(frozen=True, kw_only=True)
class Decisions:
    """By task: the threshold on the averaged logit, and the slope and intercept for that logit or for a score."""

    thresholds: dict[str, float]
    calibration: dict[str, Line]
    # What takes their place for the pairs that had enough dev rows.
    thresholds_by_pair: dict[str, dict[str, float]] = field(default_factory=dict)
    calibration_by_pair: dict[str, dict[str, Line]] = field(default_factory=dict)
    # For an empty MT, where a task's range has no end: its worst label on dev.
    worst: dict[str, float] = field(default_factory=dict)
    # For tags, in place of `thresholds`. For error spans, what a sentence's highest logit must pass for it to get any.
    review_thresholds: dict[str, float] = field(default_factory=dict)
    # Of a model that learnt error spans: see `fit_risk`.
    risk_coefficients: dict[str, float] = field(default_factory=dict)

    def _line(self, task: str, pair: str | None) -> Line:
        return self.calibration_by_pair.get(pair or "", {}).get(task) or self.calibration.get(task, IDENTITY)

    def threshold(self, task: str, pair: str | None, cuts: str = "mcc") -> float:
        best = self.thresholds_by_pair.get(pair or "", {}).get(task, self.thresholds[task])
        if cuts == "mcc" or task in ERROR_TASKS:
            return best
        slope, intercept = self._line(task, pair)
        return max(best, self.review_thresholds.get(task, (math.log(_LIKELY / (1 - _LIKELY)) - intercept) / slope))

    def calibrated(self, task: str, pair: str | None, outputs: Array) -> Array:
        slope, intercept = self._line(task, pair)
        values = slope * outputs + intercept
        if is_logit(task):
            return sigmoid(values)
        return np.clip(values, 0, 1) if SENTENCE_TASKS[task].kind == "rate" else values


def platt_line(logits: Array, bad: Array) -> Line:
    """The slope and intercept that make sigmoid(slope * logit + intercept) the rate of BAD."""
    from scipy.optimize import minimize

    # Targets short of 0 and 1 keep the fit finite where dev is small or separable.
    target = bad * (bad.sum() + 1) / (bad.sum() + 2) + (1 - bad) / ((1 - bad).sum() + 2)

    def loss(line: Array) -> tuple[float, Array]:
        z = line[0] * logits + line[1]
        error = sigmoid(z) - target
        return float((np.logaddexp(0, z) - target * z).sum()), np.array([error @ logits, error.sum()])

    return minimize(loss, IDENTITY, jac=True, bounds=[(_LEAST_SLOPE, None), (None, None)]).x.tolist()


def least_squares_line(scores: Array, labels: Array) -> Line:
    covariance = np.mean((scores - scores.mean()) * labels)
    slope = max(_LEAST_SLOPE, float(covariance / scores.var())) if np.ptp(scores) else 1.0
    return [slope, float(labels.mean() - slope * scores.mean())]


def review_thresholds(logits: Labels, gold: Labels) -> dict[str, float]:
    known = unfolded_labels(gold)
    rows = zip(*(known[task] for task in ("words", "gaps") if task in known), strict=True)
    error_free = [at for at, tags in enumerate(rows) if tags[0] and not any(any(own or ()) for own in tags)]
    if len(error_free) < _ENOUGH_ERROR_FREE:
        return {}
    return {
        task: float(np.quantile([max(logits[task][at], default=0.0) for at in error_free], 1 - share))
        for task, share in _FALSE_ALARMS.items()
        if task in logits
    }


def fit_decisions(averaged: Labels, gold: Labels, pairs: Sequence[str | None], metric: str, rescale: bool) -> Decisions:
    """Sentence scores stay the members' plain mean, unless `rescale`."""

    def lines(outputs: Labels, labels: Labels) -> dict[str, Line]:
        known, found = unfolded_labels(labels), {}
        for task in (task for task in outputs if task in known and (rescale or is_logit(task))):
            values, true = labelled_values(outputs[task], known[task])
            found[task] = platt_line(values, true) if is_logit(task) else least_squares_line(values, true)
        return found

    thresholds, thresholds_by_pair = fit_by_pair(partial(tune, metric=metric), averaged, gold, pairs)
    calibration, calibration_by_pair = fit_by_pair(lines, averaged, gold, pairs)
    worst = {
        task.name: (min if task.higher_is_better else max)(label for label in gold[task.name] if label is not None)
        for task in SENTENCE_TASKS.values()
        if task.kind == "real" and task.name in averaged and task.name in gold
    }
    return Decisions(
        thresholds=thresholds,
        calibration=calibration,
        thresholds_by_pair=thresholds_by_pair,
        calibration_by_pair=calibration_by_pair,
        worst=worst,
        review_thresholds=review_thresholds(averaged, gold),
        risk_coefficients=fit_risk(averaged, gold["major"]) if "major" in averaged and "major" in gold else {},
    )
