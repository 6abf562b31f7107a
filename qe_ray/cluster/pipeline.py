"""The whole job: search, select, predict, submit and report."""

import logging
from contextlib import ExitStack
from typing import Any

from qe_ray.cluster import preflight, session
from qe_ray.cluster.batch import Pool, Spool
from qe_ray.cluster.predict_job import CHUNK_ROWS, PredictJob
from qe_ray.cluster.pseudo_pe_job import PseudoPeJob
from qe_ray.cluster.resources import gpus_each, wait_for_slots
from qe_ray.data.columns import LABEL_FIELDS
from qe_ray.ensemble.prediction import Ensemble
from qe_ray.ensemble.selection import ranked_trials, select
from qe_ray.ensemble.store import read_manifest
from qe_ray.errors import InputError, RunError
from qe_ray.model.features import Models
from qe_ray.model.hardware import resolve_precision
from qe_ray.output.predictions import read_predictions
from qe_ray.output.report import record_selection, write_report
from qe_ray.output.submissions import FORMATS, write_submission
from qe_ray.training import lease
from qe_ray.training.preparation import Prepared
from qe_ray.training.records import Run

log = logging.getLogger(__name__)


def _add_pseudo_pes(prepared: Prepared, pool: Pool) -> None:
    run, model = prepared.run, prepared.space.run.pseudo_pe_model
    for name in prepared.to_translate:
        assert model is not None
        segments = [segment for segment in prepared.parts[name].segments if not segment.error]
        models = Models.of(run.manifest, resolve_precision("auto", training=False))
        job = PseudoPeJob(models, model, segments, run.folder / "pseudo_pe", exact=True)
        if not job.finished:
            log.info(f"{name}: making pseudo-PEs with {model}")
            job.run(pool)
        for segment, words in zip(segments, job.results(), strict=True):
            segment.pseudo_pes = [words]


def _retry_if_all_failed(run: Run) -> None:
    """Then the cause was seldom the trials' own, and the user has probably mended it."""
    records = run.records()
    if all(record.state == "failed" for record in records):
        for record in records:
            record.state, record.error = "running", None
            run.save(record)


def _select(run: Run, gpus: float, remote: bool) -> dict[str, Any]:
    """On a cluster this runs where the trials ran, since the driver's node may have no GPU or model."""
    import ray

    arguments = (run, run.space.run.ensemble, run.ensemble)
    if not remote:
        summary, dev = select(*arguments)
    else:
        try:
            summary, dev = ray.get(
                ray.remote(num_cpus=run.space.run.resources.cpus, num_gpus=gpus)(select).remote(*arguments)
            )
        except ray.exceptions.RayError as error:
            raise RunError(f"selection failed: {getattr(error, 'cause', error)}") from error
    record_selection(run, summary, dev, read_manifest(run.ensemble))
    return summary


def _predict_and_submit(prepared: Prepared, name: str, pool: Pool) -> None:
    run, part = prepared.run, prepared.parts[name]
    table_rows = (row for _, row in part.split.rows(without=LABEL_FIELDS))
    with Spool() as spool:
        job = PredictJob(Ensemble(run.ensemble, read_manifest(run.ensemble)), part.split, spool)
        job.load(zip(part.segments, table_rows, strict=False), skip_invalid=True, chunk_rows=CHUNK_ROWS)
        job.run(run.predictions(name), pool, "auto")
    predictions = read_predictions(run.predictions(name))
    for form in FORMATS:
        try:
            write_submission(predictions, form, run.folder / "submissions" / name / form)
        except InputError as error:
            log.warning(f"No {form} submission for {name}: {error}")


def execute(prepared: Prepared, address: str | None, whole_job: bool) -> dict[str, Any] | None:
    """Searches; for the whole job, goes on to the end and returns the selection's summary."""
    run, resources = prepared.run, prepared.space.run.resources
    with ExitStack() as stack:
        stack.enter_context(lease.hold(run.folder))
        stack.enter_context(session.connect(address))
        from qe_ray.cluster.search import search

        gpus = gpus_each(resources.gpus)
        slots = wait_for_slots(resources.cpus, gpus, local=not address)
        if address:
            with preflight.marker_in(run.folder) as marker:
                models = [source["name"] for source in prepared.manifest["models"].values()]
                preflight.check_nodes([marker], models, resources.cpus, gpus)
        run.write_manifest(prepared.manifest)
        pool = Pool(address=address, cpus=resources.cpus if address else None, gpus=gpus)
        _add_pseudo_pes(prepared, pool)
        prepared.write()
        _retry_if_all_failed(run)
        if run.trials_left():
            search(run, prepared.parts["train"].segments, prepared.parts["dev"].segments, gpus, slots)
        ranked_trials(run)  # Says why, if no trial succeeded.
        if not whole_job:
            return None
        log.info("Selecting the ensemble")
        summary = _select(run, gpus, remote=bool(address))
        for name in sorted(prepared.parts.keys() - {"train", "dev"}):
            _predict_and_submit(prepared, name, pool)
        write_report(run)
        return summary
