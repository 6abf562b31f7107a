"""The one way from segments to predictions: check, split, predict, warn. Every front end goes through it."""

import threading
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from qe_ray import plugins
from qe_ray.backbones.pinned import PinnedModels
from qe_ray.data.labelling import chunks
from qe_ray.data.segment import Segment
from qe_ray.errors import InputError
from qe_ray.features.adapted import AdaptedTranslators
from qe_ray.features.evidence.edit_rates import EditRates
from qe_ray.features.limits import Limits, refuse_error
from qe_ray.features.live import LiveFeatures
from qe_ray.features.post_edits import as_pseudo_pe, pseudo_pe_distance, translate_sources
from qe_ray.formats.results import Prediction
from qe_ray.hardware import CPU, Compute, check_device, check_precision
from qe_ray.model.calibration import CUTS
from qe_ray.model.estimator import Estimator
from qe_ray.model.inference import estimate
from qe_ray.model.members import load_members
from qe_ray.model.store import Manifest, Weights, checked_file
from qe_ray.scoring.answers import predictions_from, with_empty_mt_rule
from qe_ray.scoring.branches import Branches, divided
from qe_ray.scoring.drift import Drift
from qe_ray.scoring.flagging import with_checks
from qe_ray.scoring.pieces import Pieces
from qe_ray.scoring.rows import unscored
from qe_ray.storage import BUILT_IN, Location
from qe_ray.threads import thread_count, usable_cores

if TYPE_CHECKING:
    from qe_ray.text.glossary import Glossary

# Rows at a time. Fewer, where somebody watches the progress.
_CHUNK_ROWS, _WATCHED_ROWS, _ROWS_A_CORE = 2048, 256, 64
# From a row's index to the name of its place, such as "job.csv, line 7".
Where = Callable[[int], str]
# Is told how many rows are done, and of how many.
Progress = Callable[[int, int], None]


@dataclass(frozen=True, kw_only=True)
class PredictOptions:
    """What a prediction includes. The defaults are `predict`'s."""

    cuts: str = "mcc"
    checks: bool = False
    paragraphs: bool = False
    # None for all that the ensemble has.
    tasks: tuple[str, ...] | None = None
    # For the checks.
    glossary: "Glossary | None" = None

    def __post_init__(self) -> None:
        if self.cuts not in CUTS:
            raise InputError(f"cuts must be {' or '.join(CUTS)}, not {self.cuts!r}")


DEFAULT_OPTIONS = PredictOptions()
REVIEW_OPTIONS = PredictOptions(cuts="review", checks=True, paragraphs=True)


class CheckedRow(NamedTuple):
    """It can be pickled, so that one process may check it and another predict. A row with an error has no pieces."""

    segment: Segment
    pieces: Pieces | Branches | None


def _model_input(segment: Segment) -> Hashable:
    """Equal for rows that must get equal scores."""
    words = (segment.src_tokens, segment.mt_tokens, *segment.pseudo_pes, ["\0"], *segment.adapted_pes)
    evidence = tuple((name, *numbers) for name, numbers in segment.evidence.items())
    return segment.pair, segment.src, segment.mt, segment.raw, tuple(map(tuple, words)), evidence


