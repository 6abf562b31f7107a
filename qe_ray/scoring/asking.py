"""A service's translation as a row's pseudo-PE. Rows that have one keep it, and nothing is asked about them."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from qe_ray.data.segment import Segment
from qe_ray.errors import InputError
from qe_ray.features.post_edits import as_pseudo_pe
from qe_ray.formats.results import Prediction
from qe_ray.model.store import Manifest
from qe_ray.scoring.risk import risk_tasks
from qe_ray.scoring.scorer import PredictOptions, Progress, Scorer, Where

if TYPE_CHECKING:
    from qe_ray.services.translator import ServiceTranslator

log = logging.getLogger(__name__)


def lacks_pseudo_pe(segment: Segment) -> bool:
    return not (segment.error or any(segment.pseudo_pes))


def _cannot_do_without(manifest: Manifest) -> bool:
    return manifest.reads_post_edit and not manifest.pseudo_pe_model


def set_answer(segment: Segment, text: str, manifest: Manifest) -> None:
    """With no text, a model that needs a pseudo-PE and cannot make one gets an empty one, as it did in training."""
    if text:
        segment.pseudo_pes = [as_pseudo_pe(text, segment)]
    else:
        segment.pseudo_pes = [[]] if _cannot_do_without(manifest) else []


def worth_asking(
    scorer: Scorer, segments: Sequence[Segment], options: PredictOptions, where: Where, skip_invalid: bool
) -> list[int]:
    """The places of the rows to ask about. One that cannot be scored is refused now, before anything is paid."""
    lacking = {at for at, segment in enumerate(segments) if lacks_pseudo_pe(segment)}
    stand_ins = [replace(s, pseudo_pes=[[]]) if at in lacking else s for at, s in enumerate(segments)]
    for segment, checked in zip(segments, scorer.check(stand_ins, options, where, skip_invalid), strict=True):
        segment.error = checked.segment.error
    return [at for at in sorted(lacking) if not segments[at].error]


@dataclass(frozen=True)
class Asking:
    """With `above`, only the rows to which the model alone gives a higher risk are asked about."""

    translator: "ServiceTranslator"
    above: float | None = None
    progress: Progress | None = None

    def fill(self, segments: Sequence[Segment], manifest: Manifest) -> list[str]:
        """Gives each its answer. Returns their texts, empty where there is none."""
        texts = [answer.text for answer in self.translator.translate(segments, self.progress)]
        for segment, text in zip(segments, texts, strict=True):
            set_answer(segment, text, manifest)
        return texts

    def _check_above(self, manifest: Manifest) -> None:
        if _cannot_do_without(manifest):
            raise InputError("this model needs a pseudo-PE for every row, so it cannot ask only above a risk")
        if not risk_tasks(manifest.weights):
            raise InputError("this model predicts neither HTER, word tags nor critical errors, so it has no risk")

    def score(
        self,
        scorer: Scorer,
        segments: Sequence[Segment],
        options: PredictOptions,
        *,
        name: object,
        where: Where,
        skip_invalid: bool,
        progress: Progress | None = None,
    ) -> list[Prediction]:
        """As `Scorer.score`. A prediction's `ppe` is the answer that its row got."""
        manifest = scorer.manifest

        def score_all() -> list[Prediction]:
            return scorer.score(segments, options, name=name, where=where, skip_invalid=skip_invalid, progress=progress)

        if self.above is not None:
            self._check_above(manifest)
        asked = worth_asking(scorer, segments, options, where, skip_invalid)
        if own := sum(any(segment.pseudo_pes) for segment in segments):
            log.info(f"{own:,} rows have a pseudo-PE of their own, so the service is not asked about them")
        if self.above is not None:
            found = score_all()
            asked = [at for at in asked if (found[at].risk or 0.0) > self.above]
        texts = self.fill([segments[at] for at in asked], manifest)
        answers = {at: text for at, text in zip(asked, texts, strict=True) if text}
        if self.above is None:
            found = score_all()
        elif manifest.uses_pseudo_pe:
            again, _ = scorer.predict_checked(
                scorer.check([segments[at] for at in answers], options), options, progress
            )
            for at, prediction in zip(answers, again, strict=True):
                found[at] = prediction
        return [replace(row, ppe=answers[at]) if at in answers else row for at, row in enumerate(found)]
