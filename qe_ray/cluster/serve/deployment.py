"""The HTTP service on Ray Serve, for several replicas, or a cluster."""

import logging
import math
import signal
import threading
from collections.abc import Callable
from typing import Any

import ray
from ray import serve
from ray.serve._private import replica as serve_replica

from qe_ray.cluster.batch.pool import Pool, needs_of
from qe_ray.cluster.runtime import preflight
from qe_ray.cluster.runtime.resources import slots
from qe_ray.errors import InputError, RunError
from qe_ray.review.service import MOST_WAITING
from qe_ray.review.serving import BATCH_REQUESTS, Service

log = logging.getLogger(__name__)


def _keep_grpc_on_loopback() -> None:
    """Each replica opens a port on every interface for other deployments, of which we have none. It has no setting."""
    bind = serve_replica.add_port_to_grpc_server
    serve_replica.add_port_to_grpc_server = lambda server, _: bind(server, "127.0.0.1:0")


class _Replica:
    def __init__(self, service: Service, threads: int) -> None:
        import torch

        _keep_grpc_on_loopback()
        preflight.require_held_gpu()
        torch.set_num_threads(threads)
        self._app = service.loaded()

    def __serve_build_asgi_app__(self) -> Any:
        return self._app


def gpus_per_replica(pool: Pool, cpus: int, gpus: float) -> float:
    """Ray Serve waits for ever, and in silence, for a replica that does not fit. So replicas share too few GPUs."""
    replicas = pool.actors or 1
    if pool.gpus is None and gpus:
        # Rounded down, since Ray counts in ten-thousandths.
        shares = (math.floor(10_000 / sharing) / 10_000 for sharing in range(1, replicas + 1))
        gpus = next((share for share in shares if slots(cpus, share) >= replicas), gpus)
    if (room := slots(cpus, gpus)) < replicas:
        problem = f"--replicas {replicas}: there is room for {room}, with {cpus} CPUs and {gpus:g} GPUs each"
        if not pool.address:
            raise InputError(f"{problem}; ask for fewer, or lower --cpus-per-replica or --gpus-per-replica")
        log.warning(f"{problem}; waiting for the cluster to grow")
    return gpus


def run(service: Service, pool: Pool, host: str, port: int, ready: Callable[[], None]) -> None:
    """Until Ctrl-C or SIGTERM."""
    if any(actor["namespace"] == "serve" for actor in ray.util.list_named_actors(all_namespaces=True)):
        raise InputError("Ray Serve already runs on this cluster, with a host and port that we cannot choose")
    replicas = pool.actors or 1
    with pool.capacity() as capacity:
        capacity.wait(replicas)
    cpus = pool.cpus or (1 if pool.address else max(1, int(ray.cluster_resources()["CPU"]) // replicas))
    gpus = gpus_per_replica(pool, cpus, capacity.gpus)
    if pool.address:
        preflight.check_nodes(needs_of(service.scorer), cpus, gpus)
    logs = {"log_level": "ERROR", "enable_access_log": False}
    deployment = serve.deployment(
        serve.ingress()(_Replica),
        num_replicas=replicas,
        max_ongoing_requests=2 * BATCH_REQUESTS,
        max_queued_requests=MOST_WAITING,
        ray_actor_options={"num_cpus": cpus, "num_gpus": gpus},
        logging_config=logs,
    )
    logging.getLogger("ray.serve").addFilter(lambda record: record.levelno >= logging.ERROR)
    try:
        serve.start(proxy_location="HeadOnly", http_options={"host": host, "port": port}, logging_config=logs)
        serve.run(deployment.bind(service, cpus), name="qe-ray")
        stopped = threading.Event()
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: stopped.set())
        ready()
        stopped.wait()
    except (RuntimeError, ray.exceptions.RayError) as error:
        raise RunError(f"the service did not start: {str(error).strip().splitlines()[-1]}") from error
    finally:
        serve.shutdown()