class Scorer:
    """Safe across threads. It loads weights, and takes a GPU, only when it first predicts; a pickle holds none."""

    def __init__(self, folder: Location, manifest: Manifest, precision: str = "auto", device: str = "auto") -> None:
        check_precision(precision)
        check_device(device)
        # Their thresholds and risk were fitted in int8, and so they answer alike through every interface.
        precision = "int8" if precision == "auto" and folder.scheme == BUILT_IN else precision
        self.folder, self.manifest, self.precision, self.device = folder, manifest, precision, device
        self._loading = threading.RLock()
        # The manifest with its pseudo-PE model pinned too, once a row has needed that.
        self._translating: Manifest | None = None
        # Damage is named, and the predictor downloaded, before any work begins.
        _ = self._files, self._limits

    def __getstate__(self) -> dict[str, Any]:
        state = {name: vars(self)[name] for name in ("folder", "manifest", "precision", "device", "_translating")}
        return state | {"_plugins": [plugin.spec for plugin in plugins.loaded()] if self.manifest.plugins else []}

    def __setstate__(self, state: dict[str, Any]) -> None:
        for spec in state.pop("_plugins"):
            # A Ray worker has its own copy already, perhaps at another path.
            if not plugins.has(state["manifest"].plugins):
                plugins.load(spec)
        vars(self).update(state, _loading=threading.RLock())

    @property
    def model_names(self) -> list[str]:
        """The pretrained models that the rows checked so far need."""
        return [source.name for source in (self._translating or self.manifest).models.values()]

    @cached_property
    def _reads_post_edit(self) -> bool:
        return self.manifest.reads_post_edit

    @cached_property
    def _files(self) -> dict[str, Location]:
        manifest = self.manifest
        names = [*(member.file for member in manifest.members), manifest.edit_rates_file, *manifest.translator_files]
        return {name: checked_file(self.folder, name) for name in names if name}

    @cached_property
    def _members(self) -> tuple[list[Estimator], EditRates | None]:
        manifest = self.manifest
        models = PinnedModels(manifest.models, manifest.pair, Compute.here(self.precision, device=self.device))
        files = [self._files[member.file] for member in manifest.members]
        members = load_members(manifest.settings, files, models)
        rates = manifest.edit_rates_file
        return members, EditRates(self._files[rates].read_json()) if rates else None

    @cached_property
    def _adapted(self) -> AdaptedTranslators:
        files = [self._files[name] for name in self.manifest.translator_files]
        return AdaptedTranslators(self._members[0][0].models, str(self.manifest.adapted_model), files)

    @cached_property
    def _limits(self) -> Limits:
        manifest = self.manifest
        return Limits(PinnedModels(manifest.models, manifest.pair), manifest.settings, adapted=manifest.adapted_model)

    @cached_property
    def _translating_limits(self) -> Limits:
        with self._loading:
            manifest = self._translating = self._translating or self.manifest.with_translator()
        models = PinnedModels(manifest.models, manifest.pair)
        return Limits(models, manifest.settings, manifest.pseudo_pe_model, manifest.adapted_model)

    def _split(self, segment: Segment, options: PredictOptions) -> Pieces | Branches:
        if not segment.pair:
            raise InputError("has no pair, and this model knows several; add an lp column, or pass --pair")
        if segment.pseudo_pes or not self._reads_post_edit:
            pieces = divided(segment, options.paragraphs, self._limits.problem, self._reads_post_edit)
            # With a pseudo-PE that is needed, a paragraph stays whole. The translator's come sentence by sentence.
            if pieces.problem and options.paragraphs and segment.pseudo_pes and self.manifest.pseudo_pe_model:
                return self._split(replace(segment, pseudo_pes=[]), options)
            return pieces
        if not self.manifest.pseudo_pe_model:
            raise InputError(
                "the pseudo-PE is missing; this ensemble reads one and names no model to make it. "
                "Add a .ppe file or ppe column, from any MT system or from `qe-ray pseudo-pe`, or name a --service"
            )
        return divided(segment, options.paragraphs, self._translating_limits.problem)

    def check(
        self,
        segments: Sequence[Segment],
        options: PredictOptions = DEFAULT_OPTIONS,
        where: Where = "rows[{}]".format,
        skip_invalid: bool = True,
    ) -> list[CheckedRow]:
        """Splits each distinct row into pieces. One that is too long is refused or, if skipped, gets its `error`."""
        known: dict[Hashable, Pieces | Branches] = {}
        rows = []
        for at, segment in enumerate(segments):
            if not segment.error:
                if (key := _model_input(segment)) not in known:
                    try:
                        known[key] = self._split(segment, options)
                    except InputError as error:
                        raise InputError(f"{where(at)}: {error}") from error
                segment.error = known[key].problem
            if segment.error:
                refuse_error(segment, where(at), skip_invalid)
            rows.append(CheckedRow(segment, None if segment.error else known[key]))
        return rows

    def _with_pseudo_pes(self, segments: Sequence[Segment], models: PinnedModels) -> Sequence[Segment]:
        sources = [(segment.pair, segment.src_tokens) for segment in segments if not segment.pseudo_pes]
        if sources and self._translating:
            models = replace(models, sources=self._translating.models)
            texts = iter(translate_sources(models, str(self.manifest.pseudo_pe_model), sources))
            segments = [s if s.pseudo_pes else replace(s, pseudo_pes=[as_pseudo_pe(next(texts), s)]) for s in segments]
        if self.manifest.translator_files and not all(segment.adapted_pes for segment in segments):
            with self._loading:
                adapted = self._adapted
            return adapted.completed(segments)
        return segments

    def _predict_pieces(
        self, segments: Sequence[Segment], weights: Weights, cuts: str, drift: Drift
    ) -> list[Prediction]:
        with self._loading:
            members, rates = self._members
        models = members[0].models
        segments = self._with_pseudo_pes(segments, models)
        features = LiveFeatures(segments, rates)
        outputs = estimate(members, features, list(weights), usable_cores() if models.compute.device == CPU else None)
        for segment in segments if self._reads_post_edit else ():
            drift.add_pseudo_pe(pseudo_pe_distance(segment), self._limits.truncates_pseudo_pe(segment))
        outputs = [with_empty_mt_rule(member, segments) for member in outputs]
        return predictions_from(self.manifest, weights, segments, outputs, cuts)

    def _predict_rows(
        self, rows: Sequence[Pieces | Branches], options: PredictOptions, drift: Drift
    ) -> list[Prediction]:
        weights = {t: own for t, own in self.manifest.weights.items() if options.tasks is None or t in options.tasks}
        pieces = [row.to_read for row in rows]
        found: list[list[Prediction | None]] = [[None] * len(own) for own in pieces]
        unsettled: Iterable[int] = range(len(rows))
        while wanted := [(n, at) for n in unsettled for at, wants in enumerate(rows[n].wanted(found[n])) if wants]:
            read = self._predict_pieces([pieces[n][at] for n, at in wanted], weights, options.cuts, drift)
            for (n, at), prediction in zip(wanted, read, strict=True):
                found[n][at] = prediction
            unsettled = dict.fromkeys(n for n, _ in wanted if not all(found[n]))
        return [row.prediction(own, self.manifest, weights) for row, own in zip(rows, found, strict=True)]

    def predict_checked(
        self, rows: Sequence[CheckedRow], options: PredictOptions = DEFAULT_OPTIONS, progress: Progress | None = None
    ) -> tuple[list[Prediction], Drift]:
        """A prediction for each row, without scores where it has an error. The model reads repeated rows once."""
        threads = thread_count()
        size = max(_WATCHED_ROWS, _ROWS_A_CORE * threads) if progress else _CHUNK_ROWS
        keys = [_model_input(segment) for segment, _ in rows]
        distinct = {key: pieces for key, (_, pieces) in zip(keys, rows, strict=True) if pieces}
        found, drift = [], Drift(Counter(str(segment.pair) for segment, pieces in rows if pieces))
        for chunk in chunks(distinct.values(), size):
            found += self._predict_rows(chunk, options, drift)
            if progress:
                progress(len(found), len(distinct))
        by_key, predictions = dict(zip(distinct, found, strict=True)), []
        for key, (segment, pieces) in zip(keys, rows, strict=True):
            prediction = by_key[key] if pieces else Prediction(**unscored(segment))
            if pieces and options.checks:
                prediction = with_checks(prediction, segment.context, options.glossary)
            predictions.append(prediction)
        return predictions, drift

    def predict(
        self, segments: Sequence[Segment], options: PredictOptions = DEFAULT_OPTIONS
    ) -> tuple[list[Prediction], Drift]:
        """For segments that were checked when they were read."""
        return self.predict_checked(self.check(segments, options), options)

    def score(
        self,
        segments: Sequence[Segment],
        options: PredictOptions,
        *,
        name: object,
        where: Where,
        skip_invalid: bool,
        progress: Progress | None = None,
    ) -> list[Prediction]:
        """All steps in this process. Warnings call the input by its `name`."""
        predictions, drift = self.predict_checked(self.check(segments, options, where, skip_invalid), options, progress)
        drift.warn(self.manifest, name)
        return predictions
