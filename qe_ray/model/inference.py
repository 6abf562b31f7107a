"""Running estimators over sentences."""

from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from qe_ray.data.arrays import Ragged
from qe_ray.errors import RunError
from qe_ray.features.batch import Features, by_length_and_source
from qe_ray.hardware import inference_positions, is_out_of_memory
from qe_ray.model.estimator import Estimator
from qe_ray.tasks import SENTENCE_TASKS, output_count

# Per task, a value a sentence: the logits of its tags, the logit of its class, or its score.
Outputs = dict[str, list[Any]]
_SUBWORDS_PER_WORD = 1.5
# By device and predictors, the positions of a batch since a larger one ran out of memory.
_fitting_positions: dict[tuple[torch.device, frozenset[str]], int] = {}


def _fill(
    results: Sequence[Outputs],
    estimators: Sequence[Estimator],
    features: Features,
    tasks: Sequence[str],
    indices: list[int],
) -> None:
    """Puts one batch's outputs into each estimator's results."""
    batches = features.batches(estimators[0].models, [estimator.settings for estimator in estimators], indices)
    found = [
        (result, task, packed)
        for estimator, result, batch in zip(estimators, results, batches, strict=True)
        for task, packed in estimator(batch, tasks).items()
    ]
    # One copy for the whole batch, since each makes the host wait for a GPU.
    flat, counts = torch.cat([packed for _, _, packed in found]).cpu().numpy(), features.word_counts
    parts = Ragged(flat, np.array([len(packed) for _, _, packed in found])).rows()
    for (result, task, _), values in zip(found, parts, strict=True):
        if task not in result:
            result[task] = [None] * len(counts)
        if task in SENTENCE_TASKS:
            each = (values.clip(0, 1) if SENTENCE_TASKS[task].kind == "rate" else values).tolist()
        else:
            each = Ragged(values, output_count(task, *counts[indices].T)).rows()
        for index, row in zip(indices, each, strict=True):
            result[task][index] = row


@torch.no_grad()
def estimate(estimators: Sequence[Estimator], features: Features, tasks: Sequence[str]) -> list[Outputs]:
    """Each estimator's outputs, in the order of the sentences. They must share their models, and be in eval mode.

    A batch that runs out of memory is halved, and so are those after it.
    """
    compute, trials = estimators[0].models.compute, [estimator.settings for estimator in estimators]
    results: list[Outputs] = [{} for _ in estimators]
    lengths = (_SUBWORDS_PER_WORD * features.word_counts.sum(1)).astype(int) + 1
    sources = features.source_numbers if any(trial.apart_layers for trial in trials) else None
    key = compute.device, frozenset(trial.predictor for trial in trials)
    positions, halved = _fitting_positions.get(key, inference_positions(compute.device)), False
    waiting = deque(by_length_and_source(lengths, sources, positions))
    while waiting:
        indices = waiting.popleft()
        size, middle = int(lengths[indices].sum()), len(indices) // 2
        if halved and middle and size > positions:
            waiting.extendleft([indices[middle:], indices[:middle]])
            continue
        try:
            _fill(results, estimators, features, tasks, indices)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
            if not middle:
                cure = "free some, or choose another device or a smaller model"
                raise RunError(f"{compute.name} ran out of memory on a single row; {cure}") from error
            positions, halved = (size + 1) // 2, True
            waiting.appendleft(indices)
    if halved:
        _fitting_positions[key] = positions
    return results
