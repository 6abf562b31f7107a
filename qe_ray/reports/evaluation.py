"""Scoring predictions or submissions against gold labels."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from qe_ray.data.segment import Segment, gold_labels, pairs_of
from qe_ray.errors import InputError
from qe_ray.formats.shared_tasks import wmt25, wmt26
from qe_ray.formats.submissions.keyed import ERROR_FREE_SCORE
from qe_ray.formats.submissions.keyed_reader import ERROR_FREE
from qe_ray.formats.submissions.reader import SPANS, MarkedText
from qe_ray.metrics.layouts import Array, Labels
from qe_ray.metrics.scores import Scores, Tally, constant_tasks, trivial_floor
from qe_ray.metrics.spans import DEFAULT_SPAN_SCORE, Mark, span_counts
from qe_ray.reports.answers import RISK, Answers, Gold, letters, read_answers
from qe_ray.reports.tallies import FullTally, pairwise_tables
from qe_ray.storage import Location
from qe_ray.tasks import EOS_TAGS, SENTENCE_TASKS, TAG_TASKS

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Scored:
    """A tally a system, over the sentences that all of them answered."""

    tallies: list[Tally]
    trivial_floor: float | None
    span_score: str


def _check_tag_counts(where: Location, predicted: Mapping[str, Sequence[Any]], segments: Sequence[Segment]) -> None:
    for task in predicted.keys() & {*TAG_TASKS, EOS_TAGS}:
        for tags, segment in zip(predicted[task], segments, strict=True):
            side, compared = ("src_tokens", {"source"}) if task == "source" else ("mt_tokens", {"words", EOS_TAGS})
            expected = len(getattr(segment, side)) + (task in ("gaps", EOS_TAGS))
            if tags is not None and len(tags) != expected and compared & segment.labels.keys():
                counts = f"{len(tags)} tags for {task}, but the gold split's line {segment.line} needs {expected}"
                raise InputError(f"{where}: has {counts}")


def _span_counts(where: Location, given: MarkedText, segment: Segment, row: Mapping[str, Any], score: str) -> Array:
    text, gold = segment.mt, segment.errors or []
    # Tools differ in where they keep the quote marks of WMT23's files.
    same = letters(given.text).replace('"', "") == letters(text).replace('"', "")
    reach = max((end for _, end, _ in given.marks), default=0)
    if not same or (len(given.text.strip()) != len(text.strip()) and given.text[:reach] != text[:reach]):
        raise InputError(f"{where}: its spans count in another MT than that on the gold split's line {segment.line}")
    shift = len(text) - len(text.lstrip()) - (len(given.text) - len(given.text.lstrip()))
    marks = [Mark(max(start + shift, 0), max(end + shift, 0), severity) for start, end, severity in given.marks]
    if (written := row.get(wmt25.WRITTEN_MT)) and wmt25.unescaped(written) == text:
        # The organisers count the characters of an escape too.
        moved = wmt25.marks_as_written([Mark(span["start"], span["end"], span["severity"]) for span in gold], written)
        gold = [{**span, "start": mark.start, "end": mark.end} for span, mark in zip(gold, moved, strict=True)]
        marks, text = wmt25.marks_as_written(marks, written), written
    return span_counts(marks, gold, text, segment.raters, score)


def _is_error_free(segment: Segment) -> bool:
    """WMT26's gold also needs a high score, where there is one."""
    return not (segment.errors or segment.source_errors) and segment.labels.get("da", 100) >= ERROR_FREE_SCORE


def _counts(where: Location, predicted: Labels, gold: Gold, span_score: str) -> dict[str, Array]:
    """For the scores that `Tally` does not have."""
    segments, counts = gold.segments, pairwise_tables(predicted, gold.segments)
    for task in predicted.keys() & {SPANS, ERROR_FREE}:
        counts[task] = np.full((len(segments), 4), np.nan)
        for at, (given, segment) in enumerate(zip(predicted[task], segments, strict=True)):
            if given is None or segment.errors is None:
                continue
            if task == SPANS:
                counts[task][at] = _span_counts(where, given, segment, gold.rows[at] if gold.rows else {}, span_score)
            else:
                clean = _is_error_free(segment)
                counts[task][at] = given and clean, given, clean, 1
    return {name: table for name, table in counts.items() if not np.isnan(table).all()}


