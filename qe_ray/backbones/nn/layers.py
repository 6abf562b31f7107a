"""The parts of a Transformer layer, working on packed positions and built around pretrained tensors."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from qe_ray import hardware
from qe_ray.backbones.nn.packing import Packing
from qe_ray.metrics.layouts import Array

ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": F.relu,
    "gelu": F.gelu,
    "gelu_new": partial(F.gelu, approximate="tanh"),
    "gelu_accurate": partial(F.gelu, approximate="tanh"),
    "silu": F.silu,
    "swish": F.silu,
}
_ROW_STEP = 32
KeysValues = dict[nn.Module, tuple[Tensor, Tensor]]


def frozen(tensor: Tensor) -> nn.Parameter:
    return tensor if isinstance(tensor, nn.Parameter) else nn.Parameter(tensor.float(), requires_grad=False)


def with_rounded_rows(product: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """oneDNN compiles and keeps a kernel for every shape. Rounding the row count leaves it only a few."""
    spare = -len(x) % min(_ROW_STEP, 1 << (len(x) - 1).bit_length())
    return product(torch.cat([x, x.new_zeros(spare, x.shape[1])]))[: len(x)] if spare else product(x)


class Dense(nn.Module):
    """A linear layer on [positions, width] that multiplies in `dtype`, whatever its weights are kept in."""

    def __init__(self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype = torch.float32) -> None:
        super().__init__()
        self.weight, self.bias, self.dtype = frozen(weight), None if bias is None else frozen(bias), dtype

    @classmethod
    def trainable(cls, inputs: int, outputs: int, dtype: torch.dtype) -> "Dense":
        initial = nn.Linear(inputs, outputs)
        return cls(initial.weight, initial.bias, dtype)

    def freeze_as(self, dtype: torch.dtype) -> None:
        """New tensors, because an output layer's weight may be the embedding table, which stays in fp32."""
        self.dtype = dtype
        for name, parameter in list(self.named_parameters()):
            setattr(self, name, nn.Parameter(parameter.to(dtype), requires_grad=False))

    def forward(self, x: Tensor) -> Tensor:
        rows, x = len(x), x.to(self.dtype)
        weight, bias = self.weight.to(self.dtype), None if self.bias is None else self.bias.to(self.dtype)
        # This operator has no gradient.
        direct = self.dtype == torch.float32 and not torch.is_grad_enabled() and rows and hardware.onednn_is_faster()
        if not x.is_cpu or not (direct or self.dtype == torch.bfloat16):
            return F.linear(x, weight, bias)
        if direct:
            return with_rounded_rows(lambda x: torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], ""), x)
        return with_rounded_rows(lambda x: F.linear(x, weight, bias), x)


class Norm(nn.Module):
    """Layer normalisation; without a bias, T5's, which subtracts no mean."""

    def __init__(self, weight: Tensor, bias: Tensor | None, eps: float) -> None:
        super().__init__()
        self.weight, self.bias, self.eps = frozen(weight), None if bias is None else frozen(bias), eps

    def forward(self, x: Tensor) -> Tensor:
        if self.bias is None:
            return F.rms_norm(x, self.weight.shape, self.weight, self.eps)
        return F.layer_norm(x, self.weight.shape, self.weight, self.bias, self.eps)


@dataclass
class Memory:
    """The encoder's output. Its keys and values are kept, for other members and later decoding steps to reuse."""

    states: Tensor
    packing: Packing
    # Hides the padding from cross-attention.
    bias: Tensor
    projected: KeysValues


@dataclass
class AttentionContext:
    """What a layer needs besides the states.

    `past` holds earlier steps while translating. `attention`, if a list, collects each layer's cross-attention.
    """

    packing: Packing
    bias: Tensor | None = None
    memory: Memory | None = None
    past: KeysValues | None = None
    attention: list[Tensor] | None = None

    @cached_property
    def runs(self) -> list[tuple[int, int, Tensor | None]]:
        """Of sentences of one length: how many, that length, and their bias."""
        alike = _alike(self.packing.lengths, self.packing.lengths, self.bias)
        return [(rows.stop - rows.start, length, bias) for rows, length, _, bias in alike if length]


def _alike(queries: Array, keys: Array, bias: Tensor | None) -> Iterator[tuple[slice, int, int, Tensor | None]]:
    """For each run of sentences with the same counts of queries and keys: its place, those counts, and its bias."""
    start, bias = 0, None if bias is None else bias.expand(len(queries), -1, -1, -1)
    for (asking, known), alike in itertools.groupby(zip(queries.tolist(), keys.tolist(), strict=True)):
        rows = slice(start, start := start + len(list(alike)))
        yield rows, asking, known, None if bias is None else bias[rows, :, :asking, :known]


