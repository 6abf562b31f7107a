"""The input's other columns, on their way into the predictions."""

import base64
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import pyarrow as pa

from qe_ray.formats.columns import plain_name


class CarriedColumns:
    """JSON Lines declares no types, so they are learnt from all rows before writing."""

    def __init__(self, names: Sequence[str], schema: pa.Schema | None) -> None:
        self._declared = schema is not None
        # None stands for mixed types, which are written as text.
        self._types = {name: schema.field(name).type if schema else pa.null() for name in names}

    def as_text(self) -> str:
        """For `joined`."""
        fields = [
            pa.field(name, pa.null(), metadata={"mixed": "yes"}) if kind is None else pa.field(name, kind)
            for name, kind in self._types.items()
        ]
        return base64.b64encode(pa.schema(fields).serialize()).decode()

    @classmethod
    def joined(cls, texts: Sequence[str]) -> "CarriedColumns":
        """Of several files together."""
        whole = cls([], None)
        for text in texts:
            for field in pa.ipc.read_schema(pa.py_buffer(base64.b64decode(text))):
                whole._widen(field.name, None if (field.metadata or {}).get(b"mixed") else field.type)
        return whole

    def _widen(self, name: str, kind: pa.DataType | None) -> None:
        known, self._types[name] = self._types.get(name, pa.null()), None
        if known is not None and kind is not None:
            with suppress(pa.ArrowException):
                both = [pa.schema({name: one}) for one in (known, kind)]
                self._types[name] = pa.unify_schemas(both, promote_options="permissive").field(0).type

    def observe(self, rows: Sequence[Mapping[str, Any]]) -> None:
        for name in [name for name, known in self._types.items() if known is not None and not self._declared]:
            try:
                self._widen(name, pa.array([row.get(name) for row in rows]).type)
            except (pa.ArrowException, OverflowError):
                self._types[name] = None

    def _type(self, name: str) -> pa.DataType | None:
        """Parquet cannot hold an object without keys."""
        return None if "struct<>" in str(self._types[name]) else self._types[name]

    def titles(self, own: Sequence[str]) -> dict[str, str]:
        """What each is called beside our `own` columns."""
        titles: dict[str, str] = {}
        for name in self._types:
            title, taken = name, {*titles.values(), *self._types.keys() - {name}}
            while plain_name(title) in own or title in taken:
                title = f"input_{title}"
            titles[name] = title
        return titles

    def append_to(self, table: pa.Table, rows: Sequence[Mapping[str, Any]]) -> pa.Table:
        for name, title in self.titles(table.column_names).items():
            values, kind = [row.get(name) for row in rows], self._type(name)
            if kind is None:
                values = [value if value is None or isinstance(value, str) else as_json(value) for value in values]
            table = table.append_column(title, pa.array(values, kind or pa.string()))
        return table


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)
