"""Commands that use Ray. Each gets its own process, so that it can confine Ray before importing it."""

import os
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from qe_ray.training.folder.records import Run
from support.cluster import SITE
from support.common import Outcome

PATIENCE_SECONDS = 240


def wait_for(find, what):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (found := find()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.05)
    return found


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def kill(processes):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.kill()


class Driver:
    """A running `qe-ray`. Leaving the block kills what is left of it, and nothing else."""

    def __init__(self, *arguments, env=None, cwd=None, wrapper=(), sigint=signal.SIG_DFL):
        self._folder = tempfile.TemporaryDirectory()
        self._out, self._err = (Path(self._folder.name) / name for name in ("out", "err"))
        with self._out.open("w") as out, self._err.open("w") as err:
            command = [*wrapper, sys.executable, "-m", "qe_ray", *map(str, arguments)]
            self.process = psutil.Popen(
                command,
                stdout=out,
                stderr=err,
                env=os.environ | (env or {}),
                cwd=cwd or self._folder.name,
                # Tests run in the background would otherwise hand down an ignored Ctrl-C.
                preexec_fn=lambda: signal.signal(signal.SIGINT, sigint),
            )

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        if self.process.poll() is None:
            kill([self.process, *self.descendants()])
            self.process.wait()
        self._folder.cleanup()

    @property
    def out(self):
        return self._out.read_text()

    @property
    def err(self):
        return self._err.read_text()

    def descendants(self):
        return self.process.children(recursive=True)

    def wait_for(self, find, what):
        def while_running():
            found = find()
            assert found or self.process.poll() is None, f"it ended before {what}: {self.err}"
            return found

        return wait_for(while_running, what)

    def finish(self):
        return Outcome(self.process.wait(PATIENCE_SECONDS), self.out, self.err)


def on_ray(*arguments, **options):
    with Driver(*arguments, **options) as driver:
        return driver.finish()


def on_stand_in(*arguments):
    """Python, in a process of its own whose GPU is the stand-in device."""
    env = os.environ | {"PYTHONPATH": f"{SITE}:{SITE.parents[1]}", "TEST_GPU": "always", "OMP_NUM_THREADS": "1"}
    done = subprocess.run([sys.executable, *map(str, arguments)], env=env, capture_output=True, text=True)
    return Outcome(done.returncode, done.stdout, done.stderr)


def titled(processes, title):
    """Ray names a worker after the actor that it runs."""
    found = []
    for process in processes:
        with suppress(psutil.Error):
            found += [process] * " ".join(process.cmdline()).startswith(f"ray::{title}")
    return found


def epochs_of(folder):
    return {record.id: record.epochs for record in Run(str(folder)).records()}


def assert_nothing_redone(before, after):
    """An epoch's record holds the time at which it ended, so one that ran again would differ."""
    assert before and all(after[trial][: len(epochs)] == epochs for trial, epochs in before.items())
