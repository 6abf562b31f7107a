"""Tables in memory: pandas, Arrow, Polars, Hugging Face Datasets and dicts of columns. None of them is imported."""

import math
import sys
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from qe_ray.errors import InputError


def _is_a(value: object, module: str, name: str) -> bool:
    """If its library was never imported, it cannot be one."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _is_column(value: object) -> bool:
    return hasattr(value, "__len__") and not isinstance(value, str | bytes | Mapping)


def is_frame(value: object) -> bool:
    """A mapping is one if it holds only columns. So a mapping of split names to frames is not."""
    if isinstance(value, Mapping):
        return bool(value) and all(_is_column(column) and not is_frame(column) for column in value.values())
    if _is_a(value, "pandas", "DataFrame") or _is_a(value, "datasets", "Dataset"):
        return True
    return isinstance(value, pa.Table | pa.RecordBatch) or _is_a(value, "polars", "DataFrame")


def plain_value(value: Any) -> Any:
    """A cell in Python's own types, with None for each library's way of saying that it is missing."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if _is_a(value, "pandas.api.typing", "NAType") or (isinstance(value, float) and math.isnan(value)):
        return None
    return list(value) if isinstance(value, tuple) else value


def _column(values: Any) -> pa.Array | pa.ChunkedArray:
    try:
        column = values if isinstance(values, pa.Array | pa.ChunkedArray) else pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError):
        cells = list(map(plain_value, values))
        try:
            column = pa.array(cells)
        except (pa.ArrowException, OverflowError):
            # Of mixed types, such as a number among sentences. A CSV would hold them as text too.
            column = pa.array([None if cell is None else str(cell) for cell in cells])
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column


def _columns(frame: Any) -> list[tuple[Any, Any]]:
    if _is_a(frame, "datasets", "Dataset"):
        # Unlike its `data`, this heeds `select`, `filter` and `shuffle`.
        frame = frame.with_format("arrow")[:]
    elif _is_a(frame, "polars", "DataFrame"):
        frame = frame.to_arrow()
    if isinstance(frame, pa.Table | pa.RecordBatch):
        return list(zip(frame.column_names, frame.columns, strict=True))
    return list(frame.items())


def as_arrow(frame: Any) -> pa.Table:
    """For what `is_frame` accepts. NaN becomes null, categories become their values, and an index is left out."""
    given = _columns(frame)
    try:
        columns = {str(name): _column(values) for name, values in given}
    except UnicodeError as error:
        raise InputError(f"the table holds text that is not valid Unicode ({error})") from error
    if len(columns) < len(given):
        raise InputError(f"the table's columns must have different names: {[name for name, _ in given]}")
    if len(set(map(len, columns.values()))) > 1:
        lengths = ", ".join(f"{name} has {len(column):,}" for name, column in columns.items())
        raise InputError(f"the table's columns differ in length: {lengths}")
    return pa.table(columns)
