"""The weighted multi-task loss, over whatever labels each row has."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from qe_ray import plugins
from qe_ray.config.settings import TrialSettings
from qe_ray.metrics.layouts import Array
from qe_ray.tasks import SENTENCE_TASKS, is_logit

# How steeply the pairwise loss falls with a difference of one standard deviation.
_PAIR_SHARPNESS = 2.0


@dataclass(frozen=True)
class LabelStatistics:
    """Of one task's known labels in the training data."""

    count: int
    mean: float
    spread: float
    # Of all the task's outputs, the share that has a label.
    coverage: float = 1.0

    @classmethod
    def of(cls, parts: Iterable[Array]) -> "LabelStatistics":
        known = ((len(values), values[~np.isnan(values)].astype(np.float64)) for values in parts)
        size, count, total, squares = np.array([(n, len(x), x.sum(), x @ x) for n, x in known]).sum(0).tolist()
        mean = total / max(1, count)
        spread = math.sqrt(max(0.0, squares / max(1, count) - mean**2)) or 1.0
        return cls(int(count), mean, spread, max(1, count) / max(1, size))

    @property
    def positive_share(self) -> float:
        """One imagined label of each class keeps the weights finite where a class never occurs."""
        return (self.mean * self.count + 1) / (self.count + 2)


@plugins.loss("standard")
class StandardLoss:
    hter_error: str = "squared"
    balance_classes: bool = True

    def __call__(self, task: str, output: Tensor, target: Tensor, labels: LabelStatistics) -> Tensor:
        """The loss at each output."""
        if is_logit(task):
            errors = F.binary_cross_entropy_with_logits(output, target, reduction="none")
            # Inverse class frequency, halved so that the weights average 1.
            bad, ok = 0.5 / labels.positive_share, 0.5 / (1 - labels.positive_share)
            return errors * (ok + (bad - ok) * target) if self.balance_classes else errors
        if SENTENCE_TASKS[task].kind == "real":
            # In standard deviations, so that one weight suits z-scores and scores out of 100 alike.
            return ((output - target) / labels.spread).square()
        return (output - target).square() if self.hter_error == "squared" else (output - target).abs()


def pairwise_loss(output: Tensor, target: Tensor, sources: Tensor) -> Tensor:
    """Logistic, on translations of one source whose labels differ. Each row counts the mean of its pairs."""
    same = sources[:, None] == sources
    # A comparison with a missing label is false.
    higher = (same & (target[:, None] > target)).float()
    losses = F.softplus(_PAIR_SHARPNESS * (output - output[:, None])) * higher
    return (losses.sum(1) / (same.sum(1) - 1).clamp(min=1)).mean() * 2


class MultiTaskLoss:
    """Missing labels are NaN. They are weighted out, not picked out, which would make the host wait for a GPU."""

    def __init__(self, settings: TrialSettings, statistics: Mapping[str, LabelStatistics]) -> None:
        self._settings, self._statistics = settings.loss, statistics
        self._function = settings.plugin(plugins.loss, settings.loss.function, settings.loss)

    def __call__(
        self, outputs: Mapping[str, Tensor], targets: Mapping[str, Tensor], sources: Tensor | None = None
    ) -> Tensor:
        """`sources` numbers each row's source, for the pairwise loss."""
        terms = []
        for task, target in targets.items():
            labels, known = self._statistics[task], ~target.isnan()
            errors = self._function(task, outputs[task], target.nan_to_num(), labels) * known
            # Over the labels that such a batch has on average: a row alone with its label must not count for many.
            terms.append(self._settings.weight(task) * errors.sum() / max(1.0, labels.coverage * len(target)))
            if self._settings.pairwise and sources is not None and not is_logit(task):
                terms.append(self._settings.pairwise * pairwise_loss(outputs[task] / labels.spread, target, sources))
        return torch.stack(terms).sum()
