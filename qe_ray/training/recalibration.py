"""Which of a model's thresholds and lines are worth fitting again: those that gain on rows they were not fitted to."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from qe_ray.data.segment import Segment, gold_labels, pairs_of
from qe_ray.metrics.layouts import Array, Labels, labelled_values, picked, unfolded_labels
from qe_ray.metrics.scores import Tally
from qe_ray.metrics.significance import interval, paired_bootstrap, resamples
from qe_ray.metrics.thresholds import decide, metric_parts
from qe_ray.model.calibration import Decisions, fit_decisions
from qe_ray.tasks import ERROR_TASKS, is_logit
from qe_ray.training.selection.held_out import FOLDS, folds_of

_SAMPLES = 400
# Thresholds that are tuned together, and the scores by which to judge them, of which the first that is defined holds.
_THRESHOLD_GROUPS = {
    ("words", "gaps"): ("mcc_target", "mcc_eos", "mcc_words"),
    ("source",): ("mcc_source",),
    tuple(ERROR_TASKS): ("f1_errors",),
}


def shows_gain(before: Labels, after: Labels, rows: Sequence[Segment], scores: Sequence[str]) -> bool:
    """Whether the 95% interval of the gain in the mean of these scores lies above 0."""
    if not scores:
        return False
    old, new = (Tally.of(answers, gold_labels(rows), pairs_of(rows)) for answers in (before, after))
    found = paired_bootstrap(old, new, _SAMPLES, 0, scores)["score"]["interval"]
    return bool(found and found[0] > 0)


def _only(decisions: Decisions, thresholds: Collection[str], lines: Collection[str]) -> Decisions:
    def kept(by_name: dict[str, Any], tasks: Collection[str]) -> dict[str, Any]:
        return {task: value for task, value in by_name.items() if task in tasks}

    return Decisions(
        thresholds=kept(decisions.thresholds, thresholds),
        thresholds_by_pair={pair: kept(own, thresholds) for pair, own in decisions.thresholds_by_pair.items()},
        review_thresholds=kept(decisions.review_thresholds, thresholds),
        calibration=kept(decisions.calibration, lines),
        calibration_by_pair={pair: kept(own, lines) for pair, own in decisions.calibration_by_pair.items()},
        worst=kept(decisions.worst, lines),
    )


@dataclass
class Recalibration:
    """`outputs` are the model's mean for `rows`, none of which it was trained on."""

    old: Decisions
    outputs: Labels
    rows: Sequence[Segment]
    metric: str

    def _fitted(self, indices: Sequence[int]) -> Decisions:
        rows = [self.rows[at] for at in indices]
        return fit_decisions(picked(self.outputs, indices), gold_labels(rows), pairs_of(rows), self.metric, True)

    def _tags(self, each: Sequence[Decisions]) -> Labels:
        """At each row's own decisions, or else the old ones."""
        thresholds = [
            {
                task: (own if task in own.thresholds else self.old).threshold(task, row.pair)
                for task in self.old.thresholds
            }
            for own, row in zip(each, self.rows, strict=True)
        ]
        return decide(self.outputs, thresholds)

    def _better_thresholds(self, unseen: Sequence[Decisions]) -> list[str]:
        before, after, gold = self._tags([self.old] * len(self.rows)), self._tags(unseen), gold_labels(self.rows)
        better: list[str] = []
        for tasks, names in _THRESHOLD_GROUPS.items():
            defined = [part for name in names for part in metric_parts(name, gold, self.outputs.keys())]
            if shows_gain(before, after, self.rows, defined[:1]):
                better += tasks
        return better

    def _errors(self, task: str, labels: Sequence[Any], each: Sequence[Decisions]) -> Array:
        """Each row's: squared for probabilities, and for scores absolute, as their MAE is."""
        errors = []
        for own, row, outputs, label in zip(each, self.rows, self.outputs[task], labels, strict=True):
            values, true = labelled_values([outputs], [label])
            distances = np.abs(own.calibrated(task, row.pair, values) - true)
            errors.append((distances**2 if is_logit(task) else distances).sum())
        return np.array(errors)

    def _better_lines(self, unseen: Sequence[Decisions]) -> list[str]:
        better, known = [], unfolded_labels(gold_labels(self.rows))
        # The translations of one source are not independent, so they are drawn together.
        sources = np.unique([" ".join(row.src_tokens) for row in self.rows], return_inverse=True)[1]
        for task in (task for task in self.outputs if task in known):
            before, after = (self._errors(task, known[task], each) for each in ([self.old] * len(self.rows), unseen))
            gains = np.bincount(sources, before - after)
            found = interval(np.array([drawn.mean() for (drawn,) in resamples([gains], _SAMPLES, 0)]))
            if found and found[0] > 0:
                better.append(task)
        return better

    def gains(self) -> Decisions:
        """Fitted on all the rows, but only for the tasks where cross-validation shows a gain."""
        if len(set(folds := folds_of(self.rows))) < FOLDS:
            return Decisions(thresholds={}, calibration={})
        by_fold = [self._fitted(np.flatnonzero(folds != fold).tolist()) for fold in range(FOLDS)]
        unseen = [by_fold[fold] for fold in folds]
        return _only(self._fitted(range(len(self.rows))), self._better_thresholds(unseen), self._better_lines(unseen))
