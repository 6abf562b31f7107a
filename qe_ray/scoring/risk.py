"""The one number that users sort and cut on."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from statistics import fmean
from typing import TYPE_CHECKING, Any

from qe_ray.formats.results import Prediction
from qe_ray.model.major_risk import RISK_TASKS
from qe_ray.tasks import ERRORS
from qe_ray.text.context import RowContext
from qe_ray.text.flags import raise_risk

if TYPE_CHECKING:
    from qe_ray.text.glossary import Glossary

FLAGGED = 0.9


def risk_tasks(tasks: Collection[str]) -> list[str]:
    """Those of a model's tasks that its risk follows from."""
    if ERRORS in tasks:
        return [task for task in RISK_TASKS if task in tasks]
    return [task for task in ("hter" if "hter" in tasks else "words", "critical") if task in tasks]


def risk_of(columns: Mapping[str, Any]) -> float | None:
    """Without error spans: a segment is safe if it needs no edits and holds no critical error."""
    edits, critical = columns.get("hter"), columns.get("critical")
    if edits is None and columns.get("mt_probs") is not None:
        edits = fmean(columns["mt_probs"] or [1.0])
    if critical is None:
        return edits
    # Squared, since the noise in low values of `critical` would drown the difference that light edits make.
    return 1 - (1 - (edits or 0.0)) * (1 - critical**2)


def with_checks(prediction: Prediction, context: RowContext, glossary: "Glossary | None") -> Prediction:
    """Flagged rows come above 0.9, still in the model's order."""
    from qe_ray.text.checks import check

    flags = check(prediction.src, prediction.mt, prediction.lp, context, glossary)
    risk = FLAGGED + (1 - FLAGGED) * (prediction.risk or 0.0) if raise_risk(flags) else prediction.risk
    return replace(prediction, flags=flags, risk=risk)
