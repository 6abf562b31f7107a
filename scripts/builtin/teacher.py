"""A larger model's answers as soft labels, for a student to learn beside the raters' own."""

import logging
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from qe_ray.backbones.pinned import PinnedModels
from qe_ray.data.corpus import Corpus
from qe_ray.data.labelling import chunks
from qe_ray.data.segment import Segment
from qe_ray.features.live import LiveFeatures
from qe_ray.hardware import CPU, Compute
from qe_ray.metrics.thresholds import sigmoid
from qe_ray.model.builtin import open_ensemble
from qe_ray.model.inference import estimate
from qe_ray.model.members import load_members
from qe_ray.tasks import ERROR_TASKS, SENTENCE_TASKS, is_logit
from qe_ray.threads import usable_cores
from qe_ray.training.preparation.checks import Prepared
from qe_ray.training.preparation.reading import Part

# Tags are left out, since a corpus holds them as OK or BAD.
_TASKS = (*ERROR_TASKS, *SENTENCE_TASKS)
_TEACHERS_SHARE, _ROWS = 0.5, 2048
log = logging.getLogger("qe_ray.teacher")


def _with_answers(part: Part, teacher: str) -> Iterator[Segment]:
    folder, manifest = open_ensemble(teacher)
    models = PinnedModels(manifest.models, manifest.pair, compute := Compute.here("int8"))
    members = load_members(manifest.settings, [folder / member.file for member in manifest.members], models)
    for number, rows in enumerate(chunks(part, _ROWS)):
        outputs = estimate(members, LiveFeatures(rows), _TASKS, usable_cores() if compute.device == CPU else None)
        for at, segment in enumerate(rows):
            for task in (task for task in _TASKS if task in outputs[0]):
                answer = np.mean([member[task][at] for member in outputs], 0)
                answer = sigmoid(answer) if is_logit(task) else answer
                label = np.array(segment.labels.get(task, answer), float)
                segment.labels[task] = (label + _TEACHERS_SHARE * (answer - label)).tolist()
            yield segment
        log.info(f"{teacher} has answered {number * _ROWS + len(rows):,} rows")


def taught(prepared: Prepared, teacher: str) -> Prepared:
    """Each training label moves half way to the teacher's answer, and a missing one becomes that answer."""
    if prepared.run.manifest_file.is_file() and prepared.run.has_corpus():
        return prepared
    corpus = Corpus.write(Path(prepared.scratch.name) / "taught", _with_answers(prepared.parts["train"], teacher))
    return replace(prepared, parts=prepared.parts | {"train": Part(corpus)})
