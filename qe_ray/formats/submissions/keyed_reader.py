"""Reading a submission of WMT25 or WMT26, ours or anyone's: a folder, or one of its files."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from qe_ray.errors import CellError, InputError
from qe_ray.formats.cells import parse_number
from qe_ray.formats.columns import plain_name
from qe_ray.formats.lines import read_lines
from qe_ray.formats.shared_tasks import first_keys, wmt25, wmt26
from qe_ray.formats.shared_tasks.common import parse_marks, parse_span_lists, plain_table
from qe_ray.formats.submissions import numbered
from qe_ray.formats.submissions.keyed import FOLDERS, SEGMENTS_FILE, SPANS_FILE, WMT26_FILES
from qe_ray.formats.submissions.reader import SPANS, UNNAMED_SCORE
from qe_ray.formats.tables import TITLE_LINES
from qe_ray.storage import Location

ERROR_FREE = "error-free"
_WMT26_TASKS = {"task1_pred": SPANS, "task2_pred": UNNAMED_SCORE, "task3_pred": ERROR_FREE}
# The others describe a row, and tools write their blanks in different ways.
_WMT25_KEYS = tuple(name for name in wmt25.KEYS if name not in ("domain_name", "method"))
# A task, a row's key, and its answer.
_Answer = tuple[str, tuple[str, ...], Any]


@dataclass(frozen=True)
class Keyed:
    """What one file says about one task."""

    file: Location
    # The names of a key's parts, which are columns of the gold too.
    columns: tuple[str, ...]
    values: dict[tuple[str, ...], Any]


def _wmt25_answers(row: dict[str, Any]) -> Iterator[_Answer]:
    if missing := [name for name in _WMT25_KEYS if name not in row]:
        raise CellError("", f"has no {missing[0]} column, which a WMT25 submission needs")
    key = tuple(row[name].strip() for name in _WMT25_KEYS)
    if wmt25.SCORE in row:
        yield UNNAMED_SCORE, key, parse_number(wmt25.SCORE, row[wmt25.SCORE])
    if set(wmt25.SPAN_COLUMNS) <= row.keys():
        yield SPANS, key, parse_span_lists(*(row[name] for name in wmt25.SPAN_COLUMNS))


def _wmt26_value(task: str, value: Any) -> Any:
    if task == SPANS:
        return parse_marks(value.get("errors") if isinstance(value, dict) else value)
    if task == ERROR_FREE and not isinstance(value, bool):
        raise CellError("", f"{value!r:.40} is neither true nor false")
    return value if task == ERROR_FREE else parse_number("", value)


def _wmt26_answers(row: dict[str, Any]) -> Iterator[_Answer]:
    for name, task in _WMT26_TASKS.items():
        if not isinstance(by_system := row.get(name) or {}, dict):
            raise CellError(name, f"{name} must be an object with a key for each system")
        for system, value in by_system.items():
            yield task, (str(row.get("item_id")), system), _wmt26_value(task, value)


def _read_file(file: Location, encoding: str) -> dict[str, Keyed]:
    columns, answers = (wmt26.KEYS, _wmt26_answers) if file.suffix == ".jsonl" else (_WMT25_KEYS, _wmt25_answers)
    found: dict[str, Keyed] = {}
    for line, row in plain_table(file, encoding, columns).rows():
        try:
            for task, key, value in answers({plain_name(name): cell for name, cell in row.items()}):
                values = found.setdefault(task, Keyed(file, columns, {})).values
                if key in values:
                    raise CellError("", f"repeats the earlier row of {' '.join(key)}")
                values[key] = value
        except CellError as error:
            raise InputError(f"{file}, line {line}: {error}") from error
    if not found:
        raise InputError(f"{file}: holds no predictions")
    return found


def _is_keyed(file: Location, encoding: str) -> bool:
    if not file.is_file():
        return False
    if file.suffix == ".jsonl":
        return bool(first_keys(file, encoding) & _WMT26_TASKS.keys())
    # An earlier year's file may have been given this ending too.
    top = itertools.islice(read_lines(file, encoding), TITLE_LINES)
    return file.suffix == ".tsv" and any("segment_id" in plain_name(line) for line in top)


def read_keyed_submission(where: Location, encoding: str) -> dict[str, Keyed]:
    """Empty for anything else."""
    files = [where]
    if where.is_dir():
        places = (where, *(where / name for name in FOLDERS))
        names = dict.fromkeys([SEGMENTS_FILE, SPANS_FILE, *WMT26_FILES.values()])
        files = [place / name for place, name in itertools.product(places, names)]
    tasks: dict[str, Keyed] = {}
    for file in (file for file in files if _is_keyed(file, encoding)):
        found = _read_file(file, encoding)
        if repeated := found.keys() & tasks.keys():
            raise InputError(f"{file}: another file of this submission also gives {min(repeated)}; keep one")
        tasks |= found
    if tasks and where.is_dir() and any((where / name / numbered.SINGLE_FILE).is_file() for name in numbered.FOLDERS):
        raise InputError(f"{where}: holds the submissions of two years; name one task's folder")
    return tasks
