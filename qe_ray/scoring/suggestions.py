"""A row's pseudo-PE as a suggestion for the reviewer, where it is clearly better than the MT."""

from collections.abc import Sequence
from dataclasses import replace

from qe_ray.data.segment import MAX_CHARACTERS, Segment
from qe_ray.formats.results import Prediction
from qe_ray.scoring.scorer import PredictOptions, Progress, Scorer
from qe_ray.text.flags import raise_risk
from qe_ray.text.languages import languages_of
from qe_ray.text.words import tokenise

# A suggestion's risk lies this far below the MT's, and under the second number: the lesser of two evils is no help.
MARGIN, HIGHEST_RISK = 0.1, 0.5


def swapped(segment: Segment, text: str) -> Segment:
    """With `text` as its MT, and the MT as the pseudo-PE in that text's place. So the two are judged on equal terms."""
    language = languages_of(segment.pair)[1]
    as_pseudo_pe, words = tokenise(text, language, segment.mt_tokens), tokenise(text, language)
    mt = tokenise(segment.mt, language, words)
    others = [mt if own == as_pseudo_pe else own for own in segment.pseudo_pes]
    return replace(segment, mt=text, mt_tokens=words, pseudo_pes=others, adapted_pes=[])


def with_suggestions(
    scorer: Scorer,
    segments: Sequence[Segment],
    predictions: Sequence[Prediction],
    texts: Sequence[Sequence[str]],
    options: PredictOptions,
    progress: Progress | None = None,
) -> list[Prediction]:
    """`texts` has each row's pseudo-PEs as they were written. `predictions` were made with them, and with `options`."""
    found = list(predictions)
    # The user's own columns describe the MT, so no other translation can be scored.
    if scorer.manifest.evidence_columns:
        return found
    candidates = [
        (at, swapped(segment, text))
        for at, (segment, own) in enumerate(zip(segments, texts, strict=True))
        if segment.raw and (found[at].risk or 0.0) >= MARGIN
        for text in own
        if text.split() not in ([], segment.mt.split()) and len(text) <= MAX_CHARACTERS
    ]
    options = replace(options, checks=True)
    judged, _ = scorer.predict_checked(scorer.check([own for _, own in candidates], options), options, progress)
    to_beat = {at: min(HIGHEST_RISK, (found[at].risk or 0.0) - MARGIN) for at, _ in candidates}
    for (at, _), other in zip(candidates, judged, strict=True):
        if other.risk is not None and other.risk < to_beat[at] and not raise_risk(other.flags or ()):
            found[at], to_beat[at] = replace(found[at], suggestion=other.mt), other.risk
    return found
