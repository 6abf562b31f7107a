"""How work is spread over a CPU's cores."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

import torch

from qe_ray.cpus import local_cpus

# More than this would queue for Python's lock, so each then takes several cores.
_MOST_WORKERS = 16
_IMPORTED_IN = os.getpid()
_STARTING = threading.Lock()
Item = TypeVar("Item")
Result = TypeVar("Result")


@contextmanager
def threads(count: int) -> Iterator[None]:
    """The count belongs to the caller's process, and decides the last bit of its sums."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def thread_count() -> int:
    if os.getpid() != _IMPORTED_IN:
        # In a fork, OpenMP waits for ever for the parent's threads.
        torch.set_num_threads(1)
    return torch.get_num_threads()


def usable_cores() -> int:
    """torch's count of threads, but no more than a container's quota, of which torch knows nothing."""
    return count if (count := thread_count()) == 1 else min(count, local_cpus())


def worker_count(cores: int) -> int:
    return cores // -(-cores // _MOST_WORKERS)


@cache
def _keep_freed_memory() -> None:
    """glibc hands each batch's activations back to the system, until it has once freed a block as large as this."""
    torch.empty(31 * 2**20, dtype=torch.uint8)


@cache
def _pool(cores: int) -> ThreadPoolExecutor:
    workers = worker_count(cores)
    pool, all_started = ThreadPoolExecutor(workers, "qe-ray"), threading.Barrier(workers)

    def start(_: int) -> None:
        # A thread takes the process's count when it first asks, which would later undo its own.
        torch.get_num_threads()
        torch.set_num_threads(cores // workers)
        all_started.wait()

    # Setting a thread's count also sets that of threads yet to start. This puts it back.
    with threads(cores // workers):
        list(pool.map(start, range(workers)))
    return pool


def side_by_side(work: Callable[[Item], Result], items: Sequence[Item], cores: int) -> list[Result]:
    """A core to each item. Cores that share one meet after every step, and on a busy machine wait for the scheduler."""
    _keep_freed_memory()
    if cores == torch.get_num_threads() == 1:
        return list(map(work, items))
    with _STARTING:
        pool = _pool(cores)
    return list(pool.map(work, items))
