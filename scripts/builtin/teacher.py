"""A larger model's answers as soft labels, for a student to learn beside the raters' own.

The teacher sees each row once, and answers it before it learns from it. So its answers are kept as it trains: they are
as honest as those for new text, and cost nothing.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
from torch import Tensor

from qe_ray.data.arrays import Ragged
from qe_ray.data.corpus import Corpus
from qe_ray.data.segment import Segment
from qe_ray.errors import InputError
from qe_ray.metrics.layouts import Array
from qe_ray.tasks import ERROR_TASKS, SENTENCE_TASKS, is_logit, output_count
from qe_ray.training.folder.records import Run
from qe_ray.training.preparation.checks import Prepared
from qe_ray.training.preparation.reading import Part

# Tags are left out, since a corpus holds them as OK or BAD.
_TASKS = (*ERROR_TASKS, *SENTENCE_TASKS)


class Answers:
    """Listens to the teacher's training."""

    def __init__(self) -> None:
        self._batches: list[tuple[list[int], dict[str, Array]]] = []

    def __call__(self, rows: list[int], outputs: Mapping[str, Tensor]) -> None:
        own = {task: outputs[task].detach().float() for task in _TASKS if task in outputs}
        self._batches.append(
            (rows, {task: (x.sigmoid() if is_logit(task) else x).cpu().numpy() for task, x in own.items()})
        )

    def write(self, run: Run, folder: Path) -> None:
        """The run's training rows, with the answers as their labels. A run that had finished before gave none."""
        if not self._batches:
            return
        corpus, labels = run.corpus("train"), defaultdict[int, dict[str, object]](dict)
        for rows, outputs in self._batches:
            for task, values in outputs.items():
                counts = output_count(task, *corpus.word_counts[rows].T)
                for row, own in zip(rows, Ragged(values, counts).rows(), strict=True):
                    labels[row][task] = own.item() if task in SENTENCE_TASKS else own.tolist()
        folder.mkdir(parents=True, exist_ok=True)
        Corpus.write(folder / "answers", (replace(segment, labels=labels[at]) for at, segment in enumerate(corpus)))


def _with_answers(part: Part, folder: Path, share: float) -> Iterator[Segment]:
    if not (files := sorted(folder.glob("answers-*.arrow"))):
        raise InputError(f"{folder}: no answers; train this stage of the teacher first, in the same work folder")
    answers = {(own.src, own.mt): own.labels for own in Corpus(files)}
    for segment in part:
        for task, answer in answers.get((segment.src, segment.mt), {}).items():
            label = np.array(segment.labels.get(task, answer), float)
            segment.labels[task] = (label + share * (np.array(answer) - label)).tolist()
        yield segment


def taught(prepared: Prepared, folder: Path, share: float) -> Prepared:
    """Each training label moves this share of the way to the teacher's answer. A missing one becomes that answer."""
    if prepared.run.manifest_file.is_file() and prepared.run.has_corpus():
        return prepared
    corpus = Corpus.write(Path(prepared.scratch.name) / "taught", _with_answers(prepared.parts["train"], folder, share))
    return replace(prepared, parts=prepared.parts | {"train": Part(corpus)})
