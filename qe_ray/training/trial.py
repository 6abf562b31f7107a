"""Training one estimator, an epoch at a time. It needs neither Ray nor a run folder."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qe_ray.backbones.nn.schedule import learning_rate_factor
from qe_ray.backbones.pinned import PinnedModels
from qe_ray.config.settings import Train, TrialSettings, build, dotted
from qe_ray.data.corpus import Corpus
from qe_ray.errors import RunError
from qe_ray.features.cache.stored import StoredFeatures
from qe_ray.hardware import upload
from qe_ray.metrics.layouts import Array
from qe_ray.model.estimator import Estimator
from qe_ray.model.inference import Outputs, estimate
from qe_ray.model.loss import LabelStatistics, MultiTaskLoss

# Sorting by length plus this much noise keeps padding low, yet mixes the batches anew each epoch.
_LENGTH_NOISE = 6
_OPTIMIZER = "optimizer."
_WHITENING_ROWS = 1000


def sampled_rows(pair_numbers: Array, temperature: float, random: np.random.Generator) -> Array:
    """An epoch's rows. A pair's share goes with its size to the power 1/temperature, so small pairs repeat."""
    sizes = np.bincount(pair_numbers)
    if len(sizes) == 1:
        return np.arange(len(pair_numbers))
    shares = sizes ** (1 / temperature)
    quotas = (len(pair_numbers) * shares / shares.sum()).round().astype(int)
    shuffled = (random.permutation(np.flatnonzero(pair_numbers == pair)) for pair in range(len(sizes)))
    return np.concatenate([np.resize(rows, quota) for rows, quota in zip(shuffled, quotas, strict=True)])


def seeded_batches(corpus: Corpus, train: Train, epoch: int) -> list[list[int]]:
    """Seeds torch too. Doing so afresh each epoch makes a resumed trial equal to an unbroken one."""
    random = np.random.default_rng([train.seed, epoch])
    torch.manual_seed(int(random.integers(2**62)))
    rows = sampled_rows(corpus.pair_numbers, train.pair_temperature, random)
    order = rows[np.argsort(corpus.word_counts[rows].sum(1) + _LENGTH_NOISE * random.random(len(rows)))]
    starts = random.permutation(range(0, len(order), train.batch_size))
    return [order[start : start + train.batch_size].tolist() for start in starts]


class Trial:
    """The training corpus must hold targets for every task that `settings.loss` gives weight."""

    def __init__(self, settings: TrialSettings, models: PinnedModels, train: StoredFeatures) -> None:
        self.settings, self._train = settings, train
        torch.manual_seed(settings.train.seed)
        self.estimator = Estimator(settings, models)
        self._statistics = {task: LabelStatistics.of(train.corpus.flat(task)) for task in settings.loss.tasks}
        self.estimator.heads.pooled.scale_to(self._statistics)
        rows = np.unique(np.linspace(0, len(train.corpus) - 1, _WHITENING_ROWS).astype(int)).tolist()
        self.estimator.fit_statistics(lambda: train.host_batch(models, settings, rows))
        self._loss = MultiTaskLoss(settings.loss, self._statistics)
        self._optimizer = torch.optim.AdamW(
            self.estimator.parameter_groups(), weight_decay=settings.train.weight_decay, fused=True
        )

    def start_from(self, weights: Mapping[str, Tensor], origin: str) -> None:
        """Another model's weights, whose scores may have been on another scale."""
        self.estimator.load_weights(weights, origin, any_tasks=True)
        self.estimator.heads.pooled.scale_to(self._statistics)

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

    def steps(self, epoch: int) -> Iterator[Tensor]:
        """Trains as it is iterated, and gives each step's loss. No step waits for the device."""
        settings, models, tasks = self.settings, self.estimator.models, self.settings.loss.tasks
        train, corpus = settings.train, self._train.corpus
        batches = seeded_batches(corpus, train, epoch)
        self.estimator.train()
        for step, indices in enumerate(batches):
            progress = (epoch + (step + 0.5) / len(batches)) / train.epochs
            for group in self._optimizer.param_groups:
                group["lr"] = group["share"] * train.learning_rate * learning_rate_factor(train.schedule, progress)
            targets = {task: torch.from_numpy(rows.values) for task, rows in corpus.arrays.take(indices, tasks).items()}
            batch, targets = upload((self._train.host_batch(models, settings, indices), targets), models.compute.device)
            loss = self._loss(self.estimator(batch, tasks), targets)
            self._optimizer.zero_grad()
            loss.backward()
            self._optimizer.step()
            yield loss.detach()

    def train_epoch(
        self, epoch: int, dev: StoredFeatures, on_step: Callable[[int, int], None] = lambda done, total: None
    ) -> tuple[float, Outputs]:
        """The mean loss, and the outputs on dev. `on_step` hears how many sentences of how many are done."""
        total, steps, rows = torch.zeros((), device=self.estimator.models.compute.device), 0, len(self._train.corpus)
        for loss in self.steps(epoch):
            total, steps = total + loss, steps + 1
            on_step(min(rows, steps * self.settings.train.batch_size), rows)
        (outputs,) = estimate([self.estimator.eval()], dev, self.settings.loss.tasks)
        mean, values = float(total) / steps, (np.hstack(rows) for rows in outputs.values())
        if not math.isfinite(mean) or not all(np.isfinite(flat).all() for flat in values):
            raise RunError(f"diverged in epoch {epoch + 1}: the loss is not finite; lower train.learning_rate")
        return mean, outputs


def with_tasks(settings: TrialSettings, tasks: Sequence[str]) -> TrialSettings:
    """Without weight on any other task, as where the data have no labels for it."""
    if not set(settings.loss.tasks) & set(tasks):
        raise RunError("every task that has labels has a loss weight of 0")
    return build(TrialSettings, dotted(settings) | {f"loss.{t}": 0.0 for t in settings.loss.tasks if t not in tasks})
