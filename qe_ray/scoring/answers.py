"""From the members' outputs to what the user is told about each sentence."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from qe_ray.data.segment import Segment
from qe_ray.formats.cells import tag_names
from qe_ray.formats.results import Prediction, Span
from qe_ray.formats.spans import SEVERITIES
from qe_ray.metrics.layouts import Array
from qe_ray.metrics.thresholds import severity
from qe_ray.model.calibration import Decisions
from qe_ray.model.combination import average
from qe_ray.model.inference import Outputs
from qe_ray.model.major_risk import fitted_risk
from qe_ray.scoring.risk import risk_of
from qe_ray.scoring.rows import unscored
from qe_ray.tasks import ERROR_TASKS, ERRORS, SENTENCE_TASKS, TAG_TASKS, is_logit
from qe_ray.text.words import offsets

_CERTAIN = 30.0


def with_empty_mt_rule(outputs: Outputs, segments: Sequence[Segment]) -> Outputs:
    """An empty MT needs no model: everything is missing."""
    for at in (at for at, segment in enumerate(segments) if not segment.mt_tokens):
        for task, rows in outputs.items():
            if is_logit(task):
                rows[at] = np.full_like(rows[at], _CERTAIN) if task not in SENTENCE_TASKS else _CERTAIN
            elif SENTENCE_TASKS[task].kind == "rate":
                rows[at] = float(not SENTENCE_TASKS[task].higher_is_better)
    return outputs


def find_spans(mt: str, tokens: Sequence[str], bad: Sequence[bool], probabilities: Sequence[float]) -> list[Span]:
    places, spans = offsets(mt, tokens), []
    for is_bad, group in itertools.groupby(range(len(tokens)), bad.__getitem__):
        if is_bad:
            run = list(group)
            start, end = places[run[0]][0], places[run[-1]][1]
            spans.append(Span(start, end, mt[start:end], sum(probabilities[at] for at in run) / len(run)))
    return spans


def find_omissions(mt: str, tokens: Sequence[str], bad_gaps: Sequence[bool]) -> list[int]:
    """A gap lies at the start of the word after it, and the last at the end of the last word."""
    places = offsets(mt, tokens)
    return list(itertools.compress([*(start for start, _ in places), places[-1][1] if places else 0], bad_gaps))


def _tag_columns(decisions: Decisions, task: str, segment: Segment, logits: Array, cuts: str) -> dict[str, Any]:
    bad = (logits > decisions.threshold(task, segment.pair, cuts)).tolist()
    probabilities = decisions.calibrated(task, segment.pair, logits).tolist()
    if not segment.mt_tokens:
        bad, probabilities = [True] * len(bad), [1.0] * len(bad)
    prefix = TAG_TASKS[task].prefix
    columns: dict[str, Any] = {f"{prefix}_tags": tag_names(bad), f"{prefix}_probs": probabilities}
    if task == "words":
        columns["spans"] = find_spans(segment.mt, segment.mt_tokens, bad, probabilities)
    elif task == "gaps":
        columns["omissions"] = find_omissions(segment.mt, segment.mt_tokens, bad)
    return columns


def _error_columns(decisions: Decisions, segment: Segment, logits: Mapping[str, Array]) -> dict[str, Any]:
    """Spans have thresholds of their own, whatever those of the tags. A span takes its words' mean severity."""
    columns, limits = {}, decisions.thresholds
    for name, task, text, tokens in (
        ("spans", ERRORS, segment.mt, segment.mt_tokens),
        ("source_spans", "omitted", segment.src, segment.src_tokens),
    ):
        probabilities = decisions.calibrated(task, segment.pair, logits[task]).tolist()
        is_suspect = logits[task].max(initial=-np.inf) > decisions.review_thresholds.get(task, -np.inf)
        columns[name] = find_spans(text, tokens, ((logits[task] > limits[task]) & is_suspect).tolist(), probabilities)
    starts, severities = (
        np.array([start for start, _ in offsets(segment.mt, segment.mt_tokens)]),
        severity(logits[ERRORS], logits["major_words"]),
    )
    for at, span in enumerate(columns["spans"]):
        is_major = severities[(span.start <= starts) & (starts < span.end)].mean() > limits["major_words"]
        columns["spans"][at] = replace(span, severity=SEVERITIES[bool(is_major)])
    return columns


def _risks(decisions: Decisions, averaged: Outputs, rows: Sequence[Mapping[str, Any]]) -> list[float | None]:
    if "major" not in averaged:
        return list(map(risk_of, rows))
    if decisions.risk_coefficients:
        risks = fitted_risk(decisions.risk_coefficients, averaged)
    else:
        risks = decisions.calibrated("major", None, np.hstack(averaged["major"]))
    return [risk if row["mt_tokens"] else 1.0 for risk, row in zip(risks.tolist(), rows, strict=True)]


def _score_columns(decisions: Decisions, name: str, segment: Segment, each: Array, shares: Array) -> dict[str, float]:
    """`each` has the output of each member that has a share."""
    task = SENTENCE_TASKS[name]
    if not segment.mt_tokens:
        return dict(zip(task.columns, (decisions.worst.get(name, float(not task.higher_is_better)), 0.0), strict=True))
    values = decisions.calibrated(name, segment.pair, np.append(each, shares @ each))
    spread = np.sqrt(shares @ (values[:-1] - shares @ values[:-1]) ** 2)
    return dict(zip(task.columns, (float(values[-1]), float(spread)), strict=True))


def predictions_from(
    decisions: Decisions,
    weights: Mapping[str, Sequence[float]],
    segments: Sequence[Segment],
    members: Sequence[Outputs],
    cuts: str = "mcc",
) -> list[Prediction]:
    rows, averaged = list(map(unscored, segments)), average(members, weights)
    for at, (row, segment) in enumerate(zip(rows, segments, strict=True)):
        for task in (task for task in TAG_TASKS if task in averaged):
            row |= _tag_columns(decisions, task, segment, averaged[task][at], cuts)
        if ERRORS in averaged:
            row |= _error_columns(decisions, segment, {task: averaged[task][at] for task in ERROR_TASKS})
    for task in (task for task in SENTENCE_TASKS if task in weights):
        heard = np.flatnonzero(weights[task]).tolist()
        outputs, shares = np.array([members[at][task] for at in heard]).T, np.array(weights[task])[heard]
        for row, segment, each in zip(rows, segments, outputs, strict=True):
            row |= _score_columns(decisions, task, segment, each, shares)
    return [Prediction(**row, risk=risk) for row, risk in zip(rows, _risks(decisions, averaged, rows), strict=True)]
