"""What the heads are told about each word besides the predictor's states."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from qe_ray.config.settings import Evidence
from qe_ray.data.segment import Segment
from qe_ray.data.text import capitalised
from qe_ray.metrics.edits import align, distance, lowered, rate
from qe_ray.metrics.scores import Array
from qe_ray.model.edit_rates import TABLES, EditRates
from qe_ray.model.inputs import post_edits

_HINTS, _SURFACE = 5, 11
_END = "</s>"
Columns = list[list[float]]


def widths(settings: Evidence) -> dict[str, int]:
    both = _SURFACE * settings.surface
    rates = {side: 2 * sum(s == side for s, _ in TABLES.values()) * settings.edit_rates for side in ("src", "mt")}
    return {"src": both + rates["src"], "mt": both + rates["mt"] + _HINTS * settings.edit_hints}


@lru_cache(2**15)
def _letter_pairs(word: str) -> frozenset[str]:
    marked = f" {word} "
    return frozenset(marked[at : at + 2] for at in range(len(marked) - 1))


def _closest_spelling(words: Sequence[str], others: Sequence[str]) -> list[float]:
    """For each word, the best Dice coefficient of its letter pairs with another's."""
    known, sets = set(others), [_letter_pairs(other) for other in others]

    def best(pairs: frozenset[str]) -> float:
        return max((2 * len(pairs & other) / (len(pairs) + len(other)) for other in sets), default=0.0)

    return [1.0 if word in known else best(_letter_pairs(word)) for word in words]


def edit_hints(mt: Sequence[str], post_edit: Sequence[str]) -> Columns:
    """Word edited, gap edited, word occurs in the post-edit, closest spelling there, and the sentence's edit rate."""
    hyp, ref = lowered(mt), lowered(post_edit)
    edits = align(hyp, ref)
    words, gaps = [0.0] * (len(mt) + 1), [0.0] * (len(mt) + 1)
    for kind, at, _ in edits:
        if kind != "match":
            (gaps if kind == "missing" else words)[at] = 1.0
    occurs = [float(word in ref) for word in hyp]
    sentence = min(1.0, rate(distance(edits), len(ref)))
    return [words, gaps, [*occurs, 1.0], [*_closest_spelling(hyp, ref), 1.0], [sentence] * len(words)]


def pseudo_pe_distance(segment: Segment) -> float:
    """The edit rate between the MT and its pseudo-PEs."""
    hyp, refs = lowered(segment.mt_tokens), [lowered(words) for words in post_edits(segment, "pseudo")]
    return sum(min(1.0, rate(distance(align(hyp, ref)), len(ref))) for ref in refs) / len(refs)


def _surface(words: Sequence[str], other_side: Sequence[str]) -> Columns:
    """Copied from the other side, spelt like a word there, shape, place, repetition and sentence length."""
    low, others, count = lowered(words), lowered(other_side), max(1, len(words))
    return [
        [float(word in others) for word in low],
        _closest_spelling(low, others),
        [float(word[0].isupper()) for word in words],
        [float(word.isdigit()) for word in words],
        [float(not word[0].isalnum()) for word in words],
        [float(word.isascii()) for word in words],
        [math.log(len(word)) for word in words],
        [at / count for at in range(len(words))],
        [float(low.count(word) > 1) for word in low],
        [math.log(count / 16)] * len(words),
        [3 * math.log(count / max(1, len(others)))] * len(words),
    ]


def evidence(
    segment: Segment, settings: Evidence, post_edit: str, rates: EditRates | None, training: bool
) -> tuple[Array, Array]:
    """[source words, width] and [MT words + 1, width]."""
    sides: dict[str, Columns] = {"src": [], "mt": []}
    if settings.edit_hints:
        # A mean, so that an ensemble takes any number of pseudo-PEs.
        used = post_edits(segment, post_edit)[: None if settings.pseudo_pes == "all" else int(settings.pseudo_pes)]
        sides["mt"] += np.mean([edit_hints(segment.mt_tokens, words) for words in used], axis=0).tolist()
    if settings.edit_rates:
        assert rates is not None
        for side, columns in rates.columns(segment, out_of_fold=training).items():
            sides[side] += columns
    if settings.surface:
        src, mt = capitalised(segment.src_tokens), [*capitalised(segment.mt_tokens), _END]
        sides["src"] += _surface(src, mt)
        sides["mt"] += _surface(mt, src)
    src_rows, mt_rows = (
        np.array(sides[side], np.float32).reshape(len(sides[side]), size).T
        for side, size in (("src", len(segment.src_tokens)), ("mt", len(segment.mt_tokens) + 1))
    )
    return src_rows, mt_rows
