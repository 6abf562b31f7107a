"""What the rest of qe-ray knows of a pretrained model."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from torch import Tensor, nn

from qe_ray.backbones.batch import SubwordBatch
from qe_ray.backbones.nn.layers import KeysValues
from qe_ray.backbones.nn.matrices import Changes, Matrix
from qe_ray.backbones.plan import Architecture
from qe_ray.backbones.tokenise.encoding import Tokeniser
from qe_ray.hardware import Compute


@dataclass(frozen=True)
class ModelFiles:
    """A hub folder with its config, or a checkpoint file with all that it holds. The tensors are memory-mapped."""

    path: Path
    config: Any
    tensors: dict[str, Tensor]


@dataclass
class Trunk:
    """A batch's frozen part, packed. Every member that reads it also shares the keys and values of its `memory`."""

    parts: Mapping[str, Tensor]
    projected: KeysValues = field(default_factory=dict)


class Network(Protocol):
    """Frozen weights on a device, in two parts: the trunk below the lowest adapter, and the rest for each member."""

    @property
    def parameter_count(self) -> int: ...

    def trunk(self, batch: SubwordBatch) -> Trunk:
        """With the parts that `batch.part_lengths` names."""

    def words(
        self, batch: SubwordBatch, trunk: Trunk, encoder_adapters: nn.ModuleDict, adapters: nn.ModuleDict
    ) -> tuple[Tensor, Tensor]:
        """States of the source's words, and of the MT's words and end tokens."""

    def matrices(self, blocks: range) -> dict[str, Matrix]:
        """Those of the attention and feed-forward layers in these blocks of the top stack, by path."""

    def with_layers(self, layers: Mapping[str, nn.Module]) -> "Network":
        """A copy in which these stand in for `matrices`. It shares all else."""

    def with_changes(self, changes: Changes) -> "Network":
        """Such a copy with a change added to each of `matrices`, before it is rounded to the network's precision."""


class Predictor(Protocol):
    """Only `network` loads weights, so that a cluster's driver can check input with the rest."""

    architecture: Architecture

    def tokeniser(self, languages: tuple[str, str]) -> Tokeniser: ...

    def network(self, compute: Compute) -> Network: ...
