"""From word states to logits and sentence scores: the paper's linear heads, or a small context layer before them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from qe_ray.config.settings import Context
from qe_ray.estimator.loss import LabelStatistics
from qe_ray.features.evidence import SIDES
from qe_ray.predictors.layers import Dense
from qe_ray.predictors.packing import Packing
from qe_ray.tasks import HTER, SENTENCE_TASKS, SentenceTask

_OTHER = {"src": "mt", "mt": "src"}
_WINDOW = 5
_LINK_FEATURES = 3
_UNLINKED = -9.0
_NOISE = 2**22
# Source logits, the MT's [positions, (word, gap)] logits, and each sentence task's outputs.
HeadOutputs = tuple[Tensor, Tensor, dict[str, Tensor]]


@dataclass
class Side:
    """The source's or the MT's positions in a batch, packed."""

    packing: Packing
    states: Tensor
    evidence: Tensor


@cache
def _masks(share: float, dtype: torch.dtype) -> Tensor:
    kept = torch.rand(_NOISE, generator=torch.Generator().manual_seed(0)) >= share
    return (kept / (1 - share)).to(dtype)


class Dropout(nn.Dropout):
    """On a CPU, drawing a mask takes longer than the layer it feeds, so masks are slices of one drawn earlier."""

    def forward(self, x: Tensor) -> Tensor:
        if not (self.training and self.p and x.is_cpu and x.numel() < _NOISE // 2):
            return super().forward(x)
        start = int(torch.randint(_NOISE - x.numel(), ()))
        return x * _masks(self.p, x.dtype)[start : start + x.numel()].view(x.shape)


class PooledHead(nn.Module):
    """One sentence task, from the mean of its positions. `width` is that of a hidden layer, if any."""

    def __init__(self, task: SentenceTask, inputs: int, width: int) -> None:
        super().__init__()
        self.kind = task.kind
        hidden = [nn.LayerNorm(inputs), nn.Linear(inputs, width), nn.GELU()] if width else []
        self.layers = nn.Sequential(*hidden, nn.Linear(width or inputs, 1))
        for parameter in self.layers[-1].parameters():
            nn.init.zeros_(parameter)
        # The labels' mean and standard deviation, saved with the weights: the layers need only give a z-score.
        self.scale = nn.Parameter(torch.tensor([0.0, 1.0]), requires_grad=False)

    def forward(self, means: Tensor) -> Tensor:
        values = self.scale[0] + self.scale[1] * self.layers(means)[:, 0]
        return values.sigmoid() if self.kind == "rate" else values


class PooledHeads(nn.ModuleDict):
    def __init__(self, tasks: Sequence[SentenceTask], inputs: int, width: int) -> None:
        super().__init__({task.name: PooledHead(task, inputs, width) for task in tasks})

    def scale_to(self, labels: Mapping[str, LabelStatistics]) -> None:
        for task in (task for task in self if SENTENCE_TASKS[task].kind == "real"):
            self.get_parameter(f"{task}.scale").copy_(torch.tensor([labels[task].mean, labels[task].spread]))


class LinearHeads(nn.Module):
    """HTER is a sigmoid at the MT's first position, as in the paper, or the mean of one at each position."""

    def __init__(
        self, hidden: int, evidence: dict[str, int], hter_pooling: str, pooled: Sequence[SentenceTask]
    ) -> None:
        super().__init__()
        self.hter_pooling = hter_pooling
        self.src, self.mt = nn.Linear(hidden + evidence["src"], 1), nn.Linear(hidden + evidence["mt"], 3)
        for parameter in self.parameters():
            nn.init.zeros_(parameter)
        self.pooled = PooledHeads(pooled, hidden + evidence["mt"], 0)

    def forward(self, sides: dict[str, Side]) -> HeadOutputs:
        seen = {name: torch.cat([sides[name].states, sides[name].evidence], 1) for name in SIDES}
        src, mt, packing = self.src(seen["src"]), self.mt(seen["mt"]), sides["mt"].packing
        rates = mt[:, 2:].sigmoid()
        hter = packing.mean(rates) if self.hter_pooling == "mean" else packing.pad(rates)[:, 0]
        others = {task: head(packing.mean(seen["mt"])) for task, head in self.pooled.items()}
        return src[:, 0], mt[:, :2], {HTER.name: hter[:, 0]} | others


