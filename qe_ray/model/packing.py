"""Sentences of unequal length, stored end to end, so that matrix products spend nothing on padding."""

import itertools
from collections.abc import Sequence
from functools import cached_property

import torch
from torch import Tensor

from qe_ray.model.hardware import device

# Finite, so that a sentence with no words gives even attention instead of NaN.
HIDDEN = -1e9


class Packing:
    """Converts between packed [positions, ...] and padded [sentences, longest, ...]."""

    def __init__(self, lengths: Sequence[int]) -> None:
        self.lengths = list(lengths)
        self.longest = max(1, *lengths)

    @cached_property
    def mask(self) -> Tensor:
        return (torch.arange(self.longest) < torch.tensor(self.lengths)[:, None]).to(device())

    @cached_property
    def slots(self) -> Tensor:
        return self.mask.flatten().nonzero()[:, 0]

    @cached_property
    def positions(self) -> Tensor:
        return self.slots % self.longest

    @cached_property
    def sentences(self) -> Tensor:
        return self.slots // self.longest

    @cached_property
    def key_bias(self) -> Tensor:
        """[sentences, 1, 1, longest], to add to attention scores."""
        return torch.where(self.mask, 0.0, HIDDEN)[:, None, None]

    def pairs_with(self, other: "Packing") -> Tensor:
        """[sentences, longest, other's longest], true where both positions exist."""
        return self.mask[:, :, None] & other.mask[:, None]

    def pad(self, packed: Tensor) -> Tensor:
        shape = (len(self.lengths), self.longest)
        if len(packed) < shape[0] * shape[1]:
            packed = packed.new_zeros(shape[0] * shape[1], *packed.shape[1:]).index_copy_(0, self.slots, packed)
        return packed.unflatten(0, shape)

    def pack(self, padded: Tensor) -> Tensor:
        return padded.flatten(0, 1).index_select(0, self.slots)

    def mean(self, packed: Tensor) -> Tensor:
        """[positions] to [sentences]; 0 for an empty sentence."""
        return self.pad(packed).sum(1) / self.mask.sum(1).clamp(min=1)


class Picker:
    """The positions that the heads read, and how they pool into words."""

    def __init__(self, spans: Sequence[Sequence[tuple[int, int]]], lengths: Sequence[int], pooling: str) -> None:
        rows: list[int] = []
        sizes, counts = [], []
        for words, start in zip(spans, itertools.accumulate(lengths, initial=0), strict=False):
            before = len(rows)
            for first, end in words:
                sizes.append(1 if pooling == "first" else end - first)
                rows.extend(range(start + first, start + first + sizes[-1]))
            counts.append(len(rows) - before)
        self.packing = Packing(counts)
        self.rows = torch.tensor(rows, dtype=torch.long, device=device())
        self.sizes = torch.tensor(sizes, dtype=torch.long, device=device())
        self.words = torch.repeat_interleave(self.sizes)

    def pool(self, picked: Tensor) -> Tensor:
        if len(picked) == len(self.sizes):
            return picked
        return picked.new_zeros(len(self.sizes), picked.shape[1]).index_add(0, self.words, picked) / self.sizes[:, None]


def batches_by_length(lengths: Sequence[int], positions: int) -> list[list[int]]:
    """Indices grouped so that each group, padded, holds about `positions` at most."""
    batches: list[list[int]] = []
    for index in sorted(range(len(lengths)), key=lengths.__getitem__):
        if not batches or (len(batches[-1]) + 1) * lengths[index] > positions:
            batches.append([])
        batches[-1].append(index)
    return batches


def inference_positions() -> int:
    """A CPU is fastest while a batch's activations fit its cache; a GPU needs far more to be busy."""
    return 32_768 if device().type == "cuda" else 2048
