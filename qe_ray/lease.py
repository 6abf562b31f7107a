"""One writer at a time. A lease is a file, so it works on a shared mount and on S3 too."""

import signal
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import Any

from qe_ray.errors import InputError, RunError
from qe_ray.storage import Location

POLL_SECONDS, RENEW_SECONDS, EXPIRY_SECONDS = 1, 10, 60
# How long a rival's lease may take to appear.
_SETTLE_SECONDS, _LOCAL_SETTLE_SECONDS = 0.2, 0.05


@contextmanager
def _interruptible(stopping: threading.Event) -> Iterator[None]:
    """A script starts `command &` with SIGINT ignored. Such a process still ignores Ctrl-C, but must heed a stop."""

    def interrupt_if_stopping(*_: object) -> None:
        if stopping.is_set():
            raise KeyboardInterrupt

    with ExitStack() as stack:
        if signal.getsignal(signal.SIGINT) == signal.SIG_IGN and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGINT, interrupt_if_stopping)
            stack.callback(signal.signal, signal.SIGINT, signal.SIG_IGN)
        yield


@dataclass(frozen=True, kw_only=True)
class Lease:
    file: Location
    # For messages: what it protects, what its holder is doing, and what the user can do about that.
    subject: Location
    busy: str = "another qe-ray command is writing to it"
    advice: str = "wait for it, or choose another --out"
    # Whoever writes this file asks the holder to stop.
    stop_file: Location | None = None

    def read(self) -> dict[str, Any] | None:
        try:
            lease = self.file.read_json()
        except (InputError, FileNotFoundError):
            return None
        return lease if isinstance(lease, dict) and lease.keys() >= {"host", "pid", "born", "renewed"} else None

    def holder(self) -> dict[str, Any] | None:
        """On its own host the process itself is looked up; from elsewhere, a lease counts until it expires."""
        if not (lease := self.read()):
            return None
        if lease["host"] != socket.gethostname():
            return lease if time.time() - lease["renewed"] < EXPIRY_SECONDS else None
        import psutil  # A bare GPU host may lack it.

        with suppress(psutil.NoSuchProcess):
            process = psutil.Process(lease["pid"])
            if process.status() != psutil.STATUS_ZOMBIE and abs(process.create_time() - lease["born"]) < 2:
                return lease
        return None

    def refuse_if_held(self, own: dict[str, Any] | None = None) -> None:
        lease = self.holder()
        if lease and not (own and own.items() <= lease.items()):
            raise InputError(f"{self.subject}: {self.busy} (process {lease['pid']} on {lease['host']}); {self.advice}")

    def _was_asked_to_stop(self) -> bool:
        """It takes the request away."""
        if self.stop_file is None or not self.stop_file.is_file():
            return False
        self.stop_file.delete()
        return True

    @contextmanager
    def hold(self) -> Iterator[None]:
        """A stop request arrives in the block as KeyboardInterrupt, like Ctrl-C."""
        import psutil

        process = psutil.Process()
        own = {"host": socket.gethostname(), "pid": process.pid, "born": process.create_time()}
        released, stopping, lost = threading.Event(), threading.Event(), threading.Event()

        def renew() -> None:
            self.file.write_json(own | {"renewed": time.time()})

        def watch() -> None:
            polls = 0
            while not lost.is_set() and not released.wait(POLL_SECONDS):
                polls += 1
                with suppress(OSError):  # If storage is down for good, the work itself will say so.
                    # As after a pause so long that the lease expired, and another process took it.
                    if (lease := self.read()) and not own.items() <= lease.items():
                        lost.set()
                    if lost.is_set() or self._was_asked_to_stop():
                        stopping.set()
                        process.send_signal(signal.SIGINT)
                    elif polls % (RENEW_SECONDS // POLL_SECONDS) == 0:
                        renew()

        self.refuse_if_held()
        renew()
        # Of two that start together, the one whose lease was written last goes on.
        time.sleep(_SETTLE_SECONDS if self.file.scheme else _LOCAL_SETTLE_SECONDS)
        self.refuse_if_held(own)
        self._was_asked_to_stop()
        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            with _interruptible(stopping):
                yield
        except KeyboardInterrupt:
            if lost.is_set():
                raise RunError(f"{self.subject}: another process has taken over, so this one has stopped") from None
            raise
        finally:
            released.set()
            watcher.join()
            if not lost.is_set():
                self._was_asked_to_stop()
                self.file.delete()