def _tally(where: Location, answers: Answers, kept: Sequence[int], gold: Gold, span_score: str) -> Tally:
    """`gold` has only the kept segments."""
    predicted, segments = {task: [rows.get(at) for at in kept] for task, rows in answers.items()}, gold.segments
    _check_tag_counts(where, predicted, segments)
    true = gold_labels(segments)
    if EOS_TAGS in predicted and "words" in true and "gaps" not in true:
        predicted["words"] = [tags and tags[:-1] for tags in predicted.pop(EOS_TAGS)]
    tasks = {task: rows for task, rows in predicted.items() if task not in (SPANS, ERROR_FREE, RISK)}
    usual = Tally.of(tasks, true, pairs_of(segments))
    tally = FullTally(usual.rows, usual.pairs, _counts(where, predicted, gold, span_score))
    if not (tally.rows or tally.counts):
        labelled = [*true, *["errors"] * any(segment.errors is not None for segment in segments)]
        theirs = f"it has {', '.join(predicted) or 'no task'}, and the gold split {', '.join(labelled) or 'no labels'}"
        raise InputError(f"{where}: nothing to score; {theirs}")
    for side, values in (("gold labels", true), (f"predictions in {where}", tasks)):
        if constant := [task for task in constant_tasks(values) if task in tally.rows]:
            log.warning(f"The {side} are constant for {', '.join(constant)}: MCC counts as 0, Pearson is undefined")
    if EOS_TAGS in predicted and EOS_TAGS in tally.rows:
        # WMT22's tags are a submission's only word tags, so their score also goes by that name.
        return replace(tally, rows=tally.rows | {"words": tally.rows[EOS_TAGS]})
    return tally


def _hint_at_direction(where: Location, scores: Scores) -> None:
    for task in SENTENCE_TASKS.values():
        if (value := scores.get(task.headline)) is not None and value < (0.5 if task.kind == "class" else 0):
            direction = "better" if task.higher_is_better else "worse"
            log.warning(
                f"{where}: its scores run against the gold's {task.title}, in which higher is {direction}. "
                "If they are of the other direction, as HTER is to DA, negate them or name their task with --task"
            )


def score_systems(systems: Iterable[Location], gold: Gold, span_score: str | None = None) -> Scored:
    """Without a `span_score`, WMT26's serves for gold with its keys, and WMT23's for any other."""
    read = [(where, read_answers(where, gold)) for where in systems]
    answered = set.intersection(*({at for rows in answers.values() for at in rows} for _, answers in read))
    kept = [at for at in sorted(answered) if gold.pair in (None, gold.segments[at].pair)]
    if len({EOS_TAGS in answers for _, answers in read if answers.keys() & {EOS_TAGS, "words"}}) > 1:
        raise InputError("wmt22 word tags include the gaps, so they compare only with other wmt22 word tags")
    segments = [gold.segments[at] for at in kept]
    if not segments:
        raise InputError(f"{read[0][0]}: nothing to score{f' for {gold.pair}' * bool(gold.pair)}")
    if span_score is None:
        span_score = "wmt26" if gold.rows and set(wmt26.KEYS) <= gold.rows[0].keys() else DEFAULT_SPAN_SCORE
    own = replace(gold, segments=segments, rows=[gold.rows[at] for at in kept] if gold.rows else ())
    tallies = [_tally(where, answers, kept, own, span_score) for where, answers in read]
    for (where, _), tally in zip(read, tallies, strict=True):
        _hint_at_direction(where, tally.scores())
    return Scored(tallies, trivial_floor(gold_labels(segments), pairs_of(segments)), span_score)
