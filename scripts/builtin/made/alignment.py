"""Word alignment from co-occurrence alone: IBM model 1 in both directions, trained to agree (Liang et al., 2006)."""

from collections.abc import Sequence

import numpy as np

Words = Sequence[str]
_ROUNDS = 6
# The weight of leaving a word unaligned, and the pull towards the diagonal.
_NULL, _TENSION = 2e-4, 1.5
# A link needs this product of both directions' probabilities, and its two words must be linked elsewhere too.
_SURE, _LEAST_COUNT = 0.5, 1.3


def _numbered(sentences: Sequence[Words]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each word's number in the vocabulary, and each sentence's length and start."""
    vocabulary: dict[str, int] = {}
    numbers = np.array([vocabulary.setdefault(word, len(vocabulary)) for words in sentences for word in words])
    lengths = np.array([len(words) for words in sentences])
    return numbers, lengths, np.cumsum(lengths) - lengths


def _shares(weights: np.ndarray, groups: np.ndarray, spare: float) -> np.ndarray:
    return weights / (np.bincount(groups, weights) + spare)[groups]


def align(left: Sequence[Words], right: Sequence[Words]) -> list[dict[int, int]]:
    """The sure links of each sentence, from a position on the left to one on the right."""
    left_words, left_lengths, left_starts = _numbered(left)
    right_words, right_lengths, right_starts = _numbered(right)
    sizes = left_lengths * right_lengths
    sentence = np.repeat(np.arange(len(left)), sizes)
    i, j = np.divmod(np.arange(sizes.sum()) - (np.cumsum(sizes) - sizes)[sentence], right_lengths[sentence])
    prior = np.exp(-_TENSION * np.abs((i + 0.5) / left_lengths[sentence] - (j + 0.5) / right_lengths[sentence]))
    left_token, right_token = left_starts[sentence] + i, right_starts[sentence] + j
    width = right_words.max() + 1
    pairs, pair = np.unique(left_words[left_token] * width + right_words[right_token], return_inverse=True)
    forward = backward = np.ones(len(pairs))
    for _ in range(_ROUNDS):
        agreed = _shares(forward[pair] * prior, right_token, _NULL) * _shares(backward[pair] * prior, left_token, _NULL)
        counts = np.bincount(pair, agreed)
        # The spare mass keeps a rare word from claiming all the words that it happened to meet.
        spare = 0.3 * agreed.sum() / len(left_words)
        forward, backward = _shares(counts, pairs // width, spare), _shares(counts, pairs % width, spare)
    sure = (agreed > _SURE) & (counts[pair] > _LEAST_COUNT)
    links: list[dict[int, int]] = [{} for _ in left]
    for at, start, end in zip(sentence[sure].tolist(), i[sure].tolist(), j[sure].tolist(), strict=True):
        links[at][start] = end
    return links
