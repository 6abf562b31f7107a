"""Word alignment of a source with its post-edit, from a multilingual encoder's states."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from qe_ray.data.segment import Segment
from qe_ray.errors import InputError
from qe_ray.model.inputs import encode
from qe_ray.model.packing import batches_by_length, inference_positions
from qe_ray.model.predictors import load_predictor
from qe_ray.model.predictors.sources import pin
from qe_ray.model.reader import Reader, View

# Distance from the diagonal lowers similarity by this much, which tells repeated words apart.
_DIAGONAL_PULL = 0.3


def _links(source: Tensor, target: Tensor) -> list[tuple[int, int]]:
    """Each source word is linked to its most similar post-edit word."""
    if not len(source) or not len(target):
        return []
    similarity = F.normalize(source - source.mean(0)) @ F.normalize(target - target.mean(0)).T
    rows, columns = ((torch.arange(size) + 0.5) / size for size in similarity.shape)
    return list(enumerate((similarity - _DIAGONAL_PULL * (rows[:, None] - columns).abs()).argmax(1).tolist()))


class WordAligner:
    def __init__(self, name: str) -> None:
        # An encoder needs no languages; the pair only has to be one that a translation model would load under.
        predictor = load_predictor(pin(name), "en-de", "fp32")
        if predictor.translates:
            raise InputError(f"{name}: an aligner must be a multilingual encoder, such as FacebookAI/xlm-roberta-base")
        # Two thirds of the way up, an encoder's states are most alike across languages.
        layer = max(1, len(predictor.network.top.blocks) // 3)
        self._reader = Reader(predictor, View(name, "baseline", layer, "mean", 0))

    def __call__(self, segments: Sequence[Segment]) -> list[list[tuple[int, int]]]:
        predictor = self._reader.predictor
        encoded = [encode(predictor, "baseline", s.src_tokens, s.post_edit or [], []) for s in segments]
        for segment, sentence in zip(segments, encoded, strict=True):
            if len(sentence.top) > predictor.max_length:
                raise InputError(
                    f"line {segment.line}: source and post-edit make {len(sentence.top)} subwords, "
                    f"past the aligner's limit of {predictor.max_length}"
                )
        links: list[list[tuple[int, int]]] = [[] for _ in segments]
        for batch in batches_by_length([len(sentence.top) for sentence in encoded], inference_positions()):
            for index, trunk in zip(batch, self._reader.trunks([encoded[index] for index in batch]), strict=True):
                states, words = trunk["stream"].cpu(), len(encoded[index].src_spans)
                links[index] = _links(states[:words], states[words:-1])
        return links
