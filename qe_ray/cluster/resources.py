"""CPUs and GPUs. Ray waits for ever, and silently, on a request that cannot fit."""

import logging
import os
import socket
import time
from typing import Any

from qe_ray.errors import InputError

_REMINDER_SECONDS = 30
log = logging.getLogger(__name__)


def local_cpus() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def check_before_start(address: str | None, cpus: float, gpus: float | str | None, asker: str) -> None:
    """A cluster may grow, so only this machine's size is a reason to refuse."""
    if address:
        _check_address(address)
        return
    import torch

    for kind, wanted, present in (("CPUs", cpus, local_cpus()), ("GPUs", gpus, torch.cuda.device_count())):
        if isinstance(wanted, int | float) and wanted > present:
            raise InputError(f"{asker}: {wanted:g} {kind} are asked for, but this machine has {present}")


def _check_address(address: str) -> None:
    """Ray itself would retry a dead address for many minutes."""
    if address == "auto":
        return
    host, _, port = address.rpartition(":")
    if "://" in address or not port.isdecimal():
        raise InputError(f"--address {address}: expected HOST:PORT or auto; from outside a cluster, use --job-server")
    try:
        socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
    except (OSError, OverflowError) as error:
        raise InputError(f"--address {address}: no Ray cluster answers there ({error})") from error


def live_nodes() -> list[dict[str, Any]]:
    import ray

    return [node for node in ray.nodes() if node["Alive"]]


def gpus_each(asked: float | str | None) -> float:
    """Unless a number is asked for, a whole GPU if there are any."""
    if isinstance(asked, int | float):
        return asked
    return float(any(node["Resources"].get("GPU") for node in live_nodes()))


def slots_on(node: dict[str, Any], cpus: float, gpus: float) -> int:
    wanted = {"CPU": cpus, "GPU": gpus}
    return min(int(node["Resources"].get(kind, 0) / each + 1e-6) for kind, each in wanted.items() if each)


def wait_for_slots(cpus: float, gpus: float, local: bool) -> int:
    """How many workers of this size fit at once."""
    from ray.autoscaler.sdk import request_resources

    waited = 0
    while not (slots := sum(slots_on(node, cpus, gpus) for node in live_nodes())):
        wanted = f"{cpus:g} CPUs and {gpus:g} GPUs"
        if local:
            raise InputError(f"{wanted} are asked for, which is more than Ray may use on this machine")
        if waited == 0:
            request_resources(bundles=[{"CPU": int(cpus), "GPU": int(gpus > 0)}])
        if waited % _REMINDER_SECONDS == 0:
            log.warning(f"Waiting for a node with {wanted}; the cluster has none yet")
        time.sleep(1)
        waited += 1
    if waited:
        request_resources(bundles=[])
    return slots
