"""One trial's model: adapters and heads on a frozen predictor or, as the control, a fine-tuned copy of it."""

import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from qe_ray import plugins
from qe_ray.backbones.base import Network, Trunk
from qe_ray.backbones.nn.forced import LOG_PROB_FEATURES
from qe_ray.backbones.nn.layers import Dense
from qe_ray.backbones.nn.matrices import Changes
from qe_ray.backbones.nn.transformer import TransformerPredictor
from qe_ray.backbones.pinned import PinnedModels
from qe_ray.backbones.plan import low_rank_blocks, neck_sites
from qe_ray.config.settings import TrialSettings
from qe_ray.errors import InputError
from qe_ray.features.batch import EstimatorBatch
from qe_ray.features.evidence.kinds import SIDES, evidence_of
from qe_ray.hardware import upload
from qe_ray.model.adapters import AdaptedLayer, Adapter, LowRank, adapters_at
from qe_ray.model.heads import HeadInputs, PooledHeads, Side
from qe_ray.model.links import Linker
from qe_ray.model.loss import LabelStatistics
from qe_ray.model.whitening import Standardiser, Whitening
from qe_ray.tasks import side_of

# The weights of the heads that a trial has only for some tasks.
_OF_ONE_TASK = re.compile(r"heads\.(.+\.)?(pooled|errors)\.")


