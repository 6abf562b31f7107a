"""Pairing predictions or submissions with gold labels."""

import logging
from collections.abc import Sequence
from typing import Any

from qe_ray.data.segment import Segment, gold_labels
from qe_ray.ensemble.results import labels_of
from qe_ray.errors import InputError
from qe_ray.metrics.scores import Tally, constant_tasks
from qe_ray.output.predictions import read_predictions
from qe_ray.output.submission_reader import FOLDED, read_submission
from qe_ray.output.submissions import fold_gaps
from qe_ray.storage import Location

log = logging.getLogger(__name__)


def _read(where: Location, gold: Sequence[Segment], encoding: str) -> dict[str, dict[int, Any]]:
    """Per task, the values by sentence number. A row that has an error is absent."""
    if where.is_dir():
        labels = read_submission(where, len(gold), encoding)
        for rows in labels.values():
            if len(rows) != len(gold):
                raise InputError(f"{where}: covers {len(rows)} sentences, but the gold split has {len(gold)}")
        return {task: dict(enumerate(rows)) for task, rows in labels.items()}
    predictions = read_predictions(where, encoding).rows
    if len(predictions) != len(gold):
        raise InputError(f"{where}: has {len(predictions)} rows, but the gold split has {len(gold)} sentences")
    scored = {number: row for number, row in enumerate(predictions) if not row.error}
    for number, row in scored.items():
        if row.mt and "".join(row.mt.split()).lower() != "".join(gold[number].mt.split()).lower():
            raise InputError(f"{where}: the MT of id {number} is not that on the gold split's line {gold[number].line}")
    return {task: dict(zip(scored, rows, strict=True)) for task, rows in labels_of(list(scored.values())).items()}


def tallies(systems: Sequence[Location], segments: Sequence[Segment], encoding: str) -> tuple[list[Tally], list[int]]:
    """A tally a system, over the sentences that all of them scored; and those sentences' numbers."""
    gold = gold_labels(segments)
    if "words" in gold:
        gold[FOLDED] = list(map(fold_gaps, gold["words"], gold["gaps"]))
    read = [_read(where, segments, encoding) for where in systems]
    kept = [at for at in range(len(segments)) if all(at in rows for labels in read for rows in labels.values())]
    if len(kept) < len(segments):
        log.warning(f"Leaving out {len(segments) - len(kept)} rows that have an error instead of scores")
    if len({FOLDED in labels for labels in read if labels.keys() & {FOLDED, "words"}}) > 1:
        raise InputError("wmt22 word tags include the gaps, so they compare only with other wmt22 word tags")
    results = []
    for where, labels in zip(systems, read, strict=True):
        tasks = labels.keys() & gold.keys()
        if not tasks or not kept:
            raise InputError(f"{where}: nothing to score; the gold split has labels for {', '.join(gold) or 'no task'}")
        for task, at in ((task, at) for task in tasks - {"hter"} for at in kept):
            if len(labels[task][at]) != len(gold[task][at]):
                counts = f"{len(labels[task][at])} tags for {task}, but the gold split has {len(gold[task][at])}"
                raise InputError(f"{where}: segment {at} has {counts} on line {segments[at].line}")
        predicted, true = (
            {"words" if task == FOLDED else task: [side[task][at] for at in kept] for task in tasks}
            for side in (labels, gold)
        )
        for side, values in (("gold labels", true), (f"predictions in {where}", predicted)):
            if constant := constant_tasks(values):
                log.warning(f"The {side} are constant for {', '.join(constant)}: MCC counts as 0, Pearson is undefined")
        results.append(Tally.of(predicted, true))
    return results, kept
