"""Temporary folders that a later command clears away, if their owner was killed before it could."""

import shutil
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from filelock import FileLock

_PREFIX, _LOCK, _LOCKED = "qe-ray-", ".lock", ".locked"


@cache
def _sweep_once() -> None:
    for marker in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/{_LOCKED}"):
        # The owner is alive, or another user.
        with suppress(OSError):
            with FileLock(marker.with_name(_LOCK), timeout=0):
                pass
            shutil.rmtree(marker.parent)


class Scratch(tempfile.TemporaryDirectory):
    """Its owner holds a lock in it, which the system frees however the owner ends."""

    def __init__(self) -> None:
        _sweep_once()
        super().__init__(prefix=_PREFIX, ignore_cleanup_errors=True)
        self._lock = FileLock(Path(self.name) / _LOCK, thread_local=False)
        self._lock.acquire()
        (Path(self.name) / _LOCKED).touch()

    def cleanup(self) -> None:
        self._lock.release()
        super().cleanup()
