"""The exact checks' flags on predictions. This needs no model, and no torch."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from qe_ray.data.segment import Segment
from qe_ray.formats.results import Prediction
from qe_ray.scoring.risk import FLAGGED
from qe_ray.text.context import RowContext
from qe_ray.text.flags import raise_risk

if TYPE_CHECKING:
    from qe_ray.text.glossary import Glossary

_OF_WORDING = ("term", "too_long")
log = logging.getLogger(__name__)


def with_checks(prediction: Prediction, context: RowContext, glossary: "Glossary | None") -> Prediction:
    """Flagged rows come above 0.9, still in the model's order."""
    from qe_ray.text.checks import check

    flags = check(prediction.src, prediction.mt, prediction.lp, context, glossary)
    risk = FLAGGED + (1 - FLAGGED) * (prediction.risk or 0.0) if raise_risk(flags) else prediction.risk
    return replace(prediction, flags=flags, risk=risk)


def with_inconsistencies(segments: Sequence[Segment], predictions: Sequence[Prediction]) -> list[Prediction]:
    """The one check that needs the whole job. It leaves the risk alone.

    A translation that is known to be broken is no second wording, and so casts no doubt on its sound twin.
    """
    from qe_ray.text.checks import inconsistent

    compared = [row.flags is not None and all(flag.kind in _OF_WORDING for flag in row.flags) for row in predictions]
    found = inconsistent(
        (segment.src, segment.mt if is_compared else "", segment.pair, segment.context)
        for segment, is_compared in zip(segments, compared, strict=True)
    )
    return [
        replace(row, flags=[*row.flags, flag]) if flag and row.flags is not None else row
        for row, flag in zip(predictions, found, strict=True)
    ]


def missing_terms(glossary: "Glossary", segments: Sequence[Segment]) -> dict[str, bool]:
    """For each of their pairs, whether the glossary has no rule for it."""
    pairs = {segment.context.tags(segment.pair) for segment in segments if segment.pair}
    return {"-".join(tags): not glossary.covers(*tags) for tags in sorted(pairs)}


def warn_of_missing_terms(glossary: "Glossary | None", segments: Sequence[Segment]) -> None:
    if glossary and (lacking := [pair for pair, missing in missing_terms(glossary, segments).items() if missing]):
        log.warning(f"the glossary has no terms for {', '.join(lacking)}, so none are checked there")