class Estimator(nn.Module):
    """Its parameters are only what the trial trains; the frozen predictor is not among its modules.

    The tags and HTER always have their outputs. Each other task gets a head if the loss gives it weight.
    """

    def __init__(self, settings: TrialSettings, models: PinnedModels) -> None:
        super().__init__()
        self.settings, self.models = settings, models
        predictor, compute, plan = models.predictor(settings.predictor), models.compute, models.plan(settings)
        hidden, top_sites, encoder_sites = (
            predictor.architecture.hidden,
            neck_sites(settings.adapters, plan.last),
            range(0),
        )
        self.tuned = None
        if settings.fine_tune:
            assert isinstance(predictor, TransformerPredictor)
            self.tuned, top_sites = predictor.trainable_copy(compute), range(0)
        elif settings.adapters.sites == "all":
            encoder_sites = range(2 * predictor.architecture.lower_layers)
        neck, self.up_rate_share = settings.adapters.width(hidden), settings.adapters.rate_share(hidden)
        self.encoder_adapters = adapters_at(encoder_sites, hidden, neck, compute.dtype)
        self.adapters = adapters_at(top_sites, hidden, neck, compute.dtype)
        self._evidence = evidence_of(settings)
        companion = models.architecture(settings.companion.predictor).hidden if settings.companion.predictor else 0
        self.linker = Linker(settings, plan, hidden, companion)
        widths = {
            "src": self._evidence.width("src"),
            "mt": self._evidence.width("mt") + LOG_PROB_FEATURES * plan.forced,
        }
        head = settings.head if settings.head != "auto" else "context" if settings.context.width else "linear"
        self.heads = settings.plugin(plugins.head, head).build(
            HeadInputs(
                settings=settings,
                hidden=hidden,
                companion=companion,
                evidence=widths,
                similarities=self.linker.count,
                dtype=compute.dtype,
            )
        )
        # One column of evidence gains its weight a step at a time, too slowly for the paper's rate and five epochs.
        # A mark across the whole state is learnt as fast as anything else in it.
        self.form_mark = nn.Parameter(torch.randn(hidden)) if settings.evidence.character_forms else None
        self.whitening = Whitening(hidden) if settings.whiten else None
        self.standardiser = Standardiser(self._evidence.place("columns", "mt")) if settings.evidence.columns else None
        self._add_low_rank(low_rank_blocks(settings.adapters, plan.last))
        self.to(compute.device)

    def _add_low_rank(self, blocks: range) -> None:
        self._blocks, self._matrices = blocks, self._frozen.matrices(blocks) if blocks else {}
        adapters = {path: LowRank(matrix, self.settings.adapters.rank) for path, matrix in self._matrices.items()}
        self.low_rank, self._low_rank = nn.ModuleList(adapters.values()), adapters
        layers = {
            path: AdaptedLayer(self._matrices[path].layer, own, self.models.compute) for path, own in adapters.items()
        }
        # In a list, or its frozen weights would count among this module's.
        self._adapted = [self._frozen.with_layers(layers)] if layers else []

    @property
    def _frozen(self) -> Network:
        return self.models.network(self.settings.predictor)

    @torch.no_grad()
    def merge(self) -> None:
        """For prediction: the low-rank adapters then cost no time, but a copy of the matrices that they change."""
        if changes := {path: own.change for path, own in self._low_rank.items()}:
            digest = hashlib.sha256()
            for weight in self.low_rank.parameters():
                digest.update(weight.cpu().numpy().data)
            self._adapted = [self._frozen.with_changes(Changes(self._blocks, changes, digest.hexdigest()))]

    def weights(self) -> dict[str, Tensor]:
        return dict(self.named_parameters())

    def parameter_groups(self) -> list[dict[str, Any]]:
        """Each with its share of the learning rate. Resume files number the parameters in this order."""
        shares = {module.up.weight: self.up_rate_share for module in self.modules() if isinstance(module, Adapter)}
        shares |= dict.fromkeys(self.low_rank.parameters(), self.settings.adapters.rate_factor)
        groups: dict[float, list[Tensor]] = {}
        for parameter in (parameter for parameter in self.parameters() if parameter.requires_grad):
            groups.setdefault(shares.get(parameter, 1.0), []).append(parameter)
        return [{"params": parameters, "share": share} for share, parameters in groups.items()]

    def load_weights(self, saved: Mapping[str, Tensor], origin: str, any_tasks: bool = False) -> None:
        """With `any_tasks`, the saved model may have had other tasks' heads; those that it lacks stay as they are."""
        own = self.weights()
        unmatched = [name for name in own.keys() ^ saved.keys() if not (any_tasks and _OF_ONE_TASK.match(name))]
        shared = own.keys() & saved.keys()
        if unmatched or any(own[name].shape != saved[name].shape for name in shared):
            raise InputError(f"{origin}: these weights do not fit the trial's settings")
        with torch.no_grad():
            for name in shared:
                own[name].copy_(saved[name])

    def scale_to(self, labels: Mapping[str, LabelStatistics]) -> None:
        for heads in (module for module in self.heads.modules() if isinstance(module, PooledHeads)):
            heads.scale_to(labels)

    @torch.no_grad()
    def fit_statistics(self, sample: Callable[[], EstimatorBatch], columns: Sequence[LabelStatistics]) -> None:
        """Those that are taken from the frozen weights and from training rows, before any step."""
        for path, adapter in self._low_rank.items():
            adapter.fit(self._matrices[path])
        if self.standardiser:
            self.standardiser.fit(columns)
        if self.whitening and self._blocks:
            self.whitening.fit(
                torch.cat(self._words(upload(sample(), self.models.compute.device), nn.ModuleDict())).cpu()
            )
        elif self.whitening:
            self.whitening.fit(sample().trunk.parts["stream"].float().cpu())
        if self.linker.whitenings:
            self.linker.fit(sample())

    def freeze(self) -> "Estimator":
        """For prediction: the matrices are cast once, not for every batch."""
        for module in self.modules():
            if isinstance(module, Dense):
                module.freeze_as(module.dtype)
        return self.eval()

    def _words(self, batch: EstimatorBatch, adapters: nn.ModuleDict) -> tuple[Tensor, Tensor]:
        # The cache keeps trunks in the trial's precision, but the residual stream is always fp32.
        trunk = Trunk({name: part.float() for name, part in batch.trunk.parts.items()}, batch.trunk.projected)
        network = self._adapted[0] if self._adapted else self.tuned or self._frozen
        return network.words(batch.subwords, trunk, self.encoder_adapters, adapters)

    def forward(self, batch: EstimatorBatch, tasks: Sequence[str]) -> dict[str, Tensor]:
        """For those of `tasks` that it has, packed: a logit for each tag or class, or each sentence's score."""
        subwords, evidence, adapters = batch.subwords, dict(batch.evidence), self.adapters
        if self.whitening:
            adapters = nn.ModuleDict({str(subwords.plan.last): nn.Sequential(self.whitening, *adapters.values())})
        states = {
            side: F.layer_norm(x, x.shape[1:]) for side, x in zip(SIDES, self._words(batch, adapters), strict=True)
        }
        if self.form_mark is not None:
            marked = {side: evidence[side][:, self._evidence.place("character_forms", side)] for side in SIDES}
            states = {side: torch.addcmul(x, marked[side], self.form_mark) for side, x in states.items()}
        if self.standardiser:
            evidence["mt"] = self.standardiser(evidence["mt"])
        if subwords.plan.forced:
            evidence["mt"] = torch.cat([evidence["mt"], batch.trunk.parts["log_probs"].float()], 1)
        sides = {side: Side(getattr(subwords, side), states[side], evidence[side]) for side in SIDES}
        for side, x in zip(SIDES, batch.companion or (), strict=False):
            sides[side].companion = F.layer_norm(x.float(), x.shape[1:])
        outputs = self.heads(sides, partial(self.linker, batch, sides))
        if lacking := [task for task in self.settings.loss.tasks if task not in outputs]:
            raise InputError(f"the head {self.settings.head} has no output for {lacking[0]}, which the loss weighs")
        wanted = {task: outputs[task] for task in tasks if task in outputs}
        return {
            task: own.index_select(0, batch.word_rows) if side_of(task) == "mt" else own for task, own in wanted.items()
        }
