"""A trial that keeps its record and checkpoints in the run folder, and resumes from them. It needs no Ray."""

import json
import logging
import math
import time
from collections.abc import Iterable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from qe_ray.backbones.tensors import read_tensors, write_tensors
from qe_ray.config.settings import Search
from qe_ray.data.segment import gold_labels, pairs_of
from qe_ray.errors import InputError
from qe_ray.features.cache.exchange import Exchange
from qe_ray.features.cache.stored import StoredFeatures
from qe_ray.hardware import Compute
from qe_ray.metrics.thresholds import dev_scores
from qe_ray.training.folder.records import Run, TrialRecord
from qe_ray.training.trial import Listener, Position, Trial, with_tasks

# A checkpoint that takes longer than this is written only once training has taken `_SPACING` times as long.
QUICK_SECONDS, _SPACING = 2.0, 10
# Until a write has been timed.
ASSUMED_BYTES_A_SECOND = 2e8
TELLING_SECONDS = 20.0
log = logging.getLogger(__name__)


class TrainingData:
    """What a worker holds from one trial to the next."""

    def __init__(self, run: Run, on_cluster: bool = False) -> None:
        exchange = Exchange(run.shared_trunks) if on_cluster else None
        self.train = StoredFeatures(run.corpus("train"), training=True, exchange=exchange)
        self.dev = StoredFeatures(run.corpus("dev"), training=False, exchange=exchange)
        dev = list(self.dev.corpus)
        self.gold, self.pairs = gold_labels(dev, run.manifest.tasks), pairs_of(dev)


def is_rung(epochs: int, search: Search) -> bool:
    """Whether ASHA judges a trial after this many evaluations."""
    rung = float(search.grace_epochs)
    while math.ceil(rung) < epochs:
        rung *= search.reduction_factor
    return math.ceil(rung) == epochs


class _Activity:
    """Now and then, writes into a trial's record how far a long piece of work has come."""

    def __init__(self, run: Run, record: TrialRecord) -> None:
        self._run, self._record = run, record
        self.clear()

    def clear(self) -> None:
        self._record.activity, self._told = None, time.monotonic()

    def tell(self, work: str, done: int, total: int) -> None:
        if time.monotonic() - self._told >= TELLING_SECONDS:
            self._record.activity, self._told = f"{work}, {done:,} of {total:,} sentences", time.monotonic()
            self._run.save(self._record)


class RecordedTrial:
    def __init__(self, run: Run, record: TrialRecord, data: TrainingData) -> None:
        self.record, self._run, self._data, self._began = record, run, data, time.time()
        settings = with_tasks(run.settings(record), run.manifest.tasks)
        compute = Compute.here(settings.train.precision, training=True)
        record.device, record.precision, record.epochs = compute.name, compute.precision, []
        self._activity = _Activity(run, record)
        data.train.on_trunks = partial(self._activity.tell, "running the predictor")
        data.dev.on_trunks = partial(self._activity.tell, "running the predictor on dev")
        self.trial = Trial(settings, run.models(compute), data.train)
        self._unsaved_best: dict[str, Tensor] | None = None
        self._unsaved_seconds = 0.0
        self._checkpoint_seconds: float | None = None
        if not self._resume() and (start := run.manifest.start):
            file = run.init / start.member_files[record.id % len(start.member_files)]
            self.trial.start_from(read_tensors(file), str(file))
        run.save(record)

    def _resume(self) -> bool:
        """The resume file has the last word on which epochs are done, since the record may be ahead of it."""
        if not (file := self._run.resume_file(self.record.id)).is_file():
            return False
        try:
            saved = read_tensors(file)
        except InputError as error:
            log.warning(f"{error}; trial {self.record.id} starts again")
            return False
        self.record.epochs = json.loads(saved.pop("epochs").numpy().tobytes())
        self.trial.resume(saved, str(file))
        return True

    def _checkpoint_is_due(self) -> bool:
        seconds = self._checkpoint_seconds
        if seconds is None:
            seconds = sum(tensor.nbytes for tensor in self.trial.state().values()) / ASSUMED_BYTES_A_SECOND
        return seconds < QUICK_SECONDS or self._unsaved_seconds >= _SPACING * seconds

    def _save(self) -> None:
        """The best weights wait in memory until a checkpoint is due, or the trial ends or may be stopped."""
        run, record, started = self._run, self.record, time.monotonic()
        checkpoint = record.state == "running" and self._checkpoint_is_due()
        may_end = record.state != "running" or is_rung(len(record.epochs), run.space.run.search)
        if self._unsaved_best and (checkpoint or may_end):
            write_tensors(run.weights_file(record.id), self._unsaved_best)
            self._unsaved_best = None
        if checkpoint:
            epochs = torch.frombuffer(bytearray(json.dumps(record.epochs).encode()), dtype=torch.uint8)
            write_tensors(run.resume_file(record.id), self.trial.state() | {"epochs": epochs})
            self._checkpoint_seconds, self._unsaved_seconds = time.monotonic() - started, 0.0
        record.saving_seconds += time.monotonic() - started
        run.save(record)

    def step(self) -> None:
        """Trains up to the next evaluation, and records that."""
        started, record, data = time.time(), self.record, self._data
        last = record.epochs[-1] if record.epochs else {}
        # Up to format 2, each evaluation was a whole epoch.
        start = Position(last.get("epoch", len(record.epochs)), last.get("step", 0))
        try:
            tell = partial(self._activity.tell, f"epoch {start.epoch + 1}")
            reached, loss, outputs = self.trial.advance(start, data.dev, tell)
        finally:
            self._activity.clear()
        scores = dev_scores(outputs, data.gold, self._run.space.run.search.metric, data.pairs, self._run.manifest.tasks)
        ended = time.time()
        scores |= reached._asdict()
        record.epochs.append(scores | {"loss": loss, "seconds": ended - started, "began": self._began, "ended": ended})
        self._began = ended
        self._unsaved_seconds += record.epochs[-1]["seconds"]
        if record.best is record.epochs[-1]:
            weights = self.trial.estimator.weights().items()
            self._unsaved_best = {name: tensor.detach().to("cpu", copy=True) for name, tensor in weights}
        if reached.epoch == self.trial.settings.train.epochs:
            record.state = "finished"
        self._save()

    def end_early(self) -> None:
        """With its best epoch so far."""
        self.record.state, self.record.stopped_early = "finished", True
        self._save()


def train_here(run: Run, draws: Iterable[dict[str, Any]], listener: Listener | None = None) -> list[TrialRecord]:
    """A trial for each draw from the space's ranges, in this process. Those that have finished are not run again."""
    data = TrainingData(run)
    for number, drawn in enumerate(draws):
        record = run.record(number) or TrialRecord(id=number, drawn=drawn)
        if record.state == "running":
            trial = RecordedTrial(run, record, data)
            trial.trial.listener = listener
            while record.state == "running":
                trial.step()
    return run.records()
