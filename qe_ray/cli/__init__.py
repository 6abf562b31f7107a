"""The command line. Commands import what they need when they run, so that `--help` starts at once."""

import atexit
import gc
import io
import logging
import os
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from qe_ray import __version__
from qe_ray.cli import (
    adapt,
    data,
    doctor,
    evaluate,
    fetch,
    pick,
    predict,
    pseudo_pe,
    rank,
    run,
    score,
    serve,
    submit,
    threshold,
)
from qe_ray.cli.printing import harmless
from qe_ray.errors import InputError, RunError

_OBJECTS_BETWEEN_COLLECTIONS = 100_000
app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
_PANELS: dict[str, list[Callable[..., None]]] = {
    "Review translations": [score.score, threshold.threshold, rank.rank, pick.pick, serve.serve],
    "Train": [run.run, run.search, run.select, adapt.adapt],
    "Watch": [run.status, run.stop, run.report, doctor.doctor],
    "Predict": [predict.predict, submit.submit],
    "Evaluate": [evaluate.evaluate, evaluate.compare, evaluate.mt_metrics],
    "Prepare data": [fetch.fetch, data.stats, data.label, data.corrupt, pseudo_pe.pseudo_pe],
}
for panel, commands in _PANELS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"qe-ray {__version__}")
        raise typer.Exit


@app.callback()
def _top(version: Annotated[bool, typer.Option("--version", callback=_print_version, is_eager=True)] = False) -> None:
    """Estimate machine-translation quality: OK/BAD tags on words and gaps, and sentence scores."""


class Messages(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(
            ("warning: " if record.levelno >= logging.WARNING else "") + harmless(record.getMessage()), file=sys.stderr
        )


def main() -> None:
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    # A waiting OpenMP thread otherwise spins for milliseconds, on the core that a busy machine owes to its partner.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    # Imports make millions of lasting objects, and searching them for garbage takes a fifth of a short command.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    log = logging.getLogger("qe_ray")
    log.handlers, log.propagate = [Messages()], False
    log.setLevel(logging.INFO)
    try:
        app(prog_name="qe-ray")
    except (InputError, RunError, OSError) as error:
        print(harmless(f"error: {error}"), file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
