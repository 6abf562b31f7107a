"""What this machine keeps on disk because it is slow to compute, and the cap on its size."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from qe_ray.errors import InputError
from qe_ray.storage import cache_folder

TRUNKS, INT8, TOKENISERS = "trunks", "int8", "tokenisers"
DEFAULT_CAP_GB = 20.0
# Making room for many shards at once spares listing the cache for each.
_FULLNESS_AFTER_EVICTION = 0.9


def folder(kind: str = TRUNKS) -> Path:
    return cache_folder() / kind


@contextmanager
def moved_to(elsewhere: Path) -> Iterator[None]:
    """For work whose features nobody will want again."""
    before, os.environ["QE_RAY_CACHE"] = os.environ.get("QE_RAY_CACHE", ""), str(elsewhere)
    try:
        yield
    finally:
        os.environ["QE_RAY_CACHE"] = before


def cap_bytes() -> float:
    try:
        return float(os.environ.get("QE_RAY_CACHE_GB", DEFAULT_CAP_GB)) * 1e9
    except ValueError as error:
        raise InputError(f"QE_RAY_CACHE_GB must be a number, not {os.environ['QE_RAY_CACHE_GB']!r}") from error


def _listing(kind: str) -> list[tuple[float, int, Path]]:
    """Last use, size and path."""
    found = []
    for file in (*folder(kind).glob("*/*.arrow"), *folder(kind).glob("*.safetensors")):
        with suppress(FileNotFoundError):  # Another worker may evict it meanwhile.
            found.append(((stat := file.stat()).st_mtime, stat.st_size, file))
    return found


def size_bytes() -> int:
    """Of the trunks."""
    return sum(size for _, size, _ in _listing(TRUNKS))


class Evictor:
    """Keeps count of the cache's size while its owner adds to it. A mapped shard stays readable once deleted."""

    def __init__(self) -> None:
        self._unlisted = 0.0

    def added(self, file: Path) -> None:
        with suppress(FileNotFoundError):
            self._unlisted -= file.stat().st_size
        if self._unlisted >= 0:
            return
        listing, cap = sorted(_listing(TRUNKS) + _listing(INT8)), cap_bytes()
        size = sum(size for _, size, _ in listing)
        for _, freed, old in listing if size > cap else ():
            if size <= _FULLNESS_AFTER_EVICTION * cap:
                break
            old.unlink(missing_ok=True)
            size -= freed
        # Other workers add shards too, so even with room to spare the count holds only for a while.
        self._unlisted = min(cap - size, (1 - _FULLNESS_AFTER_EVICTION) * cap)
