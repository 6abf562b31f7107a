"""Our own kinds of evidence."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, ClassVar

import numpy as np

from qe_ray import plugins
from qe_ray.data.segment import Segment
from qe_ray.features.evidence.edit_rates import RATE_COLUMNS
from qe_ray.features.evidence.lexicon import LEXICON_COLUMNS
from qe_ray.features.post_edits import longest_pseudo_pe
from qe_ray.metrics.edits import align, distance, lowered, rate
from qe_ray.metrics.layouts import Array
from qe_ray.text.words import capitalised, folded_form

# Stored heads take their columns in this order.
ORDER = (
    "edit_hints",
    "adapted_hints",
    "edit_rates",
    "lexicon",
    "surface",
    "character_forms",
    "optional_hints",
    "columns",
)
_END = "</s>"
Columns = list[list[float]]
Widths = dict[str, int]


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


def _mean_hints(mt: Sequence[str], post_edits: Sequence[Sequence[str]], folded: bool) -> Array:
    """A mean, so that an ensemble takes any number of pseudo-PEs."""
    # A translator that folds its characters writes `,` for `，`, and would seem to side with the MT that does too.
    spelt = folded_form if folded else str
    return np.mean([edit_hints(list(map(spelt, mt)), list(map(spelt, words))) for words in post_edits], axis=0).T


@plugins.evidence("edit_hints")
class EditHints:
    widths: ClassVar[Widths] = {"mt": 5}
    character_forms: bool = False
    pseudo_pes: Any = "all"

    def __call__(self, segment: Segment) -> dict[str, Array]:
        used = segment.pseudo_pes[: None if self.pseudo_pes == "all" else self.pseudo_pes]
        return {"mt": _mean_hints(segment.mt_tokens, used, self.character_forms)}


@plugins.evidence("adapted_hints")
class AdaptedHints:
    widths: ClassVar[Widths] = {"mt": 5}
    character_forms: bool = False

    def __call__(self, segment: Segment) -> dict[str, Array]:
        used = [words[: longest_pseudo_pe(segment)] for words in segment.adapted_pes]
        return {"mt": _mean_hints(segment.mt_tokens, used, self.character_forms)}


@plugins.evidence("optional_hints")
class OptionalHints:
    """Edit hints and a column of ones for a row that has a pseudo-PE, and zeros for one that has none."""

    widths: ClassVar[Widths] = {"mt": 6}

    def __call__(self, segment: Segment) -> dict[str, Array]:
        if not (used := list(filter(None, segment.pseudo_pes))):
            return {"mt": np.zeros((len(segment.mt_tokens), 6))}
        return {"mt": np.pad(_mean_hints(segment.mt_tokens, used, folded=True), ((0, 0), (0, 1)), constant_values=1)}


@plugins.evidence("edit_rates")
class CountedEditRates:
    widths: ClassVar[Widths] = RATE_COLUMNS


@plugins.evidence("lexicon")
class CountedLexicon:
    widths: ClassVar[Widths] = LEXICON_COLUMNS


@plugins.evidence("surface")
class Surface:
    widths: ClassVar[Widths] = {"src": 11, "mt": 11}

    def __call__(self, segment: Segment) -> dict[str, Array]:
        src, mt = capitalised(segment.src_tokens), [*capitalised(segment.mt_tokens), _END]
        return {"src": np.transpose(_surface(src, mt)), "mt": np.transpose(_surface(mt, src))}


@plugins.evidence("character_forms")
class CharacterForms:
    widths: ClassVar[Widths] = {"src": 1, "mt": 1}

    def __call__(self, segment: Segment) -> dict[str, list[bool]]:
        sides = {"src": segment.src_tokens, "mt": segment.mt_tokens}
        return {side: [folded_form(word) != word for word in words] for side, words in sides.items()}


@plugins.evidence("columns")
class UserColumns:
    """The end token has a column's mean. NaN stands for a row that was made from another, and so has no numbers."""

    columns: tuple[str, ...] = ()

    @property
    def widths(self) -> Widths:
        return {"mt": len(self.columns)}

    def __call__(self, segment: Segment) -> dict[str, Array]:
        words = len(segment.mt_tokens)
        found = np.full((words + 1, len(self.columns)), np.nan)
        for at, name in enumerate(self.columns):
            if (numbers := segment.evidence.get(name)) and len(numbers) in (1, words):
                found[:-1, at], found[-1, at] = numbers, np.mean(numbers)
        return {"mt": found}
