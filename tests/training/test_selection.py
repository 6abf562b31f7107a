"""Choosing and weighting members, what that gains on held-out sentences, and what it costs."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.common import command, rows_of, segments_of
from torch.utils.flop_counter import FlopCounterMode

import qe_ray
from qe_ray import hardware
from qe_ray.config.settings import Selection
from qe_ray.features.evidence.edit_rates import EditRates
from qe_ray.features.live import LiveFeatures
from qe_ray.hardware import Compute
from qe_ray.model.cost import costs_of, together
from qe_ray.model.inference import estimate
from qe_ray.model.members import load_member
from qe_ray.training.folder.records import Run
from qe_ray.training.selection.candidates import Candidate
from qe_ray.training.selection.held_out import FOLDS, CrossValidation, folds_of
from qe_ray.training.selection.methods import choose

ROWS = 600
TRUTH, *NOISE = np.random.default_rng(0).normal(size=(42, ROWS))
EVEN_FOLDS = np.arange(ROWS) % FOLDS


def stacked(members, gold, size):
    return choose(members, gold, EVEN_FOLDS, Selection(method="stack", size=size))[0]


def held_out_gain(outputs, method):
    crossed = CrossValidation(
        gold={"hter": TRUTH.tolist()}, pairs=[None] * ROWS, folds=EVEN_FOLDS, metric="mean", tasks=["hter"]
    )
    members = [{"hter": values.tolist()} for values in outputs]
    return crossed.gain(members, Selection(method=method, size=len(members)))["score"]


def test_stacking_prefers_a_weaker_member_that_errs_elsewhere_to_the_best_ones_twin():
    best = TRUTH + NOISE[0]
    members = [{"hter": best}, {"hter": best + 0.05 * NOISE[1]}, {"hter": NOISE[2]}, {"hter": TRUTH + 1.5 * NOISE[3]}]
    choice = stacked(members, {"hter": TRUTH}, 2)
    # Independent errors are best weighted by their inverse variances.
    assert choice.members[1] == 3 and choice.weights["hter"] == pytest.approx([0.69, 0.31], abs=0.06)


def test_stacking_weights_each_task_apart_and_leaves_none_out():
    tags = (NOISE[0] > 0)[:, None]
    members = [
        {"hter": TRUTH + NOISE[1], "source": NOISE[2][:, None]},
        {"hter": NOISE[3], "source": (NOISE[0] + NOISE[4])[:, None]},
        {"da": -NOISE[5]},
    ]
    choice = stacked(members, {"hter": TRUTH, "source": tags, "da": NOISE[5]}, 3)
    assert {task: choice.members[np.argmax(w)] for task, w in choice.weights.items()} == {
        "hter": 0,
        "source": 1,
        "da": 2,
    }
    assert min(map(max, choice.weights.values())) > 0.85


@given(st.lists(st.sampled_from([0, 1, 2, "constant"]), min_size=1, max_size=4), st.integers(1, 12), st.integers(1, 4))
def test_stacked_weights_are_shares_whatever_the_members_and_however_few_the_labels(kinds, labelled, size):
    members = [{"hter": np.ones(ROWS) if kind == "constant" else NOISE[kind]} for kind in kinds]
    choice = stacked(members, {"hter": [*TRUTH[:labelled], *[None] * (ROWS - labelled)]}, size)
    weights = choice.weights["hter"]
    assert 1 <= len(set(choice.members)) == len(weights) <= size and min(weights) > 0
    assert sum(weights) == pytest.approx(1)


@pytest.mark.parametrize("method", ["top", "greedy", "stack"])
def test_a_real_gain_is_found_with_its_interval(method):
    found = held_out_gain([TRUTH + noise for noise in NOISE[:4]], method)
    assert (found["best_member"], found["ensemble"]) == pytest.approx((2**-0.5, 1.25**-0.5), abs=0.04)
    assert 0 < found["interval"][0] < found["gain"] < found["interval"][1]


def test_members_that_fit_only_devs_noise_gain_nothing_held_out():
    members = [{"hter": noise} for noise in NOISE]
    assert np.corrcoef(stacked(members, {"hter": TRUTH}, 41).outputs(members)["hter"], TRUTH)[0, 1] > 0.1
    found = held_out_gain(NOISE, "stack")
    assert found["interval"][0] < 0 < found["interval"][1] and found["ensemble"] < 0.05


def test_translations_of_one_source_share_a_fold():
    folds = folds_of([SimpleNamespace(src_tokens=[str(at % 10)]) for at in range(30)])
    assert (folds[:10] == folds[10:20]).all() and np.bincount(folds).tolist() == [6] * FOLDS


def pretend_gain(gain, monkeypatch):
    found = {"best_member": 0.5, "ensemble": 0.5 + gain, "gain": gain, "interval": [-0.1, 0.1]}
    monkeypatch.setattr(CrossValidation, "gain", lambda self, members, _: {"score": found} if members[1:] else None)


@pytest.mark.parametrize(("method", "members"), [("stack", 1), ("greedy", 1), ("top", 3)])
def test_a_best_member_that_beats_the_ensemble_is_stored_alone_except_under_top(method, members, own_run, monkeypatch):
    best = command("select", own_run, "--method", "top", "--size", 3, "--json").json["best_member"]
    pretend_gain(-0.01, monkeypatch)
    printed = command("select", own_run, "--method", method, "--size", 3).out
    stored = json.loads((own_run / "ensemble" / "ensemble.json").read_text())["members"]
    assert len(stored) == members and max(member["dev"]["score"] for member in stored) >= best["score"] - 1e-6
    assert ("it is stored alone" in printed) == (members == 1)


def test_a_stacked_ensemble_is_stored_with_its_gain_and_the_cost_of_each_size(own_run, data, monkeypatch):
    pretend_gain(0.01, monkeypatch)
    summary = command("select", own_run, "--method", "stack", "--size", 3, "--json").json
    weights = json.loads((own_run / "ensemble" / "ensemble.json").read_text())["weights"]
    assert len(weights) == 4 and all(sum(shares) == pytest.approx(1) for shares in weights.values())
    assert len(summary["by_size"]) == len(summary["members"]) <= 3
    assert summary["by_size"][-1]["score"] == pytest.approx(summary["dev"]["score"])
    assert len(qe_ray.load(own_run / "ensemble").predict(rows_of(data / "test"))) == 16
    printed = command("select", own_run).out
    assert "95% interval" in printed and "GFLOP a sentence" in printed
    assert command("select", own_run, "--size", 1, "--json").json["held_out"] is None


def test_the_cost_is_the_arithmetic_that_prediction_does(trained, data, monkeypatch):
    monkeypatch.setattr(hardware, "onednn_is_faster", lambda: False)
    run = Run(str(trained))
    sample = LiveFeatures(segments_of(data / "dev")[:4], EditRates(run.edit_rates_file.read_json()))

    def members(precision):
        candidates = (Candidate.of(run, record) for record in run.records())
        return [load_member(c.settings, c.file, run.models(Compute.here(precision))) for c in candidates]

    with FlopCounterMode(display=False) as counter:
        estimate(members("fp32"), sample, ["hter"])
    counts = counter.get_flop_counts()["Global"].items()
    in_layers = sum(count for operator, count in counts if str(operator) in ("aten.mm", "aten.addmm"))
    costs = costs_of(members("fp32"), sample)
    assert together(costs) == pytest.approx(in_layers / 4e9) and together(costs) < sum(together([c]) for c in costs)
    assert costs_of(members("int8"), sample) == costs
