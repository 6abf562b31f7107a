"""`qe_ray.run`: the pipeline from Python.

The driver is a child process. Ray reads its safety settings once a process, and rewrites the environment, logging and
signal handlers; so only a fresh process can start a confined Ray each time, and leave the caller as it was.
"""

import json
import logging
import os
import pickle
import re
import signal
import sys
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from subprocess import PIPE, STDOUT, Popen
from typing import Any

from qe_ray import plugins as registry
from qe_ray.cli import Messages
from qe_ray.cli.planning import print_plan
from qe_ray.cli.printing import harmless
from qe_ray.cluster.runtime import session
from qe_ray.config.files import as_yaml
from qe_ray.data.split import ReadOptions
from qe_ray.errors import InputError, RunError
from qe_ray.formats.columns import parse_mapping
from qe_ray.formats.frames import as_arrow, is_frame
from qe_ray.scratch import Scratch
from qe_ray.storage import Location
from qe_ray.training.request import RunRequest

PathLike = str | os.PathLike[str]
_QUIET = {"TRANSFORMERS_VERBOSITY": "error", "HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}


@dataclass(frozen=True, kw_only=True)
class RunResult:
    """A path is a Path, or a string for an object store."""

    folder: Path | str
    # By split: dev, and each test split that has labels.
    scores: dict[str, dict[str, Any]]
    # As `qe-ray status --json` gives them.
    trials: list[dict[str, Any]]
    # None after a search alone, or a dry run.
    ensemble: Path | str | None = None
    report: Path | str | None = None
    # What `--json` prints: the selection's summary or, for a dry run, the plan.
    summary: dict[str, Any] | None = None


def _path(location: Location) -> Path | str:
    return str(location) if location.scheme else Path(location.path)


def _written(data: Any, folder: Path) -> str:
    """Tables in memory, as a folder of splits."""
    from pyarrow import ArrowException, parquet

    if not (is_frame(data) or isinstance(data, Mapping)):
        raise InputError(f"data must be a path, a table or a mapping of splits to tables, not a {type(data).__name__}")
    folder.mkdir()
    for name, frame in ({"train": data} if is_frame(data) else data).items():
        split = "dev" if name == "validation" else str(name)
        if not re.fullmatch(r"train|dev|test[\w-]*", split) or not is_frame(frame):
            raise InputError(f"data[{name!r}]: expected a table under train, dev, validation or a name such as test20")
        if (file := folder / f"{split}.parquet").exists():
            raise InputError("data has both dev and validation; keep one")
        try:
            parquet.write_table(as_arrow(frame), file)
        except ArrowException as error:
            raise InputError(f"data[{name!r}]: cannot be read as a table ({error})") from error
    return str(folder)


def _load_plugins(specs: PathLike | Sequence[PathLike]) -> list[str]:
    """Also those that the caller simply imported. Returns the names that no other process could register."""
    for spec in [specs] if isinstance(specs, str | os.PathLike) else specs:
        registry.load(spec)
    stranded = []
    for name, kind in (item for own in registry.REGISTRIES for item in own.users.items()):
        module = sys.modules.get(kind.__module__)
        if kind.__module__ == "__main__" or not (file := getattr(module, "__file__", None)):
            stranded.append(name)
        else:
            registry.load(kind.__module__ if getattr(module, "__package__", None) else file)
    return stranded


def _in_child(request: RunRequest, dry_run: bool, scratch: Path) -> Any:
    """Its output goes through sys.stderr, where a notebook shows it."""
    (scratch / "request").write_bytes(pickle.dumps((request, dry_run)))
    paths = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)), "PYTHONIOENCODING": "utf-8"}
    environment = _QUIET | os.environ | paths | session.plugin_environment(travelling=False)

    def as_shown(text: str) -> str:
        return text.replace(str(scratch / "data"), "data").replace(".parquet", "") if str(scratch) in text else text

    # In a session of its own, so that Ctrl-C reaches it only once: by the closing of its input.
    command = [sys.executable, "-u", "-m", __name__, str(scratch)]
    with Popen(command, stdin=PIPE, stdout=PIPE, stderr=STDOUT, env=environment, start_new_session=True) as child:
        assert child.stdout is not None
        try:
            for line in child.stdout:
                print(harmless(as_shown(line.decode(errors="replace").rstrip())), file=sys.stderr, flush=True)
        finally:
            child.communicate()
    if not (scratch / "outcome").is_file():
        raise RunError(f"the run's driver ended with code {child.returncode}; the same call resumes the run")
    outcome = pickle.loads((scratch / "outcome").read_bytes())
    if isinstance(outcome, InputError | RunError):
        raise type(outcome)(as_shown(str(outcome)))
    return outcome


