"""The one number that users sort and cut on."""

from collections.abc import Collection, Mapping
from statistics import fmean
from typing import Any

from qe_ray.model.major_risk import RISK_TASKS
from qe_ray.tasks import ERRORS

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
