"""Training and predicting a few steps on this machine, and holding the answer against the CPU's in fp32."""

import os
import shutil
import socket
import tempfile
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from qe_ray import cache, hardware
from qe_ray.backbones.pinned import PinnedModels
from qe_ray.backbones.sources import pin
from qe_ray.config.keys import build
from qe_ray.config.settings import TrialSettings
from qe_ray.data.corpus import Corpus, targets_of
from qe_ray.data.labelling import labelled
from qe_ray.data.split import ReadOptions, Split
from qe_ray.doctor.findings import Findings
from qe_ray.doctor.synthetic import Size, write_data, write_predictor
from qe_ray.doctor.versions import version_problems, versions
from qe_ray.errors import InputError, RunError, first_line
from qe_ray.features.cache.stored import StoredFeatures
from qe_ray.features.live import LiveFeatures
from qe_ray.hardware import Compute
from qe_ray.model.estimator import Estimator
from qe_ray.model.inference import estimate
from qe_ray.scratch import Scratch
from qe_ray.training.trial import Trial

SIZE = Size(hidden=128, layers=2, encoder_ffn=512, decoder_ffn=512, vocabulary=2000)
_SENTENCES, _EPOCHS = 128, 3
# The paper's model, with the context layer so that every kind of operation is tried.
_SETTINGS = {"predictor": "random", "adapters.neck": "thin", "context.width": 16, "train.learning_rate": 1e-3}
# In standard deviations of the outputs. bf16 keeps 8 bits of each number.
_TOLERANCES = {"fp32": 0.01, "bf16": 0.25}
_LEAST_FREE_BYTES = 2 * 10**9


def _timed_training(settings: TrialSettings, models: PinnedModels, corpus: Corpus) -> tuple[Estimator, float]:
    trial, losses, seconds = Trial(settings, models, StoredFeatures(corpus, training=True)), [], 0.0
    for epoch in range(_EPOCHS):
        started = time.perf_counter()
        losses.append(float(torch.stack(list(trial.steps(epoch))).mean()))
        seconds = time.perf_counter() - started
    if not losses[-1] < losses[0]:
        raise RunError(f"training does not learn: its loss went from {losses[0]:.3f} to {losses[-1]:.3f}")
    return trial.estimator, len(corpus) / seconds


def _trial_run(compute: Compute, folder: Path) -> dict[str, Any]:
    settings, sources = build(TrialSettings, _SETTINGS), {"random": pin(str(write_predictor(folder / "model", SIZE)))}
    split = Split(str(write_data(folder / "data", train=_SENTENCES) / "train"), ReadOptions(pair="en-de"))
    segments, tasks = list(labelled(split, split.segments())), settings.loss.tasks
    corpus = Corpus.write(folder / "train", segments, lambda segment: targets_of(segment, tasks))
    trained, training_speed = _timed_training(settings, PinnedModels(sources, "en-de", compute), corpus)
    exact = Estimator(settings, PinnedModels(sources, "en-de", Compute()))
    exact.load_weights({name: tensor.detach().cpu() for name, tensor in trained.weights().items()}, "the trial")
    (expected,), features = estimate([exact.freeze()], LiveFeatures(segments), tasks), LiveFeatures(segments)
    estimate([trained.freeze()], features, tasks)
    started = time.perf_counter()
    (found,) = estimate([trained], features, tasks)
    seconds = time.perf_counter() - started
    ours, theirs = (np.hstack([np.hstack(outputs[task]) for task in tasks]) for outputs in (found, expected))
    if not (difference := float(np.abs(ours - theirs).max() / theirs.std())) <= _TOLERANCES[compute.precision]:
        raise RunError(f"its answers in {compute.precision} lie {difference:.2g} standard deviations from the CPU's")
    return {
        "difference_from_cpu": difference,
        "training_sentences_per_second": training_speed,
        "predicting_sentences_per_second": len(segments) / seconds,
    }


def _disk() -> tuple[dict[str, Any], list[str]]:
    folder = cache.folder()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
        cache.cap_bytes()
    except (OSError, InputError) as error:
        return {"cache": str(folder)}, [f"cannot use its cache ({error}); name another folder with QE_RAY_CACHE"]
    free = shutil.disk_usage(folder).free
    full = [f"has only {free / 1e9:.1f} GB free for its cache; make room, or move it with QE_RAY_CACHE"]
    return {"cache": str(folder), "cache_bytes": cache.size_bytes(), "free_disk_bytes": free}, full * (
        free < _LEAST_FREE_BYTES
    )


def _shows_a_gpu() -> bool:
    """Without asking torch, which is what is in doubt."""
    hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return not hidden and any(Path("/dev").glob("nvidia[0-9]*"))


def examine(expected_versions: Mapping[str, str | None], has_gpu: bool | None = None) -> Findings:
    """`has_gpu` is what Ray says of this node, if it is one."""
    room, problems = _disk()
    problems += version_problems(expected_versions)
    found = Findings(
        node=socket.gethostname(), problems=problems, versions=versions() | {"CUDA": torch.version.cuda}, **room
    )
    if (_shows_a_gpu() if has_gpu is None else has_gpu) and (problem := hardware.gpu_problem()):
        return replace(found, problems=[*problems, f"has a GPU that torch cannot use: {problem}"])
    try:
        compute, gpu = Compute.here(training=True), hardware.find_gpu()
        found = replace(
            found, device=compute.name, precision=compute.precision, gpu_memory_bytes=gpu.memory_bytes if gpu else None
        )
        with Scratch() as scratch, cache.moved_to(Path(scratch)):
            return replace(found, **_trial_run(compute, Path(scratch)))
    except (RuntimeError, OSError, InputError) as error:
        return replace(found, problems=[*problems, f"fails a trial run: {first_line(error)}"])
