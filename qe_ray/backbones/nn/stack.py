"""An encoder or decoder. Every family runs through this one implementation."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from qe_ray.backbones.batch import Subwords
from qe_ray.backbones.nn.layers import AttentionContext, Dense, KeysValues, Memory, Norm, Residual, frozen
from qe_ray.backbones.nn.packing import HIDDEN, Packing


def sinusoids(count: int, width: int, first: int = 0, steps: int | None = None) -> Tensor:
    """[count, width]: sines, then cosines, over wavelengths that reach 10,000 after `steps` steps."""
    half = width // 2
    frequencies = torch.exp(torch.arange(half) * -(math.log(10_000) / (steps or half - 1)))
    angles = torch.arange(first, first + count)[:, None] * frequencies
    return F.pad(torch.cat([angles.sin(), angles.cos()], 1), (0, width % 2))


class Embedding(nn.Module):
    """`positions` starts at the first position's row. `segments` is BERT's table of token types."""

    positions: Tensor | None

    def __init__(
        self,
        table: Tensor,
        scale: float = 1.0,
        positions: Tensor | None = None,
        segments: Tensor | None = None,
        norm: Norm | None = None,
    ) -> None:
        super().__init__()
        self.table, self.scale, self.norm = frozen(table), scale, norm
        self.segments = None if segments is None else frozen(segments)
        self.register_buffer("positions", None if positions is None else positions.float())

    def forward(self, ids: Tensor, positions: Tensor, segments: Tensor | None = None) -> Tensor:
        x = F.embedding(ids, self.table) * self.scale
        if self.positions is not None:
            x = x + self.positions[positions]
        if self.segments is not None:
            x = x + (self.segments[0] if segments is None else self.segments[segments])
        return x if self.norm is None else self.norm(x)


class RelativeBias(nn.Module):
    """T5's position bias. Its decoder gives all later positions one bucket, so it has no order among them."""

    def __init__(self, table: Tensor, farthest: int, both_ways: bool) -> None:
        super().__init__()
        self.table, self.farthest, self.both_ways = frozen(table), farthest, both_ways

    def forward(self, ahead: Tensor) -> Tensor:
        """[queries, keys] of key minus query position, to [1, heads, queries, keys]."""
        buckets = len(self.table) // 2 if self.both_ways else len(self.table)
        distance = ahead.abs() if self.both_ways else (-ahead).clamp(min=0)
        exact = buckets // 2
        coarse = (distance.clamp(min=1) / exact).log() / math.log(self.farthest / exact) * (buckets - exact)
        bucket = torch.where(distance < exact, distance, (exact + coarse.long()).clamp(max=buckets - 1))
        return self.table[bucket + buckets * (ahead > 0) if self.both_ways else bucket].permute(2, 0, 1)[None]


class Block(nn.ModuleList):
    def forward(self, x: Tensor, context: AttentionContext) -> Tensor:
        for residual in self:
            x = residual(x, context)
        return x


class Stack(nn.Module):
    """Two blocks a layer: self-attention, then the rest. An adapter site follows each block."""

    def __init__(
        self,
        embedding: Embedding,
        blocks: Sequence[Sequence[Residual]],
        final_norm: Norm | None,
        relative: RelativeBias | None,
    ) -> None:
        super().__init__()
        self.embedding, self.relative = embedding, relative
        self.blocks = nn.ModuleList(map(Block, blocks))
        self.final_norm = final_norm or nn.Identity()

    def _attention_dtype(self, device: torch.device) -> torch.dtype:
        first = next(module for module in self.blocks.modules() if isinstance(module, Dense))
        return torch.float32 if device.type == "cpu" else first.dtype

    def _as_bias(self, bias: Tensor) -> Tensor:
        """Cast once for all layers. The fused attention kernels take a bias only if its last stride is 1."""
        return bias.to(self._attention_dtype(bias.device), copy=True, memory_format=torch.contiguous_format)

    def context(self, packing: Packing, memory: Memory | None = None, causal: bool = False) -> AttentionContext:
        steps = torch.arange(packing.longest, device=packing.mask.device)
        ahead = steps - steps[:, None]
        bias = packing.key_bias(torch.float32)
        if self.relative is not None:
            bias = bias + self.relative(ahead)
        return AttentionContext(packing, self._as_bias(bias + (ahead > 0) * HIDDEN if causal else bias), memory)

    def step_bias(self, step: int, device: torch.device) -> Tensor | None:
        """For the one new position of a translation."""
        if self.relative is None:
            return None
        return self._as_bias(self.relative(torch.arange(-step, 1, device=device)[None]))

    def memory(self, states: Tensor, packing: Packing, projected: KeysValues) -> Memory:
        return Memory(states, packing, packing.key_bias(self._attention_dtype(states.device)), projected)

    def embed(self, subwords: Subwords) -> Tensor:
        positions = subwords.packing.positions if subwords.positions is None else subwords.positions
        return self.embedding(subwords.ids, positions, subwords.token_types)

    def run(self, x: Tensor, context: AttentionContext, blocks: range, adapters: nn.ModuleDict | None = None) -> Tensor:
        for site in blocks:
            x = self.blocks[site](x, context)
            if adapters is not None and str(site) in adapters:
                x = adapters[str(site)](x)
        return x

    def finish(
        self, x: Tensor, context: AttentionContext, start: int = 0, adapters: nn.ModuleDict | None = None
    ) -> Tensor:
        return self.final_norm(self.run(x, context, range(start, len(self.blocks)), adapters))

    def encode(self, subwords: Subwords, adapters: nn.ModuleDict | None = None) -> Memory:
        states = self.finish(self.embed(subwords), self.context(subwords.packing), 0, adapters)
        return self.memory(states, subwords.packing, {})