def run(
    space: PathLike | Mapping[str, Any],
    data: Any = None,
    out: PathLike | None = None,
    overrides: Mapping[str, Any] | None = None,
    address: str | None = None,
    *,
    search_only: bool = False,
    dry_run: bool = False,
    skip_invalid: bool = False,
    plugins: PathLike | Sequence[PathLike] = (),
    raw: bool = False,
    columns: Mapping[str, str] | str | None = None,
    post_edited: PathLike | None = None,
    encoding: str = ReadOptions.encoding,
    tsv_quotes: str = ReadOptions.tsv_quotes,
) -> RunResult:
    """Searches, selects, predicts, submits and reports, as `qe-ray run` does. Call it again to resume or extend.

    `space` is a preset, a YAML file or a dict. `data` is a path, a table in memory, or a mapping from split names to
    tables. Without an `address`, it uses the Ray that this process is connected to, or else a private one.
    """
    stranded = _load_plugins(plugins)
    if not isinstance(overrides or {}, Mapping) or not isinstance(space, str | os.PathLike | Mapping):
        raise InputError('space must be a preset, a file or a dict, and overrides a dict such as {"search.trials": 8}')
    named = [f"{key}={name}" for key, name in columns.items()] if isinstance(columns, Mapping) else [columns or ""]
    request = RunRequest(
        source=json.loads(as_yaml(space, "space")) if isinstance(space, Mapping) else os.fspath(space),
        overrides=[f"{key}={as_yaml(value, key)}" for key, value in (overrides or {}).items()],
        out=os.fspath(out) if out else None,
        reading=ReadOptions(
            raw=raw,
            columns=parse_mapping(list(filter(None, named))),
            post_edited=os.fspath(post_edited) if post_edited else None,
            encoding=encoding,
            tsv_quotes=tsv_quotes,
        ),
        skip_invalid=skip_invalid,
        search_only=search_only,
        address=address or (None if dry_run else session.callers_ray()),
    )
    if used := stranded and set(stranded) & set(re.findall(r"[\w-]+", as_yaml(request.space.dotted(), "space"))):
        raise InputError(
            f"the plugin {min(used)!r} is defined in the running script or notebook, where Ray's workers cannot import "
            "it; move it to a .py file, and pass that as plugins="
        )
    with Scratch() as scratch:
        if data is not None:
            is_path = isinstance(data, str | os.PathLike)
            request = replace(request, data=os.fspath(data) if is_path else _written(data, Path(scratch) / "data"))
        summary, folder = _in_child(request, dry_run, Path(scratch)), request.run
    result = RunResult(
        folder=_path(folder.folder), scores={}, trials=[record.summary for record in folder.records()], summary=summary
    )
    if dry_run:
        print_plan(summary)
    if dry_run or search_only:
        return result
    scores = {"dev": summary["dev"]} | summary["tests"]
    return replace(result, scores=scores, ensemble=_path(folder.ensemble), report=_path(folder.report))


def _stop_with_the_caller() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGINT)


def _drive(scratch: Path) -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=_stop_with_the_caller, daemon=True).start()
    log = logging.getLogger("qe_ray")
    log.handlers, log.propagate = [Messages()], False
    log.setLevel(logging.INFO)
    outcome: Any
    try:
        from qe_ray.cluster.pipeline import dry_run, execute

        request, is_dry = pickle.loads((scratch / "request").read_bytes())
        outcome = (dry_run if is_dry else execute)(request)
    except KeyboardInterrupt:
        outcome = RunError("the run was stopped; the same call resumes it")
    except (InputError, RunError, OSError) as error:
        outcome = (InputError if isinstance(error, InputError) else RunError)(str(error))
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    (scratch / "outcome").write_bytes(pickle.dumps(outcome))


if __name__ == "__main__":
    _drive(Path(sys.argv[1]))
