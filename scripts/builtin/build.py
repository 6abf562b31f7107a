"""Makes a built-in model, from the downloads to the folder in the package.

python -m scripts.builtin.build MODEL [--stages FIRST LAST] [--work DIR] [--base-url MIRROR] [--set KEY=VALUE]

Each stage sees another part of the data, and goes on from the last one's weights. The same command resumes.
multilingual-small learns from the answers that multilingual left in the same work folder.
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
from qe_ray.config.files import load_space
from qe_ray.config.keys import dotted
from qe_ray.data.prose import for_training
from qe_ray.data.segment import gold_labels, pairs_of
from qe_ray.data.split import ReadOptions, Split
from qe_ray.metrics.layouts import Labels, picked
from qe_ray.metrics.thresholds import tune
from qe_ray.model import store
from qe_ray.model.builtin import NAMES
from qe_ray.model.calibration import Decisions, fit_decisions
from qe_ray.model.major_risk import fit_risk
from qe_ray.scratch import Scratch
from qe_ray.storage import Location
from qe_ray.tasks import ERRORS
from qe_ray.training.folder.records import Run
from qe_ray.training.pipeline import InProcess, prepare_request, searched
from qe_ray.training.request import RunRequest
from qe_ray.training.selection.candidates import Candidate, DevSet
from scripts.builtin.data import STAGES, assemble, calibration_file
from scripts.builtin.stages import FIRST_LATE
from scripts.builtin.teacher import Answers, taught

LARGE, SMALL = NAMES
# An untrained teacher has nothing to teach.
_FIRST_TAUGHT = 2
# The presets are for a model that starts from nothing. In the late stages, these settings replace theirs.
_LATE = {"train.precision": "int8", "train.eval_steps": "null", "loss.critical": 0.6}
_LATE_RATES = {LARGE: 4e-4, SMALL: 9e-4}
# How far the student's labels move to the teacher's answers. It sees a late stage twice, since those cost far more.
_TEACHERS_SHARE, _SECOND_SHARE = 0.5, 0.9
# XLM-R's, with the other codes under which localisation files know some of them.
LANGUAGES = """
af am ar as az be bg bn br bs ca cs cy da de el en eo es et eu fa fi fil fr fy ga gd gl gu ha he hi hr hu hy id in is it
iw ja jv ka kk km kn ko ku ky la lo lt lv mg mk ml mn mr ms my nb ne nl nn no om or pa pl ps pt ro ru sa sd si sk sl so
sq sr su sv sw ta te th tl tr ug uk ur uz vi xh yi zh
"""
# Of the rows in which nobody marked an error, the share that may get a span. Raters miss errors, so not all are false.
_FALSE_ALARMS = 0.15
# Risk is fitted on one made row in this many. With all, it is too sure of rated text; with none, it never meets a gross
# fault or a short interface string.
_MADE_STEP, _SHORT_WORDS = 3, 6
# Lowers a logit past any threshold.
_NEVER = 30.0
# A weak model gets its best F1 by marking whole sentences, which shows a reviewer nothing.
_MOST_LOWER = 1.0
_RAW = ReadOptions(raw=True)


def _late_settings(name: str) -> dict[str, object]:
    return _LATE | {"train.learning_rate": _LATE_RATES[name]}


def train_stage(given: argparse.Namespace, stage: int) -> Run:
    """A later stage whose predecessor is not in `work` goes on from the model in the package."""
    name, work = given.model, given.work
    data, answered, out = assemble(work, given.base_url, stage), work / f"answers-{stage}", work / f"{name}-{stage}"
    settings = _late_settings(name) if stage >= FIRST_LATE else {}
    if stage > 1:
        earlier = work / f"{name}-{stage - 1}" / "ensemble"
        settings["init"] = earlier if earlier.is_dir() else name

    def train(out: Path, settings: dict[str, object], teachers_share: float, rows: Path, averaged: bool) -> Run:
        overrides = [*(f"{key}={value}" for key, value in settings.items()), *given.overrides]
        request = RunRequest(
            source=name, overrides=overrides, data=str(data), out=str(out), reading=_RAW, skip_invalid=True
        )
        prepared, answers = prepare_request(request), Answers()
        if name == SMALL and stage >= _FIRST_TAUGHT:
            prepared = taught(prepared, answered, teachers_share)
        with searched(prepared, InProcess([{}], answers if name == LARGE else None)):
            answers.write(run := request.run, answered)
            member = Candidate.of(run, run.records()[0])
            calibrate(run, _averaged(run, member) if averaged else member, rows)
        return run

    dev = data / "dev.jsonl"
    rows = calibration_file(work, given.base_url) if stage == given.stages[-1] else dev
    if name == LARGE or stage < FIRST_LATE:
        return train(out, settings, _TEACHERS_SHARE, rows, averaged=name == LARGE and stage > 1)
    first = train(work / f"{out.name}-first", settings, _TEACHERS_SHARE, dev, averaged=False)
    return train(out, settings | {"init": first.ensemble, "train.seed": 1}, _SECOND_SHARE, rows, averaged=True)


def _spans_for_reviewers(decisions: Decisions, outputs: Labels, gold: Labels, rated: Sequence[int]) -> None:
    """Few correct sentences get a span. Where a sentence gets any, the words are marked for the best F1."""
    highest = np.array([logits.max(initial=-np.inf) for logits in outputs[ERRORS]])
    clean = [at for at, marks in enumerate(gold[ERRORS]) if marks and not any(marks)]
    decisions.review_thresholds[ERRORS] = least = float(np.quantile(highest[clean], 1 - _FALSE_ALARMS))
    shown = {
        **outputs,
        ERRORS: [own - _NEVER * (top <= least) for own, top in zip(outputs[ERRORS], highest, strict=True)],
    }
    # Raters mark whole phrases, but a made fault is one word, and always major.
    rated_gold = picked(gold, rated)
    decisions.thresholds[ERRORS] = max(least - _MOST_LOWER, tune(picked(shown, rated), rated_gold, "mean")[ERRORS])
    decisions.thresholds["major_words"] = tune(picked(outputs, rated), rated_gold, "mean")["major_words"]


def _averaged(run: Run, member: Candidate) -> Candidate:
    """The mean of a pass's weights and those that it began with. On dev it beats the pass's own."""
    assert run.manifest.start is not None
    first, last = (read_tensors(file) for file in (run.init / run.manifest.start.member_files[0], member.file))
    write_tensors(file := run.folder / "averaged.safetensors", {key: (first[key] + last[key]) / 2 for key in last})
    return replace(member, file=file)


def calibrate(run: Run, member: Candidate, rows: Path) -> None:
    """Stores the member, with thresholds and risk from these rows, in int8 as `score` computes."""
    dev = DevSet(run, None, "int8")
    dev.try_out([member])
    read = list(Split(str(rows), _RAW).rows())
    segments, kinds = [for_training(own) for own, _ in read], [row.get("kind") for _, row in read]
    (outputs,), gold = dev.outputs([member], segments), gold_labels(segments)
    decisions = fit_decisions(outputs, gold, pairs_of(segments), dev.metric, rescale=False)
    rated = {at for at, kind in enumerate(kinds) if not kind}
    _spans_for_reviewers(decisions, outputs, gold, sorted(rated))
    # Half of the made rows are faulty at any length. The short ones would hide that a longer text holds more errors.
    made = {at for at, own in enumerate(segments) if kinds[at] == "good" or len(own.src_tokens) > _SHORT_WORDS}
    counted = rated | {at for at in made if at % _MADE_STEP == 0}
    majors = [major if at in counted else None for at, major in enumerate(gold["major"])]
    decisions = replace(decisions, risk_coefficients=fit_risk(outputs, majors))
    dev.store(run.ensemble, [member], {task: [1.0] for task in outputs}, decisions, run.manifest.pairs)


def pack(name: str, ensemble: Location, folder: Location) -> None:
    """In half precision, which halves what each version adds to the repository. `adapt` gets the preset's settings."""
    preset = dotted(load_space(name).trial({}))
    manifest = store.read_manifest(ensemble)
    (member,) = manifest.members
    with Scratch() as scratch:
        weights, file = read_tensors(ensemble / member.file), Location.of(scratch) / member.file
        write_tensors(file, {key: tensor.to(torch.float16) for key, tensor in weights.items()})
        stored, _ = store.add_file(folder, file, f"member-{member.trial:04d}")
    settings = member.settings | {key: preset[key] for key in _late_settings(name)}
    member = replace(member, file=stored, settings=settings, dev={"score": member.dev["score"]})
    store.commit(folder, replace(manifest, members=[member], languages=LANGUAGES.split()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", choices=NAMES)
    parser.add_argument("--stages", type=int, nargs=2, default=(1, STAGES), metavar=("FIRST", "LAST"))
    parser.add_argument("--work", type=Path, default=Path("runs/builtin"), help="for the data and the runs")
    parser.add_argument("--base-url", help="a mirror, as for `qe-ray fetch`")
    parser.add_argument("--set", action="append", default=[], dest="overrides", metavar="KEY=VALUE")
    parser.add_argument("--out", help="default: the package")
    given = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("qe_ray").setLevel(logging.INFO)
    first, last = given.stages
    runs = [train_stage(given, stage) for stage in range(first, last + 1)]
    out = Location.of(given.out or Path(qe_ray.__file__).with_name("models") / given.model)
    pack(given.model, runs[-1].ensemble, out)
    print(out)


if __name__ == "__main__":
    main()
