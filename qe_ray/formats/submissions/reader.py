"""Reading a submission, ours or anyone's, in the formats of WMT20 to WMT23: a folder, or one of its files."""

import itertools
from dataclasses import dataclass
from typing import Any, NamedTuple

from qe_ray.errors import CellError, InputError
from qe_ray.formats.cells import TAG_NAMES, parse_label, parse_number, parse_tags
from qe_ray.formats.lines import read_lines
from qe_ray.formats.shared_tasks.common import NO_ERROR, parse_span_lists
from qe_ray.formats.submissions.numbered import FOLDERS, SINGLE_FILE, TASK_FOLDERS, WORD_FILES
from qe_ray.metrics.spans import Mark
from qe_ray.storage import Location
from qe_ray.tasks import EOS_TAGS, SENTENCE_TASKS
from qe_ray.text.languages import parse_pair

# A file of sentence scores does not say what they estimate.
UNNAMED_SCORE = "sentence scores"
SPANS = "spans"
_SCORES, _WORDS, _SPANS = "SEGMENT SCORE", "TYPE SEGMENT INDEX WORD TAG", "SEGMENT MT STARTS ENDS SEVERITIES"
_SEVERITY_NAMES = {NO_ERROR, "minor", "major", "critical"}
_TASK_OF_CLASS = {name: task for task in SENTENCE_TASKS.values() for name in task.classes}
_TASK_OF_TYPE = {"gap": "gaps", "gaps": "gaps", "source": "source", "src": "source"}
_TASK_OF_FILE = {name: task for task, name in WORD_FILES.items()}


class MarkedText(NamedTuple):
    """Spans, with the text that their offsets count in."""

    text: str
    marks: list[Mark]


@dataclass(frozen=True)
class Submitted:
    """What one file says about one task: by pair and segment, a score, a list of tags or a `MarkedText`."""

    file: Location
    # WMT20's lines of tags name no pair, and go under the empty name.
    values: dict[str, dict[int, Any]]


def _cells(line: str) -> list[str]:
    return [cell.strip() for cell in line.strip().split("\t" if "\t" in line else None)]


def _value(cells: list[str], layout: str) -> Any:
    if layout == _WORDS:
        return parse_tags("", cells[-1:])[0]
    if layout == _SPANS:
        return MarkedText(cells[3], parse_span_lists(*cells[4:]))
    task = _TASK_OF_CLASS.get(cells[-1].upper())
    return parse_label(task, cells[-1]) if task else parse_number("", cells[-1])


def _table(file: Location, lines: list[tuple[int, str]], layout: str) -> Submitted:
    found: dict[tuple[str, int, int], Any] = {}
    for number, line in lines:
        cells = _cells(line)
        place = cells[3:5] if layout == _WORDS else [*cells[2:3], "0"]
        if len(cells) != 2 + len(layout.split()) or not all(map(str.isdecimal, place)):
            raise InputError(f"{file}, line {number}: expected PAIR METHOD {layout}, separated by tabs")
        if (key := (cells[0], int(place[0]), int(place[1]))) in found:
            raise InputError(f"{file}, line {number}: repeats an earlier row of segment {key[1]}")
        try:
            found[key] = _value(cells, layout)
        except CellError as error:
            raise InputError(f"{file}, line {number}: {error}") from error
    values: dict[str, dict[int, Any]] = {}
    for (written, segment), entries in itertools.groupby(sorted(found.items()), lambda entry: entry[0][:2]):
        row = [value for _, value in entries]
        values.setdefault(parse_pair(written) or written, {})[segment] = row if layout == _WORDS else row[0]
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
    if _SEVERITY_NAMES & set(first[-1].lower().split()):
        return {SPANS: _table(file, body, _SPANS)}
    if named or first[-1].upper() in TAG_NAMES:
        table = _table(file, body, _WORDS)
        # Since WMT22 there is one file of tags, and it ends each sentence with a tag for <EOS>.
        folded = file.name == SINGLE_FILE or any("\t<EOS>\t" in line for _, line in body)
        return {named or _TASK_OF_TYPE.get(first[2].lower(), EOS_TAGS if folded else "words"): table}
    by_folder = {folder: task for task, folder in TASK_FOLDERS.items()}.get(file.parent.name)
    by_class = _TASK_OF_CLASS.get(first[-1].upper())
    return {by_class.name if by_class else by_folder or UNNAMED_SCORE: _table(file, body, _SCORES)}


def read_submission(where: Location, encoding: str) -> dict[str, Submitted]:
    if not where.is_dir():
        return read_submission_file(where, encoding)
    labels: dict[str, Submitted] = {}
    places = (where, *(where / name for name in FOLDERS))
    for place, name in itertools.product(places, (SINGLE_FILE, *WORD_FILES.values())):
        if (place / name).is_file():
            found = read_submission_file(place / name, encoding)
            for task in found.keys() & labels.keys():
                raise InputError(f"{place / name}: another file of this submission also gives {task}; keep one")
            labels |= found
    if not labels:
        raise InputError(f"{where}: not a submission; it has no {SINGLE_FILE} or predictions_mt.txt, here or in word/")
    return labels
