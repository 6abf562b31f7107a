"""Before any work on a cluster: can every node run our code and reach the storage and models?"""

import platform
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path
from typing import Any

from qe_ray.cluster.resources import live_nodes, slots_on
from qe_ray.errors import InputError
from qe_ray.storage import Location

# What a worker imports. qe-ray itself is sent to it.
NODE_PACKAGES = (
    *("torch", "transformers", "numpy", "scipy", "pyarrow", "safetensors", "sentencepiece"),
    *("sacrebleu", "sacremoses", "jieba", "PyYAML", "filelock"),
)


def versions() -> dict[str, str | None]:
    """Up to the minor version."""
    found: dict[str, str | None] = {"Python": ".".join(platform.python_version_tuple()[:2])}
    for package in NODE_PACKAGES:
        try:
            found[package] = ".".join(metadata.version(package).split(".")[:2])
        except metadata.PackageNotFoundError:
            found[package] = None
    return found


def node_problems(expected: Mapping[str, str | None], files: Sequence[Location], models: Sequence[str]) -> list[str]:
    problems = [
        f"has {f'{package} {version}' if version else f'no {package}'}, but the driver has {expected[package]}"
        for package, version in versions().items()
        if version != expected[package]
    ]
    for file in files:
        try:
            file.read_bytes()
        except (InputError, OSError) as error:
            problems.append(f"cannot reach {file.parent}, which must be on a shared mount or s3:// ({error})")
    return problems + [f"has no model at {name}" for name in models if name.startswith("/") and not Path(name).exists()]


def check_nodes(files: Sequence[Location], models: Sequence[str], cpus: float, gpus: float) -> None:
    """Asks each node on which a worker of this size could land."""
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    ask, asked = ray.remote(num_cpus=0)(node_problems), {}
    nodes: list[dict[str, Any]] = [node for node in live_nodes() if slots_on(node, cpus, gpus)]
    for node in nodes:
        there = NodeAffinitySchedulingStrategy(node["NodeID"], soft=False)
        name = f"node {node['NodeManagerHostname']} ({node['NodeID'][:8]})"
        asked[name] = ask.options(scheduling_strategy=there).remote(versions(), files, models)
    for name, answer in asked.items():
        try:
            problems = ray.get(answer)
        except ray.exceptions.RayTaskError as error:
            problems = [f"cannot run qe-ray: {error.cause}"]
        except ray.exceptions.RayError:
            continue  # The node has just left the cluster, and so will get no work.
        if problems:
            raise InputError(f"{name} {'; '.join(problems)}")


@contextmanager
def marker_in(folder: Location) -> Iterator[Location]:
    """A fresh file, which a node that has its own folder of the same name will not find."""
    marker = folder / f".reachable-{uuid.uuid4().hex}"
    marker.write_bytes(b"")
    try:
        yield marker
    finally:
        marker.delete()
