"""Trunk shards that the nodes of a cluster hand each other through the run's storage."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from qe_ray.errors import InputError
from qe_ray.storage import Location

# Until an upload has been timed.
_ASSUMED_BYTES_A_SECOND = 1e8


class Exchange:
    """It only saves time, so storage that fails is left for the next checkpoint to report."""

    def __init__(self, folder: Location) -> None:
        self._folder, self._bytes_a_second = folder, _ASSUMED_BYTES_A_SECOND

    def _remote(self, shard: Path) -> Location:
        return self._folder / f"{shard.parent.name}-{shard.name}"

    def fetch(self, shard: Path) -> None:
        """If another node has offered it."""
        try:
            content = self._remote(shard).read_bytes()
        except (InputError, OSError):
            return
        Location.of(shard).write_bytes(content)

    def build(self, shard: Path, write: Callable[[], None]) -> None:
        """Offers it, if sending it there and back is quicker than computing it was."""
        started = time.monotonic()
        write()
        built = time.monotonic()
        with suppress(OSError):
            if built - started > 2 * (size := shard.stat().st_size) / self._bytes_a_second:
                self._remote(shard).write_bytes(shard.read_bytes())
                self._bytes_a_second = size / max(time.monotonic() - built, 1e-6)
