"""What an estimator takes, and the steps towards it that training and prediction share."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from qe_ray.backbones.base import Trunk
from qe_ray.backbones.batch import SubwordBatch
from qe_ray.backbones.nn.packing import batches_by_length, starts_of
from qe_ray.backbones.pinned import PinnedModels
from qe_ray.backbones.tokenise.encoding import Encoded
from qe_ray.config.settings import TrialSettings
from qe_ray.data.arrays import Arrays
from qe_ray.data.segment import Segment
from qe_ray.features.evidence.kinds import SIDES, TrialEvidence
from qe_ray.features.post_edits import post_edits
from qe_ray.metrics.layouts import Array


@dataclass
class EstimatorBatch:
    subwords: SubwordBatch
    trunk: Trunk
    # By side, [positions, width].
    evidence: dict[str, Tensor]
    # The MT's positions that are words, not end tokens.
    word_rows: Tensor
    # The companion's states of the source's words and of the MT's positions.
    companion: tuple[Tensor, Tensor] | None = None


class Features(Protocol):
    """Sentences, from which batches can be drawn."""

    @property
    def word_counts(self) -> Array:
        """[sentences, (source, MT)]"""

    @property
    def source_numbers(self) -> Array:
        """Equal for the sentences that have the same pair and source."""

    def batches(
        self, models: PinnedModels, trials: Sequence[TrialSettings], indices: Sequence[int]
    ) -> Iterator[EstimatorBatch]:
        """These sentences as each of the trials reads them, on the models' device."""


def encode(models: PinnedModels, settings: TrialSettings, segment: Segment, post_edit: str = "pseudo") -> Encoded:
    shown = (
        next(iter(post_edits(segment, post_edit if settings.reads_post_edit else "pseudo")), [])
        if settings.shows_post_edit
        else []
    )
    tokeniser = models.tokeniser(settings.predictor, segment.pair)
    texts = segment.src_tokens, segment.mt_tokens, shown
    return tokeniser.encode(settings.input, *texts, settings.running_text, bool(settings.apart_layers))


def subword_batch(models: PinnedModels, settings: TrialSettings, encoded: Arrays) -> SubwordBatch:
    plan = models.plan(settings)
    return SubwordBatch.of(encoded, plan, not plan.translates and models.tokeniser(settings.predictor).two_token_types)


def by_length_and_source(lengths: Array, sources: Array | None, positions: int) -> list[list[int]]:
    """With `sources`, the translations of one source stay together, so that it can be computed once."""
    if sources is None:
        return batches_by_length(lengths, positions)
    longest, order = np.zeros(sources.max() + 1, np.int64), sources.argsort(kind="stable")
    np.maximum.at(longest, sources, lengths)
    return [order[batch].tolist() for batch in batches_by_length(longest[sources][order], positions)]


def word_states(subwords: SubwordBatch, trunk: Trunk) -> tuple[Tensor, Tensor]:
    """By side, from an encoder's trunk that reaches the layer which is read."""
    return subwords.split_sides(trunk.parts["stream"])


def evidence_tensors(evidence: TrialEvidence, arrays: Arrays, word_counts: Array) -> dict[str, Tensor]:
    found = {}
    for side, positions in zip(SIDES, (word_counts + np.array([0, 1])).sum(0), strict=True):
        columns = [arrays[name].values for name in evidence.arrays(side)]
        found[side] = torch.from_numpy(np.concatenate([np.empty((positions, 0), np.float32), *columns], 1))
    return found


def word_rows(word_counts: Array) -> Tensor:
    words = word_counts[:, 1]
    return torch.from_numpy(np.delete(np.arange((words + 1).sum()), starts_of(words + 1) + words))
