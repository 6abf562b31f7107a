"""Fine-tuning a translation model to write as the training post-editors do."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from qe_ray.backbones.batch import Subwords
from qe_ray.backbones.nn.schedule import learning_rate_factor
from qe_ray.backbones.nn.transformer import Transformer
from qe_ray.backbones.pinned import PinnedModels
from qe_ray.backbones.tokenise.encoding import Encoded
from qe_ray.config.settings import AdaptedPe
from qe_ray.data.arrays import Ragged
from qe_ray.errors import RunError
from qe_ray.hardware import upload

# A pair, a source and its post-edit.
Example = tuple[str | None, Sequence[str], Sequence[str]]
_BATCH_SENTENCES = 24


def _loss(network: Transformer, batch: Sequence[Encoded], device: torch.device) -> Tensor:
    source, before, wanted = (
        Subwords.of(Ragged.of([np.array(ids) for ids in rows]))
        for rows in zip(*((own.encoder, own.decoder[:-1], own.decoder[1:]) for own in batch), strict=True)
    )
    source, before, targets = upload((source, before, wanted.ids - network.target_offset), device)
    context = network.top.context(before.packing, network.encoder.encode(source), causal=True)
    return F.cross_entropy(network.logits(network.top.finish(network.top.embed(before), context)), targets)


def tuned_weights(
    models: PinnedModels, name: str, examples: Sequence[Example], settings: AdaptedPe
) -> dict[str, Tensor]:
    """All but the embeddings and the output layer, which a few thousand sentences would barely touch. In bf16."""
    network, device = models.translator(name).trainable_translator(models.compute), models.compute.device
    trained = {key: weight for key, weight in network.named_parameters() if weight.requires_grad}
    optimizer = torch.optim.AdamW(trained.values(), fused=True)
    encoded = sorted((models.tokeniser(name, pair).encode("forced", src, pe) for pair, src, pe in examples), key=len)
    starts, random = range(0, len(encoded), _BATCH_SENTENCES), np.random.default_rng(0)
    steps = np.concatenate([random.permutation(starts) for _ in range(settings.epochs)]).tolist()
    for step, start in enumerate(steps):
        factor = learning_rate_factor("one_cycle", (step + 0.5) / len(steps))
        optimizer.param_groups[0]["lr"] = settings.learning_rate * factor
        optimizer.zero_grad()
        _loss(network, encoded[start : start + _BATCH_SENTENCES], device).backward()
        optimizer.step()
    weights = {key: weight.detach().to("cpu", torch.bfloat16).contiguous() for key, weight in trained.items()}
    if not all(weight.isfinite().all() for weight in weights.values()):
        raise RunError(f"adapting {name} diverged; lower adapted_pe.learning_rate")
    return weights
