"""Frozen features on this machine's disk, memory-mapped and shared by every trial that runs here.

A folder holds what one recipe made, in shards of a few hundred sentences. A sentence is found by a digest of its own
content, so other rows may come, go or move. Workers build different shards side by side, and a kill loses only the
shard in hand.
"""

import hashlib
import itertools
import os
import random
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from filelock import FileLock, Timeout

from qe_ray.cache import Evictor, folder
from qe_ray.data.arrays import Arrays, ArrayStore, Ragged, Shard, write_shard
from qe_ray.data.corpus import Corpus
from qe_ray.data.segment import Segment
from qe_ray.errors import DiskError
from qe_ray.features.cache.exchange import Exchange
from qe_ray.metrics.layouts import Array
from qe_ray.storage import Location

SHARD_SENTENCES = 256
# Raise this when the same recipe and sentence would give other arrays.
_VERSION = 5
_KEY_BYTES = 16
_KEY = f"S{_KEY_BYTES}"


@contextmanager
def _own_disk() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DiskError(str(error)) from error


def local_copy(file: Location) -> Path:
    """Of a shard whose name tells its content."""
    if (copy := folder() / "corpus" / file.name).is_file():
        os.utime(copy)
    else:
        content = file.read_bytes()
        with _own_disk():
            Location.of(copy).write_bytes(content)
    return copy


def _digest(content: bytes) -> bytes:
    return hashlib.blake2b(content, digest_size=_KEY_BYTES).digest()


def _opened(file: Path) -> Shard | None:
    try:
        return Shard(file)
    except (FileNotFoundError, pa.ArrowInvalid):
        return None


def _find(own: Path, keys: Array) -> tuple[list[Shard], Array]:
    """The shards that hold any of the keys, and for each key its shard and row, or -1."""
    distinct, inverse = np.unique(keys, return_inverse=True)
    shards: list[Shard] = []
    places = np.full((len(distinct), 2), -1)
    for file in sorted(own.glob("*.arrow")):
        if (shard := _opened(file)) is not None:
            held = shard.arrays["key"][0].view(_KEY)
            nearest = distinct.searchsorted(held).clip(max=len(distinct) - 1)
            if len(rows := np.flatnonzero(distinct[nearest] == held)):
                places[nearest[rows]] = np.stack([np.full_like(rows, len(shards)), rows], 1)
                shards.append(shard)
                with suppress(FileNotFoundError):
                    os.utime(file)
    return shards, places[inverse]


def _obtain(file: Path, write: Callable[[], None], exchange: Exchange | None) -> Shard:
    if exchange and not file.is_file():
        exchange.fetch(file)
    while (shard := _opened(file)) is None:
        if exchange:
            exchange.build(file, write)
        else:
            write()
    return shard


@_own_disk()
def cached_rows(
    corpus: Corpus,
    recipe: str,
    identity: Callable[[Segment], object],
    compute: Callable[[Sequence[Segment]], Arrays],
    reached: Callable[[int, int], None] = lambda done, total: None,
    exchange: Exchange | None = None,
) -> ArrayStore:
    """`recipe` and a segment's `identity` must together decide all that `compute` makes of it."""
    own = folder() / _digest(f"{_VERSION} {recipe}".encode()).hex()
    own.mkdir(parents=True, exist_ok=True)
    keys = np.fromiter((_digest(repr(identity(segment)).encode()) for segment in corpus), _KEY, len(corpus))
    (shards, places), evictor = _find(own, keys), Evictor()
    starts, done = list(range(0, len(corpus), SHARD_SENTENCES)), int((places[:, 0] >= 0).sum())
    if exchange:
        # Nodes share no locks. In orders of their own, they seldom build the same shard at once.
        random.Random().shuffle(starts)

    def write(file: Path, start: int, missing: Array) -> None:
        segments = corpus.segments(start, start + SHARD_SENTENCES)
        key = Ragged(keys[missing].view(np.uint8), np.full(len(missing), _KEY_BYTES))
        write_shard(file, compute([segments[at - start] for at in missing]) | {"key": key})

    # First build what nobody else is building, then wait for the rest.
    for timeout, start in itertools.product((0, -1), starts):
        if not len(missing := start + np.flatnonzero(places[start : start + SHARD_SENTENCES, 0] < 0)):
            continue
        file = own / f"{_digest(keys[missing].tobytes()).hex()}.arrow"
        # Shards share 256 lock files, which therefore need no clearing up.
        with suppress(Timeout), FileLock(folder() / f"{file.name[:2]}.lock", timeout=timeout):
            shards.append(_obtain(file, partial(write, file, start, missing), exchange))
            places[missing] = [(len(shards) - 1, row) for row in range(len(missing))]
            evictor.added(file)
            reached(done := done + len(missing), len(corpus))
    return ArrayStore(shards, places)
