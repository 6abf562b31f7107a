"""The shared tasks' input files as they come, each recognised by its header or its keys."""

import itertools
import json
import re
from dataclasses import replace

from qe_ray.formats.columns import plain_name
from qe_ray.formats.lines import read_lines
from qe_ray.formats.shared_tasks import wmt23, wmt25, wmt26
from qe_ray.formats.shared_tasks.common import plain_table
from qe_ray.formats.tables import TITLE_LINES, Table
from qe_ray.storage import Location

# Of the rows that `fetch` writes for the data sets with error spans.
_FETCHED_KEYS = {"lp", "doc", "src", "mt", "errors", "source_errors"}


def first_keys(file: Location, encoding: str) -> set[str]:
    """Of a JSON Lines file's first object. A fault in it is for the file's reader to name."""
    line = next((line for line in read_lines(file, encoding) if line.strip()), "")
    try:
        first = json.loads(line)
    except (ValueError, RecursionError):
        return set()
    return set(first) if isinstance(first, dict) else set()


def open_shared_task(file: Location, encoding: str) -> Table | None:
    """None for any other file."""
    if file.format == ".jsonl":
        keys = first_keys(file, encoding)
        if keys >= wmt26.RECOGNISED_BY:
            return wmt26.open_input(file, encoding)
        return replace(plain_table(file, encoding, keys), raw=True) if keys >= _FETCHED_KEYS else None
    if file.format in (".tsv", ".csv"):
        for number, line in enumerate(itertools.islice(read_lines(file, encoding), TITLE_LINES), 1):
            names = {plain_name(name.strip('" ')) for name in re.split("[\t,;]", line)}
            if names >= wmt23.RECOGNISED_BY:
                return wmt23.open_input(file, encoding, number if "\t" in line else None)
            if names >= wmt25.RECOGNISED_BY:
                return wmt25.open_input(file, encoding)
    return None
