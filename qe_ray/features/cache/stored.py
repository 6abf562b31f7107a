"""Features for training, where every epoch of every trial reads the same sentences: computed once, kept on disk."""

import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np
import torch
from torch import Tensor

from qe_ray.backbones.base import Trunk
from qe_ray.backbones.batch import TRUNK_PARTS, SubwordBatch
from qe_ray.backbones.nn.packing import batches_by_length
from qe_ray.backbones.pinned import PinnedModels
from qe_ray.backbones.tokenise.encoding import ENCODED_ARRAYS, Encoded
from qe_ray.config.settings import Evidence, TrialSettings
from qe_ray.data.arrays import Arrays, ArrayStore, Ragged, joined
from qe_ray.data.corpus import Corpus
from qe_ray.data.segment import Segment
from qe_ray.features.batch import EstimatorBatch, encode, evidence_tensors, subword_batch, word_rows, word_states
from qe_ray.features.cache.disk import cached_rows
from qe_ray.features.cache.exchange import Exchange
from qe_ray.features.evidence.edit_rates import RATE_ARRAYS
from qe_ray.features.evidence.lexicon import LEXICON_ARRAYS
from qe_ray.features.evidence.text import SIDES, array_names, text_evidence
from qe_ray.features.post_edits import post_edits
from qe_ray.hardware import inference_positions, upload
from qe_ray.metrics.layouts import Array


def _as_array(tensor: Tensor) -> Array:
    """Neither numpy nor Arrow has bf16, so its bits are kept as int16."""
    return (tensor.view(torch.int16) if tensor.dtype == torch.bfloat16 else tensor).numpy()


def _as_tensor(array: Array) -> Tensor:
    return torch.from_numpy(array).view(torch.bfloat16) if array.dtype == np.int16 else torch.from_numpy(array)


def _with_trunks(models: PinnedModels, settings: TrialSettings, encoded: Sequence[Encoded]) -> Arrays:
    rows, compute = [sentence.arrays() for sentence in encoded], models.compute
    batches = batches_by_length(list(map(len, encoded)), inference_positions(compute.device))
    for indices in batches if models.plan(settings).has_trunk else ():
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

    def _trunks(self, models: PinnedModels, settings: TrialSettings, post_edit: str) -> ArrayStore:
        plan, compute = models.plan(settings), models.compute
        made_by = [models.sources[settings.predictor].fingerprint, compute.precision, compute.device.type]
        recipe = json.dumps(["trunk", *made_by, *asdict(plan).values()])
        if (key := recipe + post_edit * (plan.input == "peaqe")) not in self._stores:

            def identity(segment: Segment) -> object:
                """Token ids and spans stand for the text, the post-edit and the pair at once."""
                encoded = encode(models, settings, segment, post_edit)
                return encoded.encoder, encoded.decoder, encoded.src_spans, encoded.mt_spans

            def compute_rows(segments: Sequence[Segment]) -> Arrays:
                return _with_trunks(models, settings, [encode(models, settings, s, post_edit) for s in segments])

            self._stores[key] = cached_rows(self.corpus, recipe, identity, compute_rows, self.on_trunks, self.exchange)
        return self._stores[key]

    def _text_evidence(self, settings: Evidence, post_edit: str) -> ArrayStore:
        recipe = json.dumps(["evidence", *asdict(settings).values()])
        if (key := recipe + post_edit * settings.edit_hints) not in self._stores:
            self._stores[key] = cached_rows(
                self.corpus,
                recipe,
                lambda s: (s.src_tokens, s.mt_tokens, settings.edit_hints and post_edits(s, post_edit), s.adapted_pes),
                lambda segments: joined([text_evidence(segment, settings, post_edit) for segment in segments]),
            )
        return self._stores[key]

    def _trunk(
        self, models: PinnedModels, settings: TrialSettings, post_edit: str, indices: Sequence[int]
    ) -> tuple[SubwordBatch, Trunk]:
        stored = self._trunks(models, settings, post_edit).take(indices, [*ENCODED_ARRAYS, *TRUNK_PARTS])
        parts = {name: _as_tensor(stored[name].values) for name in TRUNK_PARTS if name in stored}
        return subword_batch(models, settings, stored), Trunk(parts)

    def host_batch(self, models: PinnedModels, settings: TrialSettings, indices: Sequence[int]) -> EstimatorBatch:
        """To upload with whatever else a step needs."""
        post_edit, counts = settings.train.post_edit if self.training else "pseudo", self.word_counts[indices]
        wanted, companion = settings.evidence, settings.companion_trial
        evidence = self.corpus.arrays.take(indices, RATE_ARRAYS * wanted.edit_rates + LEXICON_ARRAYS * wanted.lexicon)
        from_text = replace(wanted, edit_rates=False, lexicon=False)
        if names := [name for side in SIDES for name in array_names(from_text, side)]:
            evidence |= self._text_evidence(from_text, post_edit).take(indices, names)
        return EstimatorBatch(
            *self._trunk(models, settings, post_edit, indices),
            evidence_tensors(wanted, evidence, counts),
            word_rows(counts),
            word_states(*self._trunk(models, companion, post_edit, indices)) if companion else None,
        )

    def batches(
        self, models: PinnedModels, trials: Sequence[TrialSettings], indices: Sequence[int]
    ) -> Iterator[EstimatorBatch]:
        return (upload(self.host_batch(models, trial, indices), models.compute.device) for trial in trials)
