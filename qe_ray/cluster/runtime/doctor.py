"""`doctor` on every node of a cluster."""

from dataclasses import replace
from typing import Any

from qe_ray.cluster.runtime import preflight, session
from qe_ray.cluster.runtime.resources import check_before_start, live_nodes
from qe_ray.doctor.findings import Findings
from qe_ray.doctor.versions import minor_versions

# A node whose GPUs are all taken would otherwise be waited for without end.
_PATIENCE_SECONDS = 300


def _examine(expected: dict[str, str | None], has_gpu: bool) -> Findings:
    from qe_ray.doctor.examination import examine

    return examine(expected, has_gpu)


def _findings(node: dict[str, Any], task: Any, ready: bool) -> Findings:
    import ray

    name = preflight.node_name(node).removeprefix("node ")
    if not ready:
        return Findings(node=name, problems=[f"gave no answer in {_PATIENCE_SECONDS} s; are all its GPUs taken?"])
    try:
        return replace(ray.get(task), node=name)
    except ray.exceptions.RayError as error:
        return Findings(node=name, problems=[f"cannot run qe-ray: {getattr(error, 'cause', error)}"])


def examine_cluster(address: str) -> list[Findings]:
    """Each node is given what a trial would hold there: one thread, and one GPU if it has any."""
    check_before_start(address, 0, 0, "")
    with session.connect(address):
        import ray

        nodes, ask, tasks = live_nodes(), ray.remote(num_cpus=0, max_calls=1)(_examine), []
        for node in nodes:
            gpus = min(1, node["Resources"].get("GPU", 0))
            there = ask.options(num_gpus=gpus, scheduling_strategy=preflight.on_node(node))
            tasks.append(there.remote(minor_versions(), bool(gpus)))
        ready, _ = ray.wait(tasks, num_returns=len(tasks), timeout=_PATIENCE_SECONDS)
        return [_findings(node, task, task in ready) for node, task in zip(nodes, tasks, strict=True)]
