"""CPUs and GPUs. Ray waits for ever, and silently, on a request that cannot fit."""

import logging
import socket
import sys
import time
from collections.abc import Collection
from typing import Any

from qe_ray.config.values import gpu_slots
from qe_ray.cpus import local_cpus
from qe_ray.errors import InputError

_REMINDER_SECONDS = 30
# How long `auto` asks an empty cluster for GPUs alone, before it would take a node without one too.
_GPU_HEAD_START_SECONDS = 30
# Each pending request costs Ray's head some work, and an autoscaler adds nodes no faster than this anyway.
MOST_PENDING = 256
log = logging.getLogger(__name__)


def check_before_start(address: str | None, cpus: float, gpus: float | str | None, asker: str) -> None:
    """A cluster may grow, so only this machine's size is a reason to refuse."""
    if address:
        _check_address(address)
        return
    if sys.platform == "win32":
        raise InputError("on Windows, a local Ray cannot be kept off the network; use WSL, --address or --job-server")
    from qe_ray.hardware import gpu_count

    for kind, wanted, present in (("CPUs", cpus, local_cpus()), ("GPUs", gpus, gpu_count())):
        if isinstance(wanted, int | float) and wanted > present:
            raise InputError(
                f"{asker}: {wanted:g} {kind} are asked for, but this machine has {present} that torch can use"
            )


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


def slots_on(node: dict[str, Any], cpus: float, gpus: float) -> int:
    present = node["Resources"]
    by_cpus = [int(present.get("CPU", 0) / cpus + 1e-6)] if cpus else []
    return min(by_cpus + ([gpu_slots(present.get("GPU", 0), gpus)] if gpus else []))


def slots(cpus: float, gpus: float, without: Collection[str] = ()) -> int:
    """How many workers of this size fit at once, `without` the nodes of these ids."""
    return sum(slots_on(node, cpus, gpus) for node in live_nodes() if node["NodeID"] not in without)


def avoiding(nodes: Collection[str]) -> dict[str, str]:
    """A label selector."""
    return {"ray.io/node-id": f"!in({','.join(sorted(nodes))})"} if nodes else {}


class Capacity:
    """What each worker gets, on a cluster that may be empty or may grow. `asked` is None for `auto`.

    It asks an autoscaler for nodes through placement groups. Unlike `request_resources`, they may be met in part,
    and they end with a driver that is killed.
    """

    def __init__(self, cpus: float, asked: float | None, local: bool) -> None:
        self.cpus, self.local, self.auto = cpus, local, asked is None
        self.gpus = asked or 0.0
        # The ids of nodes whose disks have failed.
        self.retired: set[str] = set()
        self._requests: list[Any] = []
        self._told = False

    def __enter__(self) -> "Capacity":
        return self

    def __exit__(self, *exception: object) -> None:
        self.withdraw()

    def _request(self, gpus: float, count: int) -> None:
        from ray.util import placement_group

        bundle = {"CPU": self.cpus} | ({"GPU": gpus} if gpus else {})
        for _ in range(min(count, MOST_PENDING)):
            self._requests.append(placement_group([bundle], bundle_label_selector=[avoiding(self.retired)]))

    def withdraw(self) -> None:
        from ray.util import remove_placement_group

        while self._requests:
            remove_placement_group(self._requests.pop())

    def has_room(self) -> bool:
        if self.auto and not self.gpus and slots(self.cpus, 1, self.retired):
            self.gpus = 1.0
        return slots(self.cpus, self.gpus, self.retired) > 0

    def wait(self, workers: int) -> None:
        """Until one worker fits, while asking for all that could be used. Then `gpus` is settled for now."""
        self.withdraw()
        waited, wanted = 0, f"{self.cpus:g} CPUs" + ("" if self.auto else f" and {self.gpus:g} GPUs")
        while not self.has_room():
            if self.local:
                raise InputError(f"{wanted} are asked for, which is more than Ray may use on this machine")
            if waited == 0:
                self._request(self.gpus or float(self.auto), workers)
            if waited == _GPU_HEAD_START_SECONDS and self.auto and not self.gpus:
                self._request(0, 1)
            if waited % _REMINDER_SECONDS == 0:
                log.warning(
                    f"Waiting for a node with {wanted}{', and best a GPU' * self.auto}; the cluster has none yet"
                )
            time.sleep(1)
            waited += 1
        self.withdraw()
        if self._would_take_gpus:
            self._request(1, 1)
            if not self._told:
                log.warning("The cluster has no GPU, so the work starts on CPUs. It moves to GPUs if any join")
            self._told = True

    @property
    def _would_take_gpus(self) -> bool:
        return self.auto and not self.gpus and not self.local

    def gpus_have_joined(self) -> bool:
        """Whether work that began on CPUs for want of GPUs should `wait` again, and go on there."""
        return self._would_take_gpus and slots(self.cpus, 1, self.retired) > 0
