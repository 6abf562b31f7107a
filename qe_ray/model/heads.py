"""From word states to logits and sentence scores: the paper's linear heads, or a small context layer before them."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from qe_ray import plugins
from qe_ray.backbones.nn.layers import Dense
from qe_ray.backbones.nn.packing import Packing
from qe_ray.config.settings import Context, TrialSettings
from qe_ray.features.evidence.kinds import SIDES
from qe_ray.model.loss import LabelStatistics
from qe_ray.tasks import ERROR_TASKS, HTER, SENTENCE_TASKS, side_of

_OTHER = {"src": "mt", "mt": "src"}
_WINDOW = 5
_LINK_FEATURES = 3
_UNLINKED = -9.0
_LOG_SHARPNESS = 2.7
_NOISE = 2**22
# Few words are errors.
_ERROR_LOGIT = -3.0
# By task, packed: a logit for each source word or each MT position (its words, then the end), or a value a sentence.
HeadOutputs = dict[str, Tensor]
# Gives [kinds, sentences, MT positions, source words], from about -1 to 1.
Similarities = Callable[[], Tensor]


@dataclass(frozen=True, kw_only=True)
class HeadInputs:
    """What a head is built for."""

    settings: TrialSettings
    # The widths of the predictor's states, the companion's, and each side's evidence.
    hidden: int
    companion: int
    evidence: dict[str, int]
    similarities: int
    dtype: torch.dtype

    @property
    def pooled(self) -> dict[str, str]:
        """The kind of each task that has a head of its own on the whole sentence. HTER is read at the MT's words."""
        tasks = (task for task in self.settings.loss.tasks if side_of(task) == "sentence" and task != HTER.name)
        return {task: SENTENCE_TASKS[task].kind if task in SENTENCE_TASKS else "class" for task in tasks}


@dataclass
class Side:
    """The source's or the MT's positions in a batch, packed."""

    packing: Packing
    states: Tensor
    evidence: Tensor
    companion: Tensor | None = None


@lru_cache(8)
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

    def __init__(self, kind: str, inputs: int, width: int) -> None:
        super().__init__()
        self.kind = kind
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
    def __init__(self, kinds: Mapping[str, str], inputs: int, width: int) -> None:
        super().__init__({task: PooledHead(kind, inputs, width) for task, kind in kinds.items()})

    def scale_to(self, labels: Mapping[str, LabelStatistics]) -> None:
        for task in (task for task, head in self.items() if head.kind == "real"):
            self.get_parameter(f"{task}.scale").copy_(torch.tensor([labels[task].mean, labels[task].spread]))


class ErrorHeads(nn.ModuleDict):
    """The word tasks of error spans, if they are learnt."""

    def __init__(self, settings: TrialSettings, widths: Mapping[str, int]) -> None:
        tasks = [task for task in ERROR_TASKS.values() if task.side in SIDES and task.name in settings.loss.tasks]
        heads = {task.name: nn.Linear(widths[task.side], 1) for task in tasks}
        for head in heads.values():
            nn.init.zeros_(head.weight)
            nn.init.constant_(head.bias, _ERROR_LOGIT)
        super().__init__(heads)

    def forward(self, seen: Mapping[str, Tensor]) -> HeadOutputs:
        return {task: head(seen[side_of(task)])[:, 0] for task, head in self.items()}


def _paper_outputs(src: Tensor, mt: Tensor, hter: Tensor) -> HeadOutputs:
    return {"source": src[:, 0], "words": mt[:, 0], "gaps": mt[:, 1], HTER.name: hter[:, 0]}


class LinearHeads(nn.Module):
    """HTER is a sigmoid at the MT's first position, as in the paper, or the mean of one at each position."""

    def __init__(self, inputs: HeadInputs) -> None:
        super().__init__()
        self.hter_pooling, widths = (
            inputs.settings.hter_pooling,
            {side: inputs.hidden + inputs.evidence[side] for side in SIDES},
        )
        self.src, self.mt = nn.Linear(widths["src"], 1), nn.Linear(widths["mt"], 3)
        for parameter in self.parameters():
            nn.init.zeros_(parameter)
        self.pooled, self.errors = PooledHeads(inputs.pooled, widths["mt"], 0), ErrorHeads(inputs.settings, widths)

    def forward(self, sides: dict[str, Side], similarities: Similarities) -> HeadOutputs:
        seen = {name: torch.cat([sides[name].states, sides[name].evidence], 1) for name in SIDES}
        src, mt, packing = self.src(seen["src"]), self.mt(seen["mt"]), sides["mt"].packing
        rates = mt[:, 2:].sigmoid()
        hter = packing.mean(rates) if self.hter_pooling == "mean" else packing.pad(rates)[:, 0]
        others = {task: head(packing.mean(seen["mt"])) for task, head in self.pooled.items()}
        return _paper_outputs(src, mt, hter) | others | self.errors(seen)


