"""Running a stored ensemble over segments."""

import itertools
import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit

from qe_ray.data.segment import Segment, tag_names
from qe_ray.data.text import offsets, tokenise
from qe_ray.ensemble.combination import average
from qe_ray.ensemble.results import COLUMN_PREFIX, Prediction, Span
from qe_ray.ensemble.store import Manifest, checked_file
from qe_ray.errors import InputError
from qe_ray.model.edit_rates import EditRates
from qe_ray.model.estimator import Estimator
from qe_ray.model.evidence import pseudo_pe_distance
from qe_ray.model.features import Features, Models, Outputs
from qe_ray.model.hardware import resolve_precision
from qe_ray.model.limits import Limits, warn_of_cuts
from qe_ray.model.translation import translate
from qe_ray.storage import Location
from qe_ray.training.tensors import read_tensors

_CERTAIN = 30.0
_DRIFT, _DRIFT_SENTENCES = 0.15, 10
log = logging.getLogger(__name__)


def with_empty_mt_rule(outputs: Outputs, segments: Sequence[Segment]) -> Outputs:
    """An empty MT needs no model: everything is missing."""
    for at in (at for at, segment in enumerate(segments) if not segment.mt_tokens):
        for task, rows in outputs.items():
            rows[at] = 1.0 if task == "hter" else np.full_like(rows[at], _CERTAIN)
    return outputs


def find_spans(mt: str, tokens: Sequence[str], bad: Sequence[bool], probabilities: Sequence[float]) -> list[Span]:
    places, spans = offsets(mt, tokens), []
    for is_bad, group in itertools.groupby(range(len(tokens)), bad.__getitem__):
        if is_bad:
            run = list(group)
            start, end = places[run[0]][0], places[run[-1]][1]
            spans.append(Span(start, end, mt[start:end], sum(probabilities[at] for at in run) / len(run)))
    return spans


def find_omissions(mt: str, tokens: Sequence[str], bad_gaps: Sequence[bool]) -> list[int]:
    """A gap lies at the start of the word after it, and the last at the end of the last word."""
    places = offsets(mt, tokens)
    return list(itertools.compress([*(start for start, _ in places), places[-1][1] if places else 0], bad_gaps))


def _unscored(segment: Segment) -> dict[str, Any]:
    return {name: getattr(segment, name) for name in ("src", "mt", "src_tokens", "mt_tokens", "error")}


def predictions_from(manifest: Manifest, segments: Sequence[Segment], members: Sequence[Outputs]) -> list[Prediction]:
    averaged = average(members, manifest.weights)
    rows = [_unscored(segment) for segment in segments]
    for task, threshold in manifest.thresholds.items():
        slope, intercept = manifest.calibration[task]
        for row, segment, logits in zip(rows, segments, averaged[task], strict=True):
            bad, probabilities = (logits > threshold).tolist(), expit(slope * logits + intercept).tolist()
            if not segment.mt_tokens:
                bad, probabilities = [True] * len(bad), [1.0] * len(bad)
            row |= {f"{COLUMN_PREFIX[task]}_tags": tag_names(bad), f"{COLUMN_PREFIX[task]}_probs": probabilities}
            if task == "words":
                row["spans"] = find_spans(segment.mt, segment.mt_tokens, bad, probabilities)
            elif task == "gaps":
                row["omissions"] = find_omissions(segment.mt, segment.mt_tokens, bad)
    if "hter" in averaged:
        deviations = np.array([member["hter"] for member in members]) - averaged["hter"]
        spreads = np.sqrt(np.array(manifest.weights["hter"]) @ deviations**2).tolist()
        for row, segment, hter, spread in zip(rows, segments, averaged["hter"], spreads, strict=True):
            row |= {"hter": hter, "hter_std": spread} if segment.mt_tokens else {"hter": 1.0, "hter_std": 0.0}
    return [Prediction(**row) for row in rows]


