"""Running estimators over sentences."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from qe_ray.backbones.nn.packing import ending_together
from qe_ray.data.arrays import Ragged
from qe_ray.errors import RunError
from qe_ray.features.batch import Features, by_length_and_source
from qe_ray.hardware import inference_positions, is_out_of_memory
from qe_ray.model.estimator import Estimator
from qe_ray.tasks import SENTENCE_TASKS, output_count
from qe_ray.threads import side_by_side, worker_count

# Per task, a value a sentence: the logits of its tags, the logit of its class, or its score.
Outputs = dict[str, list[Any]]
_SUBWORDS_PER_WORD = 1.5
# By device and predictors, the positions of a batch since a larger one ran out of memory.
_fitting_positions: dict[tuple[torch.device, frozenset[str]], int] = {}


class _Packed(NamedTuple):
    """What one estimator gave for one task and batch, still on its device."""

    member: int
    task: str
    indices: list[int]
    values: Tensor


class _Pass:
    def __init__(self, estimators: Sequence[Estimator], features: Features, tasks: Sequence[str]) -> None:
        self._estimators, self._features, self._tasks = estimators, features, tasks
        self._models, self._trials = estimators[0].models, [estimator.settings for estimator in estimators]
        self._lengths = (_SUBWORDS_PER_WORD * features.word_counts.sum(1)).astype(int) + 1
        self._key = self._models.compute.device, frozenset(trial.predictor for trial in self._trials)

    def batches(self, workers: int) -> list[list[int]]:
        sources = self._features.source_numbers if any(trial.apart_layers for trial in self._trials) else None
        positions = _fitting_positions.get(self._key, inference_positions(self._models.compute.device))
        batches = by_length_and_source(self._lengths, sources, positions)
        return ending_together(batches, self._lengths, workers, positions) if workers > 1 and batches else batches

    @torch.no_grad()
    def _forward(self, indices: list[int]) -> list[_Packed]:
        batches = self._features.batches(self._models, self._trials, indices)
        return [
            _Packed(member, task, indices, values)
            for member, (estimator, batch) in enumerate(zip(self._estimators, batches, strict=True))
            for task, values in estimator(batch, self._tasks).items()
        ]

    def run(self, indices: list[int]) -> list[_Packed]:
        """A batch that runs out of memory is halved, and so are those after it."""
        size, middle = int(self._lengths[indices].sum()), len(indices) // 2
        if not middle or size <= _fitting_positions.get(self._key, size):
            try:
                return self._forward(indices)
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                if not middle:
                    cure = "free some, or choose another device or a smaller model"
                    raise RunError(f"{self._models.compute.name} ran out of memory on a single row; {cure}") from error
                _fitting_positions[self._key] = (size + 1) // 2
        return self.run(indices[:middle]) + self.run(indices[middle:])


def estimate(
    estimators: Sequence[Estimator], features: Features, tasks: Sequence[str], cores: int | None = None
) -> list[Outputs]:
    """Each estimator's outputs, in the order of the sentences. They must share their models, and be in eval mode.

    With `cores`, batches run side by side on that many, and `features` must be safe across threads.
    """
    work, counts = _Pass(estimators, features, tasks), features.word_counts
    batches = work.batches(worker_count(cores or 1))
    by_batch = side_by_side(work.run, batches, cores) if cores else map(work.run, batches)
    found, results = [packed for own in by_batch for packed in own], list[Outputs]({} for _ in estimators)
    if not found:
        return results
    # The only wait for a GPU, so that each batch is tokenised while the last is computed.
    flat = torch.cat([packed.values for packed in found]).cpu().numpy()
    parts = Ragged(flat, np.array([len(packed.values) for packed in found])).rows()
    for (member, task, indices, _), values in zip(found, parts, strict=True):
        if task not in results[member]:
            results[member][task] = [None] * len(counts)
        if task in SENTENCE_TASKS:
            each = (values.clip(0, 1) if SENTENCE_TASKS[task].kind == "rate" else values).tolist()
        else:
            each = Ragged(values, output_count(task, *counts[indices].T)).rows()
        for index, row in zip(indices, each, strict=True):
            results[member][task][index] = row
    return results
