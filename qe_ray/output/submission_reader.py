"""Reading a submission folder, ours or anyone's, in any of the three formats."""

import itertools
import logging
from typing import Any

from qe_ray.data.lines import read_lines
from qe_ray.data.segment import CellError, parse_number, parse_tags
from qe_ray.errors import InputError
from qe_ray.output.submissions import SINGLE_FILE, WORD_FILES
from qe_ray.storage import Location

# WMT22's one sequence of word tags, with gaps folded in.
FOLDED = "folded"
_SCORE_CELLS, _WORD_CELLS = 4, 7
log = logging.getLogger(__name__)


def _parse(file: Location, lines: list[tuple[int, str]], width: int) -> dict[tuple[int, int], Any]:
    """Values by segment and index."""
    values: dict[tuple[int, int], Any] = {}
    for number, line in lines:
        cells = [cell.strip() for cell in line.strip().split("\t" if "\t" in line else None)]
        place = cells[3:5] if width == _WORD_CELLS else [*cells[2:3], "0"]
        if len(cells) != width or not all(map(str.isdecimal, place)):
            form = "TYPE SEGMENT INDEX WORD TAG" if width == _WORD_CELLS else "SEGMENT SCORE"
            raise InputError(f"{file}, line {number}: expected PAIR METHOD {form}, separated by tabs")
        if (key := (int(place[0]), int(place[1]))) in values:
            raise InputError(f"{file}, line {number}: repeats an earlier row of segment {key[0]}")
        try:
            values[key] = parse_tags("", [cells[-1]])[0] if width == _WORD_CELLS else parse_number("", cells[-1])
        except CellError as error:
            raise InputError(f"{file}, line {number}: {error}") from error
    return values


def _by_segment(file: Location, values: dict[tuple[int, int], Any], sentences: int) -> list[list[Any]]:
    lowest, highest = min(values)[0], max(values)[0]
    first = int(lowest > 0 and highest == sentences)
    if first:
        log.warning(f"{file}: segments count from 1 here; the official format counts from 0")
    if highest - first >= sentences:
        raise InputError(f"{file}: has segment {highest}, but the gold split has {sentences} sentences")
    rows: list[list[Any]] = [[] for _ in range(sentences)]
    for (segment, _), value in sorted(values.items()):
        rows[segment - first].append(value)
    return rows


def _tag_lines(file: Location, lines: list[str], sentences: int) -> list[list[bool]]:
    rows = []
    for number, line in enumerate(lines, 1):
        try:
            rows.append(parse_tags("", line))
        except CellError as error:
            raise InputError(f"{file}, line {number}: {error}") from error
    return rows if any(rows[sentences:]) else rows[:sentences]


def _read_file(file: Location, sentences: int, encoding: str) -> dict[str, list[Any]]:
    lines = list(read_lines(file, encoding))
    filled = ((number, line) for number, line in enumerate(lines, 1) if line.strip())
    body = list(itertools.dropwhile(lambda entry: entry[1].strip().isdecimal(), filled))
    if not body:
        raise InputError(f"{file}: holds no predictions")
    first = body[0][1].split()
    task = next((task for task, name in WORD_FILES.items() if name == file.name), FOLDED)
    if task != FOLDED and first[0].upper() in ("OK", "BAD"):
        rows = _tag_lines(file, lines, sentences)
        return {task: rows} if task != "words" else {"words": [r[1::2] for r in rows], "gaps": [r[::2] for r in rows]}
    if task != FOLDED or first[-1].upper() in ("OK", "BAD"):
        return {task: _by_segment(file, _parse(file, body, _WORD_CELLS), sentences)}
    scores = _by_segment(file, _parse(file, body, _SCORE_CELLS), sentences)
    if [] in scores:
        raise InputError(f"{file}: has no score for segment {scores.index([])} of the gold split's {sentences}")
    return {"hter": [score for (score,) in scores]}


def read_submission(folder: Location, sentences: int, encoding: str) -> dict[str, list[Any]]:
    labels: dict[str, list[Any]] = {}
    for place, name in itertools.product(
        (folder, folder / "sentence", folder / "word"), (SINGLE_FILE, *WORD_FILES.values())
    ):
        if (place / name).is_file():
            found = _read_file(place / name, sentences, encoding)
            for task in found.keys() & labels.keys():
                raise InputError(f"{place / name}: another file of this submission also gives {task}; keep one")
            labels |= found
    if not labels:
        raise InputError(f"{folder}: not a submission; it has no {SINGLE_FILE} or predictions_mt.txt, here or in word/")
    return labels
