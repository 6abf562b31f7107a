"""How alike each MT position and each source word are, from which the context layer takes its links."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from qe_ray.backbones.batch import SubwordBatch
from qe_ray.backbones.nn.forced import padded_attention
from qe_ray.backbones.plan import TrunkPlan
from qe_ray.config.settings import TrialSettings
from qe_ray.features.batch import EstimatorBatch, word_states
from qe_ray.features.evidence.kinds import SIDES
from qe_ray.model.heads import Side
from qe_ray.model.whitening import Whitening

_DIAGONAL_PULL = 0.3


def _cosines(subwords: SubwordBatch, states: Sequence[Tensor]) -> Tensor:
    """What all of a sentence's words share is taken out first: it is their language."""
    directions = []
    for packing, own in zip((subwords.src, subwords.mt), states, strict=True):
        padded, mask = packing.pad(own.detach()), packing.mask[:, :, None]
        directions.append(F.normalize(padded - padded.sum(1, True) / mask.sum(1, True).clamp(min=1), dim=2, eps=1e-3))
    return directions[1] @ directions[0].mT


def _nearness(subwords: SubwordBatch) -> Tensor:
    """To the diagonal, which tells repeated words apart."""
    src, mt = (
        (mask.cumsum(1) - 0.5) / mask.sum(1, True).clamp(min=1) for mask in (subwords.src.mask, subwords.mt.mask)
    )
    return -_DIAGONAL_PULL * (mt[:, :, None] - src[:, None]).abs()


class Linker(nn.Module):
    """Plain links follow a forced predictor's attention, or else the cosines of the states that the heads read.

    Mixed links add the diagonal, and take an encoder's cosines from its frozen states, whitened. Whitened states
    align better, though the heads learn less from them.
    """

    def __init__(self, settings: TrialSettings, plan: TrunkPlan, hidden: int, companion: int) -> None:
        super().__init__()
        self._mixed = settings.context.mixed_links and settings.context.width > 0
        frozen = {"own": hidden * (not plan.translates and plan.trunk_end == plan.last), "companion": companion}
        self.whitenings = nn.ModuleDict(
            {name: Whitening(size) for name, size in frozen.items() if size and self._mixed}
        )
        self.count = 2 + bool(companion) if self._mixed else 1

    def _frozen_states(self, batch: EstimatorBatch, name: str) -> list[Tensor]:
        states = word_states(batch.subwords, batch.trunk) if name == "own" else batch.companion
        return [side.float() for side in states or ()]

    def fit(self, sample: EstimatorBatch) -> None:
        for name, whitening in self.whitenings.items():
            assert isinstance(whitening, Whitening)
            whitening.fit(torch.cat(self._frozen_states(sample, name)).cpu())

    def forward(self, batch: EstimatorBatch, sides: Mapping[str, Side]) -> Tensor:
        """[kinds, sentences, MT positions, source words]"""
        subwords, found = batch.subwords, []
        if subwords.plan.forced:
            found.append(padded_attention(subwords, batch.trunk.parts["attention"].float()))
        elif "own" not in self.whitenings:
            found.append(_cosines(subwords, [sides[side].states for side in SIDES]))
        for name, whitening in self.whitenings.items():
            even = map(whitening, self._frozen_states(batch, name))
            found.append(_cosines(subwords, [F.layer_norm(x, x.shape[1:]) for x in even]))
        return torch.stack([*found, _nearness(subwords)] if self._mixed else found)
