"""The shared tasks' scores for error spans, from per-segment counts that sum."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from qe_ray.metrics.layouts import Array

_WMT26_WEIGHTS = {"minor": 0.25, "major": 1.0}
DEFAULT_SPAN_SCORE = "wmt23"


class Mark(NamedTuple):
    """`text[start:end]`, as `minor` or `major`."""

    start: int
    end: int
    severity: str


class SpanCounts(NamedTuple):
    """Precision is the first over the second, and recall the third over the fourth."""

    predicted_credit: float
    predicted: float
    gold_credit: float
    gold: float


def _coverage(marks: Sequence[Mark], positions: int) -> Array:
    """[(minor, major), position]: how many spans cover it."""
    covered = np.zeros((2, positions), np.int64)
    for start, end, severity in marks:
        covered[int(severity == "major"), start:end] += 1
    return covered


def wmt23_counts(predicted: Sequence[Mark], gold: Sequence[Mark], text: str) -> SpanCounts:
    """By character of the stripped text. An empty span marks the position at its start, which may be the text's end."""
    indent, length = len(text) - len(text.lstrip()), len(text.strip())

    def marked(marks: Sequence[Mark]) -> Array:
        clipped = ((max(start - indent, 0), min(max(end - indent, 0), length), kind) for start, end, kind in marks)
        return _coverage([Mark(start, end + (start == end), kind) for start, end, kind in clipped], length + 1) > 0

    ours, theirs = marked(predicted), marked(gold)
    both, same_severity = ours.any(0) & theirs.any(0), (ours & theirs).any(0)
    credit = float(both.sum() + same_severity.sum()) / 2
    return SpanCounts(credit, float(ours.any(0).sum()), credit, float(theirs.any(0).sum()))


def wmt25_counts(predicted: Sequence[Mark], gold: Sequence[Mark], text: str) -> SpanCounts:
    """As WMT23's, but a character counts once for each span on it, and an empty span marks nothing."""
    ours, theirs = _coverage(predicted, len(text)), _coverage(gold, len(text))
    both, same_severity = np.minimum(ours.sum(0), theirs.sum(0)), np.minimum(ours, theirs)
    credit = float(both.sum() + same_severity.sum()) / 2
    return SpanCounts(credit, float(ours.sum()), credit, float(theirs.sum()))


def wmt26_counts(predicted: Sequence[Mark], gold: Sequence[Mark], text: str) -> SpanCounts:
    """Spans are matched one to one, the best overlap first, and weigh by severity. Empty spans do not count."""
    ours, theirs = ([mark for mark in marks if mark.start < mark.end] for marks in (predicted, gold))
    candidates = []
    for our_number, our in enumerate(ours):
        for their_number, their in enumerate(theirs):
            if (overlap := min(our.end, their.end) - max(our.start, their.start)) > 0:
                credit = overlap * min(_WMT26_WEIGHTS[our.severity], _WMT26_WEIGHTS[their.severity])
                our_length, their_length = our.end - our.start, their.end - their.start
                dice = 2 * credit / (our_length + their_length)
                candidates.append((-dice, our_number, their_number, credit / our_length, credit / their_length))
    precise: dict[int, float] = {}
    recalled: dict[int, float] = {}
    for _, our_number, their_number, precision, recall in sorted(candidates):
        if our_number not in precise and their_number not in recalled:
            precise[our_number], recalled[their_number] = precision, recall
    our_total, their_total = (sum(_WMT26_WEIGHTS[mark.severity] for mark in marks) for marks in (ours, theirs))
    return SpanCounts(sum(precise.values()), our_total, sum(recalled.values()), their_total)


SPAN_SCORES: Mapping[str, Callable[[Sequence[Mark], Sequence[Mark], str], SpanCounts]] = {
    "wmt23": wmt23_counts,
    "wmt25": wmt25_counts,
    "wmt26": wmt26_counts,
}


def span_counts(
    predicted: Sequence[Mark],
    gold: Sequence[Mapping[str, Any]],
    text: str,
    raters: int = 1,
    score: str = DEFAULT_SPAN_SCORE,
) -> Array:
    """One segment's `SpanCounts` against its `errors`: the mean over its raters, some of whom may have marked none."""
    by_rater = defaultdict(list)
    for span in gold:
        by_rater[span.get("rater")].append(Mark(span["start"], span["end"], span["severity"]))
    count, raters = SPAN_SCORES[score], max(raters, len(by_rater))
    total = np.array(count(predicted, [], text), np.float64) * (raters - len(by_rater))
    for marks in by_rater.values():
        total += count(predicted, marks, text)
    return total / raters


def span_scores(counts: Array) -> dict[str, float]:
    """From summed counts. As in the organisers' scorers, a side that marks nothing makes no mistake."""
    summed = SpanCounts(*map(float, counts))
    precision = summed.predicted_credit / summed.predicted if summed.predicted else 1.0
    recall = summed.gold_credit / summed.gold if summed.gold else 1.0
    f1 = 2 * precision * recall / (precision + recall) if precision + recall else 0.0
    return {"span_f1": f1, "span_precision": precision, "span_recall": recall}
