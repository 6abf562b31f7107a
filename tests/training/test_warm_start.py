"""`init` and `adapt`."""

import json
import random
import shutil

import numpy as np
import pytest
import torch
from support.common import command, lines_of, rows_of, write_table
from support.runs import begin, train

import qe_ray
from qe_ray.backbones.tensors import read_tensors
from qe_ray.data.segment import Segment
from qe_ray.errors import InputError
from qe_ray.features.evidence.counts import Buckets
from qe_ray.metrics.thresholds import sigmoid
from qe_ray.model.calibration import Decisions
from qe_ray.model.store import read_manifest
from qe_ray.storage import Location
from qe_ray.training.folder.records import TrialRecord
from qe_ray.training.recalibration import Recalibration
from qe_ray.training.recorded import RecordedTrial, TrainingData

SECRET = "Quuxington"


def members_of(folder):
    return [(folder / member.file).read_bytes() for member in read_manifest(Location.of(folder)).members]


def test_trials_start_as_the_members_in_turn_whatever_shapes_the_space_ranges_over(
    own_run, space, pairs_data, tmp_path
):
    settings = [f"init={own_run / 'ensemble'}", "loss.da=1"]
    run, members = (
        begin(space, settings, pairs_data / "en-de", tmp_path / "next"),
        read_manifest(Location.of(own_run / "ensemble")).members,
    )
    shutil.rmtree(own_run)
    assert begin(
        space, [*settings, "search.trials=9"], pairs_data / "en-de", tmp_path / "next"
    ).space.ranges.keys() == {"loss.hter", "train.seed"}
    for number in (1, 5):
        started = RecordedTrial(
            run, TrialRecord(id=number, drawn={"loss.hter": 1.0, "train.seed": 0}), TrainingData(run)
        )
        weights, member = started.trial.estimator.weights(), read_tensors(run.init / members[number % 3].file)
        torch.testing.assert_close({name: weights[name].detach() for name in member}, member)
        assert weights["heads.pooled.da.scale"][0] > 50


def test_a_space_with_init_needs_nothing_else_and_refuses_another_shape(trained, data, tmp_path):
    (tmp_path / "space.yaml").write_text(f"pair: en-de\ninit: {trained / 'ensemble'}\ntrain.epochs: 1\n")
    assert train(tmp_path / "space.yaml", [], data, tmp_path / "run").record(0).state == "finished"
    with pytest.raises(InputError, match=r"context\.width is 16, but the members .* have 8"):
        begin(tmp_path / "space.yaml", ["context.width=16"], data, tmp_path / "other")


@pytest.fixture
def edits(data, tmp_path):
    """A new post-editor, who strikes out the name that now begins half of the sentences."""
    rows = zip(rows_of(data / "train"), lines_of(data / "train.pe"), strict=True)
    table = [row | {"mt": f"{SECRET} {SECRET} " * (at % 2) + row["mt"], "pe": pe} for at, (row, pe) in enumerate(rows)]
    return write_table(tmp_path / "edits.jsonl", [row | {"ppe": row["mt"]} for row in table])


def test_adapting_learns_from_new_post_edits_keeps_the_other_tasks_and_stores_none_of_their_words(
    trained, edits, data, tmp_path
):
    outcome = command("adapt", trained / "ensemble", "--data", edits, "--out", tmp_path / "run", "--json")
    found, adapted = outcome.json, tmp_path / "run" / "ensemble"
    assert found["trained"] and sum(found["rows"].values()) == 96 and found["rows"]["held_out"] == 19
    assert found["after"]["mae"] < found["before"]["mae"] and found["after"]["mcc_words"] > found["before"]["mcc_words"]
    before, after = (
        qe_ray.load(folder).predict(rows_of(data / "dev")[:3]) for folder in (trained / "ensemble", adapted)
    )
    assert [row.src_tags for row in after] == [row.src_tags for row in before]
    assert after[0].src_probs == pytest.approx(before[0].src_probs) and after[0].hter != before[0].hter
    assert not any(SECRET.lower().encode() in file.read_bytes().lower() for file in adapted.iterdir())


