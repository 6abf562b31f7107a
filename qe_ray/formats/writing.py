"""Writing a table as Parquet, JSON Lines, CSV or TSV."""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, Any

import pyarrow as pa
import pyarrow.parquet as pq

from qe_ray.formats.carried import as_json
from qe_ray.formats.cells import NUMBER

_ROW_GROUP = 8192
# A spreadsheet shows a cell as text if it starts with an apostrophe. Text that has one already gets another.
FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r])")


def _cell(value: Any, formula_guard: str) -> Any:
    if value is None or isinstance(value, int | float):
        return value
    text = as_json(value) if isinstance(value, list | dict) else str(value)
    return formula_guard + text if FORMULA.match(text) and not NUMBER.fullmatch(text) else text


def delimited(lines: Iterable[Iterable[Any]], delimiter: str = ",", formula_guard: str = "'") -> str:
    """Quoting all text keeps a cell whole even where a spreadsheet splits at semicolons."""
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerows([_cell(value, formula_guard) for value in line] for line in lines)
    return text.getvalue()


def _json_line(row: Mapping[str, Any]) -> str:
    """JSON has no NaN, which a carried column may hold."""
    return as_json({k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in row.items()}) + "\n"


def _write_parquet(stream: IO[bytes], tables: Iterator[pa.Table], metadata: Mapping[bytes, str] | None) -> int:
    waiting = [next(tables)]
    rows = len(waiting[0])
    with pq.ParquetWriter(stream, waiting[0].schema.with_metadata(metadata or {})) as writer:
        for table in tables:
            if sum(map(len, waiting)) >= _ROW_GROUP:
                writer.write_table(pa.concat_tables(waiting))
                waiting = []
            waiting.append(table)
            rows += len(table)
        writer.write_table(pa.concat_tables(waiting))
    return rows


def write_tables(
    stream: IO[bytes],
    suffix: str,
    tables: Iterable[pa.Table],
    metadata: Mapping[bytes, str] | None = None,
    formula_guard: str = "'",
) -> int:
    """One or more tables of one schema, as one. Returns the number of rows. Only Parquet keeps `metadata`."""
    if suffix == ".parquet":
        return _write_parquet(stream, iter(tables), metadata)
    count = 0
    for at, table in enumerate(tables):
        rows, header = table.to_pylist(), [] if at else [table.column_names]
        if suffix == ".jsonl":
            text = "".join(map(_json_line, rows))
        else:
            text = delimited([*header, *map(dict.values, rows)], "\t" if suffix == ".tsv" else ",", formula_guard)
        stream.write(text.encode())
        count += len(rows)
    return count
