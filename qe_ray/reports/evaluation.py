"""Pairing predictions or submissions with gold labels."""

import logging
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from qe_ray.data.segment import Segment, gold_labels, pairs_of, without_eos
from qe_ray.errors import InputError
from qe_ray.formats.lines import DEFAULT_ENCODING, EncodingError
from qe_ray.formats.predictions import SUFFIXES, read_predictions
from qe_ray.formats.results import Prediction, labels_of
from qe_ray.formats.submission_reader import UNNAMED_SCORE, Submitted, read_submission
from qe_ray.metrics.layouts import rows_by_pair
from qe_ray.metrics.scores import Scores, Tally, constant_tasks, trivial_floor
from qe_ray.storage import Location
from qe_ray.tasks import EOS, EOS_TAGS, SENTENCE_TASKS, TAG_TASKS
from qe_ray.text.languages import parse_pair
from qe_ray.text.words import folded_form

# Per task, the values by the number of their gold sentence.
Answers = dict[str, dict[int, Any]]
log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Gold:
    # Those without a pair take the one that a system gives them.
    segments: Sequence[Segment]
    encoding: str
    # The only pair to score, and the task that a file of sentence scores is for.
    pair: str | None = None
    task: str | None = None


@dataclass(frozen=True)
class Scored:
    """A tally a system, over the sentences that all of them answered."""

    tallies: list[Tally]
    trivial_floor: float | None


def _matched(where: Location, theirs: Collection[str], gold: Gold) -> dict[str, list[int]]:
    """For each of a system's pairs that is scored, its gold sentences."""
    groups = rows_by_pair(pairs_of(gold.segments))
    if set(theirs) == {""} or (len(theirs) == len(groups) == 1):
        (only,) = theirs
        if only and "" not in groups and only not in groups:
            log.warning(f"{where}: says {only}, but the gold split is {next(iter(groups))}")
        return {only: list(range(len(gold.segments)))}
    if "" in groups:
        raise InputError(f"{where}: has {', '.join(sorted(theirs))}; say which the gold split is with --pair")
    if not (shared := {pair: rows for pair, rows in groups.items() if pair in theirs and gold.pair in (None, pair)}):
        raise InputError(
            f"{where}: has {', '.join(sorted(theirs))}, but the gold is for {gold.pair or ', '.join(groups)}"
        )
    if not gold.pair and (lonely := sorted(groups.keys() ^ set(theirs))):
        log.warning(f"{where}: leaving out {', '.join(lonely)}, which only it or only the gold has")
    return shared


def _submitted(task: str, submitted: Submitted, gold: Gold) -> dict[int, Any]:
    file, found = submitted.file, {}
    for pair, rows in _matched(file, submitted.values, gold).items():
        values, whose = submitted.values[pair], f"the gold split{f' of {pair}' * (len(submitted.values) > 1)}"
        first = int(bool(pair) and min(values) > 0 and max(values) == len(rows))
        if first:
            log.warning(f"{file}: segments count from 1 here; the official format counts from 0")
        if max(values, default=0) - first >= len(rows):
            raise InputError(f"{file}: has segment {max(values)}, but {whose} has {len(rows)} sentences")
        for segment, row in enumerate(rows, first):
            # A sentence without words has no line in a file of tags.
            if segment not in values and task not in (*TAG_TASKS, EOS_TAGS):
                raise InputError(f"{file}: has no score for segment {segment - first}, but {whose} has {len(rows)}")
            found[row] = values.get(segment, [])
            gold.segments[row].pair = gold.segments[row].pair or parse_pair(pair)
    return found


def _sentence_task(file: Location, named: Collection[str], gold: Gold) -> str | None:
    labelled = {task for segment in gold.segments if gold.pair in (None, segment.pair) for task in segment.labels}
    if gold.task:
        if gold.task not in labelled:
            raise InputError(f"--task {gold.task}: the gold split has no such labels")
        return gold.task if gold.task not in named else None
    possible = [name for name in SENTENCE_TASKS if name in labelled and name not in named]
    if len(possible) > 1:
        options = " or ".join(f"--task {name}" for name in possible)
        raise InputError(
            f"{file}: the gold split has several sentence labels; say which these scores are with {options}"
        )
    return possible[0] if possible else None


def _from_submission(where: Location, gold: Gold) -> Answers:
    files = read_submission(where, gold.encoding)
    if (unnamed := files.pop(UNNAMED_SCORE, None)) and (task := _sentence_task(unnamed.file, files, gold)):
        files[task] = unnamed
    return {task: _submitted(task, submitted, gold) for task, submitted in files.items()}


