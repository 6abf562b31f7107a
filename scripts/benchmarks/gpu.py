"""Training, checkpoints, prediction and translation on a random predictor of the paper's size. No Ray, no download.

    python -m scripts.benchmarks.gpu [--sentences N] [--small]

Without a GPU it runs on the CPU, which shows only that it works; --small makes that quick.
"""

import argparse
import os
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from qe_ray.backbones.tensors import write_tensors
from qe_ray.backbones.translate.greedy import translate
from qe_ray.config.space import Space
from qe_ray.doctor.examination import SIZE as SMALL
from qe_ray.doctor.synthetic import Size, write_data, write_predictor
from qe_ray.features.live import LiveFeatures
from qe_ray.hardware import Compute
from qe_ray.model.inference import estimate
from qe_ray.model.members import load_member
from qe_ray.model.memory import trial_bytes
from qe_ray.training.folder.records import Run, TrialRecord
from qe_ray.training.recorded import RecordedTrial, TrainingData
from scripts.benchmarks.common import begin, markdown, timed

MEMBERS = 14
# fairseq's WMT19 En-De model: 270M parameters.
PAPER = Size(hidden=1024, layers=6, encoder_ffn=8192, decoder_ffn=4096, vocabulary=42_024)
MODELS: dict[str, dict[str, Any]] = {
    "2 sites, thin": {"adapters.sites": 2, "adapters.neck": "thin"},
    "all sites, thin": {"adapters.sites": "all", "adapters.neck": "thin"},
    "all sites, thick": {"adapters.sites": "all", "adapters.neck": "thick"},
    "rank 32, top 2 layers": {"adapters.sites": 0, "adapters.rank": 32, "adapters.layers": 2},
    "rank 32, all layers": {"adapters.sites": 0, "adapters.rank": 32, "adapters.layers": "all"},
}
COMPUTE = Compute.here(training=True)
ON_CUDA = COMPUTE.device.type == "cuda"


def seconds(work: Callable[[], Any]) -> float:
    """Until the device has finished too."""
    return timed(lambda: (work(), torch.ones(1, device=COMPUTE.device).item()))[0]


def peak_flops() -> float:
    side = 8192 if ON_CUDA else 1024
    square = torch.randn(side, side).to(COMPUTE.device, COMPUTE.dtype)
    return 8 * 2 * side**3 / min(seconds(lambda: [square @ square for _ in range(8)]) for _ in range(3))


def measure(run: Run) -> list[str]:
    data, models = TrainingData(run), run.models(COMPUTE)
    trial, segments = RecordedTrial(run, TrialRecord(id=0, drawn={}), data).trial, list(data.train.corpus)
    settings, tasks = trial.settings, trial.settings.loss.tasks
    if ON_CUDA:
        torch.cuda.reset_peak_memory_stats()
    first, later = (seconds(lambda epoch=epoch: list(trial.steps(epoch))) for epoch in range(2))
    used = f"{torch.cuda.max_memory_reserved() / 1e9:.1f}" if ON_CUDA else "-"
    allowed = trial_bytes(settings, models.architecture(settings.predictor), 2 * run.manifest.longest_words)
    with FlopCounterMode(display=False) as counter:
        list(trial.steps(2))
    writing = seconds(lambda: write_tensors(run.resume_file(0), trial.state()))
    write_tensors(run.weights_file(0), trial.estimator.weights())
    members = [load_member(settings, run.weights_file(0), models) for _ in range(MEMBERS)]
    predicting, outputs = timed(lambda: estimate(members, LiveFeatures(segments), tasks))
    assert all(np.isfinite(np.hstack(rows)).all() for member in outputs for rows in member.values())
    return [
        *(f"{len(segments) / each:,.1f}" for each in (first, later)),
        f"{counter.get_total_flops() / later / peak_flops():.0%}",
        f"{used} of {allowed / 1e9:.1f}",
        f"{Path(run.resume_file(0).path).stat().st_size / 1e9:.2f} GB in {writing:.1f} s",
        f"{len(segments) / predicting:,.1f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sentences", type=int, default=4096 if ON_CUDA else 8)
    parser.add_argument("--small", action="store_true")
    arguments, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        os.environ["QE_RAY_CACHE"] = str(folder / "cache")
        predictor = str(write_predictor(folder / "model", SMALL if arguments.small else PAPER))
        data = write_data(folder / "data", train=arguments.sentences, dev=8)
        for number, (name, adapters) in enumerate(MODELS.items()):
            space = Space.of({"pair": "en-de", "predictor": predictor} | adapters)
            rows.append([name, *measure(run := begin(space, data, folder / f"run-{number}"))])
        # A random model seldom stops, so this is the worst case: about three subwords for each of the source's.
        sources = [segment.src_tokens for segment in run.corpus("train")]
        translating, _ = timed(lambda: translate(run.models(COMPUTE), predictor, sources))
    print(f"Sentences a second on {COMPUTE.name} in {COMPUTE.precision}; its peak is {peak_flops() / 1e12:.2f} TFLOPS")
    header = ["adapters", "first epoch", "later epoch", "of the peak", "GB used, of our estimate", "checkpoint"]
    print(markdown([*header, f"predicting, {MEMBERS} members"], *rows))
    print(f"Translating: {len(sources) / translating:,.1f}")


if __name__ == "__main__":
    main()
