"""One driver a run. The lease is a file, so it works wherever the run folder lies."""

import signal
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from qe_ray.errors import InputError, RunError
from qe_ray.storage import Location

POLL_SECONDS, RENEW_SECONDS, EXPIRY_SECONDS = 1, 10, 60
_LEASE, _STOP = "driver.json", "stop"


def _read(folder: Location) -> dict[str, Any] | None:
    try:
        lease = (folder / _LEASE).read_json()
    except (InputError, FileNotFoundError):
        return None
    return lease if isinstance(lease, dict) and lease.keys() >= {"host", "pid", "born", "renewed"} else None


def files_in(folder: Location) -> set[str]:
    """The names that are a driver's, live or killed."""
    return {_LEASE, _STOP} if _read(folder) else set()


def live_driver(folder: Location) -> dict[str, Any] | None:
    """On its own host the process itself is looked up; from elsewhere, a lease counts until it expires."""
    if not (lease := _read(folder)):
        return None
    if lease["host"] != socket.gethostname():
        return lease if time.time() - lease["renewed"] < EXPIRY_SECONDS else None
    import psutil  # Only a driver needs it; a bare GPU host may lack it.

    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(lease["pid"])
        if process.status() != psutil.STATUS_ZOMBIE and abs(process.create_time() - lease["born"]) < 2:
            return lease
    return None


def refuse_if_live(folder: Location, own: dict[str, Any] | None = None) -> None:
    lease = live_driver(folder)
    if lease and not (own and own.items() <= lease.items()):
        raise InputError(
            f"{folder}: another driver is already running this run (process {lease['pid']} on {lease['host']}); "
            "wait for it, or end it with `qe-ray stop`"
        )


def _held_by_another(folder: Location, own: dict[str, Any]) -> bool:
    lease = _read(folder)
    return lease is not None and not own.items() <= lease.items()


def request_stop(folder: Location) -> None:
    (folder / _STOP).write_bytes(b"")


@contextmanager
def _interruptible(stopping: threading.Event) -> Iterator[None]:
    """A script starts `command &` with SIGINT ignored. Such a driver still ignores Ctrl-C, but must heed a stop."""

    def interrupt_if_stopping(*_: object) -> None:
        if stopping.is_set():
            raise KeyboardInterrupt

    with ExitStack() as stack:
        if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
            signal.signal(signal.SIGINT, interrupt_if_stopping)
            stack.callback(signal.signal, signal.SIGINT, signal.SIG_IGN)
        yield


@contextmanager
def hold(folder: Location) -> Iterator[None]:
    """A stop request arrives in the block as KeyboardInterrupt, like Ctrl-C."""
    import psutil

    process = psutil.Process()
    own = {"host": socket.gethostname(), "pid": process.pid, "born": process.create_time()}
    released, stopping, lost = threading.Event(), threading.Event(), threading.Event()

    def renew() -> None:
        (folder / _LEASE).write_json(own | {"renewed": time.time()})

    def watch() -> None:
        polls = 0
        while not lost.is_set() and not released.wait(POLL_SECONDS):
            polls += 1
            with suppress(OSError):  # If storage is down for good, the work itself will say so.
                # As after a pause so long that the lease expired, and another driver took the run.
                if _held_by_another(folder, own):
                    lost.set()
                    stopping.set()
                    process.send_signal(signal.SIGINT)
                elif (folder / _STOP).is_file():
                    (folder / _STOP).delete()
                    stopping.set()
                    process.send_signal(signal.SIGINT)
                elif polls % (RENEW_SECONDS // POLL_SECONDS) == 0:
                    renew()

    refuse_if_live(folder)
    renew()
    # Of two drivers that start together, the one whose lease was written last goes on.
    time.sleep(0.2)
    refuse_if_live(folder, own)
    (folder / _STOP).delete()
    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    try:
        with _interruptible(stopping):
            yield
    except KeyboardInterrupt:
        if lost.is_set():
            raise RunError(f"{folder}: another driver has taken over this run, so this one has stopped") from None
        raise
    finally:
        released.set()
        watcher.join()
        if not lost.is_set():
            (folder / _STOP).delete()
            (folder / _LEASE).delete()
