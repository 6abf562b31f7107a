"""Arrays of unequal length, a row a sentence, in memory-mapped Arrow files."""

import json
import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from qe_ray.metrics.layouts import Array
from qe_ray.storage import PARTIAL

_SHAPE = b"shape"


class Ragged(NamedTuple):
    """Several sentences' arrays, end to end."""

    values: Array
    lengths: Array

    @classmethod
    def of(cls, rows: Sequence[Array]) -> "Ragged":
        return cls(np.concatenate(rows), np.array([len(row) for row in rows], np.int64))

    def rows(self) -> list[Array]:
        return np.split(self.values, self.lengths.cumsum()[:-1])


# By name, an array for each of the same sentences.
Arrays = dict[str, Ragged]


def numbered(keys: Iterable[Hashable]) -> Array:
    """From 0, with one number for equal keys."""
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) for key in keys], np.int64)


def joined(rows: Sequence[Mapping[str, Array]]) -> Arrays:
    return {name: Ragged.of([row[name] for row in rows]) for name in rows[0]}


def write_shard(file: Path, arrays: Arrays, columns: pa.RecordBatch | None = None) -> None:
    """`columns` go beside the arrays. The file appears whole or not at all, and has one writer at a time."""
    fields, values = (list(columns.schema), columns.columns) if columns else ([], [])
    for name, (flat, lengths) in arrays.items():
        offsets = np.concatenate([[0], lengths.cumsum()]) * math.prod(flat.shape[1:])
        values.append(pa.LargeListArray.from_arrays(offsets, flat.ravel()))
        fields.append(pa.field(name, values[-1].type, metadata={_SHAPE: json.dumps(flat.shape[1:])}))
    batch, partial = pa.record_batch(values, pa.schema(fields)), file.with_name(f".{file.name}{PARTIAL}")
    try:
        with partial.open("wb") as stream, pa.ipc.new_file(stream, batch.schema) as writer:
            writer.write_batch(batch)
        partial.replace(file)
    except OSError as error:
        raise OSError(error.errno, error.strerror or str(error), str(file)) from error
    finally:
        partial.unlink(missing_ok=True)


class Shard:
    """Stays readable if its file is deleted, and holds no file descriptor."""

    def __init__(self, file: Path) -> None:
        with pa.memory_map(str(file)) as mapped:
            self.batch = pa.ipc.open_file(mapped).get_batch(0)
        # Each array's values, and where each row starts in them if they are taken as flat.
        self.arrays: dict[str, tuple[Array, Array]] = {}
        for field, column in zip(self.batch.schema, self.batch.columns, strict=True):
            if field.metadata:
                shape = json.loads(field.metadata[_SHAPE])
                values = column.values.to_numpy().reshape(-1, *shape)
                self.arrays[field.name] = values, column.offsets.to_numpy()

    def __len__(self) -> int:
        return self.batch.num_rows

    def row(self, name: str, at: int) -> Array:
        values, offsets = self.arrays[name]
        width = math.prod(values.shape[1:])
        return values[offsets[at] // width : offsets[at + 1] // width]


class ArrayStore:
    """Sentences that lie in shards. `places` is [sentences, (shard, row)]."""

    def __init__(self, shards: Sequence[Shard], places: Array) -> None:
        self._shards, self._places = shards, places

    def take(self, indices: Sequence[int] | Array, names: Sequence[str]) -> Arrays:
        """Those of `names` that the shards hold."""
        places = [(self._shards[shard], row) for shard, row in self._places[indices].tolist()]
        held = (name for name in names if name in places[0][0].arrays)
        return {name: Ragged.of([shard.row(name, row) for shard, row in places]) for name in held}

    def lengths(self, name: str) -> Array:
        """Of each sentence's array, which must have one dimension."""
        each = [np.diff(shard.arrays[name][1]) for shard in self._shards]
        starts = np.cumsum([0, *map(len, each)])
        return np.concatenate(each)[starts[self._places[:, 0]] + self._places[:, 1]]
