"""Sentences of unequal length, stored end to end, so that matrix products spend nothing on padding.

All indices are worked out on the host: asking a GPU for them would make the host wait for it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from qe_ray.metrics.layouts import Array

# Finite, so that a sentence with no words gives even attention instead of NaN.
HIDDEN = -1e9


def starts_of(lengths: Array) -> Array:
    return lengths.cumsum() - lengths


@dataclass
class Packing:
    """Converts between packed [positions, ...] and padded [sentences, longest, ...]."""

    lengths: Array
    # [sentences, longest], true where a position exists.
    mask: Tensor
    # For each packed position, its place in the flattened padding and its place in its sentence.
    slots: Tensor
    positions: Tensor

    @classmethod
    def of(cls, lengths: Sequence[int] | Array) -> "Packing":
        lengths = np.asarray(lengths, np.int64)
        mask = np.arange(max(1, lengths.max())) < lengths[:, None]
        slots = np.flatnonzero(mask)
        return cls(lengths, *map(torch.from_numpy, (mask, slots, slots % mask.shape[1])))

    @property
    def longest(self) -> int:
        return self.mask.shape[1]

    def key_bias(self, dtype: torch.dtype) -> Tensor:
        """[sentences, 1, 1, longest], to add to attention scores."""
        return self.mask.new_zeros(self.mask.shape, dtype=dtype).masked_fill_(~self.mask, HIDDEN)[:, None, None]

    def pairs_with(self, other: "Packing") -> Tensor:
        """[sentences, longest, other's longest], true where both positions exist."""
        return self.mask[:, :, None] & other.mask[:, None]

    def pad(self, packed: Tensor) -> Tensor:
        if len(packed) < self.mask.numel():
            packed = packed.new_zeros(self.mask.numel(), *packed.shape[1:]).index_copy_(0, self.slots, packed)
        return packed.unflatten(0, self.mask.shape)

    def pack(self, padded: Tensor) -> Tensor:
        return padded.flatten(0, 1).index_select(0, self.slots)

    def mean(self, packed: Tensor) -> Tensor:
        """[positions, width] to [sentences, width]; 0 for an empty sentence."""
        return self.pad(packed).sum(1) / self.mask.sum(1, True).clamp(min=1)


@dataclass
class WordPicker:
    """The subwords that the heads read, and how they pool into words."""

    # For each picked subword, its packed position and the number of its word.
    rows: Tensor
    words: Tensor
    # For each word, how many subwords it has among them.
    sizes: Tensor
    packing: Packing

    @classmethod
    def of(cls, spans: Array, counts: Array, pooling: str) -> "WordPicker":
        """`spans` is [words, (start, end)] in packed positions, and `counts` the words of each sentence."""
        sizes = np.ones(len(spans), np.int64) if pooling == "first" else spans[:, 1] - spans[:, 0]
        words = np.repeat(np.arange(len(spans)), sizes)
        rows = (spans[:, 0] - starts_of(sizes))[words] + np.arange(len(words))
        picked = np.bincount(np.repeat(np.arange(len(counts)), counts)[words], minlength=len(counts))
        return cls(torch.from_numpy(rows), torch.from_numpy(words), torch.from_numpy(sizes), Packing.of(picked))

    def pool(self, picked: Tensor) -> Tensor:
        if len(picked) == len(self.sizes):
            return picked
        return picked.new_zeros(len(self.sizes), picked.shape[1]).index_add(0, self.words, picked) / self.sizes[:, None]

    def words_of(self, states: Tensor) -> Tensor:
        return self.pool(states.index_select(0, self.rows))


def batches_by_length(lengths: Sequence[int] | Array, positions: int) -> list[list[int]]:
    """Indices grouped so that each group, padded, holds about `positions` at most."""
    batches: list[list[int]] = []
    for index in np.argsort(lengths, kind="stable").tolist():
        if not batches or (len(batches[-1]) + 1) * lengths[index] > positions:
            batches.append([])
        batches[-1].append(index)
    return batches


def ending_together(batches: list[list[int]], lengths: Array, workers: int, positions: int) -> list[list[int]]:
    """The last whole round of batches, and any after it, cut anew into an equal share for each worker."""
    kept = max(0, len(batches) // workers - 1) * workers
    rest = np.concatenate(batches[kept:])
    middles = lengths[rest].cumsum() - lengths[rest] / 2
    takers = (middles * workers / lengths[rest].sum()).astype(int)
    shares = [rest[takers == worker] for worker in range(workers)]
    # A share holds under two batches. Only one that would pad short sentences to a long one is split again.
    recut = [share[own].tolist() for share in shares for own in batches_by_length(lengths[share], 3 * positions)]
    return batches[:kept] + recut
