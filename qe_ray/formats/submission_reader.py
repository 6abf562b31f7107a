"""Reading a submission, ours or anyone's, in any year's format: a folder, or one of its files."""

import itertools
from dataclasses import dataclass
from typing import Any

from qe_ray.errors import CellError, InputError
from qe_ray.formats.cells import TAG_NAMES, parse_label, parse_number, parse_tags
from qe_ray.formats.lines import read_lines
from qe_ray.formats.submissions import SINGLE_FILE, TASK_FOLDERS, WORD_FILES
from qe_ray.storage import Location
from qe_ray.tasks import EOS_TAGS, SENTENCE_TASKS
from qe_ray.text.languages import parse_pair

# A file of sentence scores does not say what they estimate.
UNNAMED_SCORE = "sentence scores"
_SCORE_CELLS, _WORD_CELLS = 4, 7
_TASK_OF_CLASS = {name: task for task in SENTENCE_TASKS.values() for name in task.classes}
_TASK_OF_TYPE = {"gap": "gaps", "gaps": "gaps", "source": "source", "src": "source"}
_TASK_OF_FILE = {name: task for task, name in WORD_FILES.items()}


@dataclass(frozen=True)
class Submitted:
    """What one file says about one task: by pair and segment, a score or a list of tags."""

    file: Location
    # WMT20's lines of tags name no pair, and go under the empty name.
    values: dict[str, dict[int, Any]]


def _cells(line: str) -> list[str]:
    return [cell.strip() for cell in line.strip().split("\t" if "\t" in line else None)]


def _value(cell: str, width: int) -> Any:
    if width == _WORD_CELLS:
        return parse_tags("", [cell])[0]
    task = _TASK_OF_CLASS.get(cell.upper())
    return parse_label(task, cell) if task else parse_number("", cell)


def _table(file: Location, lines: list[tuple[int, str]], width: int) -> Submitted:
    found: dict[tuple[str, int, int], Any] = {}
    for number, line in lines:
        cells = _cells(line)
        place = cells[3:5] if width == _WORD_CELLS else [*cells[2:3], "0"]
        if len(cells) != width or not all(map(str.isdecimal, place)):
            form = "TYPE SEGMENT INDEX WORD TAG" if width == _WORD_CELLS else "SEGMENT SCORE"
            raise InputError(f"{file}, line {number}: expected PAIR METHOD {form}, separated by tabs")
        if (key := (cells[0], int(place[0]), int(place[1]))) in found:
            raise InputError(f"{file}, line {number}: repeats an earlier row of segment {key[1]}")
        try:
            found[key] = _value(cells[-1], width)
        except CellError as error:
            raise InputError(f"{file}, line {number}: {error}") from error
    values: dict[str, dict[int, Any]] = {}
    for (written, segment), entries in itertools.groupby(sorted(found.items()), lambda entry: entry[0][:2]):
        row = [value for _, value in entries]
        values.setdefault(parse_pair(written) or written, {})[segment] = row if width == _WORD_CELLS else row[0]
    return Submitted(file, values)


def _tag_lines(file: Location, lines: list[str], task: str) -> dict[str, Submitted]:
    rows = {}
    for at, line in enumerate(lines):
        try:
            rows[at] = parse_tags("", line)
        except CellError as error:
            raise InputError(f"{file}, line {at + 1}: {error}") from error
    parts = {"words": slice(1, None, 2), "gaps": slice(0, None, 2)} if task == "words" else {task: slice(None)}
    return {
        name: Submitted(file, {"": {at: tags[part] for at, tags in rows.items() if tags}})
        for name, part in parts.items()
    }


def read_submission_file(file: Location, encoding: str) -> dict[str, Submitted]:
    lines = list(read_lines(file, encoding))
    filled = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    # The header's sizes are numbers, written in any way.
    body = list(
        itertools.dropwhile(lambda entry: entry[1].strip()[0].isdecimal() and len(entry[1].split()) < 3, filled)
    )
    if not body:
        raise InputError(f"{file}: holds no predictions")
    first, named = _cells(body[0][1]), _TASK_OF_FILE.get(file.name)
    if first[0].upper() in TAG_NAMES:
        return _tag_lines(file, lines, named or "words")
    if named or first[-1].upper() in TAG_NAMES:
        table = _table(file, body, _WORD_CELLS)
        # Since WMT22 there is one file of tags, and it ends each sentence with a tag for <EOS>.
        folded = file.name == SINGLE_FILE or any("\t<EOS>\t" in line for _, line in body)
        return {named or _TASK_OF_TYPE.get(first[2].lower(), EOS_TAGS if folded else "words"): table}
    by_folder = {folder: task for task, folder in TASK_FOLDERS.items()}.get(file.parent.name)
    by_class = _TASK_OF_CLASS.get(first[-1].upper())
    return {by_class.name if by_class else by_folder or UNNAMED_SCORE: _table(file, body, _SCORE_CELLS)}


def read_submission(where: Location, encoding: str) -> dict[str, Submitted]:
    if not where.is_dir():
        return read_submission_file(where, encoding)
    labels: dict[str, Submitted] = {}
    places = (where, *(where / name for name in ("sentence", *TASK_FOLDERS.values(), "word")))
    for place, name in itertools.product(places, (SINGLE_FILE, *WORD_FILES.values())):
        if (place / name).is_file():
            found = read_submission_file(place / name, encoding)
            for task in found.keys() & labels.keys():
                raise InputError(f"{place / name}: another file of this submission also gives {task}; keep one")
            labels |= found
    if not labels:
        raise InputError(f"{where}: not a submission; it has no {SINGLE_FILE} or predictions_mt.txt, here or in word/")
    return labels
