"""Running estimators over sentences."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from qe_ray.data.arrays import Ragged
from qe_ray.features.batch import Features, by_length_and_source
from qe_ray.hardware import inference_positions
from qe_ray.model.estimator import Estimator
from qe_ray.tasks import SENTENCE_TASKS, output_count

# Per task, a value a sentence: the logits of its tags, the logit of its class, or its score.
Outputs = dict[str, list[Any]]
_SUBWORDS_PER_WORD = 1.5


@torch.no_grad()
def estimate(estimators: Sequence[Estimator], features: Features, tasks: Sequence[str]) -> list[Outputs]:
    """Each estimator's outputs, in the order of the sentences. They must share their models, and be in eval mode."""
    models, trials, counts = estimators[0].models, [e.settings for e in estimators], features.word_counts
    results: list[Outputs] = [{} for _ in estimators]
    lengths = (_SUBWORDS_PER_WORD * counts.sum(1)).astype(int) + 1
    sources = features.source_numbers if any(trial.apart_layers for trial in trials) else None
    for indices in by_length_and_source(lengths, sources, inference_positions(models.compute.device)):
        found = [
            (result, task, packed)
            for estimator, result, batch in zip(
                estimators, results, features.batches(models, trials, indices), strict=True
            )
            for task, packed in estimator(batch, tasks).items()
        ]
        # One copy for the whole batch, since each makes the host wait for a GPU.
        flat = torch.cat([packed for _, _, packed in found]).cpu().numpy()
        parts = Ragged(flat, np.array([len(packed) for _, _, packed in found])).rows()
        for (result, task, _), values in zip(found, parts, strict=True):
            rows = result.setdefault(task, [None] * len(counts))
            if task in SENTENCE_TASKS:
                each = (values.clip(0, 1) if SENTENCE_TASKS[task].kind == "rate" else values).tolist()
            else:
                each = Ragged(values, output_count(task, *counts[indices].T)).rows()
            for index, row in zip(indices, each, strict=True):
                rows[index] = row
    return results
