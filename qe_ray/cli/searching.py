"""run, search, select, status, stop and report."""

import sys
import time
from collections.abc import Callable
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from qe_ray.cli import options
from qe_ray.cli.printing import print_json, print_selection, print_table
from qe_ray.errors import InputError, RunError

_STOP_SECONDS = 60


def _search_command(name: str, summary: str) -> Callable[..., None]:
    def command(
        context: typer.Context,
        space: Annotated[str, Argument(help="A YAML search space, or a preset's name.")],
        data: Annotated[str | None, Option(help="A folder with train, dev and any test*, or one table.")] = None,
        out: Annotated[str | None, Option(help="The run folder, local or s3://. Default: runs/SPACE.")] = None,
        overrides: Annotated[list[str] | None, Option("--set", help="Override a setting: key=value.")] = None,
        skip_invalid: options.SkipInvalid = False,
        as_json: options.Json = False,
        raw: options.Raw = False,
        encoding: options.Encoding = "utf-8",
        columns: options.Columns = None,
        tsv_quotes: options.TsvQuotes = "auto",
        address: options.Address = None,
        job_server: options.JobServer = None,
    ) -> None:
        import yaml

        from qe_ray.cluster.resources import check_before_start
        from qe_ray.data.dataset import SAMPLE_NAME, read_dataset
        from qe_ray.storage import Location
        from qe_ray.training import lease
        from qe_ray.training.records import Run
        from qe_ray.training.resuming import space_for

        run = Run(out or f"runs/{Location.of(space).name.removesuffix('.yaml')}")
        loaded = space_for(run, space, overrides or [])
        reading, resources = options.reading(context, loaded.run.pair), loaded.run.resources
        if not (data := data or loaded.run.data):
            raise InputError("--data is missing: name a folder with train and dev splits, or one table")
        lease.refuse_if_live(run.folder)
        if job_server:
            from qe_ray.cluster.jobs import Job

            read_dataset(data, reading, loaded.run.search.seed)  # Bad files are named here, not in a log far away.
            job = Job()
            space = job.attach_text("space.yaml", yaml.safe_dump(loaded.dotted(), sort_keys=False))
            data = data if data == SAMPLE_NAME else job.attach(Location.of(data))
            options.submit_job(context, job, [space], {"data": data, "out": run.folder, "overrides": None})
            return
        check_before_start(address, resources.cpus, resources.gpus, "resources.cpus and resources.gpus")
        from qe_ray.cluster.pipeline import execute
        from qe_ray.training.preparation import prepare

        prepared = prepare(loaded, data, reading, run, skip_invalid)
        try:
            selected = execute(prepared, address, whole_job=name == "run")
        except KeyboardInterrupt:
            print("\nStopped. The same command resumes the run.", file=sys.stderr)
            raise
        if selected is None:
            status(str(run.folder), as_json)
        else:
            print_selection(selected, as_json)
            print(f"Report: {run.report}", file=sys.stderr)

    command.__name__, command.__doc__ = name, summary
    return command


run = _search_command("run", "Search, select, predict, submit and report in one go. Run it again to resume.")
search = _search_command("search", "Train and score trials. Run it again to resume, or with more trials to extend.")


def select(
    folder: options.RunFolder,
    size: Annotated[int | None, Option(min=1, help="Members. Default: the space's ensemble.size.")] = None,
    method: Annotated[Literal["top", "greedy"] | None, Option(help="Default: the space's ensemble.method.")] = None,
    out: Annotated[str | None, Option(metavar="ENSEMBLE", help="Default: RUN/ensemble.")] = None,
    as_json: options.Json = False,
) -> None:
    """Store a run's best trials as one ensemble."""
    from qe_ray.config.settings import Selection
    from qe_ray.storage import Location
    from qe_ray.training.records import Run

    run = Run(folder)
    default, target = run.space.run.ensemble, Location.of(out or run.ensemble)
    from qe_ray.ensemble import selection, store
    from qe_ray.output.report import record_selection

    summary, dev = selection.select(run, Selection(size=size or default.size, method=method or default.method), target)
    if target == run.ensemble:
        record_selection(run, summary, dev, store.read_manifest(target))
    print_selection(summary, as_json)


def status(folder: options.RunFolder, as_json: options.Json = False) -> None:
    """Show a run's trials, live or finished."""
    from qe_ray.training.lease import live_driver
    from qe_ray.training.records import Run

    run = Run(folder)
    live = live_driver(run.folder) is not None
    starting = live and not run.manifest_file.is_file()
    left, records = (None, []) if starting else (run.trials_left(), run.records())
    if as_json:
        trials = [vars(record) | {"score": record.score, "epochs": len(record.epochs)} for record in records]
        print_json({"live": live, "trials_left": left, "trials": trials})
        return
    rows = (
        [r.id, "stopped early" if r.stopped_early else r.state, len(r.epochs), r.score, r.error or r.drawn]
        for r in records
    )
    print_table([["trial", "state", "epochs", "score", "settings drawn"], *rows])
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
    from qe_ray.training import lease
    from qe_ray.training.records import Run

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


def report(folder: options.RunFolder) -> None:
    """Write one self-contained HTML page about a run."""
    from qe_ray.output.report import write_report
    from qe_ray.training.records import Run

    run = Run(folder)
    write_report(run)
    print(run.report)
