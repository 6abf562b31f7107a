"""Timing a run's work on a sample of its training rows. Whatever the run would add to them is made up here."""

import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from qe_ray.backbones.aligner import WordAligner
from qe_ray.backbones.pinned import PinnedModels
from qe_ray.backbones.translate.tuning import tuned_weights
from qe_ray.config.settings import TrialSettings, with_companions
from qe_ray.data.corpus import Corpus, targets_of
from qe_ray.data.segment import Segment
from qe_ray.features.cache.stored import StoredFeatures
from qe_ray.features.evidence.edit_rates import EditRates
from qe_ray.features.live import LiveFeatures
from qe_ray.features.post_edits import translate_sources
from qe_ray.hardware import CPU, Compute
from qe_ray.metrics.layouts import Array
from qe_ray.model.estimator import Estimator
from qe_ray.model.inference import estimate
from qe_ray.training.preparation.checks import Prepared
from qe_ray.training.trial import Trial, with_tasks

# A GPU is busy only with many more.
_CPU_ROWS, _GPU_ROWS = 48, 512


def seconds(work: Callable[[], Any]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


@dataclass(frozen=True, kw_only=True)
class TrialTiming:
    """Times are in seconds a row."""

    # Of the trunks and evidence that no trial timed before it had computed.
    features: float
    training: float
    evaluation: float
    # The part of an evaluation that runs the trunk, where `train.cache_trunks` is off.
    trunk: float
    rows_a_step: float
    weight_bytes: int


class Stopwatch:
    def __init__(self, prepared: Prepared, train_rows: int) -> None:
        self._prepared, self._tasks = prepared, prepared.manifest.tasks
        wanted = _CPU_ROWS if Compute.here().device == CPU else _GPU_ROWS
        sample = itertools.islice(prepared.parts["train"], 0, None, max(1, train_rows // wanted))
        self.rows = [
            replace(row, pseudo_pes=row.pseudo_pes or [row.mt_tokens], adapted_pes=[row.mt_tokens])
            for row in itertools.islice(sample, wanted)
        ]
        # The seconds that a new worker spends on opening each model.
        self.loading: dict[str, float] = {}
        started = time.perf_counter()
        self._lexicon = any(trial.evidence.lexicon for trial in prepared.space.structures())
        self._rates = EditRates.count(self.rows, self._tasks, lexicon=self._lexicon)
        corpus = Corpus.write(Path(prepared.scratch.name) / "timed", self.rows, self._arrays)
        self.writing = (time.perf_counter() - started) / len(self.rows)
        self.corpus_bytes = sum(file.stat().st_size for file in corpus.files) / len(self.rows)
        self._features = StoredFeatures(corpus, training=True)

    def _arrays(self, row: Segment) -> dict[str, Array]:
        """These rows may lack a task's labels, or have only one class."""
        random = np.random.default_rng(row.line)
        labels = {task: random.integers(2, size=own.shape) for task, own in targets_of(row, self._tasks).items()}
        targets = {task: own.astype(np.float32) for task, own in labels.items()}
        return targets | self._rates.arrays(row, True, lexicon=self._lexicon)

    def _models(self, compute: Compute, *names: str) -> PinnedModels:
        models = replace(self._prepared.models, compute=compute)
        for name in names:
            self.loading[name] = max(self.loading.get(name, 0), seconds(partial(models.network, name)))
        return models

    def _a_row(self, work: Callable[[], Any]) -> float:
        return seconds(work) / len(self.rows)

    def trial(self, settings: TrialSettings) -> TrialTiming:
        settings, features = with_tasks(settings, self._tasks), self._features
        names = [own.predictor for own in with_companions([settings])]
        models = self._models(Compute.here(settings.train.precision, training=True), *names)
        computing = self._a_row(lambda: features.host_batch(models, settings, [0]))
        trial = Trial(settings, models, features)
        next(trial.steps(0)).item()  # The first step is slow.
        train, every = settings.train, range(len(self.rows))
        subwords = features.subword_counts(models, settings).mean()
        return TrialTiming(
            trunk=0.0
            if train.cache_trunks
            else self._a_row(lambda: features.host_batch(models, settings, list(every))),
            rows_a_step=max(1.0, float(train.batch_tokens / subwords)) if train.batch_tokens else train.batch_size,
            features=computing,
            training=self._a_row(lambda: list(trial.steps(0))[-1].item()),
            evaluation=self._a_row(lambda: estimate([trial.estimator.eval()], features, settings.loss.tasks)),
            weight_bytes=sum(weight.nbytes for weight in trial.estimator.weights().values()),
        )

    def prediction(self, settings: TrialSettings) -> float:
        """From the text, and in prediction's own precision."""
        models = self._models(Compute.here(), *(own.predictor for own in with_companions([settings])))
        estimator, rows = Estimator(settings, models).eval(), self.rows[::3]
        return seconds(lambda: estimate([estimator], LiveFeatures(rows, self._rates), settings.loss.tasks)) / len(rows)

    def translation(self, name: str) -> float:
        models, sources = self._models(Compute.here(), name), [(row.pair, row.src_tokens) for row in self.rows]
        return self._a_row(lambda: translate_sources(models, name, sources))

    def tuning(self, name: str) -> float:
        """For one epoch."""
        models = self._models(Compute.here(training=True))
        settings = replace(self._prepared.space.run.adapted_pe, epochs=1)
        examples = [(row.pair, row.src_tokens, row.post_edit or row.mt_tokens) for row in self.rows]
        return self._a_row(lambda: tuned_weights(models, name, examples, settings))

    def alignment(self, name: str) -> float:
        aligner = WordAligner(self._models(Compute.here("fp32"), name), name)
        rows = [(row.src_tokens, row.post_edit or row.mt_tokens) for row in self.rows[::3]]
        return seconds(lambda: aligner(rows)) / len(rows)
