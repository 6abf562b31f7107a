"""Before any work on a node: can it run our code, use its GPU, and reach the storage and models?"""

import socket
import sys
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from qe_ray.cluster.runtime.resources import avoiding, live_nodes, slots_on
from qe_ray.doctor.versions import minor_versions, version_problems
from qe_ray.errors import InputError, RunError
from qe_ray.storage import Location

Answer = TypeVar("Answer")


def node_name(node: Mapping[str, Any]) -> str:
    return f"node {node['NodeManagerHostname']} ({node['NodeID'][:8]})"


def _this_node() -> str:
    import ray

    return node_name({"NodeManagerHostname": socket.gethostname(), "NodeID": ray.get_runtime_context().get_node_id()})


def require_held_gpu() -> None:
    """Ray counts GPUs without asking torch, which would quietly compute on one CPU thread instead."""
    import ray

    # Importing torch takes seconds, which a node's check without a GPU is spared.
    if (held := bool(ray.get_gpu_ids())) or sys.platform == "darwin":
        from qe_ray import hardware

        hardware.may_take_mps = held
    if held:
        hardware.require_gpu(_this_node())


@dataclass(frozen=True)
class Needs:
    """What a worker must find on its node."""

    files: Sequence[Location]
    models: Sequence[str]
    versions: Mapping[str, str | None] = field(default_factory=minor_versions)

    def check_here(self) -> None:
        """Each worker calls this too, since its node may have joined after the driver asked."""
        problems = version_problems(self.versions)
        for file in self.files:
            try:
                file.read_bytes()
            except (InputError, OSError) as error:
                problems.append(f"cannot reach {file.parent}, which must be on a shared mount or s3:// ({error})")
        problems += [f"has no model at {n}" for n in self.models if Path(n).is_absolute() and not Path(n).exists()]
        if problems:
            raise InputError(f"{_this_node()} {'; '.join(problems)}")
        require_held_gpu()


def answer_of(task: Any, what: str) -> Any:
    """A Ray task's result. Its own messages come back as they were raised."""
    import ray

    try:
        return ray.get(task)
    except ray.exceptions.RayError as error:
        cause = getattr(error, "cause", error)
        if isinstance(cause, InputError | RunError):
            raise cause from None
        raise RunError(f"{what} failed: {cause}") from error


def in_worker(
    work: Callable[[], Answer], *, cpus: float, gpus: float, what: str, not_on: Collection[str] = ()
) -> Answer:
    """In a process of its own, which gives all its memory back."""
    import ray

    def checked() -> Answer:
        require_held_gpu()
        return work()

    task = ray.remote(num_cpus=cpus, num_gpus=gpus, max_calls=1, label_selector=avoiding(not_on))(checked)
    return answer_of(task.remote(), what)


def _gpu_facts() -> tuple[int, str]:
    from qe_ray import hardware

    gpu = hardware.find_gpu()
    # A Mac whose MPS does not work has none.
    return gpu.memory_bytes if gpu else 0, hardware.Compute.here().precision


def ask_a_gpu() -> tuple[int, str]:
    """Its memory in bytes, and the precision in which it predicts."""
    return in_worker(_gpu_facts, cpus=0, gpus=0.01, what="asking a GPU about itself")


def on_node(node: Mapping[str, Any]) -> Any:
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    return NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)


def on_this_node() -> Any:
    import ray

    return on_node({"NodeID": ray.get_runtime_context().get_node_id()})


def check_nodes(needs: Needs, cpus: float, gpus: float) -> None:
    """Asks each node on which a worker of this size could land now."""
    import ray

    ask = ray.remote(num_cpus=0)(Needs.check_here)
    nodes = [node for node in live_nodes() if slots_on(node, cpus, gpus)]
    asked = [ask.options(scheduling_strategy=on_node(node)).remote(needs) for node in nodes]
    for node, answer in zip(nodes, asked, strict=True):
        try:
            ray.get(answer)
        except ray.exceptions.RayTaskError as error:
            known = isinstance(error.cause, InputError)
            raise InputError(error.cause if known else f"{node_name(node)} cannot run qe-ray: {error.cause}") from None
        except ray.exceptions.RayError:
            continue  # The node has just left the cluster, and so will get no work.


@contextmanager
def marker_in(folder: Location) -> Iterator[Location]:
    """A fresh file, which a node that has its own folder of the same name will not find."""
    marker = folder / f".reachable-{uuid.uuid4().hex}"
    marker.write_bytes(b"")
    try:
        yield marker
    finally:
        marker.delete()
