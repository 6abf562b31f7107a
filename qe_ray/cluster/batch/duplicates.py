"""Finding a corpus's repeated pairs on Ray Data. Only digests are shuffled, and none stay with the driver."""

import hashlib
import itertools
import json
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from qe_ray.cluster.batch.settings import configure_ray_data
from qe_ray.errors import RunError
from qe_ray.storage import Location

if TYPE_CHECKING:
    from ray.data import Dataset

# The shards' column. A digest has 128 bits, so that among a trillion pairs no two are likely to share one.
DIGEST, _DIGEST_BYTES = "\0digest", 16
# For a row that cannot be read, and so repeats none.
NO_DIGEST = bytes(_DIGEST_BYTES)
BLOCK_ROWS = 2**20


def digest_of(pair: str | None, src: str, mt: str) -> bytes:
    return hashlib.blake2b(json.dumps([pair, src, mt]).encode(), digest_size=_DIGEST_BYTES).digest()


def _keys(digests: bytes, first: int, buckets: int) -> pa.Table:
    """A row's position counts over the whole corpus. Equal rows fall into one bucket."""
    high, low = np.frombuffer(digests, "<i8").reshape(-1, 2).T
    keys = pa.table({"bucket": high % buckets, "high": high, "low": low, "position": first + np.arange(len(high))})
    return keys.filter((high != 0) | (low != 0))


def _keys_of_shards(shards: pa.Table, buckets: int) -> Iterator[pa.Table]:
    for shard in shards.to_pylist():
        with Location.of(shard["file"]).open() as stream:
            digests = pq.ParquetFile(stream).read([DIGEST])[DIGEST].to_pylist()
        yield _keys(b"".join(digests), shard["first"], buckets)


def _later_copies(bucket: pa.Table) -> pa.Table:
    ordered = bucket.sort_by([(name, "ascending") for name in ("high", "low", "position")])
    high, low, position = (ordered[name].to_numpy() for name in ("high", "low", "position"))
    repeats = (high[1:] == high[:-1]) & (low[1:] == low[:-1])
    return pa.table({"position": position[1:][repeats]})


def _positions(keys: "Dataset") -> Iterator[int]:
    """In ascending order."""
    import ray

    copies = keys.groupby("bucket").map_groups(_later_copies, batch_format="pyarrow").sort("position")
    try:
        for batch in copies.iter_batches(batch_size=None, batch_format="pyarrow"):
            yield from batch["position"].to_pylist() if len(batch) else ()
    except ray.exceptions.RayError as error:
        raise RunError(f"finding duplicates failed: {str(error).strip().splitlines()[-1]}") from error


def _by_shard(keys: "Dataset", sizes: Sequence[int]) -> Iterator[tuple[int, set[int]]]:
    firsts, shard = [0, *itertools.accumulate(sizes)], 0
    rows: set[int] = set()
    for position in _positions(keys):
        while position >= firsts[shard + 1]:
            if rows:
                yield shard, rows
            shard, rows = shard + 1, set()
        rows.add(position - firsts[shard])
    if rows:
        yield shard, rows


def _buckets(sizes: Sequence[int]) -> int:
    return sum(sizes) // BLOCK_ROWS + 1


def duplicates_in_shards(files: Sequence[Location], sizes: Sequence[int]) -> Iterator[tuple[int, set[int]]]:
    """The number of each shard that has rows which repeat earlier ones, with their numbers within it."""
    import ray.data

    configure_ray_data()
    firsts = itertools.accumulate(sizes, initial=0)
    shards = [{"file": str(file), "first": first} for file, first in zip(files, firsts, strict=False)]
    listed = ray.data.from_items(shards, override_num_blocks=min(len(shards), _buckets(sizes)))
    read = partial(_keys_of_shards, buckets=_buckets(sizes))
    return _by_shard(listed.map_batches(read, batch_size=None, batch_format="pyarrow"), sizes)


def duplicates_in_file(digests: Path, sizes: Sequence[int]) -> Iterator[tuple[int, set[int]]]:
    """The same from the driver's file of all rows' digests. Ray's object store spills to disk what it cannot hold."""
    import ray
    import ray.data

    configure_ray_data()
    with digests.open("rb") as stream:
        blocks = [
            ray.put(_keys(stream.read(BLOCK_ROWS * _DIGEST_BYTES), first, _buckets(sizes)))
            for first in range(0, sum(sizes), BLOCK_ROWS)
        ]
    return _by_shard(ray.data.from_arrow_refs(blocks), sizes)
