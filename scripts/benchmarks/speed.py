"""qe-ray beside the baseline in baseline.py: checks that the outputs agree, and prints the ratios.

python -m scripts.benchmarks.speed data/en-de [top] [all] [search] [start] [translate]
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import sacrebleu
import torch
import yaml
from torch.utils.flop_counter import FlopCounterMode

from qe_ray import hardware
from qe_ray.backbones.nn.layers import Dense
from qe_ray.backbones.pinned import PinnedModels
from qe_ray.backbones.sources import pin
from qe_ray.backbones.translate.greedy import translate
from qe_ray.config.keys import build
from qe_ray.config.settings import TrialSettings
from qe_ray.data.segment import Segment
from qe_ray.data.split import ReadOptions, Split
from qe_ray.features.live import LiveFeatures
from qe_ray.hardware import Compute
from qe_ray.model.estimator import Estimator
from qe_ray.model.inference import Outputs, estimate
from qe_ray.text.words import tokenise
from qe_ray.training.folder.records import Run
from scripts.benchmarks.baseline import TASKS, Baseline
from scripts.benchmarks.common import first_lines, markdown, timed

PREDICTOR, TRANSLATOR = "google-t5/t5-small", "google-t5/t5-base"
MODEL = {"predictor": PREDICTOR, "input": "peaqe", "adapters.neck": "thin", "train.post_edit": "pseudo"}
MEMBERS, PREDICTED, TRAINED, TOP_LAYER = 14, 200, 1000, 2
QE_RAY = [sys.executable, "-m", "qe_ray"]
Rows = Iterator[list[str]]


def run(*command: Any, **options: Any) -> float:
    return timed(lambda: subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL, **options))[0]


def segments_of(prefix: Path) -> list[Segment]:
    return list(Split(str(prefix), ReadOptions(pair="en-de")).segments())


def models(precision: str, name: str = PREDICTOR) -> PinnedModels:
    return PinnedModels({name: pin(name)}, "en-de", Compute(precision=precision))


def outputs(segments: list[Segment], ensemble: list[Estimator]) -> list[Outputs]:
    return estimate(ensemble, LiveFeatures(segments), TASKS)


def members(sites: int | str, precision: str) -> list[Estimator]:
    """With random weights: an untrained adapter is the identity, and would agree wherever it was put."""
    torch.manual_seed(0)
    settings, pretrained = build(TrialSettings, MODEL | {"adapters.sites": sites}), models(precision)
    made = [Estimator(settings, pretrained) for _ in range(MEMBERS)]
    for parameter in (parameter for member in made for parameter in member.parameters()):
        torch.nn.init.normal_(parameter, std=0.02)
    return [member.freeze() for member in made]


def largest_difference(ours: list[Outputs], theirs: list[Outputs]) -> float:
    pairs = zip(ours, theirs, strict=True)
    return max(np.abs(np.hstack(a[task]) - np.hstack(b[task])).max() for a, b in pairs for task in TASKS)


def peak_flops() -> float:
    """Of a large fp32 product, by whichever library is faster here."""
    square = torch.randn(2048, 2048)
    products = [lambda: square @ square, torch.no_grad()(lambda: Dense(square, None)(square))]
    return 2 * 2048**3 / min(timed(product)[0] for product in products * 10)


def prediction(data: Path, sites: int | str) -> Rows:
    segments, baseline = segments_of(data / "dev")[:PREDICTED], Baseline(PREDICTOR)
    exact, work = (
        members(sites, "fp32"),
        f"{MEMBERS} members, adapters in {'all layers' if sites == 'all' else 'the top layer'}",
    )
    baseline.outputs(exact[0], segments)  # Warms up.
    theirs, expected = timed(lambda: [baseline.outputs(member, segments) for member in exact])

    def row(name: str, ensemble: list[Estimator], tolerance: float, flops: float = 0) -> list[str]:
        outputs(segments[:16], ensemble[:1])
        ours, found = timed(lambda: outputs(segments, ensemble))
        note = f"outputs within {(difference := largest_difference(found, expected)):.0e}"
        assert difference < tolerance, note
        if flops:
            note += f"; {flops / ours / (peak := peak_flops()):.0%} of the peak of {peak / 1e9:.0f} GFLOPS"
        return [
            f"{work}, {name}",
            f"{PREDICTED / theirs:.1f}/s",
            f"{PREDICTED / ours:.1f}/s",
            f"{theirs / ours:.2f}",
            note,
        ]

    faster_library = hardware.onednn_is_faster()
    with mock.patch.object(hardware, "onednn_is_faster", return_value=False):
        with FlopCounterMode(display=False) as counter:
            outputs(segments, exact[:1] if sites == "all" else exact)
        like_for_like = [row("fp32 through the baseline's MKL", exact, 1e-3)] if faster_library else []
    yield row("fp32", exact, 1e-3, counter.get_total_flops() * (MEMBERS if sites == "all" else 1))
    yield from like_for_like
    # A CPU emulates a format that it lacks, far more slowly than it multiplies fp32.
    native = {Compute.here(asked, training=True).precision for asked in ("auto", "int8")} - {"fp32"}
    for precision in sorted(native) if sites == TOP_LAYER else ():
        yield row(precision, members(sites, precision), 1.0)


def search(data: Path) -> Rows:
    space = MODEL | {"pair": "en-de", "adapters.sites": TOP_LAYER, "train.epochs": 2, "search.trials": 6}
    space |= {"train.seed": {"randint": [0, 9999]}, "train.learning_rate": 1e-3, "loss.hter": {"loguniform": [1, 10]}}
    with tempfile.TemporaryDirectory() as scratch:
        folder, ours = Path(scratch), {}
        small = first_lines(data, folder / "data", train=TRAINED, dev=PREDICTED)
        for precision in sorted({"fp32", Compute.here(training=True).precision}):
            (folder / "space.yaml").write_text(yaml.safe_dump(space | {"train.precision": precision}))
            command = ["search", folder / "space.yaml", "--data", small, "--out", folder / precision]
            ours[precision] = run(*QE_RAY, *command, env=os.environ | {"QE_RAY_CACHE": f"{folder}/{precision}-cache"})
        exact, pretrained = Run(str(folder / "fp32")), models("fp32")
        records, started = exact.records(), time.perf_counter()
        baseline, train, dev = Baseline(PREDICTOR), exact.corpus("train"), segments_of(small / "dev")
        differences = []
        for record in records:
            torch.manual_seed((settings := exact.settings(record)).train.seed)
            epochs = baseline.train(Estimator(settings, pretrained), train, dev)
            pairs = zip(epochs, record.epochs, strict=True)
            differences += [abs(a[name] - b[name]) for a, b in pairs for name in ("loss", "pearson")]
        theirs = time.perf_counter() - started
    note = f"losses and dev Pearson differ by {max(differences):.0e} at most"
    assert max(differences) < 1e-2, note
    for precision, seconds in ours.items():
        work = f"a search of 6 trials x 2 epochs, Ray's start included, {precision}"
        yield [work, f"{theirs:.0f} s", f"{seconds:.0f} s", f"{theirs / seconds:.2f}", note * (precision == "fp32")]


def start(data: Path) -> Rows:
    theirs = statistics.median(run(sys.executable, "-c", "import torch") for _ in range(5))
    for name, command in {"`--help`": ["--help"], "`stats` on dev": ["stats", data / "dev"]}.items():
        ours = statistics.median(run(*QE_RAY, *command) for _ in range(5))
        yield [f"{name}, against `import torch`", f"{theirs:.2f} s", f"{ours:.2f} s", f"{theirs / ours:.2f}", ""]


def translation(data: Path) -> Rows:
    """Here the baseline is our own exact decoder."""
    segments, translator = segments_of(data / "dev")[:PREDICTED], models("fp32", TRANSLATOR)
    translator.network(TRANSLATOR)
    sentences, post_edits = [s.src_tokens for s in segments], [" ".join(s.post_edit) for s in segments]

    def bleu(texts: list[str]) -> float:
        tokenised = [" ".join(tokenise(text, "de")) for text in texts]
        return sacrebleu.corpus_bleu(tokenised, [post_edits], lowercase=True, tokenize="none", force=True).score

    theirs, exact = timed(lambda: translate(translator, TRANSLATOR, sentences))
    rounded = models("int8", TRANSLATOR)
    rounded.network(TRANSLATOR)
    ours, fast = timed(lambda: translate(rounded, TRANSLATOR, sentences))
    note = f"{np.mean(np.equal(fast, exact)):.0%} identical; BLEU {bleu(fast):.1f} against {bleu(exact):.1f}"
    assert bleu(fast) > bleu(exact) - 2, note
    yield [
        "translating in int8",
        f"{PREDICTED / theirs:.1f}/s",
        f"{PREDICTED / ours:.1f}/s",
        f"{theirs / ours:.2f}",
        note,
    ]


def main() -> None:
    parts: dict[str, Callable[[Path], Rows]] = {
        "top": lambda data: prediction(data, TOP_LAYER),
        "all": lambda data: prediction(data, "all"),
        "search": search,
        "start": start,
        "translate": translation,
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="wmt20 en-de, with .ppe files")
    parser.add_argument("parts", nargs="*", default=list(parts))
    arguments = parser.parse_args()
    rows = (row for part in arguments.parts for row in parts[part](arguments.data))
    print(markdown(["work", "baseline", "qe-ray", "ratio", "checks"], *rows))


if __name__ == "__main__":
    main()
