"""Features for training, where every epoch of every trial reads the same sentences: computed once, kept on disk."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from qe_ray import plugins
from qe_ray.backbones.base import Trunk
from qe_ray.backbones.batch import TRUNK_PARTS, SubwordBatch
from qe_ray.backbones.pinned import PinnedModels
from qe_ray.backbones.tokenise.encoding import ENCODED_ARRAYS
from qe_ray.config.settings import TrialSettings
from qe_ray.data.arrays import Arrays, ArrayStore, Ragged, joined, numbered
from qe_ray.data.corpus import Corpus
from qe_ray.data.segment import Segment
from qe_ray.features.batch import (
    EstimatorBatch,
    by_length_and_source,
    encode,
    evidence_tensors,
    subword_batch,
    word_rows,
    word_states,
)
from qe_ray.features.cache.disk import cached_rows
from qe_ray.features.cache.exchange import Exchange
from qe_ray.features.evidence.kinds import SIDES, TrialEvidence, evidence_of
from qe_ray.hardware import inference_positions, upload
from qe_ray.metrics.layouts import Array


def _as_array(tensor: Tensor) -> Array:
    """Neither numpy nor Arrow has bf16, so its bits are kept as int16."""
    return (tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor).numpy()


def _as_tensor(array: Array) -> Tensor:
    return torch.from_numpy(array).view(torch.bfloat16) if array.dtype == np.int16 else torch.from_numpy(array)


def _is_kept(models: PinnedModels, settings: TrialSettings) -> bool:
    return models.plan(settings).has_trunk and settings.train.cache_trunks


def _with_trunks(models: PinnedModels, settings: TrialSettings, segments: Sequence[Segment], post_edit: str) -> Arrays:
    encoded, compute = [encode(models, settings, segment, post_edit) for segment in segments], models.compute
    rows, sources = (
        [own.arrays() for own in encoded],
        numbered(s.src for s in segments) if settings.apart_layers else None,
    )
    batches = by_length_and_source(np.array(list(map(len, encoded))), sources, inference_positions(compute.device))
    for indices in batches if _is_kept(models, settings) else ():
        batch = subword_batch(models, settings, joined([rows[at] for at in indices]))
        trunk = models.network(settings.predictor).trunk(upload(batch, compute.device))
        for name, lengths in batch.part_lengths.items():
            values = _as_array(trunk.parts[name].to(compute.dtype).cpu())
            for at, row in zip(indices, Ragged(values, lengths).rows(), strict=True):
                rows[at][name] = row
    return joined(rows)


@dataclass
class StoredFeatures:
    """A worker keeps one for each split, and with it the place on disk of all that its trials have read."""

    corpus: Corpus
    # Only training rows may see the human post-edit.
    training: bool
    # Hears how many sentences of how many have their trunks, while those are computed.
    on_trunks: Callable[[int, int], None] = lambda done, total: None
    exchange: Exchange | None = None

    def __post_init__(self) -> None:
        self._stores: dict[str, ArrayStore] = {}

    @property
    def word_counts(self) -> Array:
        return self.corpus.word_counts

    @property
    def source_numbers(self) -> Array:
        return self.corpus.source_numbers

    def _post_edit(self, settings: TrialSettings) -> str:
        return settings.train.post_edit if self.training and settings.reads_post_edit else "pseudo"

    def _trunks(self, models: PinnedModels, settings: TrialSettings) -> ArrayStore:
        name, compute, post_edit = settings.predictor, models.compute, self._post_edit(settings)
        made_by = [models.sources[name].fingerprint, compute.precision, compute.device.type]
        made_by += map(plugins.code_version, models.user_families(name).values())
        recipe = json.dumps(["trunk", *made_by, _is_kept(models, settings), *asdict(models.plan(settings)).values()])
        if (key := recipe + post_edit * settings.shows_post_edit) not in self._stores:

            def identity(segment: Segment) -> object:
                """Token ids and spans stand for the text, the post-edit and the pair at once."""
                encoded = encode(models, settings, segment, post_edit)
                return encoded.encoder, encoded.decoder, encoded.src_spans, encoded.mt_spans

            compute_rows = partial(_with_trunks, models, settings, post_edit=post_edit)
            self._stores[key] = cached_rows(self.corpus, recipe, identity, compute_rows, self.on_trunks, self.exchange)
        return self._stores[key]

    def _computed_evidence(self, evidence: TrialEvidence, post_edit: str) -> ArrayStore:
        if (key := evidence.recipe + post_edit) not in self._stores:
            self._stores[key] = cached_rows(
                self.corpus,
                f"evidence {evidence.recipe}",
                lambda segment: evidence.visible(segment, post_edit),
                lambda segments: joined([evidence.compute(segment, post_edit) for segment in segments]),
            )
        return self._stores[key]

    def subword_counts(self, models: PinnedModels, settings: TrialSettings) -> Array:
        """Each sentence's, in both stacks together."""
        store = self._trunks(models, settings)
        return store.lengths("encoder") + store.lengths("decoder")

    def _trunk(
        self, models: PinnedModels, settings: TrialSettings, indices: Sequence[int]
    ) -> tuple[SubwordBatch, Trunk]:
        stored = self._trunks(models, settings).take(indices, [*ENCODED_ARRAYS, *TRUNK_PARTS])
        subwords = subword_batch(models, settings, stored)
        if not settings.train.cache_trunks:
            return subwords, models.network(settings.predictor).trunk(upload(subwords, models.compute.device))
        return subwords, Trunk({name: _as_tensor(stored[name].values) for name in TRUNK_PARTS if name in stored})

    def host_batch(self, models: PinnedModels, settings: TrialSettings, indices: Sequence[int]) -> EstimatorBatch:
        """To upload with whatever else a step needs."""
        wanted, companion, counts = evidence_of(settings), settings.companion_trial, self.word_counts[indices]
        evidence = self.corpus.arrays.take(indices, [name for side in SIDES for name in wanted.arrays(side)])
        if names := wanted.computed_arrays:
            evidence |= self._computed_evidence(wanted, self._post_edit(settings)).take(indices, names)
        return EstimatorBatch(
            *self._trunk(models, settings, indices),
            evidence_tensors(wanted, evidence, counts),
            word_rows(counts),
            word_states(*self._trunk(models, companion, indices)) if companion else None,
        )

    def batches(
        self, models: PinnedModels, trials: Sequence[TrialSettings], indices: Sequence[int]
    ) -> Iterator[EstimatorBatch]:
        return (upload(self.host_batch(models, trial, indices), models.compute.device) for trial in trials)
