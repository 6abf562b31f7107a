"""The report's charts, as images that live inside the page."""

import base64
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from qe_ray.config.keys import dotted
from qe_ray.config.space import VARIANTS
from qe_ray.formats.results import Prediction
from qe_ray.metrics.layouts import Labels, labelled_values
from qe_ray.tasks import ERRORS, TAG_TASKS, SentenceTask, is_logit
from qe_ray.training.folder.records import Run, TrialRecord

_MEMBER, _OTHER, _COST = "#0b6e99", "#aab4bd", "#b4600f"
_BINS = 10
_MOST_DOTS = 2000


def _axes(x: str, y: str, inches: tuple[float, float] = (6.2, 2.8)) -> Axes:
    axes = Figure(figsize=inches, layout="constrained").subplots()
    axes.set(xlabel=x, ylabel=y)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _image(axes: Axes) -> str:
    svg = io.BytesIO()
    assert isinstance(axes.figure, Figure)
    axes.figure.savefig(svg, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def _colours(records: Sequence[TrialRecord], members: Sequence[int]) -> list[str]:
    return [_MEMBER if record.id in members else _OTHER for record in records]


def trials_over_time(records: Sequence[TrialRecord], members: Sequence[int]) -> str:
    axes = _axes("minutes", "dev score after each epoch")
    start = min(record.epochs[0]["ended"] - record.epochs[0]["seconds"] for record in records)
    for record, colour in zip(records, _colours(records, members), strict=True):
        minutes = [(epoch["ended"] - start) / 60 for epoch in record.epochs]
        axes.plot(minutes, [epoch["score"] for epoch in record.epochs], ".-", color=colour, linewidth=1)
    return _image(axes)


def setting_effects(run: Run, records: Sequence[TrialRecord], members: Sequence[int]) -> dict[str, str]:
    """Neck size, the loss weights, and any other range but the seed."""
    settings = [record.drawn | dotted(run.settings(record)) for record in records]
    keys = ["adapters.neck", *(f"loss.{task}" for task in run.manifest.tasks), *run.space.ranges]
    images = {}
    for key in dict.fromkeys(key for key in keys if key in settings[0] and key != "train.seed"):
        axes, searched = _axes("", "dev score", (2.3, 2.0)), run.space.ranges.get(key)
        values = [trial[key] for trial in settings]
        if searched is None or searched.kind == "choice":
            levels = searched.levels if searched else list(dict.fromkeys(values))
            values = [levels.index(value) for value in values]
            names = range(1, len(levels) + 1) if key == VARIANTS else levels
            axes.set_xticks(range(len(levels)), list(map(str, names)), parse_math=False)
            axes.set_xlim(-0.5, len(levels) - 0.5)
        elif searched.kind == "loguniform":
            axes.set_xscale("log")
            axes.minorticks_off()
            ticks = np.geomspace(searched.values[0], searched.values[1], 3)
            axes.set_xticks(ticks, [f"{tick:.2g}" for tick in ticks])
            axes.set_xlim(ticks[0] / 1.1, ticks[-1] * 1.1)
        axes.scatter(values, [record.score or 0 for record in records], c=_colours(records, members), s=22)
        images[key] = _image(axes)
    return images


def score_by_size(by_size: Sequence[dict[str, Any]], method: str) -> str:
    axes = _axes("members, in the order chosen" if method == "stack" else "best trials averaged", "dev score")
    axes.plot(sizes := range(1, len(by_size) + 1), [scores["score"] for scores in by_size], ".-", color=_MEMBER)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    # Earlier releases did not count it.
    if "gflop" in by_size[0]:
        axes.yaxis.label.set_color(_MEMBER)
        (cost := axes.twinx()).plot(sizes, gflop := [scores["gflop"] for scores in by_size], ".--", color=_COST)
        cost.set_ylabel("GFLOP a sentence", color=_COST)
        cost.set_ylim(0, 1.1 * max(gflop))
        cost.spines["top"].set_visible(False)
    return _image(axes)


def predicted_against_true(task: SentenceTask, predictions: Sequence[Prediction], gold: Labels) -> str:
    axes = _axes(f"true {task.title}", f"predicted {task.title}")
    predicted, true = labelled_values([getattr(row, task.name) for row in predictions], gold[task.name])
    axes.plot(*[[true.min(), true.max()]] * 2, color=_OTHER)
    axes.scatter(true, predicted, s=9, alpha=0.5, color=_MEMBER, linewidths=0, rasterized=len(true) > _MOST_DOTS)
    return _image(axes)


def calibration(predictions: Sequence[Prediction], gold: Labels) -> str:
    axes = _axes("predicted probability of BAD", "share that is BAD")
    axes.plot([0, 1], [0, 1], color=_OTHER)
    for task in (task for task in gold if is_logit(task) and task != ERRORS):
        column = f"{TAG_TASKS[task].prefix}_probs" if task in TAG_TASKS else "risk" if task == "major" else task
        probabilities, bad = labelled_values([getattr(row, column) for row in predictions], gold[task])
        bins = [rows for rows in np.array_split(probabilities.argsort(), _BINS) if len(rows)]
        axes.plot([probabilities[rows].mean() for rows in bins], [bad[rows].mean() for rows in bins], ".-", label=task)
    axes.legend(frameon=False)
    return _image(axes)
