"""The search on Ray Tune.

Every trial that is left waits in Tune's queue from the start, so an autoscaler sees all the demand and a new node gets
work at once. A trial's settings are drawn only when it has a worker, with all the results known by then.
"""

import logging
import sys
import time
from contextlib import redirect_stdout
from typing import Any, NoReturn

from ray import tune

from qe_ray import cache
from qe_ray.cluster.runtime.preflight import Needs, node_name
from qe_ray.cluster.runtime.progress import StatusLine, search_status
from qe_ray.cluster.runtime.resources import Capacity, avoiding, slots
from qe_ray.cluster.tune.draws import Draws
from qe_ray.cluster.tune.sharing import gpus_per_trial
from qe_ray.cluster.tune.stopping import AshaByCost
from qe_ray.cluster.tune.tracking import Tracking
from qe_ray.cluster.tune.worker import TrialWorker
from qe_ray.config.space import VARIANTS
from qe_ray.errors import InputError, RunError
from qe_ray.scratch import Scratch
from qe_ray.training.folder.records import Run, TrialRecord

# How often a trial may lose its worker before it counts as the cause, as when it runs out of memory.
LOST_WORKER_RETRIES = 3
_LOOK_SECONDS = 2
log = logging.getLogger(__name__)


class _Conductor(tune.Callback, tune.Stopper):
    """Hands trials to workers, writes down the endings that a worker cannot know of, and shows progress."""

    def __init__(self, run: Run, capacity: Capacity, gpus: float, tracking: Tracking) -> None:
        self._tracking, self._out_of_time = tracking, False
        self._run, self._capacity, self._gpus, self._line = run, capacity, gpus, StatusLine()
        self._records = {record.id: record for record in run.records()}
        self._ended = {record.id for record in self._records.values() if record.state != "running"}
        self._draws = Draws(run.space, list(self._records.values()))
        # None for one of Tune's trials that came too late for a trial of ours.
        self._assigned: dict[str, TrialRecord | None] = {}
        self._epochs = run.space.structures()[0].train.epochs
        self._variants = len(run.space.ranges[VARIANTS].levels) if VARIANTS in run.space.ranges else 1
        self._slots, self._looked = 1, -float("inf")
        self.cache_bytes: dict[str, int] = {}
        # Why we broke off, since Tune wraps whatever a callback raises.
        self.halted_by: Exception | None = None
        # Whether it was only to go on from the checkpoints, on other nodes.
        self.regrouping = False

    def __getstate__(self) -> dict[str, Any]:
        """Tune pickles its callbacks for a restore that we never ask for."""
        return {}

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        """A trial that is out of time ends itself, since it has weights to save first."""
        return False

    def stop_all(self) -> bool:
        return self._out_of_time and self._records.keys() <= self._ended

    def show(self, last: bool = False) -> None:
        trials = max(0 if self._out_of_time else self._run.space.run.search.trials, len(self._records))
        records = list(self._records.values())
        self._line.show(search_status(records, trials, self._epochs, self._slots, self._variants), last)

    def _refresh(self, trial: Any) -> TrialRecord | None:
        """A trial whose workers all died while starting is drawn only now."""
        if trial.trial_id not in self._assigned:
            too_late = self._out_of_time and not self._draws.interrupted
            self._assigned[trial.trial_id] = None if too_late else self._draws.next()
        if (assigned := self._assigned[trial.trial_id]) is None:
            return None
        self._records[assigned.id] = self._run.record(assigned.id) or assigned
        self._out_of_time = self._out_of_time or self._run.out_of_time(self._records.values())
        return self._records[assigned.id]

    def on_step_end(self, iteration: int, trials: list[Any], **info: Any) -> None:
        if time.monotonic() - self._looked > _LOOK_SECONDS:
            self._slots = max(1, slots(self._capacity.cpus, self._gpus, self._capacity.retired))
            self._looked = time.monotonic()
            # One trial stands for all, since each look may be a request to S3.
            if running := next((trial for trial in trials if trial.status == "RUNNING"), None):
                self._refresh(running)
                self.show()
            if self._capacity.gpus_have_joined():
                log.info("GPUs have joined the cluster; the trials go on there from their last checkpoints")
                self._regroup()

    def _regroup(self) -> NoReturn:
        """Tune cannot change what its waiting trials ask for, so it must begin again."""
        self.regrouping = True
        raise RunError("regrouping")

    def _halt(self, result: dict[str, Any]) -> NoReturn:
        if node := result["unfit_node"]:
            self._capacity.retired.add(node)
            if self._capacity.has_room():
                name = node_name({"NodeManagerHostname": result["hostname"], "NodeID": node})
                log.warning(f"The search goes on without {name}: {result['halt']}")
                self._regroup()
        kind = InputError if result["refused"] else RunError
        self.halted_by = kind(f"the search had to stop: {result['halt']}. The same command resumes it")
        raise self.halted_by

    def on_trial_start(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        record = self._refresh(trial)
        # An actor takes one caller's calls in order, and Tune sends the first step after this callback.
        trial.temporary_state.ray_actor.assign.remote(*(record.id, record.drawn) if record else (None, {}))
        self.show()

    def on_trial_result(self, iteration: int, trials: list[Any], trial: Any, result: Any, **info: Any) -> None:
        if "halt" in result:
            self._halt(result)
        if "cache_bytes" in result:
            self.cache_bytes[result["hostname"]] = result["cache_bytes"]
        if record := self._refresh(trial):
            self._tracking.update(record)
        if self._out_of_time:
            trial.temporary_state.ray_actor.wrap_up.remote()
        self.show()

    def _end(self, record: TrialRecord) -> None:
        self._ended.add(record.id)
        self._draws.tell(record)
        self._tracking.end(record)
        if record.state == "failed":
            log.warning(f"Trial {record.id} failed: {record.error}")

    def on_trial_complete(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        if not (record := self._refresh(trial)):
            return
        if record.state == "running":
            record.state, record.stopped_early = "finished", True
            self._run.save(record)
        self._end(record)

    def on_trial_error(self, iteration: int, trials: list[Any], trial: Any, **info: Any) -> None:
        if self.halted_by or self.regrouping or not (record := self._refresh(trial)):
            return
        if record.state == "running":
            cause = " ".join(str(trial.get_error()).split())[:500]
            record.state, record.error = "failed", f"its worker kept dying, perhaps out of memory: {cause}"
            self._run.save(record)
        self._end(record)


def _tune(run: Run, capacity: Capacity, needs: Needs, tracking: Tracking) -> _Conductor:
    gpus = gpus_per_trial(run, capacity)
    conductor = _Conductor(run, capacity, gpus, tracking)
    worker = tune.with_parameters(TrialWorker, folder=run.folder, needs=needs, on_cluster=not capacity.local)
    bundle = {"CPU": capacity.cpus, "GPU": gpus}
    request = tune.PlacementGroupFactory([bundle], bundle_label_selector=[avoiding(capacity.retired)])
    # Tune's own files are scratch: restoring from them would unpickle, and could not add trials.
    with Scratch() as scratch, redirect_stdout(sys.stderr):
        tuner = tune.Tuner(
            tune.with_resources(worker, request),
            tune_config=tune.TuneConfig(
                scheduler=AshaByCost(run),
                num_samples=run.trials_left(),
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                storage_path=scratch,
                verbose=0,
                callbacks=[conductor],
                stop=conductor,
                failure_config=tune.FailureConfig(max_failures=LOST_WORKER_RETRIES),
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        )
        try:
            tuner.fit()
        except (tune.TuneError, RunError, InputError) as error:
            if not conductor.regrouping:
                cause = str(error).strip().splitlines()[-1]
                stopped = RunError(f"the search had to stop: {cause}. The same command resumes it")
                raise conductor.halted_by or stopped from error
    return conductor


def search(run: Run, capacity: Capacity, needs: Needs, tracking: Tracking) -> None:
    logging.getLogger("ray.tune").setLevel(logging.CRITICAL)
    capacity.wait(run.trials_left())
    while (conductor := _tune(run, capacity, needs, tracking)).regrouping and run.trials_left():
        capacity.wait(run.trials_left())
    conductor.show(last=True)
    settings, records = run.space.run.search, run.records()
    if len(records) < settings.trials:
        log.info(f"search.minutes = {settings.minutes:g} is spent, after {len(records)} trials; raise it to go on")
    for host, size in conductor.cache_bytes.items():
        log.info(
            f"Trunk cache on {host}: {size / 1e9:.2f} GB, of at most {cache.cap_bytes() / 1e9:g} (QE_RAY_CACHE_GB)"
        )
