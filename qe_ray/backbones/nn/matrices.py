"""A network's attention and feed-forward matrices, and copies of it in which some of them are replaced."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor, nn

Root = TypeVar("Root", bound=nn.Module)


class SideBySide(nn.Module):
    """Linear layers on one input, as one layer."""

    def __init__(self, layers: Sequence[Any]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(layers)

    def forward(self, x: Tensor) -> Tensor:
        return torch.cat([layer(x) for layer in self.layers], 1)


@dataclass(frozen=True)
class Matrix:
    """`layer` multiplies by it. Its `parts` are one linear layer, or a self-attention's query, key and value."""

    layer: nn.Module
    parts: Sequence[Any]

    @property
    def shape(self) -> tuple[int, int]:
        return sum(len(part.weight) for part in self.parts), self.parts[0].weight.shape[1]

    def plus(self, change: Tensor | None) -> tuple[Tensor, Tensor]:
        """The changed weight in fp32, and the bias."""
        weight = torch.cat([part.weight for part in self.parts]).float()
        biases = [weight.new_zeros(len(part.weight)) if part.bias is None else part.bias for part in self.parts]
        return weight if change is None else weight.add_(change), torch.cat(biases)


class Changes(NamedTuple):
    """What to add to each matrix of some blocks, by path. None is computed unless it is needed."""

    blocks: range
    by_path: Mapping[str, Callable[[], Tensor]]
    fingerprint: str


def with_replaced(root: Root, replaced: Mapping[str, nn.Module]) -> Root:
    """A copy that shares every module off the paths that are named, and every weight."""
    own = copy.copy(root)
    own._modules = dict(root._modules)
    for name in dict.fromkeys(path.partition(".")[0] for path in replaced):
        inner = {path.partition(".")[2]: new for path, new in replaced.items() if path.startswith(f"{name}.")}
        setattr(own, name, with_replaced(root.get_submodule(name), inner) if inner else replaced[name])
    return own
