"""One trial's model: adapters and heads on a frozen predictor or, as the control, a fine-tuned copy of it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from qe_ray.backbones.base import Trunk
from qe_ray.backbones.nn.forced import LOG_PROB_FEATURES
from qe_ray.backbones.nn.layers import Dense
from qe_ray.backbones.nn.transformer import TransformerPredictor
from qe_ray.backbones.pinned import PinnedModels
from qe_ray.config.settings import TrialSettings
from qe_ray.errors import InputError
from qe_ray.features.batch import EstimatorBatch
from qe_ray.features.evidence.text import SIDES, widths
from qe_ray.model.adapters import Adapter, adapters_at
from qe_ray.model.heads import ContextHeads, LinearHeads, Side
from qe_ray.model.links import Linker
from qe_ray.model.whitening import Whitening
from qe_ray.tasks import HTER, SENTENCE_TASKS

_POOLED_HEADS = "heads.pooled."


class Estimator(nn.Module):
    """Its parameters are only what the trial trains; the frozen predictor is not among its modules.

    The tags and HTER always have their outputs. Each other sentence task gets a head if the loss gives it weight.
    """

    def __init__(self, settings: TrialSettings, models: PinnedModels) -> None:
        super().__init__()
        self.settings, self.models = settings, models
        predictor, compute = models.predictor(settings.predictor), models.compute
        hidden, top_sites, encoder_sites = predictor.architecture.hidden, models.plan(settings).adapter_sites, range(0)
        self.tuned = None
        if settings.fine_tune:
            assert isinstance(predictor, TransformerPredictor)
            self.tuned, top_sites = predictor.trainable_copy(compute), range(0)
        elif settings.adapters.sites == "all":
            encoder_sites = range(2 * predictor.architecture.lower_layers)
        neck, self.up_rate_share = settings.adapters.width(hidden), settings.adapters.rate_share(hidden)
        self.encoder_adapters = adapters_at(encoder_sites, hidden, neck, compute.dtype)
        self.adapters = adapters_at(top_sites, hidden, neck, compute.dtype)
        evidence = widths(settings.evidence)
        evidence["mt"] += LOG_PROB_FEATURES * (settings.input == "forced")
        pooled = [task for task in SENTENCE_TASKS.values() if task is not HTER and task.name in settings.loss.tasks]
        companion = models.architecture(settings.companion.predictor).hidden if settings.companion.predictor else 0
        self.linker = Linker(settings, models.plan(settings), hidden, companion)
        self.heads = (
            ContextHeads(hidden, companion, evidence, self.linker.count, settings.context, compute.dtype, pooled)
            if settings.context.width
            else LinearHeads(hidden, evidence, settings.hter_pooling, pooled)
        )
        # One column of evidence gains its weight a step at a time, too slowly for the paper's rate and five epochs.
        # A mark across the whole state is learnt as fast as anything else in it.
        self.form_mark = nn.Parameter(torch.randn(hidden)) if settings.evidence.character_forms else None
        self.whitening = Whitening(hidden) if settings.whiten else None
        self.to(compute.device)

    def weights(self) -> dict[str, Tensor]:
        return dict(self.named_parameters())

    def parameter_groups(self) -> list[dict[str, Any]]:
        """Each with its share of the learning rate. Resume files number the parameters in this order."""
        ups = {module.up.weight for module in self.modules() if isinstance(module, Adapter)}
        groups: dict[float, list[Tensor]] = {}
        for parameter in (parameter for parameter in self.parameters() if parameter.requires_grad):
            groups.setdefault(self.up_rate_share if parameter in ups else 1.0, []).append(parameter)
        return [{"params": parameters, "share": share} for share, parameters in groups.items()]

    def load_weights(self, saved: Mapping[str, Tensor], origin: str, any_tasks: bool = False) -> None:
        """With `any_tasks`, the saved model may have had other sentence heads; those that it lacks stay as they are."""
        own = self.weights()
        unmatched = [name for name in own.keys() ^ saved.keys() if not (any_tasks and name.startswith(_POOLED_HEADS))]
        shared = own.keys() & saved.keys()
        if unmatched or any(own[name].shape != saved[name].shape for name in shared):
            raise InputError(f"{origin}: these weights do not fit the trial's settings")
        with torch.no_grad():
            for name in shared:
                own[name].copy_(saved[name])

    def fit_statistics(self, sample: Callable[[], EstimatorBatch]) -> None:
        """Those that are taken from training rows, on the host, before any step."""
        if self.whitening:
            self.whitening.fit(sample().trunk.parts["stream"].float())
        if self.linker.whitenings:
            self.linker.fit(sample())

    def freeze(self) -> "Estimator":
        """For prediction: the matrices are cast once, not for every batch."""
        for module in self.modules():
            if isinstance(module, Dense):
                module.freeze_as(module.dtype)
        return self.eval()

    def forward(self, batch: EstimatorBatch, tasks: Sequence[str]) -> dict[str, Tensor]:
        """For those of `tasks` that it has, packed: a logit for each tag or class, or each sentence's score."""
        subwords, evidence = batch.subwords, dict(batch.evidence)
        # The cache keeps trunks in the trial's precision, but the residual stream is always fp32.
        trunk = Trunk({name: part.float() for name, part in batch.trunk.parts.items()}, batch.trunk.projected)
        if self.whitening:
            trunk.parts = {"stream": self.whitening(trunk.parts["stream"])}
        network = self.models.network(self.settings.predictor) if self.tuned is None else self.tuned
        words = network.words(subwords, trunk, self.encoder_adapters, self.adapters)
        states = {side: F.layer_norm(x, x.shape[1:]) for side, x in zip(SIDES, words, strict=True)}
        if self.form_mark is not None:
            states = {side: torch.addcmul(x, evidence[side][:, -1:], self.form_mark) for side, x in states.items()}
        if subwords.plan.forced:
            evidence["mt"] = torch.cat([evidence["mt"], trunk.parts["log_probs"]], 1)
        sides = {side: Side(getattr(subwords, side), states[side], evidence[side]) for side in SIDES}
        for side, x in zip(SIDES, batch.companion or (), strict=False):
            sides[side].companion = F.layer_norm(x.float(), x.shape[1:])
        if isinstance(self.heads, LinearHeads):
            source, mt, sentences = self.heads(sides)
        else:
            source, mt, sentences = self.heads(sides, self.linker(batch, sides))
        outputs = {"words": mt[:, 0].index_select(0, batch.word_rows), "gaps": mt[:, 1], "source": source} | sentences
        return {task: outputs[task] for task in tasks if task in outputs}
