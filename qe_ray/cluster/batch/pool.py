"""A Ray Data job over chunks of sentences: the one way in which batch work is chunked and resumed.

Each chunk's result has a file. Only the chunks whose file is missing go to the actors.
"""

import logging
import pickle
import warnings
from collections.abc import Callable, Collection, Generator, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from qe_ray.cluster.batch.settings import configure_ray_data
from qe_ray.cluster.runtime import preflight
from qe_ray.cluster.runtime.progress import StatusLine
from qe_ray.cluster.runtime.resources import MOST_PENDING, Capacity, check_before_start, slots
from qe_ray.data.labelling import chunks
from qe_ray.errors import InputError, RunError
from qe_ray.model.store import MANIFEST
from qe_ray.scratch import Scratch
from qe_ray.storage import Location

if TYPE_CHECKING:
    from qe_ray.scoring.scorer import Scorer

# How often in a row the actors may be lost without a result, before the work counts as the cause.
_RESTARTS = 3
# A GPU needs about this many sentences at once to be busy, so its actor takes several chunks together.
GPU_ROWS = 2048
# Starting a node and loading a model pays only if the actor then gets this many turns.
_TURNS_WORTH_A_NODE = 4
# From several chunks to a result for each.
Work = Callable[[list[Any]], list[Any]]
log = logging.getLogger(__name__)


class _LostError(RunError):
    """An actor or its node has died."""


