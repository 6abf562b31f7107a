"""Training one estimator, from one evaluation to the next. It needs neither Ray nor a run folder."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from qe_ray.backbones.nn.schedule import learning_rate_factor
from qe_ray.backbones.pinned import PinnedModels
from qe_ray.config.keys import build, dotted
from qe_ray.config.settings import TrialSettings
from qe_ray.data.corpus import Corpus
from qe_ray.errors import RunError
from qe_ray.features.cache.stored import StoredFeatures
from qe_ray.hardware import upload
from qe_ray.model.estimator import Estimator
from qe_ray.model.inference import Outputs, estimate
from qe_ray.model.loss import LabelStatistics, MultiTaskLoss
from qe_ray.tasks import loss_name
from qe_ray.training.batching import epoch_plan

_OPTIMIZER = "optimizer."
# Fewer where the statistics need the adapted layers to run.
_WHITENING_ROWS, _DEEP_WHITENING_ROWS = 1000, 200
# Hears each training batch's row numbers, and the packed outputs for them before the model learns from them.
Listener = Callable[[list[int], Mapping[str, Tensor]], None]


class Position(NamedTuple):
    """How far training has come: whole epochs, and steps into the next."""

    epoch: int = 0
    step: int = 0


def _column_statistics(corpus: Corpus, names: Sequence[str]) -> list[LabelStatistics]:
    return [LabelStatistics.of(np.array(row.evidence.get(name, ()), float) for row in corpus) for name in names]


class Trial:
    """The training corpus must hold targets for every task that `settings.loss` gives weight."""

    def __init__(self, settings: TrialSettings, models: PinnedModels, train: StoredFeatures) -> None:
        self.settings, self._train = settings, train
        torch.manual_seed(settings.train.seed)
        self.estimator = Estimator(settings, models)
        self._statistics = {task: LabelStatistics.of(train.corpus.flat(task)) for task in settings.loss.tasks}
        self.estimator.scale_to(self._statistics)
        sampled = _DEEP_WHITENING_ROWS if settings.adapters.rank else _WHITENING_ROWS
        rows = np.unique(np.linspace(0, len(train.corpus) - 1, sampled).astype(int)).tolist()
        columns = _column_statistics(train.corpus, settings.evidence.columns)
        self.estimator.fit_statistics(lambda: train.host_batch(models, settings, rows), columns)
        self._loss = MultiTaskLoss(settings, self._statistics)
        self._optimizer = torch.optim.AdamW(
            self.estimator.parameter_groups(),
            betas=(0.9, settings.train.beta2),
            weight_decay=settings.train.weight_decay,
            fused=True,
        )
        self._planned: dict[int, tuple[int, list[list[int]]]] = {}
        self.listener: Listener | None = None

    def start_from(self, weights: Mapping[str, Tensor], origin: str) -> None:
        """Another model's weights, whose scores may have been on another scale."""
        self.estimator.load_weights(weights, origin, any_tasks=True)
        self.estimator.scale_to(self._statistics)

    def state(self) -> dict[str, Tensor]:
        """All that `resume` needs."""
        moments = self._optimizer.state_dict()["state"].items()
        saved = {f"{_OPTIMIZER}{index}.{part}": value for index, parts in moments for part, value in parts.items()}
        return saved | self.estimator.weights()

    def resume(self, saved: Mapping[str, Tensor], origin: str) -> None:
        self.estimator.load_weights({name: t for name, t in saved.items() if not name.startswith(_OPTIMIZER)}, origin)
        moments: dict[int, dict[str, Any]] = {}
        for name in (name for name in saved if name.startswith(_OPTIMIZER)):
            _, index, part = name.split(".")
            moments.setdefault(int(index), {})[part] = saved[name]
        self._optimizer.load_state_dict(self._optimizer.state_dict() | {"state": moments})

    def _plan(self, epoch: int) -> tuple[int, list[list[int]]]:
        if epoch not in self._planned:
            settings, models = self.settings, self.estimator.models
            subwords = self._train.subword_counts(models, settings) if settings.train.batch_tokens else None
            self._planned = {epoch: epoch_plan(self._train.corpus, settings, epoch, subwords)}
        return self._planned[epoch]

    def batches(self, epoch: int) -> list[list[int]]:
        return self._plan(epoch)[1]

    def _step(self, indices: list[int], progress: float) -> Tensor:
        settings, models, tasks = self.settings, self.estimator.models, self.settings.loss.tasks
        train, corpus = settings.train, self._train.corpus
        for group in self._optimizer.param_groups:
            group["lr"] = group["share"] * train.learning_rate * learning_rate_factor(train.schedule, progress)
        targets = {task: torch.from_numpy(rows.values) for task, rows in corpus.arrays.take(indices, tasks).items()}
        sources = torch.from_numpy(corpus.source_numbers[indices]) if settings.loss.pairwise else None
        on_host = self._train.host_batch(models, settings, indices), targets, sources
        batch, targets, sources = upload(on_host, models.compute.device)
        outputs = self.estimator(batch, tasks)
        if self.listener:
            self.listener(indices, outputs)
        loss = self._loss(outputs, targets, sources)
        self._optimizer.zero_grad()
        loss.backward()
        if train.clip:
            torch.nn.utils.clip_grad_norm_(self.estimator.parameters(), train.clip)
        self._optimizer.step()
        return loss.detach()

    def steps(self, epoch: int, first: int = 0) -> Iterator[Tensor]:
        """Trains as it is iterated, and gives each step's loss. No step waits for the device."""
        seed, batches = self._plan(epoch)
        # Seeding afresh at each place where a trial can resume makes a resumed one equal to an unbroken one.
        torch.manual_seed(seed + first)
        self.estimator.train()
        for step in range(first, len(batches)):
            yield self._step(batches[step], (epoch + (step + 0.5) / len(batches)) / self.settings.train.epochs)

    def advance(
        self, start: Position, dev: StoredFeatures, on_step: Callable[[int, int], None] = lambda done, total: None
    ) -> tuple[Position, float, Outputs]:
        """To the next evaluation: where that is, the mean loss, and the outputs on dev.

        `on_step` hears how many sentences of the epoch's are done.
        """
        done, every = np.cumsum(list(map(len, self.batches(start.epoch)))).tolist(), self.settings.train.eval_steps
        # The last steps of an epoch join those before them, if they are few.
        stop = start.step + every if every and start.step + 1.5 * every <= len(done) else len(done)
        total = torch.zeros((), device=self.estimator.models.compute.device)
        for step, loss in zip(range(start.step, stop), self.steps(*start), strict=False):
            total = total + loss
            on_step(done[step], done[-1])
        (outputs,) = estimate([self.estimator.eval()], dev, self.settings.loss.tasks)
        mean, values = float(total) / (stop - start.step), (np.hstack(rows) for rows in outputs.values())
        if not math.isfinite(mean) or not all(np.isfinite(flat).all() for flat in values):
            raise RunError(f"diverged in epoch {start.epoch + 1}: the loss is not finite; lower train.learning_rate")
        return Position(start.epoch, stop) if stop < len(done) else Position(start.epoch + 1), mean, outputs


def with_tasks(settings: TrialSettings, tasks: Sequence[str]) -> TrialSettings:
    """Without weight on any other task, as where the data have no labels for it."""
    if not set(settings.loss.tasks) & set(tasks):
        raise RunError("every task that has labels has a loss weight of 0")
    return build(
        TrialSettings, dotted(settings) | {f"loss.{loss_name(t)}": 0.0 for t in settings.loss.tasks if t not in tasks}
    )
