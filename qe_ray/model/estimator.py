"""One trial's model: adapters and heads on a frozen predictor or, as the control, a fine-tuned copy of it."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from qe_ray.config.settings import TrialSettings
from qe_ray.errors import InputError
from qe_ray.model.adapters import Adapter, adapters_at
from qe_ray.model.evidence import widths
from qe_ray.model.features import Inputs, Models
from qe_ray.model.forced import LOG_PROB_FEATURES
from qe_ray.model.hardware import DTYPES, device
from qe_ray.model.heads import ContextHeads, LinearHeads, Side
from qe_ray.model.predictors.base import Network
from qe_ray.model.predictors.layers import Dense
from qe_ray.model.reader import View


def _trainable_copy(models: Models, name: str) -> Network:
    """Weights in fp32, where small updates are not lost; products in the trial's precision."""
    network = copy.deepcopy(Models(models.sources, models.pair, "fp32").predictor(name).network)
    for module in network.modules():
        if isinstance(module, Dense):
            module.dtype = DTYPES[models.precision]
    return network.requires_grad_()


def _cosines(sides: Mapping[str, Side]) -> Tensor:
    """What all of a sentence's words share is taken out first: it is their language."""
    directions = {}
    for name, side in sides.items():
        padded, mask = side.packing.pad(side.states.detach()), side.packing.mask[:, :, None]
        directions[name] = F.normalize(padded - padded.sum(1, True) / mask.sum(1, True).clamp(min=1), dim=2, eps=1e-3)
    return directions["mt"] @ directions["src"].mT


class Estimator(nn.Module):
    """Its parameters are only what the trial trains; the frozen predictor is not among its modules."""

    def __init__(self, settings: TrialSettings, models: Models, tasks: Sequence[str]) -> None:
        super().__init__()
        self.settings, self.models, self.tasks = settings, models, tasks
        reader, dtype = models.reader(View.of(settings)), DTYPES[models.precision]
        predictor = reader.predictor
        self.tuned = _trainable_copy(models, settings.predictor) if settings.fine_tune else None
        top_sites, encoder_sites = reader.sites, range(0)
        if settings.fine_tune:
            top_sites = range(0)
        elif settings.adapters.sites == "all" and predictor.translates:
            encoder_sites = range(len(predictor.network.encoder.blocks))
        neck = settings.adapters.width(predictor.hidden)
        self.up_rate_share = settings.adapters.rate_share(predictor.hidden)
        self.encoder_adapters = adapters_at(encoder_sites, predictor.hidden, neck, dtype)
        self.adapters = adapters_at(top_sites, predictor.hidden, neck, dtype)
        hidden, evidence = predictor.hidden, widths(settings.evidence)
        evidence["mt"] += LOG_PROB_FEATURES * (settings.input == "forced")
        self.heads = (
            ContextHeads(hidden, evidence, settings.context, dtype)
            if settings.context.width
            else LinearHeads(hidden, evidence, settings.hter_pooling)
        )
        self.to(device())

    def weights(self) -> dict[str, Tensor]:
        return dict(self.named_parameters())

    def parameter_groups(self) -> list[dict[str, Any]]:
        """Each with its share of the learning rate. Resume files number the parameters in this order."""
        ups = {module.up.weight for module in self.modules() if isinstance(module, Adapter)}
        groups: dict[float, list[Tensor]] = {}
        for parameter in self.parameters():
            groups.setdefault(self.up_rate_share if parameter in ups else 1.0, []).append(parameter)
        return [{"params": parameters, "share": share} for share, parameters in groups.items()]

    def load_weights(self, saved: Mapping[str, Tensor], origin: str) -> None:
        own = self.weights()
        if own.keys() != saved.keys() or any(tensor.shape != saved[name].shape for name, tensor in own.items()):
            raise InputError(f"{origin}: these weights do not fit the trial's settings")
        with torch.no_grad():
            for name, tensor in own.items():
                tensor.copy_(saved[name])

    def forward(self, inputs: Inputs) -> dict[str, Tensor]:
        """Per task, packed: the logit of BAD for each tag, or each sentence's HTER."""
        batch, forced = inputs.batch, self.settings.input == "forced"
        network = batch.reader.predictor.network if self.tuned is None else self.tuned
        src_states, mt_states = (
            F.layer_norm(states, states.shape[1:])
            for states in batch.words(network, self.encoder_adapters, self.adapters)
        )
        mt_evidence = torch.cat([inputs.mt_evidence, batch.stored("log_probs")], 1) if forced else inputs.mt_evidence
        sides = {
            "src": Side(inputs.src, src_states, inputs.src_evidence),
            "mt": Side(inputs.mt, mt_states, mt_evidence),
        }
        if isinstance(self.heads, LinearHeads):
            source, mt, hter = self.heads(sides)
        else:
            source, mt, hter = self.heads(sides, batch.attention(inputs.mt, inputs.src) if forced else _cosines(sides))
        is_word = inputs.mt.pack(F.pad(inputs.mt.mask[:, 1:], (0, 1)))
        outputs = {"words": mt[is_word, 0], "gaps": mt[:, 1], "source": source, "hter": hter}
        return {task: outputs[task] for task in self.tasks}
