"""Ensembles scored on sentences that their weights, thresholds and calibration did not see."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import expit

from qe_ray.ensemble.calibration import platt_line
from qe_ray.ensemble.combination import average, equal_weights, greedy_weights
from qe_ray.estimator.inference import Outputs
from qe_ray.metrics.scores import Tally
from qe_ray.metrics.thresholds import decide, tune
from qe_ray.tasks import TAG_TASKS

HALVES = (slice(0, None, 2), slice(1, None, 2))
GREEDY_ROUNDS, CALIBRATION_BINS = 14, 10


def _part(outputs: Outputs, half: slice) -> Outputs:
    return {task: rows[half] for task, rows in outputs.items()}


def _joined(halves: Sequence[Outputs]) -> Outputs:
    return {task: [row for half in halves for row in half[task]] for task in halves[0]}


def crossed_scores(members: Sequence[Outputs], gold: Outputs, greedy: bool) -> dict[str, Any]:
    """Each half of the sentences is scored with what was fitted on the other."""
    decided, everyone = [], [True] * len(members)
    for scored, fitted in (HALVES, HALVES[::-1]):
        seen, labels = [_part(member, fitted) for member in members], _part(gold, fitted)
        weights = {
            task: greedy_weights(task, seen, labels[task], everyone, GREEDY_ROUNDS)
            if greedy
            else equal_weights(everyone)
            for task in gold
        }
        averaged = average(members, weights)
        outputs, cuts = _part(averaged, scored), tune(_part(averaged, fitted), labels, "mean")
        decided.append(decide(outputs, [cuts] * len(outputs["words"])))
    return Tally.of(_joined(decided), _joined([_part(gold, half) for half in HALVES])).scores()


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
