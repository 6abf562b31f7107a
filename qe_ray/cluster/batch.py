"""A Ray Data job over chunks of sentences: an actor pool works on them, and the results come back in order."""

import logging
import pickle
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from qe_ray.cluster import preflight
from qe_ray.cluster.resources import check_before_start, gpus_each, wait_for_slots
from qe_ray.errors import InputError, RunError
from qe_ray.storage import Location

# Ray's default is to restart a crashing actor without end.
_RESTARTS = 3
Work = Callable[[Any], Any]


@dataclass(frozen=True, kw_only=True)
class Pool:
    """None leaves the choice to the machine or cluster."""

    address: str | None = None
    actors: int | None = None
    cpus: int | None = None
    gpus: float | None = None

    def check(self) -> None:
        if self.gpus and self.gpus > 1:
            raise InputError(f"--gpus-per-actor {self.gpus:g}: an actor uses one GPU at most; ask for more --actors")
        actors = self.actors or 1
        asker = "--actors, --cpus-per-actor and --gpus-per-actor"
        check_before_start(self.address, actors * (self.cpus or 1), self.gpus and actors * self.gpus, asker)


class Spool:
    """Checked input on the driver's disk, so that memory does not grow with it and workers need no data files."""

    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(prefix="qe-ray-")
        self._chunks = 0

    def __enter__(self) -> "Spool":
        return self

    def __exit__(self, *exception: object) -> None:
        self._folder.cleanup()

    def __len__(self) -> int:
        return self._chunks

    @property
    def folder(self) -> Path:
        return Path(self._folder.name)

    def add(self, for_worker: Any, for_driver: Any) -> None:
        (self.folder / f"{self._chunks}.worker").write_bytes(pickle.dumps(for_worker))
        (self.folder / f"{self._chunks}.driver").write_bytes(pickle.dumps(for_driver))
        self._chunks += 1

    def kept(self, chunk: int) -> Any:
        return pickle.loads((self.folder / f"{chunk}.driver").read_bytes())


def _read_chunk(folder: Path, chunk: int) -> bytes:
    return (folder / f"{chunk}.worker").read_bytes()


class _Actor:
    """Fetches a chunk from the driver's node only when it is ready for it."""

    def __init__(self, start: Callable[[], Work], threads: int, folder: Path, driver_node: str) -> None:
        import ray
        import torch
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        torch.set_num_threads(threads)
        on_driver = NodeAffinitySchedulingStrategy(driver_node, soft=False)
        read = ray.remote(num_cpus=0, scheduling_strategy=on_driver)(_read_chunk)
        self._fetch = lambda chunk: pickle.loads(ray.get(read.remote(folder, chunk)))
        self._start = start
        self._work: Work | None = None

    def __call__(self, batch: pa.Table) -> pa.Table:
        chunks = batch["item"].to_pylist()
        try:
            self._work = self._work or self._start()
            results = [self._work(self._fetch(chunk)) for chunk in chunks]
        except InputError as error:
            results = [error] * len(chunks)
        return pa.table({"chunk": chunks, "result": pa.array(map(pickle.dumps, results), pa.large_binary())})


def map_chunks(
    start: Callable[[], Work], spool: Spool, pool: Pool, files: Sequence[Location], models: Sequence[str]
) -> Iterator[tuple[Any, Any]]:
    """Each chunk's result, with what the spool kept of it for the driver.

    `start` runs once an actor. `files` and `models` are what it must be able to reach.
    """
    import ray
    import ray.data

    gpus = gpus_each(pool.gpus)
    slots = wait_for_slots(pool.cpus or 1, gpus, local=not pool.address)
    actors = min(len(spool), pool.actors or slots, slots)
    # On one machine, actors share out the CPUs that would otherwise idle.
    cpus = pool.cpus or (1 if pool.address else int(ray.cluster_resources()["CPU"]) // actors)
    if pool.address:
        preflight.check_nodes(files, models, cpus, gpus)
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    context.execution_options.preserve_order = True
    logging.getLogger("ray.data").setLevel(logging.CRITICAL)
    # The limit on restarts has no other spelling in the Ray that we pin.
    warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")
    results = ray.data.from_items(list(range(len(spool))), override_num_blocks=len(spool)).map_batches(
        _Actor,
        fn_constructor_args=(start, cpus, spool.folder, ray.get_runtime_context().get_node_id()),
        batch_size=1,
        batch_format="pyarrow",
        compute=ray.data.ActorPoolStrategy(
            size=actors, max_tasks_in_flight_per_actor=1 if len(spool) < 8 * actors else 2
        ),
        num_cpus=cpus,
        num_gpus=gpus,
        max_restarts=_RESTARTS,
        max_task_retries=_RESTARTS,
    )
    delivered = 0
    try:
        for batch in results.iter_batches(batch_size=None, batch_format="pyarrow"):
            for row in batch.to_pylist():
                if row["chunk"] != delivered:
                    raise RunError(f"Ray delivered chunk {row['chunk']} when {delivered} was due; nothing was written")
                if isinstance(result := pickle.loads(row["result"]), InputError):
                    raise result
                yield result, spool.kept(delivered)
                delivered += 1
    except ray.exceptions.RayError as error:
        raise RunError(f"the batch job failed: {str(error).strip().splitlines()[-1]}") from error
    if delivered < len(spool):
        raise RunError(f"Ray delivered only {delivered} of {len(spool)} chunks; nothing was written")
