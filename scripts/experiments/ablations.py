"""The paper's experiments at a size that a CPU can bear, and each of our additions on and off.

    python -m scripts.experiments.ablations paper data/en-de runs/paper
    python -m scripts.experiments.ablations additions data/en-de runs/additions
    python -m scripts.experiments.ablations depth data/en-zh runs/depth

Each experiment is a run folder under OUT, and finished trials are not run again. A trial uses one core; with
--only, several processes can share the work.
"""

import argparse
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, get_args

import numpy as np
import torch

from qe_ray.config.files import load_space
from qe_ray.config.settings import Method, Selection
from qe_ray.data.segment import gold_labels
from qe_ray.hardware import Compute
from qe_ray.metrics.scores import Tally
from qe_ray.metrics.thresholds import decide, dev_scores
from qe_ray.model.combination import average, equal_weights
from qe_ray.model.inference import Outputs, estimate
from qe_ray.model.members import load_member
from qe_ray.training.folder.records import Run, TrialRecord
from qe_ray.training.recorded import TrainingData, train_here
from qe_ray.training.selection.held_out import CrossValidation, folds_of
from scripts.benchmarks.common import begin, first_lines, markdown
from scripts.experiments.calibration import calibration_errors

SCORES = {"pearson": "Pearson", "mcc_target": "target MCC", "mcc_words": "words MCC", "mcc_source": "source MCC"}
# For the suites whose trials run frozen layers in every epoch.
FEW_SENTENCES = 2000
# By suite: the preset, a value for each of its ranges but the seed, and what each experiment changes.
SUITES: dict[str, tuple[str, dict[str, Any], dict[str, dict[str, Any]]]] = {
    "paper": (
        "en-de-peaqe-cpu",
        {"adapters.neck": "thin", "hter_pooling": "first", "train.epochs": 2, "train.learning_rate": 1e-3}
        | {"loss.words": 1, "loss.gaps": 0.3, "loss.source": 0.7, "loss.hter": 4},
        {
            "baseline-input": {"input": "baseline"},
            "thin": {},
            "same": {"adapters.neck": "same", "adapters.scale_rate": True},
            "thick": {"adapters.neck": "thick", "adapters.scale_rate": True},
            "thick-unscaled": {"adapters.neck": "thick", "train.learning_rate": 4e-4},
            "fine-tuned": {"fine_tune": True, "train.learning_rate": 2e-4},
            "human-post-edits": {"train.post_edit": "human"},
        },
    ),
    "additions": (
        "en-de-cpu",
        {"predictor": "google-t5/t5-small", "layer": -3, "train.precision": "auto"}
        | {"adapters.neck": 32, "context.width": 128, "context.state_dropout": 0.2, "train.learning_rate": 1.2e-3}
        | {"loss.words": 1.2, "loss.gaps": 0.4, "loss.source": 0.55, "loss.hter": 7},
        {
            "all-on": {},
            "no-edit-hints": {"evidence.edit_hints": False},
            "no-edit-rates": {"evidence.edit_rates": False},
            "no-surface": {"evidence.surface": False},
            "no-context-layer": {"context.width": 0},
            "no-context-layer-mean-hter": {"context.width": 0, "hter_pooling": "mean"},
            "wide-context-layer": {"context.width": 256},
            "human-post-edits": {"train.post_edit": "human"},
            "mixed-post-edits": {"train.post_edit": "mix"},
            "first-subword": {"pooling": "first"},
            "not-forced": {"input": "baseline"},
            "int8": {"train.precision": "int8"},
            "t5-base": {"predictor": "google-t5/t5-base", "layer": -5, "train.precision": "int8"},
            "xlm-r": {"predictor": "FacebookAI/xlm-roberta-base", "layer": -5, "input": "baseline"},
        },
    ),
    "depth": (
        "en-zh-cpu",
        {"running_text": True, "evidence.lexicon": True, "train.precision": "int8", "train.epochs": 3}
        | {"adapters.neck": 32, "context.width": 128, "context.state_dropout": 0.35, "train.learning_rate": 1.5e-3}
        | {"loss.words": 1.2, "loss.gaps": 0.3, "loss.source": 0.7, "loss.hter": 8},
        {
            "one-site": {},
            "two-layers": {"adapters.sites": 5},
            "low-rank": {"adapters.rank": 32, "adapters.layers": 4, "adapters.rate_factor": 0.5},
        },
    ),
}
# Whose trials are also averaged into one ensemble.
ENSEMBLES = {
    "paper": ["thin", "same", "thick"],
    "additions": ["all-on", "t5-base", "xlm-r"],
    "depth": ["one-site", "two-layers"],
}


def dev_outputs(run: Run, records: Sequence[TrialRecord]) -> list[Outputs]:
    """From the trunks that training cached."""
    models = run.models(Compute.here(run.settings(records[0]).train.precision, training=True))
    members = [load_member(run.settings(record), run.weights_file(record.id), models) for record in records]
    return estimate(members, TrainingData(run).dev, run.manifest.tasks)


def cells(scores: Sequence[Any]) -> Iterator[str]:
    """The mean and, over several seeds, half the range."""
    for values in (100 * np.array([one[name] for one in scores]) for name in SCORES):
        yield f"{values.mean():.1f}" + f" ±{np.ptp(values) / 2:.1f}" * (len(values) > 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("data", type=Path, help="a pair of wmt20; en-de with .ppe files")
    parser.add_argument("out", type=Path)
    parser.add_argument("--seeds", type=int, default=2)
    parser.add_argument("--only", nargs="+", metavar="EXPERIMENT")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    preset, common, experiments = SUITES[arguments.suite]
    rows, members = [], []
    for name in arguments.only or experiments:
        size = 10**9 if arguments.suite == "additions" else FEW_SENTENCES
        data = first_lines(arguments.data, arguments.out / name / "input", train=size, dev=10**9)
        overrides = [f"{key}={json.dumps(value)}" for key, value in (common | experiments[name]).items()]
        run = begin(load_space(preset, overrides), data, arguments.out / name)
        records = train_here(run, ({"train.seed": seed} for seed in range(arguments.seeds)))
        # The fastest trial, since the first also pays for the trunk.
        minutes = min(sum(epoch["seconds"] for epoch in record.epochs) for record in records) / 60
        rows.append([name, *cells([record.best for record in records]), f"{minutes:.1f}"])
        if name in ENSEMBLES[arguments.suite]:
            members += dev_outputs(run, records)
    if members:
        gold = gold_labels(run.segments("dev"))
        averaged = average(members, dict.fromkeys(gold, equal_weights([True] * len(members))))
        untuned = Tally.of(decide(averaged, [{}] * len(gold["words"])), gold).scores()
        rows.append([f"ensemble of {len(members)}", *cells([dev_scores(averaged, gold, "mean")]), ""])
        rows.append(["the same, thresholds not tuned", *cells([untuned]), ""])
        folds = folds_of(run.segments("dev"))
        crossed = CrossValidation(gold=gold, pairs=[None] * len(folds), folds=folds, metric="mean", tasks=list(gold))
        for method in get_args(Method):
            if found := crossed.gain(members, Selection(method=method, size=len(members))):
                rows.append([f"{method}, held out", *cells([{name: found[name]["ensemble"] for name in SCORES}]), ""])
        for task, (before, after) in calibration_errors(averaged, gold).items():
            print(f"Calibration error for {task}, held out: {before:.3f} before, {after:.3f} after")
    print(markdown(["experiment", *SCORES.values(), "minutes a trial"], *rows))


if __name__ == "__main__":
    main()
