"""Word tags in their three layouts, and labels that only some rows have."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qe_ray.tasks import EOS_TAGS

Array = NDArray[Any]
# Per task, a value a sentence: its tags (True is BAD) or its score. None stands for a missing label.
Labels = Mapping[str, Sequence[Any]]


def interleaved(words: Sequence[Any], gaps: Sequence[Any]) -> list[Any]:
    """gap word gap ... word gap"""
    return [tag for pair in zip(gaps, words, strict=False) for tag in pair] + [gaps[-1]]


def fold_gaps(words: Sequence[bool], gaps: Sequence[bool] | None) -> list[bool]:
    """WMT22 has no gaps: a BAD one makes the token on its right BAD, the last being <EOS>."""
    tokens = [*words, False]
    return tokens if gaps is None else [word or gap for word, gap in zip(tokens, gaps, strict=True)]


def unfolded(labels: Mapping[str, Any]) -> dict[str, Any]:
    """A sentence's labels as the heads learn them. WMT22's BAD counts against the word, and leaves its gap NaN."""
    if (folded := labels.get(EOS_TAGS)) is None:
        return dict(labels)
    return dict(labels) | {
        "words": folded[:-1],
        "gaps": [np.nan if bad else False for bad in folded[:-1]] + folded[-1:],
    }


def by_task(rows: Sequence[Mapping[str, Any]]) -> dict[str, list[Any]]:
    """From each sentence's labels. A task that no sentence has is left out."""
    tasks = dict.fromkeys(task for row in rows for task, value in row.items() if value is not None)
    return {task: [row.get(task) for row in rows] for task in tasks}


def unfolded_labels(gold: Labels) -> dict[str, list[Any]]:
    return by_task([unfolded(dict(zip(gold, row, strict=True))) for row in zip(*gold.values(), strict=True)])


def picked(labels: Labels, rows: Sequence[int]) -> dict[str, list[Any]]:
    """Of these sentences, the tasks that any of them has."""
    taken = {task: [values[at] for at in rows] for task, values in labels.items()}
    return {task: values for task, values in taken.items() if any(value is not None for value in values)}


def labelled_values(outputs: Sequence[Any], gold: Sequence[Any]) -> tuple[Array, Array]:
    """One task's outputs and labels, flat, wherever the label is known."""
    both = [(output, label) for output, label in zip(outputs, gold, strict=True) if label is not None]
    values, labels = (np.hstack([[], *(pair[side] for pair in both)]).astype(np.float64) for side in (0, 1))
    return values[known := ~np.isnan(labels)], labels[known]


def rows_by_pair(pairs: Sequence[str | None]) -> dict[str, list[int]]:
    """Sentences of unknown pair go under the empty name."""
    rows: dict[str, list[int]] = {}
    for at, pair in enumerate(pairs):
        rows.setdefault(pair or "", []).append(at)
    return dict(sorted(rows.items()))
