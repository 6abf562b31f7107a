"""Writing the submission formats of the WMT quality estimation tasks."""

import io
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from qe_ray.data.segment import interleaved, tag_names
from qe_ray.ensemble.results import labels_of
from qe_ray.errors import InputError
from qe_ray.output.predictions import Predictions
from qe_ray.storage import Location

# The header lines of each format.
FORMATS = {"wmt20": (), "wmt21": ("model_bytes", "parameters"), "wmt22": ("model_bytes", "parameters", "members")}
WORD_FILES = {"words": "predictions_mt.txt", "gaps": "predictions_gaps.txt", "source": "predictions_src.txt"}
SINGLE_FILE, END_TOKEN = "predictions.txt", "<EOS>"
DEFAULT_METHOD = "qe-ray"


def fold_gaps(words: Sequence[bool], gaps: Sequence[bool]) -> list[bool]:
    """WMT22 has no gaps: a BAD one makes the token on its right BAD, the last being <EOS>."""
    return [word or gap for word, gap in zip([*words, False], gaps, strict=True)]


def _files(predictions: Predictions, name: str, method: str) -> dict[str, dict[str, list[str]]]:
    """Lines by folder and file."""
    labels, rows = labels_of(predictions.rows), predictions.rows
    header = [str(predictions.about[key]) for key in FORMATS[name]]

    def table(cells: Iterable[Sequence[Any]]) -> list[str]:
        return header + ["\t".join(map(str, [predictions.about["pair"], method, *row])) for row in cells]

    def per_word(kind: str, sentences: Iterable[Sequence[str]], tags: Iterable[Sequence[bool]]) -> Iterator[list[Any]]:
        for segment, (words, bad) in enumerate(zip(sentences, tags, strict=True)):
            for index, pair in enumerate(zip(words, tag_names(bad), strict=True)):
                yield [kind, segment, index, *pair]

    sentence, word = {}, {}
    if "hter" in labels:
        sentence[SINGLE_FILE] = table((segment, f"{hter:.6f}") for segment, hter in enumerate(labels["hter"]))
    if name == "wmt20":
        if "words" in labels:
            lines = map(interleaved, labels["words"], labels["gaps"])
            word[WORD_FILES["words"]] = [" ".join(tag_names(tags)) for tags in lines]
        if "source" in labels:
            word[WORD_FILES["source"]] = [" ".join(tag_names(tags)) for tags in labels["source"]]
    elif name == "wmt21":
        for task, kind, sentences in (
            ("words", "mt", (row.mt_tokens for row in rows)),
            ("gaps", "gap", (["gap"] * (len(row.mt_tokens) + 1) for row in rows)),
            ("source", "source", (row.src_tokens for row in rows)),
        ):
            if task in labels:
                word[WORD_FILES[task]] = table(per_word(kind, sentences, labels[task]))
    elif "words" in labels:
        folded = map(fold_gaps, labels["words"], labels["gaps"])
        word[SINGLE_FILE] = table(per_word("MT", ([*row.mt_tokens, END_TOKEN] for row in rows), folded))
    return {"sentence": sentence, "word": word}


def write_submission(
    predictions: Predictions, name: str, out: Location, method: str = DEFAULT_METHOD
) -> list[Location]:
    """Returns the zips."""
    if method.split() != [method]:
        raise InputError(f"--method {method!r}: must be one word, since the files are split at white space")
    if not {"pair", *FORMATS[name]} <= predictions.about.keys():
        raise InputError(f"{predictions.file}: its pair and model size are unknown; keep its .meta.json beside it")
    for number, row in enumerate(predictions.rows):
        if row.error:
            raise InputError(
                f"{predictions.file}: id {number} has no scores ({row.error}); a submission needs all rows"
            )
    folders = _files(predictions, name, method)
    if not any(folders.values()):
        raise InputError(f"{predictions.file}: holds no scores that the {name} format takes")
    zips = []
    for folder, files in folders.items():
        # Files left by another format would be taken for part of this submission.
        for stale in {SINGLE_FILE, *WORD_FILES.values()} - files.keys():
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
