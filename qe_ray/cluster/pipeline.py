"""The whole job: search, select, predict, submit and report. The driver only directs it, and loads no weights."""

import logging
from contextlib import ExitStack
from typing import Any

import torch

from qe_ray.cluster.batch.deriving import RayWorkers
from qe_ray.cluster.batch.pool import Pool, Spool
from qe_ray.cluster.batch.predict_job import CHUNK_ROWS, PredictJob
from qe_ray.cluster.runtime import preflight, session
from qe_ray.cluster.runtime.resources import Capacity, slots
from qe_ray.errors import InputError
from qe_ray.formats.predictions import read_predictions
from qe_ray.formats.submissions import FORMATS, Entrant, write_submission
from qe_ray.model.store import read_manifest, warn_of_training_words
from qe_ray.reports.report import record_selection, write_report
from qe_ray.scoring.scorer import Scorer
from qe_ray.training.folder import lease
from qe_ray.training.folder.records import Run
from qe_ray.training.preparation.checks import Prepared
from qe_ray.training.preparation.reading import TRAINED_ON
from qe_ray.training.preparation.writing import write_run
from qe_ray.training.selection.select import Selected, ranked_trials, select, trials_to_try

log = logging.getLogger(__name__)


def _retry_if_all_failed(run: Run) -> None:
    """Then the cause was seldom the trials' own, and the user has probably mended it."""
    records = run.records()
    if all(record.state == "failed" for record in records):
        for record in records:
            record.state, record.error = "running", None
            run.save(record)


def _select(run: Run, capacity: Capacity) -> dict[str, Any]:
    capacity.wait(1)
    cpus = slots(1, 0) if capacity.local else int(capacity.cpus)
    settings, records = run.space.run.ensemble, trials_to_try(run, run.space.run.ensemble)

    def work() -> Selected:
        torch.set_num_threads(cpus)
        return select(run, records, settings, run.ensemble)

    # Selection holds more at once than a trial does, so it takes a whole GPU.
    gpus = float(capacity.gpus > 0)
    selected = preflight.in_worker(work, cpus=cpus, gpus=gpus, what="selection", not_on=capacity.retired)
    record_selection(run, selected)
    warn_of_training_words(run.ensemble)
    return selected.summary


def _predict(prepared: Prepared, name: str, pool: Pool) -> None:
    run, splits, segments = prepared.run, prepared.splits[name], iter(prepared.parts[name])
    with Spool(CHUNK_ROWS) as spool:
        job = PredictJob(Scorer(run.ensemble, read_manifest(run.ensemble)), splits, spool)
        for split in splits:
            # The table's rows come first in the zip, so that it takes no segment of the next split.
            job.load(split, ((segment, row) for row, segment in zip(split.table_rows(), segments, strict=False)), True)
        job.run(run.predictions(name), pool)


def _submit(run: Run, name: str) -> None:
    predictions = read_predictions(run.predictions(name))
    for form in FORMATS:
        try:
            write_submission(predictions, form, run.submissions(name) / form, Entrant())
        except InputError as error:
            log.warning(f"No {form} submission for {name}: {error}")


def _clear_outputs(run: Run) -> None:
    """What an earlier `run` wrote for its splits, one of which may since have been replaced. Other files stay."""
    for name in (run.folder / "submissions").names():
        if (name == "dev" or name.startswith("test")) and run.predictions(name).is_file():
            for form in FORMATS:
                (run.submissions(name) / form).delete()
            if not run.submissions(name).names():
                run.submissions(name).delete()
            if name != "dev":
                run.predictions(name).delete()


def execute(prepared: Prepared, address: str | None, whole_job: bool) -> dict[str, Any] | None:
    """Searches; for the whole job, goes on to the end and returns the selection's summary."""
    run, resources = prepared.run, prepared.space.run.resources
    asked = None if isinstance(resources.gpus, str) else resources.gpus
    pool = Pool(address=address, cpus=resources.cpus if address else None, gpus=asked)
    with ExitStack() as stack:
        stack.enter_context(lease.hold(run.folder))
        run.folder.sweep_partial()
        stack.enter_context(session.connect(address))
        from qe_ray.cluster.tune.search import search
        from qe_ray.cluster.tune.tracking import Tracking

        tracking = stack.enter_context(Tracking(run, prepared.space.run.search.mlflow))
        capacity = stack.enter_context(Capacity(resources.cpus, asked, local=not address))
        marker = stack.enter_context(preflight.marker_in(run.folder))
        needs = preflight.Needs([marker], [source.name for source in prepared.manifest.models.values()])
        capacity.wait(max(1, prepared.space.run.search.trials - sum(r.state != "running" for r in run.records())))
        if address:
            preflight.check_nodes(needs, capacity.cpus, capacity.gpus)
        # Its request for a GPU would hold the very one that translating could use.
        capacity.withdraw()
        write_run(prepared, RayWorkers(pool))
        _retry_if_all_failed(run)
        if run.trials_left():
            search(run, capacity, needs, tracking)
        run.shared_trunks.delete()
        ranked_trials(run)  # Says why, if no trial succeeded.
        if not whole_job:
            return None
        log.info("Selecting the ensemble")
        summary = _select(run, capacity)
        capacity.withdraw()
        _clear_outputs(run)
        for name in (tests := sorted(prepared.parts.keys() - set(TRAINED_ON))):
            _predict(prepared, name, pool)
        for name in tests or ["dev"]:
            _submit(run, name)
        write_report(run)
        return summary
