"""Which sentences the predictors can take. Nothing is truncated but a pseudo-PE, and that is counted.

This needs only tokenisers, so it loads no weights and leaves a GPU alone.
"""

import logging
from collections.abc import Sequence

from qe_ray.backbones.pinned import PinnedModels
from qe_ray.config.settings import TrialSettings, with_companions
from qe_ray.data.segment import Segment
from qe_ray.errors import InputError
from qe_ray.features.batch import encode
from qe_ray.features.post_edits import longest_pseudo_pe
from qe_ray.text.words import folded_form

_MOST_UNKNOWN, _MOST_FOLDED = 0.2, 0.01
log = logging.getLogger(__name__)


class Limits:
    def __init__(
        self,
        models: PinnedModels,
        trials: Sequence[TrialSettings],
        translator: str | None = None,
        adapted: str | None = None,
    ) -> None:
        """`translator` makes the pseudo-PEs that are missing, and `adapted` translates every sentence."""
        for trial in with_companions(trials):
            models.plan(trial)
        for name in filter(None, (trial.companion.predictor for trial in trials)):
            if models.architecture(name).translates:
                raise InputError(
                    f"{name}: a companion must be a multilingual encoder, such as FacebookAI/xlm-roberta-base"
                )
        for name in filter(None, (translator, adapted)):
            models.translator(name)
        self._models, self._translator, self._adapted = models, translator, adapted
        readings = {
            (t.predictor, t.input == "peaqe", t.running_text, t.apart_layers > 0): t for t in with_companions(trials)
        }
        self._trials = list(readings.values())
        self._reads_post_edit = any(trial.reads_post_edit for trial in trials)

    def problem(self, segment: Segment) -> str | None:
        sizes = []
        for trial in self._trials:
            tokeniser = self._models.tokeniser(trial.predictor, segment.pair)
            texts = segment.src_tokens, segment.mt_tokens, ()
            size = len(tokeniser.encode(trial.input, *texts, trial.running_text, trial.apart_layers > 0))
            sizes.append((size, trial.predictor, tokeniser.max_length))
        for name in filter(None, (None if segment.pseudo_pes else self._translator, self._adapted)):
            tokeniser = self._models.tokeniser(name, segment.pair)
            sizes.append((len(tokeniser.source_ids(segment.src_tokens)), name, tokeniser.max_length))
        for size, name, limit in sizes:
            if size > limit:
                return f"too long: the sentence makes {size} subwords, past {name}'s limit of {limit}"
        return None

    def mark(self, segment: Segment, where: str, skip_invalid: bool) -> None:
        """Sets the error of a segment that is too long, or refuses it."""
        segment.error = segment.error or self.problem(segment)
        refuse_error(segment, where, skip_invalid)

    def truncates_pseudo_pe(self, segment: Segment) -> bool:
        if segment.error or not self._reads_post_edit or not segment.pseudo_pes:
            return False
        return any(len(words) > longest_pseudo_pe(segment) for words in segment.pseudo_pes) or any(
            encode(self._models, trial, segment).post_edit_truncated for trial in self._trials if trial.input == "peaqe"
        )


def refuse_error(segment: Segment, where: str, skip_invalid: bool) -> None:
    if segment.error and not skip_invalid:
        raise InputError(f"{where}: {segment.error}; split it into sentences, or pass --skip-invalid")


def warn_of_truncation(where: object, count: int) -> None:
    if count:
        log.warning(f"{where}: {count} runaway pseudo-PE{'s were' if count > 1 else ' was'} truncated")


def warn_of_lost_spellings(models: PinnedModels, trials: Sequence[TrialSettings], sample: Sequence[Segment]) -> None:
    """`sample` holds sentences of one pair."""
    words, pair = [word for segment in sample for word in segment.mt_tokens], sample[0].pair
    for name in {trial.predictor for trial in with_companions(trials)}:
        target = models.tokeniser(name, pair).target
        if (unknown := sum(target.unknown in target.ids(word) for word in words)) > _MOST_UNKNOWN * len(words):
            log.warning(f"{name} cannot spell {unknown / len(words):.0%} of the MT's words; is it for {pair}?")
        merged = [
            word for word in words if folded_form(word) != word and target.ids(word) == target.ids(folded_form(word))
        ]
        told = (t.evidence.character_forms or (t.evidence.surface and not t.evidence.edit_hints) for t in trials)
        if len(merged) > _MOST_FOLDED * len(words) and not all(told):
            log.warning(
                f"{name} reads {merged[0]!r} as {folded_form(merged[0])!r}, and so {len(merged) / len(words):.0%} "
                f"of the {pair} MT's words; evidence.character_forms=true tells them apart"
            )
