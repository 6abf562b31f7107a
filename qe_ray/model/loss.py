"""The weighted multi-task loss."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from qe_ray.config.settings import TAG_TASKS, Loss
from qe_ray.data.segment import Segment
from qe_ray.model.hardware import device


def targets(segments: Sequence[Segment], tasks: Sequence[str]) -> dict[str, Tensor]:
    """Packed as the estimator packs its outputs."""
    flat = {task: [tag for s in segments for tag in s.labels[task]] for task in tasks if task in TAG_TASKS}
    if "hter" in tasks:
        flat["hter"] = [segment.labels["hter"] for segment in segments]
    return {task: torch.tensor(values, dtype=torch.float32, device=device()) for task, values in flat.items()}


class MultiTaskLoss:
    def __init__(self, settings: Loss, training_targets: Mapping[str, Tensor]) -> None:
        self.settings = settings
        # One imagined tag of each class keeps the weights finite where a class never occurs.
        self.bad_share = {
            task: (float(tags.sum()) + 1) / (len(tags) + 2)
            for task, tags in training_targets.items()
            if task in TAG_TASKS
        }

    def _term(self, task: str, output: Tensor, target: Tensor) -> Tensor:
        if task == "hter":
            return (F.mse_loss if self.settings.hter_error == "squared" else F.l1_loss)(output, target)
        # Inverse class frequency, halved so that the weights average 1.
        share = self.bad_share[task]
        weights = torch.where(target > 0, 0.5 / share, 0.5 / (1 - share)) if self.settings.balance_classes else None
        return F.binary_cross_entropy_with_logits(output, target, weights, reduction="sum") / max(1, len(target))

    def __call__(self, outputs: Mapping[str, Tensor], batch_targets: Mapping[str, Tensor]) -> Tensor:
        terms = [getattr(self.settings, task) * self._term(task, outputs[task], t) for task, t in batch_targets.items()]
        return torch.stack(terms).sum()
