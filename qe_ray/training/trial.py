"""Training one trial, an epoch at a time. It needs no Ray, and resumes from its last finished epoch."""

import json
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from qe_ray.config.settings import Train
from qe_ray.data.segment import Segment, gold_labels
from qe_ray.errors import RunError
from qe_ray.metrics.thresholds import dev_scores
from qe_ray.model.edit_rates import EditRates
from qe_ray.model.estimator import Estimator
from qe_ray.model.features import Features, Models
from qe_ray.model.hardware import resolve_precision
from qe_ray.model.loss import MultiTaskLoss, targets
from qe_ray.training.cache import cached_trunks
from qe_ray.training.records import Run, TrialRecord
from qe_ray.training.tensors import read_tensors, write_tensors

_WARM_UP = 0.15
# Sorting by length plus this much noise keeps padding low, yet mixes the batches anew each epoch.
_LENGTH_NOISE = 6


@dataclass
class Corpus:
    """The training data as a worker holds it from one trial to the next."""

    train: Features
    dev: Features

    @classmethod
    def of(cls, run: Run, train: Sequence[Segment], dev: Sequence[Segment]) -> "Corpus":
        rates = EditRates.count(train, run.manifest["tasks"]) if run.edit_rates_file.is_file() else None
        return cls(Features(train, rates, cached_trunks, training=True), Features(dev, rates, cached_trunks))


def learning_rate_factor(schedule: str, progress: float) -> float:
    if schedule == "constant":
        return 1.0
    if progress < _WARM_UP:
        return progress / _WARM_UP
    return (1 + math.cos(math.pi * (progress - _WARM_UP) / (1 - _WARM_UP))) / 2


def seeded_batches(segments: Sequence[Segment], train: Train, epoch: int) -> list[list[int]]:
    """Seeds torch too. Doing so afresh each epoch makes a resumed trial equal to an unbroken one."""
    random = np.random.default_rng([train.seed, epoch])
    torch.manual_seed(int(random.integers(2**62)))
    lengths = np.array([len(segment.src_tokens) + len(segment.mt_tokens) for segment in segments])
    order = np.argsort(lengths + _LENGTH_NOISE * random.random(len(lengths))).tolist()
    starts = random.permutation(range(0, len(order), train.batch_size))
    return [order[start : start + train.batch_size] for start in starts]


class Trial:
    def __init__(self, run: Run, record: TrialRecord, corpus: Corpus) -> None:
        self.run, self.record, self.corpus = run, record, corpus
        self.settings = run.settings(record)
        train = self.settings.train
        self.models = Models.of(run.manifest, resolve_precision(train.precision, training=True))
        self.tasks = [task for task in run.manifest["tasks"] if getattr(self.settings.loss, task)]
        if not self.tasks:
            raise RunError("every task that has labels has a loss weight of 0")
        torch.manual_seed(train.seed)
        self.estimator = Estimator(self.settings, self.models, run.manifest["tasks"])
        self.loss = MultiTaskLoss(self.settings.loss, targets(corpus.train.segments, self.tasks))
        self.optimizer = torch.optim.AdamW(
            self.estimator.parameter_groups(), weight_decay=train.weight_decay, fused=True
        )
        self._resume()

    def _resume(self) -> None:
        """The resume file has the last word on which epochs are done, since a kill may fall between two writes."""
        self.record.epochs = []
        if not (file := self.run.resume_file(self.record.id)).is_file():
            return
        saved = read_tensors(file)
        self.record.epochs = json.loads(saved.pop("epochs").numpy().tobytes())
        state: dict[int, dict[str, Any]] = {}
        for name in [name for name in saved if name.startswith("optimizer.")]:
            _, index, part = name.split(".")
            state.setdefault(int(index), {})[part] = saved.pop(name)
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state})
        self.estimator.load_weights(saved, str(file))

    def _save_for_resume(self) -> None:
        state = self.optimizer.state_dict()["state"]
        saved = {f"optimizer.{index}.{part}": value for index, parts in state.items() for part, value in parts.items()}
        saved["epochs"] = torch.frombuffer(bytearray(json.dumps(self.record.epochs).encode()), dtype=torch.uint8)
        write_tensors(self.run.resume_file(self.record.id), saved | self.estimator.weights())

    def _train(self, epoch: int) -> float:
        train, features = self.settings.train, self.corpus.train
        batches, losses = seeded_batches(features.segments, train, epoch), []
        self.estimator.train()
        for step, batch in enumerate(batches):
            progress = (epoch + (step + 0.5) / len(batches)) / train.epochs
            for group in self.optimizer.param_groups:
                group["lr"] = group["share"] * train.learning_rate * learning_rate_factor(train.schedule, progress)
            outputs = self.estimator(features.inputs(self.models, self.settings, batch))
            loss = self.loss(outputs, targets([features.segments[index] for index in batch], self.tasks))
            self.optimizer.zero_grad()
            loss.backward()
            self.optimizer.step()
            losses.append(loss.detach())
        return float(torch.stack(losses).mean())

    def step(self) -> None:
        """Trains and scores the next epoch, and records it."""
        started, epoch, dev = time.time(), len(self.record.epochs), self.corpus.dev
        loss = self._train(epoch)
        (outputs,) = dev.outputs([self.estimator])
        if not math.isfinite(loss) or not all(np.isfinite(np.hstack(rows)).all() for rows in outputs.values()):
            raise RunError(f"diverged in epoch {epoch + 1}: the loss is not finite; lower train.learning_rate")
        scores = dev_scores(outputs, gold_labels(dev.segments), self.run.space.run.search.metric)
        self.record.epochs.append(scores | {"loss": loss, "seconds": time.time() - started, "ended": time.time()})
        if self.record.best is self.record.epochs[-1]:
            write_tensors(self.run.weights_file(self.record.id), self.estimator.weights())
        if len(self.record.epochs) == self.settings.train.epochs:
            self.record.state = "finished"
        else:
            self._save_for_resume()
        self.run.save(self.record)
