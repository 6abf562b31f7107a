"""Pairing the rows of predictions, or of a submission, with the gold's."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from qe_ray.data.segment import Segment, pairs_of, without_eos
from qe_ray.errors import InputError
from qe_ray.formats.lines import DEFAULT_ENCODING, EncodingError
from qe_ray.formats.predictions import SUFFIXES, read_predictions
from qe_ray.formats.results import Prediction, labels_of
from qe_ray.formats.shared_tasks import wmt25, wmt26
from qe_ray.formats.submissions.common import marks_of
from qe_ray.formats.submissions.keyed_reader import Keyed, read_keyed_submission
from qe_ray.formats.submissions.reader import SPANS, UNNAMED_SCORE, MarkedText, Submitted, read_submission
from qe_ray.metrics.layouts import rows_by_pair
from qe_ray.storage import Location
from qe_ray.tasks import EOS, EOS_TAGS, HTER, SENTENCE_TASKS, TAG_TASKS
from qe_ray.text.languages import parse_pair
from qe_ray.text.words import folded_form

RISK = "risk"
# Per task, the values by the number of their gold sentence.
Answers = dict[str, dict[int, Any]]
log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Gold:
    # Those without a pair take the one that a system gives them.
    segments: Sequence[Segment]
    encoding: str
    # Each segment's table row, which has the keys of WMT25 and WMT26.
    rows: Sequence[Mapping[str, Any]] = ()
    # The only pair to score, and the task that a file of sentence scores is for.
    pair: str | None = None
    task: str | None = None


def _matched(where: Location, theirs: Collection[str], gold: Gold, has_text: bool = True) -> dict[str, list[int]]:
    """For each of a system's pairs that is scored, its gold sentences. Without text, only the pair can be checked."""
    groups = rows_by_pair(pairs_of(gold.segments))
    if set(theirs) == {""} or (len(theirs) == len(groups) == 1):
        (only,) = theirs
        if only and "" not in groups and only not in groups:
            if not has_text:
                raise InputError(f"{where}: is for {only}, but the gold split is {next(iter(groups))}")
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
    for pair, rows in _matched(file, submitted.values, gold, has_text=False).items():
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
    answers = {task: _submitted(task, submitted, gold) for task, submitted in files.items()}
    if HTER.name in answers and max(answers[HTER.name].values()) <= 0:
        # From WMT22 on, higher is better, so HTER is submitted negated.
        answers[HTER.name] = {at: -value for at, value in answers[HTER.name].items()}
    return answers


def _keyed(submitted: Keyed, gold: Gold) -> dict[int, Any]:
    """A pair is answered whole or not at all. The gold may cover only some of what was submitted."""
    file, columns = submitted.file, submitted.columns
    if not gold.rows or any(name not in row for row in gold.rows for name in columns):
        raise InputError(f"{file}: its rows go by {', '.join(columns)}, so the gold needs those columns")
    keys = [tuple(str(row[name]).strip() for name in columns) for row in gold.rows]
    found = {at: submitted.values[key] for at, key in enumerate(keys) if key in submitted.values}
    if not found:
        raise InputError(f"{file}: has none of the gold's rows, such as {' '.join(keys[0])}")
    for pair, rows in rows_by_pair(pairs_of(gold.segments)).items():
        if not (missing := [at for at in rows if at not in found]) or gold.pair not in (None, pair):
            continue
        if len(missing) < len(rows):
            raise InputError(f"{file}: lacks {len(missing):,} of the gold's rows, such as {' '.join(keys[missing[0]])}")
        log.warning(f"{file}: leaving out {pair}, which only the gold has")
    return found


def _from_keyed(files: Mapping[str, Keyed], gold: Gold) -> Answers:
    answers = {task: _keyed(submitted, gold) for task, submitted in files.items()}
    for at, marks in answers.get(SPANS, {}).items():
        written = gold.rows[at].get(wmt25.WRITTEN_MT) if files[SPANS].columns != wmt26.KEYS else None
        answers[SPANS][at] = MarkedText(gold.segments[at].mt, wmt25.marks_unescaped(marks, written or ""))
    scores = answers.pop(UNNAMED_SCORE, None)
    if scores and (task := _sentence_task(files[UNNAMED_SCORE].file, files, gold)):
        # ESA runs from 0 to 100, and higher is better.
        alike = SENTENCE_TASKS[task].higher_is_better
        answers[task] = {at: value if alike else 1 - value / 100 for at, value in scores.items()}
    return answers


def letters(mt: str) -> str:
    """What two copies of a translation share, however each was tokenised."""
    return "".join(folded_form(without_eos(mt)).split()).lower()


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
                if row.mt and letters(row.mt) != letters(segments[at].mt):
                    raise InputError(
                        f"{where}: the MT of id {number} is not that on the gold split's line {segments[at].line}"
                    )
                scored[at] = _without_eos(row)
                segments[at].pair = segments[at].pair or predictions.pairs[number]
    if errors := sum(bool(row.error) for row in predictions.rows):
        log.warning(f"{where}: leaving out {errors} rows that have an error instead of scores")
    labels, answered = labels_of(list(scored.values())), scored.values()
    if all(row.spans is not None for row in answered):
        labels[SPANS] = [MarkedText(row.mt or segments[at].mt, marks_of(row)) for at, row in scored.items()]
    # Where the file has no risk, it would have been the HTER.
    if None not in (risks := [row.hter if row.risk is None else row.risk for row in answered]):
        labels[RISK] = risks
    return {task: dict(zip(scored, rows, strict=True)) for task, rows in labels.items() if rows}


def _read(where: Location, gold: Gold) -> Answers:
    if keyed := read_keyed_submission(where, gold.encoding):
        return _from_keyed(keyed, gold)
    return _from_predictions(where, gold) if where.suffix in SUFFIXES else _from_submission(where, gold)


def read_answers(where: Location, gold: Gold) -> Answers:
    """qe-ray writes UTF-8 whatever the gold's encoding is. Only a file from elsewhere can be in that one."""
    try:
        return _read(where, replace(gold, encoding=DEFAULT_ENCODING))
    except EncodingError:
        return _read(where, gold)