class _ContextSide(nn.Module):
    def __init__(self, hidden: int, evidence: int, settings: Context, outputs: int, dtype: torch.dtype) -> None:
        super().__init__()
        width = settings.width
        self.project = Dense.trainable(hidden, width, dtype)
        self.evidence = nn.Sequential(nn.Linear(evidence + _LINK_FEATURES, width), nn.GELU(), nn.Linear(width, width))
        self.compare, self.carry = nn.Linear(2 * width, width), nn.Linear(width, width)
        self.window = Dense.trainable(_WINDOW * width, width, dtype)
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.GELU(), nn.Linear(width, outputs))
        self.contrast = Dense.trainable(hidden, width, dtype) if settings.contrast else None

    def neighbours(self, x: Tensor, packing: Packing) -> Tensor:
        """A convolution over each sentence's words."""
        padded = F.pad(packing.pad(x.to(self.window.dtype)), (0, 0, _WINDOW // 2, _WINDOW // 2))
        shifted = [padded[:, at : at + packing.longest] for at in range(_WINDOW)]
        return self.window(packing.pack(torch.cat(shifted, 2))).float()


class ContextHeads(nn.Module):
    """Each word sees the words it is linked to on the other side, then its neighbours, then its links again.

    The second look carries what the MT side has concluded to the source, whose tags follow from the MT's errors.
    HTER is the mean of a sigmoid over the MT's positions.
    """

    def __init__(
        self,
        hidden: int,
        evidence: dict[str, int],
        settings: Context,
        dtype: torch.dtype,
        pooled: Sequence[SentenceTask],
    ) -> None:
        super().__init__()
        self.src = _ContextSide(hidden, evidence["src"], settings, 1, dtype)
        self.mt = _ContextSide(hidden, evidence["mt"], settings, 3, dtype)
        self.drop, self.drop_states = Dropout(settings.dropout), Dropout(settings.state_dropout)
        self.log_sharpness = nn.Parameter(torch.tensor(2.7))
        self.peaks = settings.peaks
        self.pooled = PooledHeads(pooled, (4 if settings.peaks else 2) * settings.width, settings.width)

    def forward(self, sides: dict[str, Side], similarity: Tensor) -> HeadOutputs:
        """`similarity` is [sentences, MT positions, source words], from about -1 to 1."""
        layers, packings = {"src": self.src, "mt": self.mt}, {name: sides[name].packing for name in SIDES}
        real = packings["mt"].pairs_with(packings["src"])
        similar = {"mt": similarity.masked_fill(~real, _UNLINKED)}
        similar["src"] = similar["mt"].mT
        real_from = {"mt": real, "src": real.mT}
        links = {name: (similar[name] * self.log_sharpness.exp()).softmax(2) * real_from[name] for name in SIDES}

        def linked(x: dict[str, Tensor], name: str) -> Tensor:
            return packings[name].pack(links[name] @ packings[_OTHER[name]].pad(x[_OTHER[name]]))

        x, words = {}, {name: side.states for name, side in sides.items()}
        for name, layer in layers.items():
            own, back = links[name].detach(), links[_OTHER[name]].detach().mT
            strength = [2 * similar[name].amax(2).clamp(min=-1), (own * back).sum(2), back.sum(2).clamp(max=3)]
            evidence = torch.cat([sides[name].evidence, packings[name].pack(torch.stack(strength, 2))], 1)
            states = self.drop_states(sides[name].states.to(layer.project.dtype))
            x[name] = self.drop(layer.project(states).float()) + layer.evidence(evidence)
            if layer.contrast is not None:
                apart = (words[name] - linked(words, name)).detach().abs()
                x[name] = x[name] + self.drop(layer.contrast(apart - 0.5).float())
        seen = {name: linked(x, name) for name in SIDES}
        for name, layer in layers.items():
            x[name] = x[name] + self.drop(F.gelu(layer.compare(torch.cat([seen[name], seen[name] * x[name]], 1))))
            x[name] = x[name] + self.drop(F.gelu(layer.neighbours(x[name], packings[name])))
        x = {name: x[name] + layer.carry(linked(x, name)) for name, layer in layers.items()}
        verdicts = {name: layer.head[:-1](x[name]) for name, layer in layers.items()}
        src, mt = (layer.head[-1](verdicts[name]) for name, layer in layers.items())
        sentences = {HTER.name: packings["mt"].mean(mt[:, 2:].sigmoid())[:, 0]}
        if self.pooled:
            summary = [packings[name].mean(x[name]) for name in SIDES]
            # A mean would let a long sentence drown its one bad word.
            summary += [packings[name].pad(verdicts[name].relu()).amax(1) for name in SIDES if self.peaks]
            sentences |= {task: head(torch.cat(summary, 1)) for task, head in self.pooled.items()}
        return src[:, 0], mt[:, :2], sentences
