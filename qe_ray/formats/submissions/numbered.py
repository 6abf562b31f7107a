"""The submissions of WMT20 to WMT23, whose rows go by pair and segment number."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from qe_ray.errors import InputError
from qe_ray.formats.cells import label_text, tag_names
from qe_ray.formats.predictions import Predictions
from qe_ray.formats.results import Prediction, labels_of
from qe_ray.formats.shared_tasks.common import span_lists
from qe_ray.formats.submissions.common import Entrant, Folders, marks_of, sentence_tasks
from qe_ray.metrics.layouts import fold_gaps, interleaved, rows_by_pair
from qe_ray.tasks import EOS, HTER, SENTENCE_TASKS
from qe_ray.text.words import on_one_line

_FROM_2022 = ("wmt22", "wmt23")
# The header lines of each format.
HEADERS = {"wmt20": (), "wmt21": ("model_bytes", "parameters")} | dict.fromkeys(
    _FROM_2022, ("model_bytes", "parameters", "members")
)
WORD_FILES = {"words": "predictions_mt.txt", "gaps": "predictions_gaps.txt", "source": "predictions_src.txt"}
SINGLE_FILE, METADATA_FILE = "predictions.txt", "metadata.txt"
# The year's main sentence task goes in sentence/, and each other one here.
TASK_FOLDERS = {task: f"sentence-{task}" for task in SENTENCE_TASKS}
FOLDERS = ("sentence", *TASK_FOLDERS.values(), "word", "spans")
FILES = (SINGLE_FILE, METADATA_FILE, *WORD_FILES.values())
_TAB_OR_BREAK = re.compile("[\t-\r\x1c-\x1e\x85\u2028\u2029]")
log = logging.getLogger(__name__)


def _span_cells(row: Prediction) -> list[str]:
    """The organisers' scorer strips the MT, and counts from what is left."""
    indent = len(row.mt) - len(row.mt.lstrip())
    marks = [(max(start - indent, 0), max(end - indent, 0), severity) for start, end, severity in marks_of(row)]
    return [_TAB_OR_BREAK.sub(" ", row.mt.strip()), *span_lists(marks)]


def _files(predictions: Predictions, form: str, method: str, only: str | None) -> Folders:
    labels, rows = labels_of(predictions.rows), predictions.rows
    header = [str(predictions.about[key]) for key in HEADERS[form]]

    def table(kind: list[str], cells: Sequence[Iterable[Sequence[Any]]]) -> list[str]:
        """`cells` has the ends of each sentence's lines. Segments count from 0 within each pair."""
        return header + [
            "\t".join(map(str, [pair, method, *kind, segment, *end]))
            for pair, numbers in rows_by_pair(predictions.pairs).items()
            for segment, number in enumerate(numbers)
            for end in cells[number]
        ]

    def word_table(kind: str, sentences: Iterable[Sequence[str]], tags: Iterable[Sequence[bool]]) -> list[str]:
        def ends(words: Sequence[str], bad: Sequence[bool]) -> Iterator[Sequence[Any]]:
            return zip(range(len(words)), on_one_line(words).split(), tag_names(bad), strict=True)

        return table([kind], list(map(ends, sentences, tags)))

    made, higher_is_better = {}, form in _FROM_2022
    for at, task in enumerate(sentence_tasks(predictions, labels, only, human_first=higher_is_better)):
        # Adding zero keeps a negated 0 from being written with its sign.
        values = [-value + 0.0 for value in labels[task]] if higher_is_better and task == HTER.name else labels[task]
        lines = table([], [[[label_text(SENTENCE_TASKS[task], value)]] for value in values])
        made[TASK_FOLDERS[task] if at else "sentence"] = {SINGLE_FILE: lines}
    if form == "wmt23" and all(row.spans is not None for row in rows):
        made["spans"] = {SINGLE_FILE: table([], [[_span_cells(row)] for row in rows])}
    word, gaps = {}, labels.get("gaps") or [[False] * (len(row.mt_tokens) + 1) for row in rows]
    if form == "wmt20":
        if "words" in labels:
            word[WORD_FILES["words"]] = [" ".join(tag_names(tags)) for tags in map(interleaved, labels["words"], gaps)]
            if "gaps" not in labels:
                log.warning(f"{predictions.file}: has no gap tags, so the wmt20 submission calls every gap OK")
        if "source" in labels:
            word[WORD_FILES["source"]] = [" ".join(tag_names(tags)) for tags in labels["source"]]
    elif form == "wmt21":
        for task, kind, sentences in (
            ("words", "mt", (row.mt_tokens for row in rows)),
            ("gaps", "gap", (["gap"] * (len(row.mt_tokens) + 1) for row in rows)),
            ("source", "source", (row.src_tokens for row in rows)),
        ):
            if task in labels:
                word[WORD_FILES[task]] = word_table(kind, sentences, labels[task])
    elif "words" in labels:
        tokens, folded = [[*row.mt_tokens, EOS] for row in rows], list(map(fold_gaps, labels["words"], gaps))
        for words, tags in zip(tokens, folded, strict=True):
            if words[-2:] == [EOS, EOS]:  # Format 1 predictions took the input's own <EOS> for a word.
                del words[-1], tags[-1]
        word[SINGLE_FILE] = word_table("MT", tokens, folded)
    return made | ({"word": word} if word else {})


def folders(predictions: Predictions, form: str, entrant: Entrant, only_task: str | None) -> Folders:
    if not set(HEADERS[form]) <= predictions.about.keys() or None in predictions.pairs:
        raise InputError(f"{predictions.file}: its pair and model size are unknown; keep its .meta.json beside it")
    for number, row in enumerate(predictions.rows):
        if row.error:
            raise InputError(
                f"{predictions.file}: id {number} has no scores ({row.error}); a submission needs all rows"
            )
    metadata = {METADATA_FILE: entrant.metadata()} if form == "wmt23" else {}
    return {name: files | metadata for name, files in _files(predictions, form, entrant.method, only_task).items()}
