"""Which sentences the predictors can take. Nothing is cut to fit but a pseudo-PE, and that is counted."""

import logging
from collections.abc import Sequence

from qe_ray.config.settings import TrialSettings
from qe_ray.data.segment import Segment
from qe_ray.errors import InputError
from qe_ray.model.features import Models
from qe_ray.model.inputs import encode, longest_pseudo_pe
from qe_ray.model.reader import View
from qe_ray.model.translation import source_ids

_MOST_UNKNOWN = 0.2
log = logging.getLogger(__name__)


class Limits:
    def __init__(self, models: Models, trials: Sequence[TrialSettings], translator: str | None = None) -> None:
        readers = [models.reader(View.of(trial)) for trial in trials]
        self._readers = list({(r.view.predictor, r.view.input == "peaqe"): r for r in readers}.values())
        self._reads_post_edit = any(trial.reads_post_edit for trial in trials)
        self._translator = (translator, models.translator(translator)) if translator else None

    def problem(self, segment: Segment) -> str | None:
        sizes = []
        for reader in self._readers:
            encoded = encode(reader.predictor, reader.view.input, segment.src_tokens, segment.mt_tokens, [])
            sizes.append((max(len(encoded.encoder), len(encoded.decoder)), reader.view.predictor, reader.predictor))
        if self._translator and not segment.pseudo_pes:
            sizes.append((len(source_ids(self._translator[1], segment.src_tokens)), *self._translator))
        for size, name, predictor in sizes:
            if size > predictor.max_length:
                return f"too long: the sentence makes {size} subwords, past {name}'s limit of {predictor.max_length}"
        return None

    def mark(self, segment: Segment, where: str, skip_invalid: bool) -> None:
        """Sets the error of a segment that is too long, or refuses it."""
        segment.error = segment.error or self.problem(segment)
        if segment.error and not skip_invalid:
            raise InputError(f"{where}: {segment.error}; split it into sentences, or pass --skip-invalid")

    def cuts_pseudo_pe(self, segment: Segment) -> bool:
        if segment.error or not self._reads_post_edit:
            return False
        return any(len(words) > longest_pseudo_pe(segment) for words in segment.pseudo_pes) or any(
            reader.encode(segment, "pseudo").post_edit_cut for reader in self._readers if reader.view.input == "peaqe"
        )


def warn_of_cuts(where: object, count: int) -> None:
    if count:
        log.warning(f"{where}: {count} runaway pseudo-PE{'s were' if count > 1 else ' was'} cut to fit")


def warn_of_unknown_words(models: Models, trials: Sequence[TrialSettings], segments: Sequence[Segment]) -> None:
    words = [word for segment in segments[:200] for word in segment.mt_tokens]
    for name in {trial.predictor for trial in trials}:
        target = models.predictor(name).target
        if (unknown := sum(target.unknown in target.ids(word) for word in words)) > _MOST_UNKNOWN * len(words):
            log.warning(f"{name} cannot spell {unknown / len(words):.0%} of the MT's words; is it for {models.pair}?")
