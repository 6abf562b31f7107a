"""Rows of TSV, CSV, JSON Lines and Parquet files. Cells of the text formats stay text."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from qe_ray.errors import InputError
from qe_ray.formats.delimited import open_delimited
from qe_ray.formats.lines import read_lines
from qe_ray.formats.rows import (
    MAX_NESTING,
    TITLE_LINES,
    HeaderError,
    Known,
    Rows,
    Table,
    check_width,
    without_passed_over,
)
from qe_ray.storage import Location

__all__ = ["SUFFIXES", "TITLE_LINES", "HeaderError", "Rows", "Table", "open_table"]
SUFFIXES = (".tsv", ".csv", ".jsonl", ".parquet")


def _nesting(value: Any) -> int:
    level, depth = [value], 0
    while level := [v for v in level if isinstance(v, dict | list)]:
        level, depth = [inner for v in level for inner in (v.values() if isinstance(v, dict) else v)], depth + 1
    return depth


def _too_deep(file: Location, line: int) -> InputError:
    return InputError(f"{file}, line {line}: nested past the limit of {MAX_NESTING} levels")


def _json_lines(file: Location, encoding: str) -> Table:
    def rows() -> Rows:
        for number, line in enumerate(read_lines(file, encoding), 1):
            if not line.strip():
                continue
            try:
                row = json.loads(line)
            except json.JSONDecodeError as error:
                raise InputError(f"{file}, line {number}: not valid JSON ({error.msg}); one object a line") from error
            except ValueError as error:
                raise InputError(f"{file}, line {number}: a number has too many digits") from error
            except RecursionError as error:
                raise _too_deep(file, number) from error
            if line.count("[") + line.count("{") > MAX_NESTING and _nesting(row) > MAX_NESTING:
                raise _too_deep(file, number)
            if not isinstance(row, dict):
                raise InputError(f"{file}, line {number}: expected one JSON object a line")
            yield number, row

    header: dict[str, None] = {}
    for number, row in rows():
        header |= dict.fromkeys(row)
        check_width(len(header), f"{file}, line {number}")
    return Table(list(header), rows)


def _parquet(file: Location) -> Table:
    import pyarrow.parquet as pq

    @contextmanager
    def naming_damage() -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            raise InputError(f"{file}: damaged, or not a Parquet file ({error})") from error

    def rows() -> Rows:
        with naming_damage():
            batches = pq.ParquetFile(file.open(), pre_buffer=False, buffer_size=2**20).iter_batches(1024)
            yield from enumerate((row for batch in batches for row in batch.to_pylist()), 1)

    with naming_damage():
        schema = pq.read_schema(file.open())
    check_width(len(schema), file)
    return Table(schema.names, rows, schema, place="row")


def open_table(
    file: Location, encoding: str, tsv_quotes: str, known: Known, header: Sequence[str] | None = None
) -> Table:
    """`header` is for a delimited file that has none."""
    if file.suffix == ".parquet":
        return _parquet(file)
    if file.format == ".jsonl":
        return _json_lines(file, encoding)
    table = open_delimited(file, encoding, tsv_quotes, known, header)
    return without_passed_over(table) if header else table
