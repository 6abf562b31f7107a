"""The weighted multi-task loss, over whatever labels each row has."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from qe_ray.config.settings import Loss
from qe_ray.metrics.layouts import Array
from qe_ray.tasks import SENTENCE_TASKS, is_logit


@dataclass(frozen=True)
class LabelStatistics:
    """Of one task's known labels in the training data."""

    count: int
    mean: float
    spread: float

    @classmethod
    def of(cls, parts: Iterable[Array]) -> "LabelStatistics":
        known = (values[~np.isnan(values)].astype(np.float64) for values in parts)
        count, total, squares = np.array([(len(x), x.sum(), x @ x) for x in known]).sum(0).tolist()
        mean = total / max(1, count)
        return cls(int(count), mean, math.sqrt(max(0.0, squares / max(1, count) - mean**2)) or 1.0)

    @property
    def positive_share(self) -> float:
        """One imagined label of each class keeps the weights finite where a class never occurs."""
        return (self.mean * self.count + 1) / (self.count + 2)


class MultiTaskLoss:
    """Missing labels are NaN. They are weighted out, not picked out, which would make the host wait for a GPU."""

    def __init__(self, settings: Loss, statistics: Mapping[str, LabelStatistics]) -> None:
        self._settings, self._statistics = settings, statistics

    def _errors(self, task: str, output: Tensor, target: Tensor) -> Tensor:
        if is_logit(task):
            errors = F.binary_cross_entropy_with_logits(output, target, reduction="none")
            # Inverse class frequency, halved so that the weights average 1.
            share = self._statistics[task].positive_share
            bad, ok = 0.5 / share, 0.5 / (1 - share)
            return errors * (ok + (bad - ok) * target) if self._settings.balance_classes else errors
        if SENTENCE_TASKS[task].kind == "real":
            # In standard deviations, so that one weight suits z-scores and scores out of 100 alike.
            return ((output - target) / self._statistics[task].spread).square()
        return (output - target).square() if self._settings.hter_error == "squared" else (output - target).abs()

    def __call__(self, outputs: Mapping[str, Tensor], targets: Mapping[str, Tensor]) -> Tensor:
        terms = []
        for task, target in targets.items():
            known, target = (~target.isnan()).float(), target.nan_to_num()
            term = (self._errors(task, outputs[task], target) * known).sum() / known.sum().clamp(min=1)
            terms.append(getattr(self._settings, task) * term)
        return torch.stack(terms).sum()
