"""Calibration, scored on sentences that it did not see."""

import numpy as np
from scipy.special import expit

from qe_ray.model.calibration import platt_line
from qe_ray.model.inference import Outputs
from qe_ray.tasks import TAG_TASKS

HALVES = (slice(0, None, 2), slice(1, None, 2))
CALIBRATION_BINS = 10


def calibration_errors(averaged: Outputs, gold: Outputs) -> dict[str, list[float]]:
    """Per task, before and after calibration: the mean gap between probability and BAD rate, over equal-sized bins."""
    errors = {}
    for task in TAG_TASKS:
        logits, bad = ([np.hstack(rows[task][half]) for half in HALVES] for rows in (averaged, gold))
        lines = [platt_line(x, y > 0) for x, y in zip(logits, bad, strict=True)]
        calibrated = [slope * x + intercept for x, (slope, intercept) in zip(logits, lines[::-1], strict=True)]
        errors[task] = [_gap(expit(np.hstack(x)), np.hstack(bad)) for x in (logits, calibrated)]
    return errors


def _gap(probabilities: np.ndarray, bad: np.ndarray) -> float:
    bins = np.array_split(probabilities.argsort(), CALIBRATION_BINS)
    return float(np.mean([abs(probabilities[rows].mean() - bad[rows].mean()) for rows in bins]))
