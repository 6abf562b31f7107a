"""Running a stored ensemble over segments."""

import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from qe_ray.backbones.pinned import PinnedModels
from qe_ray.backbones.tensors import read_tensors
from qe_ray.config.settings import TrialSettings
from qe_ray.data.labelling import split_like
from qe_ray.data.segment import Segment
from qe_ray.errors import InputError
from qe_ray.features.adapted import AdaptedTranslators
from qe_ray.features.evidence.edit_rates import EditRates
from qe_ray.features.limits import Limits, refuse_error
from qe_ray.features.live import LiveFeatures
from qe_ray.features.post_edits import as_pseudo_pe, pseudo_pe_distance, translate_sources
from qe_ray.formats.results import Prediction
from qe_ray.hardware import Compute, check_precision, threads_for
from qe_ray.model.calibration import CUTS
from qe_ray.model.estimator import Estimator
from qe_ray.model.inference import estimate
from qe_ray.model.store import Manifest, Weights, checked_file
from qe_ray.scoring.answers import predictions_from, unscored, with_empty_mt_rule
from qe_ray.scoring.drift import Drift
from qe_ray.scoring.pieces import Pieces
from qe_ray.scoring.risk import with_checks
from qe_ray.storage import Location


@dataclass(frozen=True, kw_only=True)
class PredictOptions:
    """What a prediction includes. The defaults are `predict`'s."""

    cuts: str = "mcc"
    checks: bool = False
    paragraphs: bool = False
    # None for all that the ensemble has.
    tasks: tuple[str, ...] | None = None

    def __post_init__(self) -> None:
        if self.cuts not in CUTS:
            raise InputError(f"cuts must be {' or '.join(CUTS)}, not {self.cuts!r}")


def load_member(settings: TrialSettings, file: Location, models: PinnedModels) -> Estimator:
    estimator = Estimator(settings, models)
    estimator.load_weights(read_tensors(file), str(file))
    return estimator.freeze()


class Scorer:
    """Safe across threads. It loads weights, and takes a GPU, only when it first predicts."""

    def __init__(self, folder: Location, manifest: Manifest, precision: str = "auto") -> None:
        check_precision(precision)
        self.folder, self.manifest, self.precision = folder, manifest, precision
        self._files = [checked_file(folder, member.file) for member in manifest.members]
        self._rates_file = manifest.edit_rates_file and checked_file(folder, manifest.edit_rates_file)
        self._reads_post_edit = manifest.reads_post_edit
        self._translator_files = [checked_file(folder, name) for name in manifest.translator_files]
        models = PinnedModels(manifest.models, manifest.pair)
        self._limits = Limits(models, manifest.settings, adapted=manifest.adapted_model)
        self._loading = threading.RLock()

    @cached_property
    def _members(self) -> tuple[list[Estimator], EditRates | None]:
        models = PinnedModels(self.manifest.models, self.manifest.pair, Compute.here(self.precision))
        members = [load_member(*both, models) for both in zip(self.manifest.settings, self._files, strict=True)]
        return members, EditRates(self._rates_file.read_json()) if self._rates_file else None

    @cached_property
    def _adapted(self) -> AdaptedTranslators:
        return AdaptedTranslators(self._members[0][0].models, str(self.manifest.adapted_model), self._translator_files)

    @cached_property
    def _with_translator(self) -> Manifest:
        return self.manifest.with_translator()

    def translating_manifest(self) -> Manifest:
        """With the pseudo-PE model pinned too."""
        with self._loading:
            return self._with_translator

    def limits(self, lacking_pseudo_pe: str | None = None) -> Limits:
        """For input that has its pseudo-PEs, or that lacks one at the place named."""
        if not (lacking_pseudo_pe and self._reads_post_edit):
            return self._limits
        if not self.manifest.pseudo_pe_model:
            raise InputError(
                f"{lacking_pseudo_pe}: the pseudo-PE is missing; this ensemble reads one and names no model to make "
                "it. Add a .ppe file or ppe column, from any MT system or from `qe-ray pseudo-pe`"
            )
        manifest = self.translating_manifest()
        models = PinnedModels(manifest.models, manifest.pair)
        return Limits(models, manifest.settings, manifest.pseudo_pe_model, manifest.adapted_model)

    def _with_pseudo_pes(self, segments: Sequence[Segment], models: PinnedModels) -> Sequence[Segment]:
        sources = [(segment.pair, segment.src_tokens) for segment in segments if not segment.pseudo_pes]
        if not (self._reads_post_edit and sources and (name := self.manifest.pseudo_pe_model)):
            return segments
        texts = iter(translate_sources(replace(models, sources=self.translating_manifest().models), name, sources))
        return [s if s.pseudo_pes else replace(s, pseudo_pes=[as_pseudo_pe(next(texts), s)]) for s in segments]

    def _drift(self, segments: Sequence[Segment], pieces: Sequence[Segment]) -> Drift:
        read = [segment for segment in pieces if self._reads_post_edit and segment.pseudo_pes]
        pairs = Counter(segment.pair for segment in segments if segment.pair)
        return Drift(
            pairs, len(read), sum(map(pseudo_pe_distance, read)), sum(map(self._limits.truncates_pseudo_pe, read))
        )

    def mark(self, limits: Limits, segment: Segment, where: str, skip_invalid: bool, asked: PredictOptions) -> None:
        """Sets the error of a segment with a piece that is too long, or refuses it."""
        if not segment.error:
            problems = map(limits.problem, Pieces(segment, asked.paragraphs, self._fits).to_read)
            segment.error = next(filter(None, problems), None)
        refuse_error(segment, where, skip_invalid)

    def _fits(self, segment: Segment) -> bool:
        return not self._limits.problem(segment)

    def _read(
        self, segments: Sequence[Segment], weights: Weights, cuts: str
    ) -> tuple[list[Prediction], Sequence[Segment]]:
        """Also gives the segments with their pseudo-PEs."""
        with threads_for(sum(len(segment.src_tokens) + len(segment.mt_tokens) for segment in segments)):
            with self._loading:
                members, rates = self._members
            segments = self._with_pseudo_pes(segments, members[0].models)
            if self._translator_files and not all(segment.adapted_pes for segment in segments):
                with self._loading:
                    adapted = self._adapted
                segments = adapted.completed(segments)
            outputs = estimate(members, LiveFeatures(segments, rates), list(weights))
        outputs = [with_empty_mt_rule(member, segments) for member in outputs]
        return predictions_from(self.manifest, weights, segments, outputs, cuts), segments

    def predict(
        self, segments: Sequence[Segment], asked: PredictOptions | None = None
    ) -> tuple[list[Prediction], Drift]:
        """A segment that has an error gets a row without scores."""
        asked, valid = asked or PredictOptions(), [segment for segment in segments if not segment.error]
        divided = [Pieces(segment, asked.paragraphs, self._fits) for segment in valid]
        weights = {t: own for t, own in self.manifest.weights.items() if asked.tasks is None or t in asked.tasks}
        to_read = [pieces.to_read for pieces in divided]
        found, read = (
            self._read([piece for own in to_read for piece in own], weights, asked.cuts) if any(to_read) else ([], [])
        )
        whole = zip(divided, split_like(found, to_read), strict=True)
        scored: Iterator[Prediction] = (p.prediction(own, self.manifest, weights) for p, own in whole)
        scored = map(with_checks, scored) if asked.checks else scored
        return [Prediction(**unscored(s)) if s.error else next(scored) for s in segments], self._drift(valid, read)