def _without_eos(row: Prediction) -> Prediction:
    """Format 1 predictions took the input's own <EOS> for a word."""
    if row.mt_tokens[-1:] != [EOS]:
        return row
    return replace(row, mt_tags=row.mt_tags and row.mt_tags[:-1], gap_tags=row.gap_tags and row.gap_tags[:-1])


def _from_predictions(where: Location, gold: Gold) -> Answers:
    """A row that has an error is absent."""
    predictions, segments = read_predictions(where, gold.encoding), gold.segments
    theirs = rows_by_pair(predictions.pairs)
    if len(predictions.rows) == len(segments) and (len(theirs) == 1 or not segments[0].pair):
        theirs = {"": list(range(len(segments)))}
    scored = {}
    for pair, rows in _matched(where, theirs, gold).items():
        if len(theirs[pair]) != len(rows):
            counts = f"{len(theirs[pair])} rows{f' of {pair}' * (len(theirs) > 1)}"
            raise InputError(f"{where}: has {counts}, but the gold split has {len(rows)} sentences")
        for number, at in zip(theirs[pair], rows, strict=True):
            if not (row := predictions.rows[number]).error:
                texts = ("".join(folded_form(without_eos(mt)).split()).lower() for mt in (row.mt, segments[at].mt))
                if row.mt and len(set(texts)) > 1:
                    raise InputError(
                        f"{where}: the MT of id {number} is not that on the gold split's line {segments[at].line}"
                    )
                scored[at] = _without_eos(row)
                segments[at].pair = segments[at].pair or predictions.pairs[number]
    if errors := sum(bool(row.error) for row in predictions.rows):
        log.warning(f"{where}: leaving out {errors} rows that have an error instead of scores")
    labels = labels_of(list(scored.values()))
    return {task: dict(zip(scored, rows, strict=True)) for task, rows in labels.items() if rows}


def _check_tag_counts(where: Location, predicted: Mapping[str, Sequence[Any]], segments: Sequence[Segment]) -> None:
    for task in predicted.keys() & {*TAG_TASKS, EOS_TAGS}:
        for tags, segment in zip(predicted[task], segments, strict=True):
            side, compared = ("src_tokens", {"source"}) if task == "source" else ("mt_tokens", {"words", EOS_TAGS})
            expected = len(getattr(segment, side)) + (task in ("gaps", EOS_TAGS))
            if tags is not None and len(tags) != expected and compared & segment.labels.keys():
                counts = f"{len(tags)} tags for {task}, but the gold split's line {segment.line} needs {expected}"
                raise InputError(f"{where}: has {counts}")


def _tally(where: Location, answers: Answers, kept: Sequence[int], segments: Sequence[Segment]) -> Tally:
    predicted = {task: [rows.get(at) for at in kept] for task, rows in answers.items()}
    _check_tag_counts(where, predicted, segments)
    true = gold_labels(segments)
    if EOS_TAGS in predicted and "words" in true and "gaps" not in true:
        predicted["words"] = [tags and tags[:-1] for tags in predicted.pop(EOS_TAGS)]
    if not predicted or not (tally := Tally.of(predicted, true, pairs_of(segments))).rows:
        theirs = f"it has {', '.join(predicted) or 'no task'}, and the gold split {', '.join(true) or 'no labels'}"
        raise InputError(f"{where}: nothing to score; {theirs}")
    for side, values in (("gold labels", true), (f"predictions in {where}", predicted)):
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


def _answers(where: Location, gold: Gold) -> Answers:
    """qe-ray writes UTF-8 whatever the gold's encoding is. Only a file from elsewhere can be in that one."""
    read = _from_predictions if where.suffix in SUFFIXES else _from_submission
    try:
        return read(where, replace(gold, encoding=DEFAULT_ENCODING))
    except EncodingError:
        return read(where, gold)


def score_systems(systems: Iterable[Location], gold: Gold) -> Scored:
    read = [(where, _answers(where, gold)) for where in systems]
    answered = set.intersection(*({at for rows in answers.values() for at in rows} for _, answers in read))
    kept = [at for at in sorted(answered) if gold.pair in (None, gold.segments[at].pair)]
    if len({EOS_TAGS in answers for _, answers in read if answers.keys() & {EOS_TAGS, "words"}}) > 1:
        raise InputError("wmt22 word tags include the gaps, so they compare only with other wmt22 word tags")
    segments = [gold.segments[at] for at in kept]
    if not segments:
        raise InputError(f"{read[0][0]}: nothing to score{f' for {gold.pair}' * bool(gold.pair)}")
    tallies = [_tally(where, answers, kept, segments) for where, answers in read]
    for (where, _), tally in zip(read, tallies, strict=True):
        _hint_at_direction(where, tally.scores())
    return Scored(tallies, trivial_floor(gold_labels(segments), pairs_of(segments)))
