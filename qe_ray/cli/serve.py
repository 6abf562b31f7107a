"""serve."""

import ipaddress
import socket
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import Annotated

from typer import Argument, Option

from qe_ray.cli import options
from qe_ray.errors import InputError

_TOKEN = "QE_RAY_TOKEN"


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _check_port(host: str, port: int) -> None:
    """Before the model loads. Ray Serve would also go on trying for minutes."""
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        raise InputError(f"cannot listen on {host}, port {port}: {error}") from error


def serve(
    model: Annotated[str, Argument(metavar="[M]", help=options.MODEL_HELP)] = options.DEFAULT_MODEL,
    host: Annotated[str, Option(metavar="H", help="Any but a loopback address needs a token.")] = "127.0.0.1",
    port: Annotated[int, Option(metavar="N", min=1, max=65535)] = 8000,
    token: Annotated[str | None, Option(envvar=_TOKEN, help="Clients send it as a bearer token.")] = None,
    pair: options.Pair = None,
    glossary: options.GlossaryFile = None,
    precision: options.Precision = "int8",
    predictor: options.MovedPredictors = None,
    plugin: options.Plugins = None,
    replicas: Annotated[int, Option(min=1, help="Copies of the model.")] = 1,
    cpus_per_replica: Annotated[int | None, Option(min=1, help="Default: a share of this machine.")] = None,
    gpus_per_replica: options.GpusPerActor = None,
    address: options.Address = None,
) -> None:
    """Answer POST /score over HTTP, as `score` would, until Ctrl-C."""
    from qe_ray.cluster.batch.pool import Pool
    from qe_ray.cluster.runtime import session
    from qe_ray.formats.cells import checked_pair
    from qe_ray.model.builtin import open_ensemble

    if not (_is_loopback(host) or token):
        raise InputError(f"--host {host} lets other machines in, so it needs a token: set {_TOKEN}")
    if not all(map(find_spec, ("fastapi", "uvicorn"))):
        raise InputError("serve needs its extra: pip install 'qe-ray[serve]'")
    if not address:
        _check_port(host, port)
    checked_pair(pair, "--pair")
    stored, terms = open_ensemble(model, predictor), options.glossary_from(glossary)
    pool = Pool(address=address, actors=replicas, cpus=cpus_per_replica, gpus=gpus_per_replica)
    # One copy on this machine gains nothing from Ray, whose proxy would share the model's cores.
    on_ray = bool(address) or replicas > 1
    if on_ray or cpus_per_replica or gpus_per_replica:
        pool.check("--replicas, --cpus-per-replica and --gpus-per-replica")
    from qe_ray.review.serving import Service, serve_here
    from qe_ray.scoring.scorer import REVIEW_OPTIONS, Scorer
    from qe_ray.threads import thread_count, threads

    scorer = Scorer(*stored, precision, "cpu" if gpus_per_replica == 0 else "auto")
    service = Service(scorer=scorer, pair=pair, token=token, options=replace(REVIEW_OPTIONS, glossary=terms))
    url = f"http://{f'[{host}]' if ':' in host else host}:{port}"
    ready = partial(print, f"Serving {url}/score; {url}/docs describes it", flush=True)
    if on_ray:
        with session.connect(address):
            from qe_ray.cluster.serve.deployment import run

            run(service, pool, host, port, ready)
    else:
        with threads(cpus_per_replica or thread_count()):
            serve_here(service, host, port, ready)
