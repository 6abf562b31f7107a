"""The submissions of WMT25 and WMT26, whose rows go by the keys of their input."""

import csv
import io
import logging
import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from qe_ray.errors import InputError
from qe_ray.formats.carried import as_json
from qe_ray.formats.columns import plain_name
from qe_ray.formats.predictions import Predictions
from qe_ray.formats.results import Prediction, labels_of
from qe_ray.formats.shared_tasks import wmt25, wmt26
from qe_ray.formats.shared_tasks.common import MISSING, plain_table, span_lists
from qe_ray.formats.submissions.common import ASSUMED_SEVERITY, Entrant, Folders, marks_of, sentence_tasks
from qe_ray.formats.submissions.model_card import CARD_FILE, model_card
from qe_ray.formats.writing import FORMULA
from qe_ray.tasks import SENTENCE_TASKS

# The columns that the predictions must have carried through.
KEYS = {"wmt25": (*wmt25.KEYS, wmt25.WRITTEN_MT), "wmt26": wmt26.KEYS}
SEGMENTS_FILE, SYSTEMS_FILE, SPANS_FILE = "segments.tsv", "systems.tsv", "predictions.tsv"
WMT26_FILES = {"task1": "predictions.jsonl", "task2": "predictions.jsonl", "task3": "prediction.jsonl"}
FOLDERS = tuple(WMT26_FILES)
FILES = (SEGMENTS_FILE, SYSTEMS_FILE, SPANS_FILE, CARD_FILE, *WMT26_FILES.values())
ERROR_FREE_SCORE = 85
# z-scores and MQM's penalties average around or below 0, and scores out of 100 far above this.
_LEAST_MEAN_OUT_OF_100 = 10
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class _Row:
    keys: dict[str, str]
    prediction: Prediction
    # None from a model without a sentence score.
    esa: float | None


def has_keys(predictions: Predictions, form: str) -> bool:
    return set(KEYS[form]) <= set(map(plain_name, plain_table(predictions.file, "utf-8", KEYS[form]).header))


def _keys(predictions: Predictions, form: str) -> list[dict[str, str]]:
    def text(value: Any) -> str:
        cell = "" if value is None else str(value)
        guarded = predictions.file.suffix == ".csv" and cell.startswith("'") and FORMULA.match(cell)
        return cell[1:] if guarded else cell

    rows = plain_table(predictions.file, "utf-8", KEYS[form]).rows()
    named = ({plain_name(name): value for name, value in row.items()} for _, row in rows)
    return [{name: text(row.get(name)) for name in KEYS[form]} for row in named]


def esa_scores(task: str, values: Sequence[float]) -> list[float]:
    """From 0 to 100, where higher is better, in the order of the model's own scores."""
    scores = np.array(values, np.float64)
    if not SENTENCE_TASKS[task].higher_is_better:
        scores = 100 * (1 - scores)
    elif scores.mean() < _LEAST_MEAN_OUT_OF_100:
        spread = np.ptp(scores)
        scores = 100 * (scores - scores.min()) / spread if spread else np.full_like(scores, 50)
    return [round(score, 4) for score in scores.clip(0, 100).tolist()]


def _rows(predictions: Predictions, form: str, only_task: str | None) -> list[_Row]:
    """Real test sets hold runaway translations, which are too long to score and must be submitted all the same."""
    scored = [row for row in predictions.rows if not row.error]
    if not scored:
        raise InputError(f"{predictions.file}: no row has scores")
    if unscored := len(predictions.rows) - len(scored):
        log.warning(f"{predictions.file}: {unscored:,} rows have an error instead of scores; they get 0, and no spans")
    labels = labels_of(scored)
    scores: list[float | None] = [None] * len(predictions.rows)
    if tasks := sentence_tasks(predictions, labels, only_task, human_first=True):
        esa = iter(esa_scores(tasks[0], labels[tasks[0]]))
        scores = [0.0 if row.error else next(esa) for row in predictions.rows]
    return list(map(_Row, _keys(predictions, form), predictions.rows, scores))


