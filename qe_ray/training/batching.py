"""Which training rows an epoch sees, and in which batches."""

from collections.abc import Iterable

import numpy as np

from qe_ray.config.settings import TrialSettings
from qe_ray.data.corpus import Corpus
from qe_ray.metrics.layouts import Array

# Sorting by length plus this many words of noise keeps padding low, yet mixes the batches anew each epoch.
_LENGTH_NOISE = 6
# More translations of one source than this would leave a batch too little else.
_MOST_OF_A_SOURCE = 4


def sampled_rows(pair_numbers: Array, temperature: float, random: np.random.Generator) -> Array:
    """An epoch's rows. A pair's share goes with its size to the power 1/temperature, so small pairs repeat."""
    sizes = np.bincount(pair_numbers)
    if len(sizes) == 1:
        return np.arange(len(pair_numbers))
    shares = sizes ** (1 / temperature)
    quotas = (len(pair_numbers) * shares / shares.sum()).round().astype(int)
    shuffled = (random.permutation(np.flatnonzero(pair_numbers == pair)) for pair in range(len(sizes)))
    return np.concatenate([np.resize(rows, quota) for rows, quota in zip(shuffled, quotas, strict=True)])


def _groups(rows: Array, sources: Array, random: np.random.Generator) -> list[Array]:
    """A few rows of one source each."""
    rows = random.permutation(rows)
    rows = rows[sources[rows].argsort(kind="stable")]
    _, starts, sizes = np.unique(sources[rows], return_index=True, return_counts=True)
    nth = np.arange(len(rows)) - np.repeat(starts, sizes)
    return np.split(rows, np.flatnonzero(nth % _MOST_OF_A_SOURCE == 0)[1:])


def _filled(groups: Iterable[Array], sizes: Array, most: int) -> list[list[int]]:
    """A group that is too large by itself is a batch all the same."""
    batches: list[list[int]] = []
    room = 0
    for group in groups:
        if (size := int(sizes[group].sum())) > room or not batches:
            batches.append([])
            room = most
        batches[-1] += group.tolist()
        room -= size
    return batches


def epoch_plan(
    corpus: Corpus, settings: TrialSettings, epoch: int, subwords: Array | None = None
) -> tuple[int, list[list[int]]]:
    """A seed for torch, and the batches. `subwords` counts each row's, for `train.batch_tokens`."""
    train, words = settings.train, corpus.word_counts.sum(1)
    random = np.random.default_rng([train.seed, epoch])
    seed, rows = int(random.integers(2**62)), sampled_rows(corpus.pair_numbers, train.pair_temperature, random)
    if settings.loss.pairwise or settings.apart_layers:
        groups = _groups(rows, corpus.source_numbers, random)
        lengths = np.array([words[group].mean() for group in groups])
    else:
        groups, lengths = list(rows[:, None]), words[rows]
    ordered = (groups[at] for at in np.argsort(lengths + _LENGTH_NOISE * random.random(len(groups))))
    sizes = np.ones_like(words) if subwords is None else subwords
    batches = _filled(ordered, sizes, train.batch_tokens or train.batch_size)
    return seed, [batches[at] for at in random.permutation(len(batches))]
