"""PER, WER, TER and BLEU against a reference, from per-sentence counts that sum to a corpus's."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from qe_ray.metrics.edits import distance_matrix, lowered, rate, ter_edits, unordered_errors

ORDERS = (1, 2, 3, 4)
Words = Sequence[str]


class Counts(NamedTuple):
    hyp_words: int
    ref_words: int
    unordered_errors: int
    edits: int
    ter_edits: int
    matched_1: int
    matched_2: int
    matched_3: int
    matched_4: int
    total_1: int
    total_2: int
    total_3: int
    total_4: int

    @property
    def matched(self) -> tuple[int, ...]:
        return self[5:9]

    @property
    def total(self) -> tuple[int, ...]:
        return self[9:]


def _ngrams(words: Words, order: int) -> Counter[tuple[str, ...]]:
    return Counter(zip(*(words[start:] for start in range(order)), strict=False))


def _ngram_counts(hyp: Words, ref: Words) -> list[int]:
    matched = [(_ngrams(hyp, order) & _ngrams(ref, order)).total() for order in ORDERS]
    return matched + [max(0, len(hyp) - order + 1) for order in ORDERS]


def count(hyp: Words, ref: Words) -> Counts:
    """TER ignores case, as sacrebleu's does; the others do not."""
    low_hyp, low_ref = lowered(hyp), lowered(ref)
    shifted = ter_edits(low_hyp, low_ref, distance_matrix(low_hyp, low_ref)[-1][-1])
    edits = distance_matrix(hyp, ref)[-1][-1]
    return Counts(len(hyp), len(ref), unordered_errors(hyp, ref), edits, shifted, *_ngram_counts(hyp, ref))


def summed(counts: Iterable[Counts]) -> Counts:
    return Counts(*map(sum, zip(*counts, strict=True)))


def _bleu(matched: Sequence[int], total: Sequence[int], hyp_words: int, ref_words: int) -> float:
    from sacrebleu.metrics import BLEU

    return min(1.0, BLEU.compute_bleu(list(matched), list(total), hyp_words, ref_words, "none").score / 100)


def corpus_bleu(pairs: Iterable[tuple[Words, Words]]) -> float:
    """Standard BLEU alone, sparing the cost of TER."""
    rows = ([len(hyp), len(ref), *_ngram_counts(hyp, ref)] for hyp, ref in pairs)
    hyp_words, ref_words, *ngrams = map(sum, zip(*rows, strict=True))
    return _bleu(ngrams[:4], ngrams[4:], hyp_words, ref_words)


def scores(counts: Counts) -> dict[str, Any]:
    precisions = [hits / total if total else 0.0 for hits, total in zip(counts.matched, counts.total, strict=True)]
    brevity = min(1.0, rate(counts.hyp_words, counts.ref_words))
    return {
        "per": rate(counts.unordered_errors, counts.ref_words),
        "wer": rate(counts.edits, counts.ref_words),
        "ter": rate(counts.ter_edits, counts.ref_words),
        "bleu": _bleu(counts.matched, counts.total, counts.hyp_words, counts.ref_words),
        "classroom_bleu": [brevity * math.prod(precisions[:order]) for order in ORDERS],
    }
