"""Features for prediction, where each sentence is read once."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
from torch import Tensor

from qe_ray.backbones.base import Trunk
from qe_ray.backbones.batch import SubwordBatch
from qe_ray.backbones.pinned import PinnedModels
from qe_ray.backbones.plan import TrunkPlan
from qe_ray.config.settings import TrialSettings
from qe_ray.data.arrays import joined, numbered
from qe_ray.data.segment import Segment
from qe_ray.features.batch import EstimatorBatch, encode, evidence_tensors, subword_batch, word_rows, word_states
from qe_ray.features.evidence.edit_rates import EditRates
from qe_ray.features.evidence.kinds import evidence_of
from qe_ray.hardware import upload


class LiveFeatures:
    def __init__(self, segments: Sequence[Segment], rates: EditRates | None = None) -> None:
        self._segments, self._rates = segments, rates
        self.word_counts = np.array([(len(segment.src_tokens), len(segment.mt_tokens)) for segment in segments])

    @cached_property
    def source_numbers(self) -> np.ndarray:
        return numbered((segment.pair, segment.src) for segment in self._segments)

    def _evidence(self, trial: TrialSettings, segment: Segment) -> dict[str, np.ndarray]:
        wanted = trial.evidence
        counted = self._rates.arrays(segment, False, wanted.edit_rates, wanted.lexicon) if self._rates else {}
        return evidence_of(trial).compute(segment, "pseudo") | counted

    def batches(
        self, models: PinnedModels, trials: Sequence[TrialSettings], indices: Sequence[int]
    ) -> Iterator[EstimatorBatch]:
        """Trials that read alike share a trunk or the evidence, which last as long as this iterator."""
        segments, counts = [self._segments[at] for at in indices], self.word_counts[indices]
        device = models.compute.device
        trunks: dict[tuple[str, TrunkPlan], tuple[SubwordBatch, Trunk]] = {}
        evidence: dict[tuple[str, ...], dict[str, Tensor]] = {}
        words = upload(word_rows(counts), device)

        def trunk_of(trial: TrialSettings) -> tuple[SubwordBatch, Trunk]:
            if (key := (trial.predictor, models.plan(trial))) not in trunks:
                encoded = joined([encode(models, trial, segment).arrays() for segment in segments])
                subwords = upload(subword_batch(models, trial, encoded), device)
                trunks[key] = subwords, models.network(trial.predictor).trunk(subwords)
            return trunks[key]

        for trial in trials:
            if (key := ((kinds := evidence_of(trial)).recipe, *kinds.kinds)) not in evidence:
                arrays = joined([self._evidence(trial, segment) for segment in segments])
                evidence[key] = upload(evidence_tensors(kinds, arrays, counts), device)
            companion = word_states(*trunk_of(trial.companion_trial)) if trial.companion_trial else None
            yield EstimatorBatch(*trunk_of(trial), evidence[key], words, companion)
