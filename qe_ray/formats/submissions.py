"""Writing the submission formats of the WMT quality estimation tasks."""

import io
import logging
import zipfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from qe_ray.errors import InputError
from qe_ray.formats.cells import label_text, tag_names
from qe_ray.formats.predictions import Predictions
from qe_ray.formats.results import labels_of
from qe_ray.metrics.layouts import fold_gaps, interleaved, rows_by_pair
from qe_ray.storage import Location
from qe_ray.tasks import EOS, HTER, SENTENCE_TASKS
from qe_ray.text.words import on_one_line

# The header lines of each format.
FORMATS = {"wmt20": (), "wmt21": ("model_bytes", "parameters")} | dict.fromkeys(
    ["wmt22", "wmt23"], ("model_bytes", "parameters", "members")
)
WORD_FILES = {"words": "predictions_mt.txt", "gaps": "predictions_gaps.txt", "source": "predictions_src.txt"}
SINGLE_FILE, METADATA_FILE = "predictions.txt", "metadata.txt"
# The year's main sentence task goes in sentence/, and each other one here.
TASK_FOLDERS = {task: f"sentence-{task}" for task in SENTENCE_TASKS}
log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Entrant:
    method: str = "qe-ray"
    team: str | None = None
    description: str | None = None

    def metadata(self) -> list[str]:
        lines = (self.team or self.method, self.description or "An ensemble of adapters, made with qe-ray")
        return [" ".join(line.split()) for line in lines]


def _sentence_folders(predictions: Predictions, tasks: Collection[str], form: str, only: str | None) -> dict[str, str]:
    present = [task for task in SENTENCE_TASKS if task in tasks]
    if only and only not in present:
        raise InputError(f"--task {only}: {predictions.file} has {' and '.join(present) or 'no sentence scores'}")
    if "members" in FORMATS[form]:
        # From 2022 on, the sentence tasks are the human scores.
        present.sort(key=lambda task: (not SENTENCE_TASKS[task].higher_is_better, task != HTER.name))
    return {TASK_FOLDERS[task] if at else "sentence": task for at, task in enumerate([only] if only else present)}


def _files(predictions: Predictions, form: str, method: str, only: str | None) -> dict[str, dict[str, list[str]]]:
    """Lines by folder and file."""
    labels, rows = labels_of(predictions.rows), predictions.rows
    header = [str(predictions.about[key]) for key in FORMATS[form]]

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

    folders = {
        folder: {SINGLE_FILE: table([], [[[label_text(SENTENCE_TASKS[task], value)]] for value in labels[task]])}
        for folder, task in _sentence_folders(predictions, labels, form, only).items()
    }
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
    return folders | ({"word": word} if word else {})


def write_submission(
    predictions: Predictions, form: str, out: Location, entrant: Entrant, only_task: str | None = None
) -> list[Location]:
    """Returns the zips."""
    if entrant.method.split() != [entrant.method]:
        raise InputError(f"--method {entrant.method!r}: must be one word, since the files are split at white space")
    if not set(FORMATS[form]) <= predictions.about.keys() or None in predictions.pairs:
        raise InputError(f"{predictions.file}: its pair and model size are unknown; keep its .meta.json beside it")
    for number, row in enumerate(predictions.rows):
        if row.error:
            raise InputError(
                f"{predictions.file}: id {number} has no scores ({row.error}); a submission needs all rows"
            )
    if not (folders := _files(predictions, form, entrant.method, only_task)):
        raise InputError(f"{predictions.file}: holds no scores that the {form} format takes")
    zips = []
    for folder in ("sentence", *TASK_FOLDERS.values(), "word"):
        files = folders.get(folder, {})
        if files and form == "wmt23":
            files[METADATA_FILE] = entrant.metadata()
        # Files left by another format would be taken for part of this submission.
        for stale in {SINGLE_FILE, METADATA_FILE, *WORD_FILES.values()} & set((out / folder).names()) - files.keys():
            (out / folder / stale).delete()
        if not files:
            (out / f"{folder}.zip").delete()
            continue
        archive = io.BytesIO()
        with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as zipped:
            for file, lines in files.items():
                content = "".join(line + "\n" for line in lines).encode()
                (out / folder / file).write_bytes(content)
                zipped.writestr(file, content)
        zips.append(out / f"{folder}.zip")
        zips[-1].write_bytes(archive.getvalue())
    return zips
