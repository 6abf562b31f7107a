"""The parts of a Transformer layer, working on packed positions and built around pretrained tensors."""

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial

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

    def _unpadded(
        self,
        queries: Tensor,
        keys_values: tuple[Tensor, Tensor],
        lengths: Iterable[tuple[int, int]],
        bias: Tensor | None,
    ) -> Tensor:
        """Packed. `lengths` has each sentence's queries and keys, and neighbours that are alike in both go together."""
        mixed, start = [], 0
        bias = None if bias is None else bias.expand(len(queries), -1, -1, -1)
        for (asking, known), alike in itertools.groupby(lengths):
            rows = slice(start, start := start + len(list(alike)))
            keys, values = (part[rows, :, :known] for part in keys_values)
            mask = None if bias is None else bias[rows, :, :asking, :known]
            own = F.scaled_dot_product_attention(queries[rows, :, :asking], keys, values, mask, scale=self.scale)
            mixed.append(own.transpose(1, 2).flatten(2).flatten(0, 1))
        return torch.cat(mixed)

    def _attend(
        self,
        queries: Tensor,
        packing: Packing,
        keys_values: tuple[Tensor, Tensor],
        key_counts: Array,
        bias: Tensor | None,
    ) -> Tensor:
        if self.skips_padding and not queries.requires_grad:
            lengths = zip(packing.lengths.tolist(), key_counts.tolist(), strict=True)
            return self.out(self._unpadded(queries, keys_values, lengths, bias))
        if queries.is_cpu and queries.dtype == torch.bfloat16:
            # Over sentences this short, the fused kernel trains at half the speed of plain products.
            mixed = self._scores(queries, keys_values[0], bias).to(queries.dtype) @ keys_values[1]
        else:
            mixed = F.scaled_dot_product_attention(queries, *keys_values, bias, scale=self.scale)
        return self.out(packing.pack(mixed.transpose(1, 2).flatten(2)))


class SelfAttention(Attention):
    def __init__(self, projections: list[Dense], heads: int, scale: float | None) -> None:
        super().__init__(projections, heads, scale)
        # The three projections as one, where preparing their input is costly.
        self.together: Dense | None = None

    def forward(self, x: Tensor, context: AttentionContext) -> Tensor:
        x = x.to(self.query.dtype)
        projected = self.together(x) if self.together else torch.cat([self.query(x), self.key(x), self.value(x)], 1)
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


class FeedForward(nn.Module):
    def __init__(self, up: Dense, gate: Dense | None, down: Dense, activation: str) -> None:
        super().__init__()
        self.up, self.gate, self.down, self.activation = up, gate, down, ACTIVATIONS[activation]

    def forward(self, x: Tensor, context: AttentionContext) -> Tensor:
        x = x.to(self.up.dtype)
        inner = self.activation(self.up(x))
        return self.down(inner if self.gate is None else inner * self.gate(x))


class Residual(nn.Module):
    def __init__(self, branch: nn.Module, norm: Norm, pre_norm: bool) -> None:
        super().__init__()
        self.branch, self.norm, self.pre_norm = branch, norm, pre_norm

    def forward(self, x: Tensor, context: AttentionContext) -> Tensor:
        return x + self.branch(self.norm(x), context) if self.pre_norm else self.norm(x + self.branch(x, context))
