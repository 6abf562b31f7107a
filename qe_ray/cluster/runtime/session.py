"""Starting a private Ray that touches loopback only, or joining a user's cluster."""

import json
import logging
import os
import secrets
import site
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from subprocess import DEVNULL, PIPE, Popen
from typing import Any

import psutil

from qe_ray import plugins
from qe_ray.cluster.runtime.resources import MOST_PENDING
from qe_ray.cpus import local_cpus
from qe_ray.errors import InputError, RunError

PACKAGE = Path(__file__).parents[2]
NO_CALLING_HOME = {
    # With only the first, a head still posts once.
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled",
    # Tune and Data would otherwise start a Ray with the defaults.
    "RAY_ENABLE_AUTO_CONNECT": "0",
    "TUNE_DISABLE_AUTO_INIT": "1",
    # Under `uv run`, Ray would upload the working folder.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}
_DRIVER = {
    # The search shows its own progress.
    "RAY_AIR_NEW_OUTPUT": "0",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_STRICT_METRIC_CHECKING": "1",
    "TUNE_MAX_PENDING_TRIALS_PG": str(MOST_PENDING),
}
_WORKER = {
    # A worker that was given no GPU must not see one.
    "RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "1",
    # An operator that Apple's GPU lacks runs on the CPU. torch reads this as it is imported.
    "PYTORCH_ENABLE_MPS_FALLBACK": "1",
    "TOKENIZERS_PARALLELISM": "false",
    # As for the command line, which a cluster's nodes do not inherit from.
    "GOMP_SPINCOUNT": "10000",
    # glibc would hand each batch's activations back to the system, and pay page faults for the next batch's.
    "MALLOC_MMAP_THRESHOLD_": str(2**25),
    "MALLOC_TRIM_THRESHOLD_": str(2**28),
}
# Only text and predictions pass through Ray's object store; trunks and weights go by disk.
_OBJECT_STORE_BYTES = 200 * 2**20
_SETTINGS_FOR_WORKERS = ("QE_RAY_CACHE", "QE_RAY_CACHE_GB")


def loopback_environment(home: Path) -> dict[str, str]:
    """The environment for any Ray that we start. `home` must be a private, empty folder."""
    # A head asks the cloud metadata addresses who it is, unless it finds this file.
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    return NO_CALLING_HOME | {
        "HOME": str(home),
        "PYTHONUSERBASE": site.getuserbase(),
        # Makes the node's address 127.0.0.1, on Linux too.
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        # Ray would give its workers a twentieth of a core beside any other busy program.
        "RAY_worker_niceness": "0",
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }


def prepare_client() -> None:
    """For talking to a user's cluster."""
    os.environ.update(NO_CALLING_HOME)
    if os.environ.keys() & {"RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"}:
        os.environ.setdefault("RAY_AUTH_MODE", "token")


def plugin_environment(travelling: bool) -> dict[str, str]:
    """Makes another process load this one's plugins. A file that has travelled is imported as a module."""
    specs = [one.path.stem if travelling and one.spec.endswith(".py") else one.spec for one in plugins.loaded()]
    return {plugins.ENVIRONMENT: os.pathsep.join(specs)} if specs else {}


def travelling_environment(variables: Mapping[str, str]) -> dict[str, Any]:
    """A runtime_env that takes our code and the plugins to nodes that lack them."""
    modules = dict.fromkeys([PACKAGE, *(plugin.path for plugin in plugins.loaded())])
    variables = {**variables, **plugin_environment(travelling=True)}
    return {"env_vars": variables, "py_modules": list(map(str, modules)), "excludes": ["__pycache__"]}


def callers_ray() -> str | None:
    """The address of the Ray that this process is connected to, if any."""
    ray = sys.modules.get("ray")
    if ray is None or not ray.is_initialized():
        return None
    if ray.util.client.ray.is_connected():
        raise InputError("a ray:// connection cannot drive a run; call it on one of the cluster's nodes, or in a job")
    return ray.get_runtime_context().gcs_address


def _init(**options: Any) -> None:
    import ray

    # Despite log_to_driver, Ray would print news of lost workers and nodes among our results.
    ray._private.worker._worker_logs_enabled = False
    # Ray's core announces its log level straight to the terminal, below Python. Failures still come as exceptions.
    terminal = os.dup(2)
    try:
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        ray.init(logging_level=logging.ERROR, log_to_driver=False, **options)
    finally:
        os.dup2(terminal, 2)
        os.close(terminal)


def _local_gpus() -> int | None:
    """None leaves the count to Ray. On Apple Silicon it always finds one, whether or not torch can use it."""
    if sys.platform != "darwin":
        return None
    from qe_ray.hardware import gpu_count

    return gpu_count()


def _start_local(stack: ExitStack, worker: Mapping[str, str]) -> None:
    # Sockets live under this folder, and their paths are limited to about 100 bytes.
    scratch = Path(tempfile.mkdtemp(prefix="qe-", dir="/tmp" if Path("/tmp").is_dir() else None))
    # In a session of its own, so that Ctrl-C spares it; -P keeps this folder's modules off its path.
    command = [sys.executable, "-P", str(Path(__file__).with_name("janitor.py")), str(scratch)]
    janitor = stack.enter_context(Popen(command, stdin=PIPE, start_new_session=True, stdout=DEVNULL, stderr=DEVNULL))
    others = set(psutil.Process().children(recursive=True))
    home = str(Path.home())
    os.environ.update(loopback_environment(scratch))
    try:
        import ray

        if ray._private.ray_constants.ENABLE_RAY_CLUSTER:
            raise RunError("Ray was imported before qe-ray could confine it to loopback; run qe-ray in its own process")
        stack.callback(ray.shutdown)
        _init(
            address="local",
            include_dashboard=False,
            # Ray heeds a container's CPU limit by itself, but not a process's affinity.
            num_cpus=local_cpus(),
            num_gpus=_local_gpus(),
            object_store_memory=_OBJECT_STORE_BYTES,
            _temp_dir=str(scratch),
            # Workers get the real home back, with its model cache and credentials.
            runtime_env={"env_vars": {**worker, **plugin_environment(travelling=False), "HOME": home}},
        )
        assert janitor.stdin is not None
        janitor.stdin.writelines(b"%d\n" % one.pid for one in set(psutil.Process().children(recursive=True)) - others)
        janitor.stdin.flush()
    finally:
        os.environ["HOME"] = home


def _join(stack: ExitStack, address: str, worker: Mapping[str, str]) -> None:
    prepare_client()
    import ray

    runtime_env = travelling_environment(worker)
    if job := os.environ.get("RAY_JOB_CONFIG_JSON_ENV_VAR"):
        # Ray refuses to set again anything that a Ray Job's own runtime environment has set.
        own = json.loads(job).get("runtime_env") or {}
        variables = {
            name: text for name, text in runtime_env["env_vars"].items() if name not in own.get("env_vars", {})
        }
        runtime_env = ({} if own.keys() & {"py_modules", "excludes"} else runtime_env) | {"env_vars": variables}
    stack.callback(ray.shutdown)
    try:
        _init(address=address, runtime_env=runtime_env)
    except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
        advice = "If the cluster wants a token, set RAY_AUTH_TOKEN"
        raise RunError(f"cannot join the Ray cluster at {address}: {str(error).strip()} ({advice})") from error


@contextmanager
def connect(address: str | None) -> Iterator[None]:
    os.environ.update(_DRIVER)
    # Ray's core logs a false alarm about restarting Ray Data's actors, as an error, on the user's terminal.
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")
    worker = _WORKER | {name: os.environ[name] for name in _SETTINGS_FOR_WORKERS if name in os.environ}
    with ExitStack() as stack:
        if address:
            _join(stack, address, worker)
        else:
            _start_local(stack, worker)
        yield
