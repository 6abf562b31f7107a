"""What the heads are told about each word besides the predictor's states."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from qe_ray.config.settings import Evidence
from qe_ray.data.segment import Segment
from qe_ray.features.evidence.edit_rates import RATE_COLUMNS
from qe_ray.features.evidence.lexicon import LEXICON_COLUMNS
from qe_ray.features.post_edits import longest_pseudo_pe, post_edits
from qe_ray.metrics.edits import align, distance, lowered, rate
from qe_ray.metrics.layouts import Array
from qe_ray.text.words import capitalised, folded_form

SIDES = ("src", "mt")
_END = "</s>"
# By side and setting, the columns of evidence, in the order in which the heads take them.
_WIDTHS = {
    side: hints
    | {"edit_rates": RATE_COLUMNS[side], "lexicon": LEXICON_COLUMNS[side], "surface": 11, "character_forms": 1}
    for side, hints in zip(SIDES, ({}, {"edit_hints": 5, "adapted_hints": 5}), strict=True)
}
Columns = list[list[float]]


def array_names(settings: Evidence, side: str) -> list[str]:
    return [f"{side}_{kind}" for kind in _WIDTHS[side] if getattr(settings, kind)]


def widths(settings: Evidence) -> dict[str, int]:
    return {side: sum(width for kind, width in _WIDTHS[side].items() if getattr(settings, kind)) for side in SIDES}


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


def text_evidence(segment: Segment, settings: Evidence, post_edit: str) -> dict[str, Array]:
    """What follows from the sentence alone, each as [source words, width] or [MT words + 1, width]."""
    src, mt = segment.src_tokens, segment.mt_tokens
    found: dict[str, Columns] = {}
    # A translator that folds its characters writes `,` for `，`, and would seem to side with the MT that does too.
    spelt = folded_form if settings.character_forms else str

    def mean_hints(used: Sequence[Sequence[str]]) -> Columns:
        """A mean, so that an ensemble takes any number of pseudo-PEs."""
        return np.mean([edit_hints(list(map(spelt, mt)), list(map(spelt, words))) for words in used], axis=0).tolist()

    if settings.edit_hints:
        most = None if settings.pseudo_pes == "all" else int(settings.pseudo_pes)
        found["mt_edit_hints"] = mean_hints(post_edits(segment, post_edit)[:most])
    if settings.adapted_hints:
        found["mt_adapted_hints"] = mean_hints([words[: longest_pseudo_pe(segment)] for words in segment.adapted_pes])
    if settings.surface:
        shown_src, shown_mt = capitalised(src), [*capitalised(mt), _END]
        found |= {"src_surface": _surface(shown_src, shown_mt), "mt_surface": _surface(shown_mt, shown_src)}
    if settings.character_forms:
        for side, words in zip(SIDES, (src, [*mt, _END]), strict=True):
            found[f"{side}_character_forms"] = [[float(folded_form(word) != word) for word in words]]
    return {name: np.array(columns, np.float32).T for name, columns in found.items()}