def test_words_are_counted_on_request_and_still_not_listed(trained, edits, tmp_path):
    outcome = command("adapt", trained / "ensemble", "--data", edits, "--out", tmp_path / "run", "--count-edits")
    (stored,) = (file.read_text() for file in (tmp_path / "run" / "ensemble").glob("edit_rates*"))
    (old,) = json.loads((trained / "edit_rates.json").read_bytes())["corpora"]
    earlier, added = json.loads(stored)["corpora"]
    assert earlier == old and Buckets(**added).find("word", [SECRET.lower()], 2).min() > 20
    assert SECRET.lower() not in stored and "before" in outcome.out and "HTER MAE" in outcome.out


def test_if_training_does_not_help_the_old_weights_are_only_recalibrated(pairs_space, data, draws, tmp_path):
    rows, trained = rows_of(data / "train"), tmp_path / "old"
    assert command("select", train(pairs_space, [], data, trained, draws[:2]).folder).code == 0
    # What the model already ranks perfectly, on another scale.
    labelled = [
        row | {"hter": 0.5 + found.hter / 2}
        for row, found in zip(rows, qe_ray.load(trained / "ensemble").predict(rows), strict=True)
    ]
    table = write_table(tmp_path / "scores.jsonl", labelled)
    found = command(
        "adapt", trained / "ensemble", "--data", table, "--out", tmp_path / "run", "--pair=en-nl", "--json"
    ).json
    adapted = tmp_path / "run" / "ensemble"
    assert not found["trained"] and members_of(adapted) == members_of(trained / "ensemble")
    assert found["after"]["mae"] < 1e-4 < 0.3 < found["before"]["mae"]
    old, new = qe_ray.load(adapted).predict([rows[0] | {"lp": "en-de"}, rows[0]])
    assert (new.lp, new.hter) == ("en-nl", pytest.approx(0.5 + old.hter / 2, abs=1e-4)) and new.mt_tags == old.mt_tags


def test_labels_that_are_noise_leave_the_model_as_it_was(trained, data, tmp_path):
    rows, model, draw = rows_of(data / "train"), qe_ray.load(trained / "ensemble"), random.Random(0)
    before = model.predict(rows)
    noisy = [row | {"hter": found.hter * draw.uniform(0.7, 1.3)} for row, found in zip(rows, before, strict=True)]
    table = write_table(tmp_path / "scores.jsonl", [row | {"hter": min(1, row["hter"])} for row in noisy])
    outcome = command("adapt", trained / "ensemble", "--data", table, "--out", tmp_path / "run")
    assert "answers as it did" in outcome.out and qe_ray.load(tmp_path / "run" / "ensemble").predict(rows) == before


@pytest.mark.parametrize(("shift", "expected"), [(0, []), (2, ["words"])])
def test_thresholds_and_lines_are_fitted_again_only_where_they_are_off(shift, expected):
    draw, rows = np.random.default_rng(0), []
    logits = draw.normal(-1, 1.5, (100, 12))
    for at, own in enumerate(logits):
        labels = {"words": (draw.random(12) < sigmoid(own)).tolist()}
        rows.append(Segment(line=1, src="", mt="", src_tokens=[str(at)], mt_tokens=["a"] * 12, labels=labels))
    old = Decisions(thresholds={"words": -0.5}, calibration={})
    gains = Recalibration(old, {"words": list(logits + shift)}, rows, "mean").gains()
    assert list(gains.thresholds) == list(gains.calibration) == expected


def test_too_few_rows_and_the_models_own_folder_are_refused(trained, edits, tmp_path):
    few = tmp_path / "few.jsonl"
    few.write_text("\n".join(lines_of(edits)[:30]), "utf-8")
    command("adapt", trained / "ensemble", "--data", few, "--out", tmp_path / "run").refused("at least 50 post-edits")
    command("adapt", trained / "ensemble", "--data", edits, "--out", trained).refused("the one to adapt")
    assert not (tmp_path / "run").exists()
