"""A run's adapted translators: training a copy for each fold, and translating the splits with them."""

import logging
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from safetensors.torch import save

from qe_ray.backbones.pinned import PinnedModels
from qe_ray.backbones.translate.tuning import Example, tuned_weights
from qe_ray.config.settings import AdaptedPe
from qe_ray.data.segment import Segment, fold_of
from qe_ray.errors import InputError
from qe_ray.features.adapted import AdaptedTranslators, Request
from qe_ray.features.post_edits import as_pseudo_pe
from qe_ray.hardware import Compute
from qe_ray.storage import Location
from qe_ray.training.folder.records import Run
from qe_ray.training.preparation.derived import Work, Workers, results

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Tuning:
    """An item is all that one copy learns from, and its result that copy's file."""

    models: PinnedModels
    name: str
    settings: AdaptedPe
    verb: ClassVar[str] = "Adapted"
    unit: ClassVar[str] = "translators"

    def start(self) -> Work:
        models = replace(self.models, compute=Compute.here(training=True))
        return lambda folds: [save(tuned_weights(models, self.name, own, self.settings)) for own in folds]


@dataclass(frozen=True)
class AdaptedTranslation:
    models: PinnedModels
    name: str
    files: Sequence[Location]
    precision: str
    verb: ClassVar[str] = "Made"
    unit: ClassVar[str] = "adapted pseudo-PEs"

    def start(self) -> Work:
        return AdaptedTranslators(replace(self.models, compute=Compute.here(self.precision)), self.name, self.files)

    def identity(self, requests: Sequence[Request]) -> list[Any]:
        """The translators need no mention, since a run's never change."""
        return ["adapted", self.precision, list(requests)]


def check_tunable(models: PinnedModels, settings: AdaptedPe, train: Iterable[Segment], where: object) -> None:
    name, folds = str(settings.model), set()
    for segment in (segment for segment in train if segment.post_edit):
        tokeniser = models.tokeniser(name, segment.pair)
        size = len(tokeniser.encode("forced", segment.src_tokens, segment.post_edit or []))
        if size > tokeniser.max_length:
            raise InputError(
                f"{where}, line {segment.line}: the post-edit makes {size} subwords, past {name}'s limit of "
                f"{tokeniser.max_length}; split it into sentences"
            )
        folds.add(fold_of(segment, settings.folds))
    if len(folds) < 2:
        raise InputError(f"{where}: too few post-edits (.pe) to adapt {name} to; set evidence.adapted_hints=false")


def tune_translators(run: Run, train: Iterable[Segment], workers: Workers) -> None:
    """Those that are missing."""
    settings = run.space.run.adapted_pe
    if not (missing := {fold: file for fold, file in enumerate(run.translator_files) if not file.is_file()}):
        return
    log.info(f"Adapting {len(missing)} copies of {settings.model} to the training post-edits; this takes a while")

    def outside(fold: int) -> list[Example]:
        return [
            (s.pair, s.src_tokens, s.post_edit) for s in train if s.post_edit and fold_of(s, settings.folds) != fold
        ]

    work = (([outside(fold)], file) for fold, file in missing.items())
    for (content,), file in workers.map(Tuning(run.models(Compute()), str(settings.model), settings), work):
        file.write_bytes(content)


def adapted_pe_adder(
    run: Run, segments: Iterable[Segment], training: bool, workers: Workers
) -> Callable[[Segment], None]:
    """Gives what adds them to each of the segments, which must come to it in the same order."""
    files, precision = run.translator_files, str(run.manifest.pseudo_pe_precision)

    def copies(segment: Segment) -> Sequence[int]:
        return [] if segment.error else [fold_of(segment, len(files))] if training else range(len(files))

    def requests() -> Iterator[Request]:
        """A copy at a time, so that its batches are full."""
        return ((copy, s.pair, s.src_tokens) for copy in range(len(files)) for s in segments if copy in copies(s))

    job = AdaptedTranslation(run.models(Compute()), str(run.space.run.adapted_pe.model), files, precision)
    texts: list[deque[str]] = [deque() for _ in files]
    for (copy, _, _), text in zip(requests(), results(job, requests, run.folder / "pseudo_pe", workers), strict=True):
        texts[copy].append(text)

    def add(segment: Segment) -> None:
        segment.adapted_pes = [as_pseudo_pe(texts[copy].popleft(), segment) for copy in copies(segment)]

    return add
