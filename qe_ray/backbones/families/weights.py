"""Foreign checkpoints: reading them without running code, and building a stack through a strict table of names."""

import argparse
import collections
import pickle
import re
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from qe_ray.backbones.base import ModelFiles
from qe_ray.backbones.nn import layers
from qe_ray.backbones.nn.stack import Embedding, RelativeBias, Stack
from qe_ray.errors import InputError


class _Meter:
    """Stands in for the training meters that old fairseq checkpoints pickle."""


_HARMLESS: list[Any] = [argparse.Namespace, collections.defaultdict, dict] + [
    (_Meter, f"{module}.{name}")
    for module in ("fairseq.meters", "fairseq.logging.meters")
    for name in ("AverageMeter", "TimeMeter", "StopwatchMeter")
]


def read_checkpoint(file: Path) -> dict[str, Any]:
    try:
        if file.suffix == ".safetensors":
            return load_file(file)
        with torch.serialization.safe_globals(_HARMLESS):
            content = torch.load(file, "cpu", weights_only=True, mmap=zipfile.is_zipfile(file))
    except (pickle.UnpicklingError, SafetensorError, RuntimeError, EOFError, OSError, IndexError, KeyError) as error:
        if pickled := re.search(r"GLOBAL (\S+)", str(error)):
            raise InputError(f"{file}: pickles {pickled[1]}; opening that could run code, so it is refused") from error
        raise InputError(f"{file}: truncated, or not a checkpoint ({type(error).__name__})") from error
    if not isinstance(content, dict):
        raise InputError(f"{file}: not a checkpoint")
    return content


@dataclass(frozen=True, kw_only=True)
class Names:
    """Where a family keeps a stack's tensors. {n} is the layer and {p} a projection."""

    projections: tuple[str, str, str, str]
    self_attention: str
    self_norm: str
    cross_attention: str = ""
    cross_norm: str = ""
    up: str
    gate: str = ""
    down: str
    feed_forward_norm: str
    final_norm: str = ""


@dataclass(frozen=True, kw_only=True)
class Shape:
    layers: int
    heads: int
    pre_norm: bool
    activation: str
    eps: float = 1e-5
    attention_scale: float | None = None


def target_offset(source: Tensor, target: Tensor) -> int:
    """Where the target's rows start in `joined_table`."""
    same = source is target or (source.shape == target.shape if source.is_meta else torch.equal(source, target))
    return 0 if same else len(source)


def joined_table(source: Tensor, target: Tensor) -> tuple[nn.Parameter, int]:
    """One table for both stacks, and the offset of the target's ids in it.

    With separate vocabularies, each segment of an input thus goes through its own rows, in either stack.
    """
    offset = target_offset(source, target)
    return layers.frozen(torch.cat([source, target]) if offset else source), offset


class Weights:
    """Hands out each tensor by name, and refuses a checkpoint that lacks one or has one left over."""

    def __init__(self, files: ModelFiles, prefix: str = "") -> None:
        self.tensors = {re.sub(f"^{prefix}", "", name): tensor for name, tensor in files.tensors.items()}
        self.origin = files.path
        self._taken: set[str] = set()

    def optional(self, *names: str) -> Tensor | None:
        """The first that is there. The names are aliases, of which a checkpoint may hold any."""
        self._taken.update(names)
        return next((self.tensors[name] for name in names if name in self.tensors), None)

    def take(self, *names: str) -> Tensor:
        if (tensor := self.optional(*names)) is None:
            raise InputError(f"{self.origin}: lacks the tensor {names[0]}, so its architecture is not one we run")
        return tensor

    def check_all_taken(self, unused: str) -> None:
        """`unused` matches the tensors that play no part in the hidden states."""
        for name in sorted(self.tensors.keys() - self._taken):
            if not re.search(unused, name):
                raise InputError(f"{self.origin}: has the unknown key {name}, so its architecture is not one we run")

    def dense(self, name: str) -> layers.Dense:
        return layers.Dense(self.take(f"{name}.weight"), self.optional(f"{name}.bias"))

    def norm(self, name: str, eps: float) -> layers.Norm:
        weight = self.take(f"{name}.weight", f"{name}.gamma")
        return layers.Norm(weight, self.optional(f"{name}.bias", f"{name}.beta"), eps)

    def optional_norm(self, name: str, eps: float) -> layers.Norm | None:
        return self.norm(name, eps) if f"{name}.weight" in self.tensors else None

    def stack(
        self, side: str, names: Names, shape: Shape, embedding: Embedding, relative: RelativeBias | None = None
    ) -> Stack:
        """`side` is encoder or decoder."""
        if shape.activation not in layers.ACTIVATIONS:
            raise InputError(f"{self.origin}: the activation {shape.activation} is not one we run")

        def residual(branch: nn.Module, norm: str, n: int) -> layers.Residual:
            return layers.Residual(branch, self.norm(f"{side}.{norm.format(n=n)}", shape.eps), shape.pre_norm)

        def dense(name: str, n: int, p: str = "") -> layers.Dense:
            return self.dense(f"{side}.{name.format(n=n, p=p)}")

        def attention(kind: type[layers.Attention], name: str, n: int) -> layers.Attention:
            return kind([dense(name, n, p) for p in names.projections], shape.heads, shape.attention_scale)

        blocks = []
        for n in range(shape.layers):
            gate = dense(names.gate, n) if names.gate else None
            feed_forward = layers.FeedForward(dense(names.up, n), gate, dense(names.down, n), shape.activation)
            rest = [residual(feed_forward, names.feed_forward_norm, n)]
            if side == "decoder":
                rest.insert(
                    0, residual(attention(layers.CrossAttention, names.cross_attention, n), names.cross_norm, n)
                )
            blocks += [[residual(attention(layers.SelfAttention, names.self_attention, n), names.self_norm, n)], rest]
        return Stack(embedding, blocks, self.optional_norm(f"{side}.{names.final_norm}", shape.eps), relative)
