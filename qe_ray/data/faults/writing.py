"""Faults as a table that `run` and `adapt` read."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa

from qe_ray.data.labelling import chunks
from qe_ray.data.segment import Segment
from qe_ray.errors import InputError
from qe_ray.formats.cells import label_text, tag_names
from qe_ray.formats.tables import SUFFIXES
from qe_ray.formats.writing import write_tables
from qe_ray.metrics.layouts import interleaved
from qe_ray.storage import Location
from qe_ray.tasks import SENTENCE_TASKS
from qe_ray.text.words import on_one_line

_SCHEMA = pa.schema(
    dict.fromkeys(["lp", "src", "mt", "pe", "tags", "source_tags"], pa.string())
    | {"hter": pa.float64(), "critical": pa.string(), "kind": pa.string(), "line": pa.int64()}
)


def _row(kind: str, segment: Segment) -> dict[str, Any]:
    labels = segment.labels
    return {
        "lp": segment.pair,
        "src": on_one_line(segment.src_tokens),
        "mt": on_one_line(segment.mt_tokens),
        "pe": on_one_line(segment.post_edit or []),
        "tags": " ".join(tag_names(interleaved(labels["words"], labels["gaps"]))),
        "source_tags": " ".join(tag_names(labels.get("source", []))),
        "hter": labels["hter"],
        "critical": label_text(SENTENCE_TASKS["critical"], labels["critical"]),
        "kind": kind,
        "line": segment.line,
    }


def write_faults(made: Iterable[tuple[str, Segment]], out: Location) -> Counter[str]:
    """Returns how many there are of each kind."""
    if out.suffix not in SUFFIXES:
        raise InputError(f"--out {out}: must end in {', '.join(SUFFIXES)}")
    kinds: Counter[str] = Counter()

    def tables() -> Iterator[pa.Table]:
        for chunk in chunks(made, 8192):
            kinds.update(kind for kind, _ in chunk)
            yield pa.Table.from_pylist([_row(kind, segment) for kind, segment in chunk], _SCHEMA)
        if not kinds:
            raise InputError("no row has a post-edit or an error-free MT that these faults apply to")

    with out.writing() as stream:
        # A cell that starts with a space is text to a spreadsheet, and the same tokens to us.
        write_tables(stream, out.suffix, tables(), formula_guard=" ")
    return kinds
