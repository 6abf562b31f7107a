"""predict."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from qe_ray.cli import options, services
from qe_ray.cli.printing import print_marked, print_paths, resumable
from qe_ray.errors import InputError

if TYPE_CHECKING:
    from qe_ray.data.split import ReadOptions, Split
    from qe_ray.model.builtin import StoredEnsemble


def _submit(
    context: typer.Context, reading: "ReadOptions", stored: "StoredEnsemble", splits: Sequence["Split"], out: str
) -> None:
    """With no `splits`, the job's workers read the input where it lies."""
    from qe_ray.cluster.runtime.jobs import RayJob
    from qe_ray.storage import Location

    job, (ensemble, where, glossary) = RayJob(), map(context.params.get, ("ensemble", "split", "glossary"))
    local = [one for one in (where, reading.source) if one and not Location.of(one).scheme]
    if local and not splits:
        raise InputError(
            f"{Location.of(local[0])}: with --job-server and a folder as --out, the input must be on s3://"
        )
    if context.params["service"]:
        services.warn_of_unsent_key()
    job.attach_splits(splits)
    job.attach([Location.of(glossary)] if glossary else [])
    # The job finds a built-in model or one on the hub by its name.
    model = str(stored.folder) if Location.of(str(ensemble)).is_dir() else str(ensemble)
    changed = {"out": out, "source": job.name_of(reading.source), "glossary": job.name_of(glossary), "plugin": None}
    options.submit_job(context, job, [model, str(job.name_of(where))], changed)


@options.reads_files("raw", "pair")
def predict(
    context: typer.Context,
    reading: "ReadOptions",
    ensemble: Annotated[str, Argument(help=options.MODEL_HELP)],
    split: Annotated[str, Argument(metavar="SPLIT|FOLDER", help="A table, a split's prefix, a folder or a glob.")],
    out: Annotated[str, Option(metavar="FILE|FOLDER/", help="A .parquet, .jsonl or .csv file; or a folder for parts.")],
    show: Annotated[bool, Option("--show", help="Also print the sentences, with errors coloured.")] = False,
    checks: Annotated[bool, Option("--checks", help="Add the exact checks' flags, and risk.")] = False,
    glossary: options.GlossaryFile = None,
    dedupe: Annotated[bool, Option("--dedupe", help="Drop the rows that repeat an earlier pair, in any file.")] = False,
    cuts: options.Cuts = "mcc",
    paragraphs: Annotated[bool, Option("--paragraphs", help="Score each row sentence by sentence.")] = False,
    only: Annotated[str | None, Option(metavar="COLUMNS", help="Only these, such as src,mt,risk.")] = None,
    keep_below: Annotated[float | None, Option(metavar="T", min=0, help="Only the rows with a lower risk.")] = None,
    predictor: options.MovedPredictors = None,
    plugin: options.Plugins = None,
    precision: options.Precision = "auto",
    batch_size: Annotated[int | None, Option(min=1, help="Sentences that an actor takes at a time.")] = None,
    skip_invalid: options.SkipInvalid = False,
    service: services.Url = None,
    service_model: services.Model = None,
    service_concurrency: services.Concurrency = services.CONCURRENCY,
    service_timeout: services.Timeout = services.TIMEOUT,
    actors: options.Actors = None,
    cpus_per_actor: options.CpusPerActor = None,
    gpus_per_actor: options.GpusPerActor = None,
    address: options.Address = None,
    job_server: options.JobServer = None,
) -> None:
    """Tag words and gaps, and score sentences, as a Ray batch job."""
    from qe_ray.cluster.batch.pool import Pool, Spool
    from qe_ray.cluster.runtime import session
    from qe_ray.data.dataset import inputs_named, open_splits
    from qe_ray.data.guard import check_file, writing_file, writing_folder
    from qe_ray.formats.columns import LABEL_FIELDS
    from qe_ray.formats.predictions import check_suffix, read_predictions
    from qe_ray.model.builtin import open_ensemble
    from qe_ray.model.store import ensemble_files
    from qe_ray.storage import Location

    stored, file, in_parts = open_ensemble(ensemble), Location.of(out), out.endswith(("/", os.sep))
    reading, manifest = stored.read_options(reading), stored.manifest
    named = services.named(service, service_model, service_concurrency, service_timeout)
    if named and not manifest.uses_pseudo_pe:
        raise InputError(f"--service: {ensemble} reads no pseudo-PE, so the answers would change nothing")
    if show and (in_parts or only or dedupe or keep_below is not None):
        raise InputError("--show needs one file with all rows and columns")
    splits = [] if in_parts else open_splits(split, reading, manifest.default_pair, without=file)
    reads, terms = [*splits, glossary, *ensemble_files(stored.folder)], options.glossary_from(glossary, reading)
    if not in_parts:
        check_suffix(file)
        check_file(file, reads)
    if job_server:
        _submit(context, reading, stored, splits, f"{file}{'/' * in_parts}")
        return
    pool = Pool(address=address, actors=actors, cpus=cpus_per_actor, gpus=gpus_per_actor)
    pool.check()
    from qe_ray.cluster.batch.corpus_job import CorpusJob, check_job_folder
    from qe_ray.cluster.batch.predict_job import CHUNK_ROWS, PredictJob
    from qe_ray.scoring.columns import OutputColumns
    from qe_ray.scoring.scorer import PredictOptions, Scorer

    columns = OutputColumns(
        options=PredictOptions(cuts=cuts, checks=checks or bool(glossary), paragraphs=paragraphs, glossary=terms),
        only=tuple(filter(None, map(str.strip, (only or "").split(",")))),
        keep_below=keep_below,
    )
    scorer = Scorer(stored.folder, manifest.with_moved(predictor or []), precision)
    using_service = services.asking(named, terms, in_chunks=True)
    if in_parts:
        inputs = inputs_named(Location.of(split), reading, manifest.default_pair, file)
        with writing_folder(file, lambda: check_job_folder(file)), using_service as asking:
            corpus = CorpusJob(scorer, inputs, reading, columns, file, dedupe, asking)
            if corpus.is_done:
                corpus.report_again()
            else:
                with resumable("job"), session.connect(address):
                    corpus.run(pool, skip_invalid, batch_size)
    else:
        with writing_file(file, reads), Spool(batch_size or CHUNK_ROWS, fixed=bool(batch_size)) as spool:
            with using_service as asking:
                work = PredictJob(scorer, splits, spool, columns, dedupe, asking)
                for one in splits:
                    work.load(one, one.rows(without=LABEL_FIELDS), skip_invalid)
            with resumable("job"), session.connect(address):
                work.run(file, pool)
    if show:
        from rich.console import Console

        console = Console()
        for row in read_predictions(file).rows:
            print_marked(console, row)
    else:
        print_paths([file])
