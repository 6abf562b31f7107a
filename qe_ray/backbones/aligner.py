"""Word alignment of a source with its post-edit, from a multilingual encoder's states."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from qe_ray.backbones.batch import SubwordBatch
from qe_ray.backbones.nn.packing import batches_by_length
from qe_ray.backbones.pinned import PinnedModels
from qe_ray.backbones.plan import TrunkPlan
from qe_ray.backbones.tokenise.encoding import Encoded
from qe_ray.data.arrays import joined
from qe_ray.data.labelling import Links, Words
from qe_ray.errors import InputError
from qe_ray.hardware import inference_positions, upload

# Distance from the diagonal lowers similarity by this much, which tells repeated words apart.
_DIAGONAL_PULL = 0.3


def _links(source: Tensor, target: Tensor) -> Links:
    """Each source word is linked to its most similar post-edit word."""
    if not len(source) or not len(target):
        return []
    similarity = F.normalize(source - source.mean(0)) @ F.normalize(target - target.mean(0)).T
    rows, columns = ((torch.arange(size) + 0.5) / size for size in similarity.shape)
    return list(enumerate((similarity - _DIAGONAL_PULL * (rows[:, None] - columns).abs()).argmax(1).tolist()))


class WordAligner:
    """Loads its network only when called."""

    def __init__(self, models: PinnedModels, name: str) -> None:
        self._models, self._name, architecture = models, name, models.architecture(name)
        if architecture.translates:
            raise InputError(f"{name}: an aligner must be a multilingual encoder, such as FacebookAI/xlm-roberta-base")
        self._tokeniser = models.tokeniser(name)
        # Two thirds of the way up, an encoder's states are most alike across languages.
        site = 2 * max(1, 2 * architecture.top_layers // 3) - 1
        self._plan = TrunkPlan(input="baseline", pooling="mean", translates=False, last=site, trunk_end=site)

    def encode(self, src: Words, post_edit: Words, where: str | None = None) -> Encoded:
        if len(encoded := self._tokeniser.encode("baseline", src, post_edit)) > self._tokeniser.max_length:
            raise InputError(
                f"{where or repr(' '.join(src[:8]))}: source and post-edit make {len(encoded)} subwords, "
                f"past the aligner's limit of {self._tokeniser.max_length}"
            )
        return encoded

    def __call__(self, sentences: Sequence[tuple[Words, Words]]) -> list[Links]:
        encoded, device = [self.encode(*both) for both in sentences], self._models.compute.device
        links: list[Links] = [[] for _ in sentences]
        for indices in batches_by_length(list(map(len, encoded)), inference_positions(device)):
            arrays = joined([encoded[at].arrays() for at in indices])
            batch = SubwordBatch.of(arrays, self._plan, self._tokeniser.two_token_types)
            stream = self._models.network(self._name).trunk(upload(batch, device)).parts["stream"].cpu()
            for at, states in zip(indices, stream.split(batch.part_lengths["stream"].tolist()), strict=True):
                words = len(encoded[at].src_spans)
                links[at] = _links(states[:words], states[words:-1])
        return links
