"""Makes the built-in model `multilingual`, from the downloads to the folder in the package.

python -m scripts.builtin.build [--stages FIRST LAST] [--work DIR] [--base-url MIRROR] [--set KEY=VALUE]

Each stage sees another part of the data once, and goes on from the last one's weights. The same command resumes.
"""

import argparse
import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

import qe_ray
from qe_ray.backbones.tensors import read_tensors, write_tensors
from qe_ray.data.prose import for_training
from qe_ray.data.segment import gold_labels, pairs_of
from qe_ray.data.split import ReadOptions, Split
from qe_ray.metrics.layouts import Labels, picked
from qe_ray.metrics.thresholds import tune
from qe_ray.model import store
from qe_ray.model.calibration import fit_decisions
from qe_ray.scratch import Scratch
from qe_ray.storage import Location
from qe_ray.tasks import ERRORS
from qe_ray.training.folder.records import Run
from qe_ray.training.pipeline import InProcess, prepare_request, searched
from qe_ray.training.request import RunRequest
from qe_ray.training.selection.candidates import Candidate, DevSet
from scripts.builtin.data import STAGES, assemble, calibration_file

NAME = "multilingual"
# XLM-R's, with the other codes under which localisation files know some of them.
LANGUAGES = """
af am ar as az be bg bn br bs ca cs cy da de el en eo es et eu fa fi fil fr fy ga gd gl gu ha he hi hr hu hy id in is it
iw ja jv ka kk km kn ko ku ky la lo lt lv mg mk ml mn mr ms my nb ne nl nn no om or pa pl ps pt ro ru sa sd si sk sl so
sq sr su sv sw ta te th tl tr ug uk ur uz vi xh yi zh
"""
# Of the rows in which nobody marked an error, the share that may get a span. Raters miss errors, so not all are false.
_FALSE_ALARMS = 0.15
_RAW = ReadOptions(raw=True)


def train_stage(work: Path, mirror: str | None, stage: int, overrides: Sequence[str]) -> Run:
    """A later stage whose predecessor is not in `work` goes on from the model in the package."""
    earlier = work / f"{NAME}-{stage - 1}" / "ensemble"
    start = [f"init={earlier if earlier.is_dir() else NAME}"] if stage > 1 else []
    data, out = assemble(work, mirror, stage), work / f"{NAME}-{stage}"
    request = RunRequest(
        source=NAME, overrides=[*start, *overrides], data=str(data), out=str(out), reading=_RAW, skip_invalid=True
    )
    with searched(prepare_request(request), InProcess([{}])):
        calibrate(request.run, calibration_file(work, mirror))
    return request.run


def _for_reviewers(outputs: Labels, gold: Labels, rated: Sequence[int], best: float) -> dict[str, float]:
    """Few spans on correct text. Severities follow the `rated` rows alone, since every made fault is major."""
    clean = [
        logits.max() for logits, marks in zip(outputs[ERRORS], gold[ERRORS], strict=True) if marks and not any(marks)
    ]
    severity = tune(picked(outputs, rated), picked(gold, rated), "mean")["major_words"]
    return {ERRORS: max(best, float(np.quantile(clean, 1 - _FALSE_ALARMS))), "major_words": severity}


def calibrate(run: Run, rows: Path) -> None:
    """Stores the run's one trial, with thresholds and risk from more rows than dev has, in int8 as `score` computes."""
    dev, member = DevSet(run, None, "int8"), Candidate.of(run, run.records()[0])
    dev.try_out([member])
    read = list(Split(str(rows), _RAW).rows())
    segments, rated = (
        [for_training(own) for own, _ in read],
        [at for at, (_, row) in enumerate(read) if not row.get("kind")],
    )
    (outputs,) = dev.outputs([member], segments)
    decisions = fit_decisions(outputs, gold_labels(segments), pairs_of(segments), dev.metric, rescale=False)
    decisions.thresholds.update(_for_reviewers(outputs, gold_labels(segments), rated, decisions.thresholds[ERRORS]))
    dev.store(run.ensemble, [member], {task: [1.0] for task in outputs}, decisions, run.manifest.pairs)


def pack(ensemble: Location, folder: Location) -> None:
    """In half precision, which halves what each version adds to the repository."""
    manifest = store.read_manifest(ensemble)
    (member,) = manifest.members
    with Scratch() as scratch:
        weights, file = read_tensors(ensemble / member.file), Location.of(scratch) / member.file
        write_tensors(file, {key: tensor.to(torch.float16) for key, tensor in weights.items()})
        stored, _ = store.add_file(folder, file, f"member-{member.trial:04d}")
    member = replace(member, file=stored, dev={"score": member.dev["score"]})
    store.commit(folder, replace(manifest, members=[member], languages=LANGUAGES.split()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--stages", type=int, nargs=2, default=(1, STAGES), metavar=("FIRST", "LAST"))
    parser.add_argument("--work", type=Path, default=Path("runs/builtin"), help="for the data and the runs")
    parser.add_argument("--base-url", help="a mirror, as for `qe-ray fetch`")
    parser.add_argument("--set", action="append", default=[], dest="overrides", metavar="KEY=VALUE")
    parser.add_argument("--out", default=Path(qe_ray.__file__).with_name("models") / NAME, help="default: the package")
    given = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("qe_ray").setLevel(logging.INFO)
    first, last = given.stages
    runs = [train_stage(given.work, given.base_url, stage, given.overrides) for stage in range(first, last + 1)]
    pack(runs[-1].ensemble, Location.of(given.out))
    print(given.out)


if __name__ == "__main__":
    main()