def _has_spans(rows: Sequence[_Row]) -> bool:
    return any(row.prediction.spans is not None for row in rows)


def _tsv(header: Sequence[str], rows: Iterable[Sequence[object]]) -> list[str]:
    text = io.StringIO()
    csv.writer(text, delimiter="\t", lineterminator="\n").writerows([header, *rows])
    return text.getvalue().removesuffix("\n").split("\n")


def _wmt25_spans(row: _Row) -> list[str]:
    marks: list[Sequence[object]] = [*wmt25.marks_as_written(marks_of(row.prediction), row.keys[wmt25.WRITTEN_MT])]
    if row.prediction.omissions:
        marks.append((MISSING, MISSING, ASSUMED_SEVERITY))
    return span_lists(marks)


def _wmt25(rows: Sequence[_Row]) -> Folders:
    def keys(given: Mapping[str, str]) -> tuple[str, ...]:
        return tuple(given[name] for name in wmt25.KEYS)

    made, by_system = {}, defaultdict(list)
    for row in rows:
        if row.esa is not None:
            by_system[keys(row.keys | dict.fromkeys(["doc_id", "segment_id", "domain_name"], "all"))].append(row.esa)
    if by_system:
        header = [*wmt25.KEYS, wmt25.SCORE]
        means = ((*system, f"{statistics.fmean(scores):.4f}") for system, scores in by_system.items())
        segments = ((*keys(row.keys), f"{row.esa:.4f}") for row in rows)
        made["task1"] = {SEGMENTS_FILE: _tsv(header, segments), SYSTEMS_FILE: _tsv(header, means)}
    if _has_spans(rows):
        spans = ((*keys(row.keys), *_wmt25_spans(row)) for row in rows)
        made["task2"] = {SPANS_FILE: _tsv([*wmt25.KEYS, *wmt25.SPAN_COLUMNS], spans)}
    return made


def _wmt26_spans(row: _Row) -> dict[str, Any]:
    omission = ASSUMED_SEVERITY if row.prediction.omissions or not row.prediction.mt.strip() else None
    errors = [mark._asdict() for mark in marks_of(row.prediction)]
    return {"errors": errors, "omission": omission, "instruction_fault": None}


def _is_error_free(row: _Row) -> bool:
    found = row.prediction
    faulty = found.error or found.spans or found.omissions or not found.mt.strip()
    return not faulty and (row.esa is None or row.esa >= ERROR_FREE_SCORE)


def _wmt26(rows: Sequence[_Row], card: list[str]) -> Folders:
    answers: dict[str, list[Any]] = {}
    if _has_spans(rows):
        answers["task1"] = list(map(_wmt26_spans, rows))
    if rows[0].esa is not None:
        answers["task2"] = [row.esa for row in rows]
    if answers:
        answers["task3"] = list(map(_is_error_free, rows))
    made = {}
    for task, values in answers.items():
        items: dict[str, dict[str, Any]] = defaultdict(dict)
        for row, value in zip(rows, values, strict=True):
            items[row.keys["item_id"]][row.keys["system"]] = value
        lines = [as_json({"item_id": item, f"{task}_pred": by_system}) for item, by_system in items.items()]
        made[task] = {WMT26_FILES[task]: lines, CARD_FILE: card}
    return made


def folders(predictions: Predictions, form: str, entrant: Entrant, only_task: str | None) -> Folders:
    if not has_keys(predictions, form):
        raise InputError(
            f"{predictions.file}: a {form} submission needs the columns {', '.join(KEYS[form])}; "
            f"run predict on {form.upper()}'s own input file, which carries them through"
        )
    rows = _rows(predictions, form, only_task)
    return _wmt25(rows) if form == "wmt25" else _wmt26(rows, model_card(entrant, predictions.about))