class _ContextSide(nn.Module):
    def __init__(
        self, hidden: int, companion: int, evidence: int, settings: Context, outputs: int, dtype: torch.dtype
    ) -> None:
        super().__init__()
        width = settings.width
        self.project = Dense.trainable(hidden, width, dtype)
        self.evidence = nn.Sequential(nn.Linear(evidence, width), nn.GELU(), nn.Linear(width, width))
        self.compare, self.carry = nn.Linear(2 * width, width), nn.Linear(width, width)
        self.window = Dense.trainable(_WINDOW * width, width, dtype)
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, width), nn.GELU(), nn.Linear(width, outputs))
        self.contrast = Dense.trainable(hidden, width, dtype) if settings.contrast else None
        self.companion = Dense.trainable(companion, width, dtype) if companion else None

    def projected(self, side: Side, drop: nn.Module) -> Tensor:
        own = self.project(drop(side.states.to(self.project.dtype))).float()
        if self.companion is None or side.companion is None:
            return own
        return (own + self.companion(drop(side.companion.to(self.companion.dtype)))) * 0.5**0.5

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

    def __init__(self, inputs: HeadInputs) -> None:
        super().__init__()
        settings, similarities, dtype = inputs.settings.context, inputs.similarities, inputs.dtype
        evidence = {side: width + _LINK_FEATURES * similarities for side, width in inputs.evidence.items()}
        self.src, self.mt = (
            _ContextSide(inputs.hidden, inputs.companion, evidence[side], settings, outputs, dtype)
            for side, outputs in zip(SIDES, (1, 3), strict=True)
        )
        self.drop, self.drop_states = Dropout(settings.dropout), Dropout(settings.state_dropout)
        # Mixed links have a weight for each side and similarity.
        mixed = torch.full((len(SIDES), similarities), _LOG_SHARPNESS - math.log(similarities) / 2)
        self.log_sharpness = nn.Parameter(mixed if similarities > 1 else torch.tensor(_LOG_SHARPNESS))
        self.peaks = settings.peaks
        self.pooled = PooledHeads(inputs.pooled, (4 if settings.peaks else 2) * settings.width, settings.width)
        self.errors = ErrorHeads(inputs.settings, dict.fromkeys(SIDES, settings.width))
        # Deep adapters can learn to make a word and its translation alike. A neck alone would only learn the rows.
        self._trains_contrast = inputs.settings.adapters.rank > 0

    def _links(self, sides: dict[str, Side], similarities: Tensor) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        """By side: each position's shares over the other side, and how firmly each similarity ties it there."""
        real = sides["mt"].packing.pairs_with(sides["src"].packing)
        real_from = {"mt": real, "src": real.mT}
        similar = {"mt": similarities.masked_fill(~real, _UNLINKED)}
        similar["src"] = similar["mt"].mT
        links, each, strengths = {}, {}, {}
        for name, sharpness in zip(SIDES, self.log_sharpness.exp().expand(len(SIDES), len(similarities)), strict=True):
            links[name] = (similar[name] * sharpness[:, None, None, None]).sum(0).softmax(2) * real_from[name]
            each[name] = links[name].detach()[None]
            if len(similarities) > 1:
                each[name] = (similar[name] * math.exp(_LOG_SHARPNESS)).softmax(3) * real_from[name]
        for name in SIDES:
            own, back = each[name], each[_OTHER[name]].mT
            found = [2 * similar[name].amax(3).clamp(min=-1), (own * back).sum(3), back.sum(3).clamp(max=3)]
            strengths[name] = sides[name].packing.pack(torch.cat(found).permute(1, 2, 0))
        return links, strengths

    def forward(self, sides: dict[str, Side], similarities: Similarities) -> HeadOutputs:
        layers, packings = {"src": self.src, "mt": self.mt}, {name: sides[name].packing for name in SIDES}
        links, strengths = self._links(sides, similarities())

        def linked(x: dict[str, Tensor], name: str) -> Tensor:
            return packings[name].pack(links[name] @ packings[_OTHER[name]].pad(x[_OTHER[name]]))

        x, words = {}, {name: side.states for name, side in sides.items()}
        for name, layer in layers.items():
            evidence = torch.cat([sides[name].evidence, strengths[name]], 1)
            x[name] = self.drop(layer.projected(sides[name], self.drop_states)) + layer.evidence(evidence)
            if layer.contrast is not None:
                apart = (words[name] - linked(words, name)).abs()
                apart = apart if self._trains_contrast else apart.detach()
                x[name] = x[name] + self.drop(layer.contrast(apart - 0.5).float())
        seen = {name: linked(x, name) for name in SIDES}
        for name, layer in layers.items():
            x[name] = x[name] + self.drop(F.gelu(layer.compare(torch.cat([seen[name], seen[name] * x[name]], 1))))
            x[name] = x[name] + self.drop(F.gelu(layer.neighbours(x[name], packings[name])))
        x = {name: x[name] + layer.carry(linked(x, name)) for name, layer in layers.items()}
        verdicts = {name: layer.head[:-1](x[name]) for name, layer in layers.items()}
        src, mt = (layer.head[-1](verdicts[name]) for name, layer in layers.items())
        outputs = _paper_outputs(src, mt, packings["mt"].mean(mt[:, 2:].sigmoid())) | self.errors(verdicts)
        if self.pooled:
            summary = [packings[name].mean(x[name]) for name in SIDES]
            # A mean would let a long sentence drown its one bad word.
            summary += [packings[name].pad(verdicts[name].relu()).amax(1) for name in SIDES if self.peaks]
            outputs |= {task: head(torch.cat(summary, 1)) for task, head in self.pooled.items()}
        return outputs


@plugins.head("linear")
class Linear:
    build = staticmethod(LinearHeads)


@plugins.head("context")
class WithContext:
    build = staticmethod(ContextHeads)