@dataclass
class PseudoPeCheck:
    """Counts that sum over chunks, for what the user should know about the pseudo-PEs."""

    sentences: int = 0
    distance: float = 0.0
    cut: int = 0

    def add(self, other: "PseudoPeCheck") -> None:
        self.sentences += other.sentences
        self.distance += other.distance
        self.cut += other.cut

    def warn(self, manifest: Manifest, where: object) -> None:
        warn_of_cuts(where, self.cut)
        if manifest.pseudo_pe_distance is None or self.sentences < _DRIFT_SENTENCES:
            return
        (tuned_on, spread), mean = manifest.pseudo_pe_distance, self.distance / self.sentences
        if abs(mean - tuned_on) > max(_DRIFT, 3 * spread / math.sqrt(self.sentences)):
            log.warning(
                f"{where}: these pseudo-PEs are far {'closer to' if mean < tuned_on else 'further from'} the MT than "
                f"those the ensemble was tuned on (edit rate {mean:.2f} against {tuned_on:.2f}), so scores may be off"
            )


class Ensemble:
    """Holds each predictor once, however many members read it."""

    def __init__(self, folder: Location, manifest: Manifest, precision: str = "auto") -> None:
        self.folder, self.manifest = folder, manifest
        self._precision = resolve_precision(precision, training=False)
        self._files = [checked_file(folder, member.file) for member in manifest.members]
        self._rates_file = manifest.edit_rates_file and checked_file(folder, manifest.edit_rates_file)
        self._reads_post_edit = manifest.reads_post_edit
        self.limits = Limits(self._models, manifest.settings)

    @property
    def _models(self) -> Models:
        return Models(self.manifest.models, self.manifest.pair, self._precision)

    @cached_property
    def _estimators(self) -> list[Estimator]:
        estimators = [Estimator(s, self._models, list(self.manifest.weights)) for s in self.manifest.settings]
        for estimator, file in zip(estimators, self._files, strict=True):
            estimator.load_weights(read_tensors(file), str(file))
        return estimators

    @cached_property
    def _rates(self) -> EditRates | None:
        return EditRates(self._rates_file.read_json()) if self._rates_file else None

    def expect_no_pseudo_pe(self, where: str) -> None:
        """Makes ready to translate, if the members need it."""
        if not self._reads_post_edit:
            return
        if not self.manifest.pseudo_pe_model:
            raise InputError(
                f"{where}: the pseudo-PE is missing; this ensemble reads one and names no model to make it. "
                "Add a .ppe file or ppe column, from any MT system or from `qe-ray pseudo-pe`"
            )
        self.manifest = self.manifest.with_translator()
        self.limits = Limits(self._models, self.manifest.settings, self.manifest.pseudo_pe_model)

    def _add_pseudo_pes(self, segments: Sequence[Segment]) -> None:
        lacking = [segment for segment in segments if not segment.pseudo_pes]
        if self._reads_post_edit and lacking and (name := self.manifest.pseudo_pe_model):
            texts = translate(self._models.translator(name), [segment.src_tokens for segment in lacking])
            for segment, text in zip(lacking, texts, strict=True):
                segment.pseudo_pes = [tokenise(text, self.manifest.pair.partition("-")[2], segment.mt_tokens)]

    def member_outputs(self, segments: Sequence[Segment]) -> list[Outputs]:
        self._add_pseudo_pes(segments)
        outputs = Features(segments, self._rates).outputs(self._estimators)
        return [with_empty_mt_rule(member, segments) for member in outputs]

    def predict(self, segments: Sequence[Segment]) -> list[Prediction]:
        """A segment that has an error gets a row without scores."""
        valid = [segment for segment in segments if not segment.error]
        scored = iter(predictions_from(self.manifest, valid, self.member_outputs(valid)) if valid else [])
        return [Prediction(**_unscored(segment)) if segment.error else next(scored) for segment in segments]

    def check_pseudo_pes(self, segments: Sequence[Segment]) -> PseudoPeCheck:
        read = [segment for segment in segments if self._reads_post_edit and segment.pseudo_pes and not segment.error]
        return PseudoPeCheck(len(read), sum(map(pseudo_pe_distance, read)), sum(map(self.limits.cuts_pseudo_pe, read)))
