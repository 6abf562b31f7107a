"""One driver a run."""

from contextlib import AbstractContextManager
from typing import Any

from qe_ray.lease import Lease
from qe_ray.storage import Location

_LEASE, _STOP = "driver.json", "stop"


def _lease(folder: Location) -> Lease:
    return Lease(
        file=folder / _LEASE,
        subject=folder,
        busy="another driver is already running this run",
        advice="wait for it, or end it with `qe-ray stop`",
        stop_file=folder / _STOP,
    )


def files_in(folder: Location) -> set[str]:
    """The names that are a driver's, live or killed."""
    return {_LEASE, _STOP} if _lease(folder).read() else set()


def live_driver(folder: Location) -> dict[str, Any] | None:
    return _lease(folder).holder()


def refuse_if_live(folder: Location) -> None:
    _lease(folder).refuse_if_held()


def request_stop(folder: Location) -> None:
    (folder / _STOP).write_bytes(b"")


def hold(folder: Location) -> AbstractContextManager[None]:
    return _lease(folder).hold()
