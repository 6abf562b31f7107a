"""What every year's submission needs."""

from collections.abc import Collection
from dataclasses import dataclass

from qe_ray.errors import InputError
from qe_ray.formats.predictions import Predictions
from qe_ray.formats.results import Prediction
from qe_ray.metrics.spans import Mark
from qe_ray.storage import Location
from qe_ray.tasks import HTER, SENTENCE_TASKS

# For omissions, and for the spans of a model that learnt no severities.
ASSUMED_SEVERITY = "major"
# Lines by folder and file.
Folders = dict[str, dict[str, list[str]]]


@dataclass(frozen=True, kw_only=True)
class Entrant:
    method: str = "qe-ray"
    team: str | None = None
    description: str | None = None
    # WMT26's form, blank or partly filled in.
    model_card: Location | None = None

    def metadata(self) -> list[str]:
        lines = (self.team or self.method, self.description or "An ensemble of adapters, made with qe-ray")
        return [" ".join(line.split()) for line in lines]


def marks_of(row: Prediction) -> list[Mark]:
    return [Mark(span.start, span.end, span.severity or ASSUMED_SEVERITY) for span in row.spans or ()]


def sentence_tasks(predictions: Predictions, tasks: Collection[str], only: str | None, human_first: bool) -> list[str]:
    """The main one first. From 2022 on, that is a human score and no longer HTER."""
    present = [task for task in SENTENCE_TASKS if task in tasks]
    if only and only not in present:
        raise InputError(f"--task {only}: {predictions.file} has {' and '.join(present) or 'no sentence scores'}")
    if human_first:
        present.sort(key=lambda task: (not SENTENCE_TASKS[task].higher_is_better, task != HTER.name))
    return [only] if only else present
