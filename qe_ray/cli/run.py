"""run, search, select, status, stop and report."""

import itertools
import sys
import time
from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from qe_ray.cli import options, services
from qe_ray.cli.options import Plugins
from qe_ray.cli.planning import print_plan
from qe_ray.cli.printing import harmless, print_json, print_paths, print_selection, print_table, resumable
from qe_ray.config.settings import Method
from qe_ray.errors import RunError

if TYPE_CHECKING:
    from qe_ray.data.split import ReadOptions
    from qe_ray.training.request import RunRequest

_STOP_SECONDS = 60


def _submit(context: typer.Context, request: "RunRequest") -> None:
    from qe_ray.cluster.runtime.jobs import RayJob
    from qe_ray.config.files import as_yaml
    from qe_ray.data.dataset import SAMPLE_NAME, find_dataset
    from qe_ray.formats.columns import OPTIONAL_LABELS
    from qe_ray.model.builtin import model_folder
    from qe_ray.training.folder import lease

    space, data, job = request.space, request.dataset, RayJob()
    lease.refuse_if_live(request.run.folder)
    # Bad files are named here, not in a log far away.
    splits = list(itertools.chain(*find_dataset(data, request.read_options, space.run.listed_pairs).values()))
    for split in splits:
        deque(split.rows(without=OPTIONAL_LABELS), maxlen=0)
    if space.run.service.url:
        services.warn_of_unsent_key()
    settings = space.dotted() | {"init": space.run.init and str(model_folder(space.run.init))}
    job.attach_splits([] if data == SAMPLE_NAME else splits)
    changed = {
        "data": data if data == SAMPLE_NAME else job.name_of(data),
        "post_edited": job.name_of(request.reading.post_edited),
        "source": job.name_of(request.reading.source),
        "out": request.run.folder,
        "overrides": None,
        "plugin": None,
        "from_preset": request.preset or None,
    }
    options.submit_job(context, job, [job.attach_text("space.yaml", as_yaml(settings, "the settings"))], changed)


def _execute(request: "RunRequest", as_json: bool) -> None:
    from qe_ray.cluster.pipeline import execute

    with resumable("run"):
        summary = execute(request)
    if summary is None:
        status(str(request.run.folder), as_json)
    else:
        print_selection(summary, as_json)
        print(harmless(f"Report: {request.run.report}"), file=sys.stderr)


def _search_command(name: str, summary: str) -> Callable[..., None]:
    @options.reads_files("post_edited", "raw")
    def command(
        context: typer.Context,
        reading: "ReadOptions",
        space: Annotated[str, Argument(help="A YAML search space, or a preset's name.")],
        data: Annotated[str | None, Option(help="A folder of splits or of pairs' folders, or a table.")] = None,
        out: Annotated[str | None, Option(help="The run folder, local or s3://. Default: runs/SPACE.")] = None,
        overrides: options.Overrides = None,
        plugin: Plugins = None,
        dry_run: Annotated[bool, Option("--dry-run", help="Only check, and say what the run would take.")] = False,
        skip_invalid: options.SkipInvalid = False,
        as_json: options.Json = False,
        address: options.Address = None,
        job_server: options.JobServer = None,
        from_preset: Annotated[str | None, Option(hidden=True)] = None,
    ) -> None:
        from qe_ray.training.request import RunRequest

        request = RunRequest(
            source=space,
            overrides=overrides or [],
            data=data,
            out=out,
            reading=reading,
            skip_invalid=skip_invalid,
            search_only=name == "search",
            address=address or job_server,
            from_preset=from_preset,
        )
        if dry_run:
            from qe_ray.cluster import pipeline

            (print_json if as_json else print_plan)(pipeline.dry_run(request))
        elif job_server:
            _submit(context, request)
        else:
            _execute(request, as_json)

    command.__name__, command.__doc__ = name, summary
    return command


run = _search_command("run", "Search, select, predict, submit and report in one go. Run it again to resume.")
search = _search_command("search", "Train and score trials. Run it again to resume, or with more trials to extend.")


def select(
    folder: options.RunFolder,
    size: Annotated[int | None, Option(min=1, help="Members. Default: the space's ensemble.size.")] = None,
    method: Annotated[Method | None, Option(help="Default: the space's ensemble.method.")] = None,
    out: Annotated[str | None, Option(metavar="ENSEMBLE", help="Default: RUN/ensemble.")] = None,
    plugin: Plugins = None,
    as_json: options.Json = False,
) -> None:
    """Store a run's best trials as one ensemble."""
    from qe_ray.storage import Location
    from qe_ray.training.folder.records import Run

    run = Run(folder)
    default, target = run.space.run.ensemble, Location.of(out or run.ensemble)
    from qe_ray.data.guard import writing_folder
    from qe_ray.training.folder.ownership import check_ensemble_target
    from qe_ray.training.pipeline import record_selection
    from qe_ray.training.selection import select as selection

    settings = replace(default, size=size or default.size, method=method or default.method)
    with writing_folder(target, lambda: check_ensemble_target(run, target)):
        selected = selection.select(run, selection.trials_to_try(run, settings), settings, target)
        record_selection(run, selected, target)
    print_selection(selected.summary, as_json)


def status(folder: options.RunFolder, as_json: options.Json = False, plugin: Plugins = None) -> None:
    """Show a run's trials, live or finished."""
    from qe_ray.training.folder.lease import live_driver
    from qe_ray.training.folder.records import Run

    run = Run(folder)
    live = live_driver(run.folder) is not None
    starting = live and not run.manifest_file.is_file()
    left, records = (None, []) if starting else (run.trials_left(), run.records())
    if as_json:
        print_json({"live": live, "trials_left": left, "trials": [record.summary for record in records]})
        return
    rows = (
        [
            r.id,
            "stopped early" if r.stopped_early else r.state,
            len(r.epochs),
            r.score,
            r.computed_on,
            r.error or r.drawn,
        ]
        for r in records
    )
    print_table([["trial", "state", "epochs", "score", "computed on", "settings drawn"], *rows])
    if live:
        print("The run is starting." if starting else f"The run is live, with {left} trials to finish.")
    else:
        print(
            f"No driver is running; the same command resumes the {left} trials left."
            if left
            else "The search is complete."
        )


def stop(folder: options.RunFolder) -> None:
    """End a live run, from any machine that reaches its folder, so that it can resume."""
    from qe_ray.training.folder import lease
    from qe_ray.training.folder.records import Run

    run = Run(folder)
    if lease.live_driver(run.folder) is None:
        print(f"No driver is running this run; it has {run.trials_left()} trials left.")
        return
    lease.request_stop(run.folder)
    deadline = time.monotonic() + _STOP_SECONDS
    while lease.live_driver(run.folder):
        if time.monotonic() > deadline:
            raise RunError(f"{run.folder}: its driver was asked to stop, but is still there after {_STOP_SECONDS} s")
        time.sleep(0.3)
    print("Stopped. The command that started the run resumes it.")


def report(folder: options.RunFolder, plugin: Plugins = None) -> None:
    """Write one self-contained HTML page about a run."""
    from qe_ray.data.guard import writing_file
    from qe_ray.reports.report import write_report
    from qe_ray.training.folder.records import Run

    run = Run(folder)
    with writing_file(run.report, []):
        write_report(run)
    print_paths([run.report])
