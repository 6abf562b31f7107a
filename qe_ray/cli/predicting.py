"""predict and submit."""

from typing import Annotated, Literal

import typer
from typer import Argument, Option

from qe_ray.cli import options
from qe_ray.cli.printing import print_marked, print_paths


def predict(
    context: typer.Context,
    ensemble: Annotated[str, Argument(help=options.MODEL_HELP)],
    split: options.SplitName,
    out: Annotated[str, Option(metavar="FILE", help="A .parquet, .jsonl or .csv file.")],
    show: Annotated[bool, Option("--show", help="Also print the sentences, with errors coloured.")] = False,
    checks: Annotated[bool, Option("--checks", help="Add the exact checks' flags, and risk.")] = False,
    cuts: options.Cuts = "mcc",
    paragraphs: Annotated[bool, Option("--paragraphs", help="Score each row sentence by sentence.")] = False,
    predictor: options.MovedPredictors = None,
    precision: options.Precision = "auto",
    batch_size: Annotated[int | None, Option(min=1, help="Sentences that an actor takes at a time.")] = None,
    skip_invalid: options.SkipInvalid = False,
    raw: options.Raw = False,
    pair: options.Pair = None,
    encoding: options.Encoding = "utf-8",
    columns: options.Columns = None,
    tsv_quotes: options.TsvQuotes = "auto",
    actors: options.Actors = None,
    cpus_per_actor: options.CpusPerActor = None,
    gpus_per_actor: options.GpusPerActor = None,
    address: options.Address = None,
    job_server: options.JobServer = None,
) -> None:
    """Tag words and gaps, and score sentences, as a Ray batch job."""
    from qe_ray.cluster import session
    from qe_ray.cluster.batch import Pool, Spool
    from qe_ray.data.dataset import open_splits
    from qe_ray.ensemble.builtin import model_folder
    from qe_ray.ensemble.store import read_manifest
    from qe_ray.formats.columns import LABEL_FIELDS
    from qe_ray.formats.predictions import check_destination, read_predictions
    from qe_ray.storage import Location

    folder, file = model_folder(ensemble), Location.of(out)
    manifest = read_manifest(folder)
    splits = open_splits(split, options.reading(context, pair), default_pair=manifest.default_pair)
    for one in splits:
        check_destination(file, one.location)
    if job_server:
        from qe_ray.cluster.jobs import Job

        job = Job()
        options.submit_job(context, job, [str(folder), job.attach(Location.of(split))], {"out": file})
        return
    pool = Pool(address=address, actors=actors, cpus=cpus_per_actor, gpus=gpus_per_actor)
    pool.check()
    from qe_ray.cluster.predict_job import CHUNK_ROWS, PredictJob
    from qe_ray.ensemble.prediction import Asked, Ensemble

    asked = Asked(cuts=cuts, checks=checks, paragraphs=paragraphs)
    with Spool(batch_size or CHUNK_ROWS, fixed=bool(batch_size)) as spool:
        work = PredictJob(Ensemble(folder, manifest.with_moved(predictor or [])), splits, spool, asked)
        for one in splits:
            work.load(one, one.rows(without=LABEL_FIELDS), skip_invalid)
        with session.connect(address):
            work.run(file, pool, precision)
    if show:
        from rich.console import Console

        console = Console()
        for row in read_predictions(file).rows:
            print_marked(console, row)
    else:
        print_paths([file])


def submit(
    predictions: Annotated[str, Argument(help="A file that `predict` wrote.")],
    form: Annotated[Literal["wmt20", "wmt21", "wmt22", "wmt23"], Option("--format", help="The shared task's year.")],
    out: Annotated[str, Option(metavar="DIR", help="Gets sentence/ and word/, and a zip of each.")],
    method: Annotated[str, Option(metavar="NAME", help="The system's name.")] = "qe-ray",
    task: Annotated[str | None, Option(help="Only this sentence task: hter, da, mqm or critical.")] = None,
    team: Annotated[str | None, Option(help="For wmt23's metadata.txt. Default: the method.")] = None,
    description: Annotated[str | None, Option(help="Of the system, for wmt23's metadata.txt.")] = None,
) -> None:
    """Write predictions as a WMT submission."""
    from qe_ray.formats.predictions import read_predictions
    from qe_ray.formats.submissions import Entrant, write_submission
    from qe_ray.storage import Location

    rows, entrant = (
        read_predictions(Location.of(predictions)),
        Entrant(method=method, team=team, description=description),
    )
    print_paths(write_submission(rows, form, Location.of(out), entrant, options.sentence_task(task)))