@dataclass(frozen=True, kw_only=True)
class Pool:
    """None leaves the choice to the machine or cluster."""

    address: str | None = None
    actors: int | None = None
    cpus: int | None = None
    gpus: float | None = None

    def check(self, asker: str = "--actors, --cpus-per-actor and --gpus-per-actor") -> None:
        if self.gpus and self.gpus > 1:
            raise InputError(f"--gpus-per-actor {self.gpus:g}: an actor uses one GPU at most; ask for more --actors")
        actors = self.actors or 1
        check_before_start(self.address, actors * (self.cpus or 1), self.gpus and actors * self.gpus, asker)

    def capacity(self) -> Capacity:
        return Capacity(self.cpus or 1, self.gpus, local=not self.address)

    def size(self, turns: int, present: int) -> int:
        """On a cluster it may be more than fit at present: actors that wait are what an autoscaler sees as demand."""
        worthwhile = min(turns // _TURNS_WORTH_A_NODE, MOST_PENDING) if self.address else 0
        return min(turns, self.actors or max(present, worthwhile))


def needs_of(scorer: "Scorer", *files: Location) -> preflight.Needs:
    return preflight.Needs([scorer.folder / MANIFEST, *files], scorer.model_names)


@dataclass(frozen=True)
class Step:
    """`start` runs once in each actor. Progress is shown as in "Translated 5 of 9 sentences"."""

    start: Callable[[], Work]
    needs: preflight.Needs
    verb: str = "Predicted"
    unit: str = "sentences"


class Spool:
    """Checked input on the driver's disk, so that memory does not grow with it and workers need no data files."""

    def __init__(self, chunk_rows: int, fixed: bool = False) -> None:
        """Unless the size is `fixed`, a GPU takes several chunks at a time."""
        self.chunk_rows, self.chunks_for_a_gpu = chunk_rows, 1 if fixed else GPU_ROWS // chunk_rows
        self._scratch = Scratch()
        self.folder = Path(self._scratch.name)
        # The rows in each chunk.
        self.sizes: list[int] = []

    def __enter__(self) -> "Spool":
        return self

    def __exit__(self, *exception: object) -> None:
        self._scratch.cleanup()

    def add(self, chunk: Any, rows: int, for_driver: Any = None) -> None:
        (self.folder / f"{len(self.sizes)}.worker").write_bytes(pickle.dumps(chunk))
        (self.folder / f"{len(self.sizes)}.driver").write_bytes(pickle.dumps(for_driver))
        self.sizes.append(rows)

    def change(self, number: int, change: Callable[[Any], Any], rows: int) -> None:
        file = self.folder / f"{number}.worker"
        file.write_bytes(pickle.dumps(change(pickle.loads(file.read_bytes()))))
        self.sizes[number] = rows

    def kept(self, chunk: int) -> Any:
        return pickle.loads((self.folder / f"{chunk}.driver").read_bytes())


class _SpoolReader:
    """On the driver's node. As tasks, each read would start a process there if that node has no CPUs to offer."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def read(self, numbers: list[int]) -> list[bytes]:
        return [(self._folder / f"{chunk}.worker").read_bytes() for chunk in numbers]


class _Actor:
    """Fetches its chunks from the driver's node only when it is ready for them."""

    def __init__(self, step: Step, threads: int, reader: Any) -> None:
        import ray
        import torch

        torch.set_num_threads(threads)
        self._fetch = lambda numbers: list(map(pickle.loads, ray.get(reader.read.remote(numbers))))
        self._step = step
        self._work: Work | None = None

    def __call__(self, batch: pa.Table) -> pa.Table:
        numbers = batch["chunks"][0].as_py()
        try:
            if self._work is None:
                self._step.needs.check_here()
                self._work = self._step.start()
            results = self._work(self._fetch(numbers))
        except InputError as error:
            results = [error] * len(numbers)
        return pa.table({"chunk": numbers, "result": pa.array(map(pickle.dumps, results), pa.large_binary())})


def _results(
    step: Step, spool: Spool, left: Collection[int], pool: Pool, capacity: Capacity
) -> Generator[tuple[int, Any], None, None]:
    """The number and result of each chunk that is `left`."""
    import ray
    import ray.data

    present = max(1, slots(capacity.cpus, capacity.gpus))
    # Yet no actor that is there should go without work.
    together = max(1, min(spool.chunks_for_a_gpu, len(left) // present)) if capacity.gpus else 1
    turns = [{"chunks": turn} for turn in chunks(left, together)]
    actors = pool.size(len(turns), present)
    if pool.actors and actors > present:
        log.warning(f"{present} of the {actors} actors fit on the cluster now; the others start as nodes join")
    # On one machine, actors share out the CPUs that would otherwise idle.
    cpus = pool.cpus or (1 if pool.address else int(ray.cluster_resources()["CPU"]) // actors)
    configure_ray_data()
    # The limit on restarts has no other spelling in the Ray that we pin.
    warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")
    reader = ray.remote(num_cpus=0, scheduling_strategy=preflight.on_this_node())(_SpoolReader).remote(spool.folder)
    results = ray.data.from_items(turns, override_num_blocks=len(turns)).map_batches(
        _Actor,
        fn_constructor_args=(step, cpus, reader),
        batch_size=1,
        batch_format="pyarrow",
        compute=ray.data.ActorPoolStrategy(
            size=actors, max_tasks_in_flight_per_actor=1 if len(turns) < 8 * actors else 2
        ),
        num_cpus=cpus,
        num_gpus=capacity.gpus,
        # Ray would hold a lost actor's chunks until it had a new node for it, which may be never.
        max_restarts=0,
    )
    try:
        for batch in results.iter_batches(batch_size=None, batch_format="pyarrow"):
            yield from ((row["chunk"], pickle.loads(row["result"])) for row in batch.to_pylist())
    except ray.exceptions.RayError as error:
        kind = RunError if isinstance(error, ray.exceptions.RayTaskError) else _LostError
        raise kind(f"the batch job failed: {str(error).strip().splitlines()[-1]}") from error
    finally:
        ray.kill(reader)


def finish(
    step: Step, spool: Spool, files: Sequence[Location], pool: Pool
) -> Generator[tuple[Any, Location], None, None]:
    """The result of each chunk whose file is missing, with that file. The actor or the caller must write it whole."""
    present = {folder / name for folder in {file.parent for file in files} for name in folder.names()}
    left = {chunk: file for chunk, file in enumerate(files) if file not in present}
    rows, done, losses, line = sum(spool.sizes[chunk] for chunk in left), 0, 0, StatusLine()
    if 0 < len(left) < len(files):
        log.info(f"Resuming: {sum(spool.sizes) - rows:,} rows were done before")
    with pool.capacity() as capacity:
        while left:
            capacity.wait(pool.size(len(left) // spool.chunks_for_a_gpu + 1, 1))
            if pool.address:
                preflight.check_nodes(step.needs, capacity.cpus, capacity.gpus)
            try:
                with closing(_results(step, spool, list(left), pool, capacity)) as results:
                    for chunk, result in results:
                        if isinstance(result, InputError):
                            raise result
                        yield result, left.pop(chunk)
                        done, losses = done + spool.sizes[chunk], 0
                        if spool.sizes[chunk]:
                            line.count(step.verb, done, rows, step.unit)
                        if capacity.gpus_have_joined():
                            break
                    else:
                        if left:
                            raise RunError(f"Ray did not deliver chunk {min(left)}")
            except _LostError:
                if (losses := losses + 1) > _RESTARTS:
                    raise
                log.warning("An actor or its node was lost; the job goes on with new actors")
