"""The pipeline on Ray. The driver only directs it, and loads no weights."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from qe_ray.cluster.batch.deriving import RayWorkers
from qe_ray.cluster.batch.pool import Pool, Spool
from qe_ray.cluster.batch.predict_job import CHUNK_ROWS, PredictJob
from qe_ray.cluster.runtime import preflight, session
from qe_ray.cluster.runtime.resources import Capacity, check_before_start, slots
from qe_ray.cpus import local_cpus
from qe_ray.model.store import read_manifest
from qe_ray.reports.report import write_report
from qe_ray.scoring.scorer import Scorer
from qe_ray.training.folder.records import Run
from qe_ray.training.pipeline import finish, prepare_request, searched
from qe_ray.training.planning.plan import plan
from qe_ray.training.preparation.checks import Prepared
from qe_ray.training.preparation.derived import Workers
from qe_ray.training.request import RunRequest
from qe_ray.training.selection.select import Selected, select, trials_to_try


class OnRay:
    def __init__(self, address: str | None) -> None:
        self._address = address

    @contextmanager
    def started(self, prepared: Prepared) -> Iterator[Workers]:
        run, settings, address = prepared.run, prepared.space.run, self._address
        cpus, gpus = settings.resources.cpus, settings.resources.gpus
        asked = None if isinstance(gpus, str) else gpus
        self._pool = Pool(address=address, cpus=cpus if address else None, gpus=asked)
        with session.connect(address), ExitStack() as stack:
            from qe_ray.cluster.tune.tracking import Tracking

            self._tracking = stack.enter_context(Tracking(run, settings.search.mlflow))
            self._capacity = capacity = stack.enter_context(Capacity(cpus, asked, local=not address))
            marker = stack.enter_context(preflight.marker_in(run.folder))
            self._needs = preflight.Needs([marker], [source.name for source in prepared.manifest.models.values()])
            capacity.wait(max(1, settings.search.trials - sum(r.state != "running" for r in run.records())))
            if address:
                preflight.check_nodes(self._needs, capacity.cpus, capacity.gpus)
            # Its request for a GPU would hold the very one that translating could use.
            capacity.withdraw()
            yield RayWorkers(self._pool)

    def search(self, run: Run) -> None:
        from qe_ray.cluster.tune.search import search

        if run.trials_left():
            search(run, self._capacity, self._needs, self._tracking)

    def select(self, run: Run) -> Selected:
        capacity = self._capacity
        capacity.wait(1)
        cpus = slots(1, 0) if capacity.local else int(capacity.cpus)
        settings, records = run.space.run.ensemble, trials_to_try(run, run.space.run.ensemble)

        def work() -> Selected:
            torch.set_num_threads(cpus)
            return select(run, records, settings, run.ensemble)

        # Selection holds more at once than a trial does, so it takes a whole GPU.
        gpus = float(capacity.gpus > 0)
        selected = preflight.in_worker(work, cpus=cpus, gpus=gpus, what="selection", not_on=capacity.retired)
        capacity.withdraw()
        return selected

    def predict(self, prepared: Prepared, split: str) -> None:
        run, splits, segments = prepared.run, prepared.splits[split], iter(prepared.parts[split])
        # The members' weights and the thresholds were chosen in this precision.
        scorer = Scorer(run.ensemble, read_manifest(run.ensemble), run.space.run.ensemble.precision)
        with Spool(CHUNK_ROWS) as spool:
            job = PredictJob(scorer, splits, spool)
            for one in splits:
                # The table's rows come first in the zip, so that it takes no segment of the next split.
                job.load(one, ((segment, row) for row, segment in zip(one.table_rows(), segments, strict=False)), True)
            job.run(run.predictions(split), self._pool)


def _check_resources(request: RunRequest) -> None:
    resources = request.space.run.resources
    check_before_start(request.address, resources.cpus, resources.gpus, "resources.cpus and resources.gpus")


def dry_run(request: RunRequest) -> dict[str, Any]:
    """For this machine, whatever the address."""
    if not request.address:
        _check_resources(request)
    return plan(request, local_cpus())


def execute(request: RunRequest) -> dict[str, Any] | None:
    """Searches. Unless that is all, it goes on to the report and returns the selection's summary."""
    _check_resources(request)
    prepared, runner = prepare_request(request), OnRay(request.address)
    with searched(prepared, runner):
        if request.search_only:
            return None
        summary = finish(prepared, runner)
        write_report(prepared.run)
        return summary