class Attention(nn.Module):
    def __init__(self, projections: list[Dense], heads: int, scale: float | None) -> None:
        super().__init__()
        self.query, self.key, self.value, self.out = projections
        self.heads, self.scale = heads, scale
        # Padding changes the order of sums, and so their last bit. Rounding to int8 would make much more of that.
        self.skips_padding = False

    def _split(self, packed: Tensor, packing: Packing, parts: int = 1) -> Tensor:
        """To [parts, sentences, heads, longest, width]."""
        return packing.pad(packed).unflatten(-1, (parts, self.heads, -1)).permute(2, 0, 3, 1, 4)

    def _scores(self, queries: Tensor, keys: Tensor, bias: Tensor | None) -> Tensor:
        scores = (queries @ keys.mT).float() * (self.scale or queries.shape[-1] ** -0.5)
        return (scores if bias is None else scores + bias).softmax(-1)

    def _unpadded(self, runs: Iterable[tuple[Any, ...]]) -> Tensor:
        """Packed, from the queries, keys, values and bias of each run of sentences that are alike in length."""
        mixed = [F.scaled_dot_product_attention(q, k, v, bias, scale=self.scale) for q, k, v, bias in runs]
        return self.out(torch.cat([own.transpose(1, 2).flatten(2).flatten(0, 1) for own in mixed]))

    def _attend(
        self,
        queries: Tensor,
        packing: Packing,
        keys_values: tuple[Tensor, Tensor],
        key_counts: Array,
        bias: Tensor | None,
    ) -> Tensor:
        keys, values = keys_values
        if self.skips_padding and not queries.requires_grad:
            return self._unpadded(
                (queries[rows, :, :asking], keys[rows, :, :known], values[rows, :, :known], own)
                for rows, asking, known, own in _alike(packing.lengths, key_counts, bias)
            )
        if queries.is_cpu and queries.dtype == torch.bfloat16:
            # Over sentences this short, the fused kernel trains at half the speed of plain products.
            mixed = self._scores(queries, keys, bias).to(queries.dtype) @ values
        else:
            mixed = F.scaled_dot_product_attention(queries, keys, values, bias, scale=self.scale)
        return self.out(packing.pack(mixed.transpose(1, 2).flatten(2)))


class SelfAttention(Attention):
    def __init__(self, projections: list[Dense], heads: int, scale: float | None) -> None:
        super().__init__(projections, heads, scale)
        # The three projections as one, where preparing their input is costly.
        self.together: Dense | None = None

    def forward(self, x: Tensor, context: AttentionContext) -> Tensor:
        x = x.to(self.query.dtype)
        projected = self.together(x) if self.together else torch.cat([self.query(x), self.key(x), self.value(x)], 1)
        # In bf16 on a CPU, oneDNN would compile a kernel for each shape of batch, and keep gigabytes for them.
        by_length = self.skips_padding or (x.is_cpu and x.dtype == torch.bfloat16)
        if by_length and context.past is None and context.runs:
            parts = projected.float().split([count * length for count, length, _ in context.runs])
            return self._unpadded(
                (*part.view(count, length, 3, self.heads, -1).permute(2, 0, 3, 1, 4).unbind(), bias)
                for part, (count, length, bias) in zip(parts, context.runs, strict=True)
            )
        queries, keys, values = self._split(projected, context.packing, 3)
        if context.past is not None:
            if self in context.past:
                keys, values = (torch.cat(pair, 2) for pair in zip(context.past[self], (keys, values), strict=True))
            context.past[self] = keys, values
        key_counts = context.packing.lengths + keys.shape[2] - queries.shape[2]
        return self._attend(queries, context.packing, (keys, values), key_counts, context.bias)


class CrossAttention(Attention):
    def _keys_values(self, x: Tensor, packing: Packing) -> tuple[Tensor, Tensor]:
        x = x.to(self.key.dtype)
        return self._split(self.key(x), packing)[0], self._split(self.value(x), packing)[0]

    def forward(self, x: Tensor, context: AttentionContext) -> Tensor:
        memory = context.memory
        assert memory is not None
        if self not in memory.projected:
            memory.projected[self] = self._keys_values(memory.states, memory.packing)
        queries, bias = self._split(self.query(x), context.packing)[0], memory.bias
        if context.attention is not None:
            context.attention.append(self._scores(queries, memory.projected[self][0], bias).mean(1))
        return self._attend(queries, context.packing, memory.projected[self], memory.packing.lengths, bias)


def _gelu_(x: Tensor) -> Tensor:
    return torch.ops.aten.gelu_(x)


class FeedForward(nn.Module):
    def __init__(self, up: Dense, gate: Dense | None, down: Dense, activation: str) -> None:
        super().__init__()
        self.up, self.gate, self.down, self.activation = up, gate, down, ACTIVATIONS[activation]
        self._in_place = _gelu_ if activation == "gelu" else self.activation

    def forward(self, x: Tensor, context: AttentionContext) -> Tensor:
        x = x.to(self.up.dtype)
        # In place where no gradient needs the input, so that the widest tensor of all exists once.
        inner = self.up(x)
        inner = (self.activation if inner.requires_grad else self._in_place)(inner)
        return self.down(inner if self.gate is None else inner * self.gate(x))


class Residual(nn.Module):
    def __init__(self, branch: nn.Module, norm: Norm, pre_norm: bool) -> None:
        super().__init__()
        self.branch, self.norm, self.pre_norm = branch, norm, pre_norm

    def forward(self, x: Tensor, context: AttentionContext) -> Tensor:
        return x + self.branch(self.norm(x), context) if self.pre_norm else self.norm(x + self.branch(x, context))
