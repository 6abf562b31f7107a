"""What a search draws, stops, spends, logs and concludes. None of it starts Ray."""

import json
import socket
import struct
from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.common import command
from support.runs import begin
from tensorboardX.proto.event_pb2 import Event

from qe_ray.cluster.tune.draws import Draws
from qe_ray.cluster.tune.stopping import AshaByCost, cost_class
from qe_ray.cluster.tune.tracking import Tracking
from qe_ray.config.files import load_space
from qe_ray.config.space import Space
from qe_ray.errors import InputError
from qe_ray.reports import importance
from qe_ray.storage import Location
from qe_ray.training.folder.budget import minutes_spent
from qe_ray.training.folder.records import Run, TrialRecord

VARIANTS = [{"layer": layer} for layer in (1, 2, 3)]
RANGES = {
    "variants": VARIANTS,
    "adapters.neck": [8, 16, 32, 64],
    "loss.hter": {"loguniform": [1, 100]},
    "loss.gaps": {"uniform": [0, 1]},
    "train.seed": {"randint": [0, 999]},
}


def space_of(**search):
    return Space.of({"pair": "en-de", "predictor": "x"} | RANGES | {f"search.{k}": v for k, v in search.items()})


def searched(space, score, records=()):
    records, draws = list(records), Draws(space, records)
    while len(records) < space.run.search.trials:
        record = draws.next()
        records.append(replace(record, state="finished", epochs=[{"score": score(record.drawn)}]))
        draws.tell(records[-1])
    return records


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("stop", [0, 2])
def test_four_trials_try_every_variant_and_choice_even_across_a_resume(seed, stop):
    before = searched(space_of(trials=stop, seed=seed), lambda drawn: 0.5) if stop else []
    records = searched(space_of(trials=4, random_trials=1, seed=seed), lambda drawn: drawn["loss.gaps"], before)
    assert not importance.untried(space_of().ranges, records)
    assert importance.untried(space_of().ranges, records[:2])["variants"] == [records[2].drawn["variants"]]


def test_variants_take_turns_at_first_and_the_best_is_drawn_most_afterwards():
    records = searched(space_of(trials=30, random_trials=9), lambda drawn: drawn["variants"]["layer"])
    first, later = (Counter(r.drawn["variants"]["layer"] for r in part) for part in (records[:9], records[9:]))
    assert first == {1: 3, 2: 3, 3: 3} and later[3] > later[1] + later[2]


def test_a_variant_listed_twice_has_twice_the_turns_and_one_number_in_the_report():
    space = Space.of({"pair": "en-de", "predictor": "x", "variants": [VARIANTS[0], *VARIANTS], "search.trials": 8})
    drawn = Counter(record.drawn["variants"]["layer"] for record in searched(space, lambda drawn: 0.5))
    assert drawn == {1: 4, 2: 2, 3: 2} and space.ranges["variants"].levels == VARIANTS


def test_a_trial_is_stopped_only_for_trailing_trials_of_its_own_cost(own_run):
    run = Run(str(own_run))
    cheap = run.settings(run.record(0))
    deep = replace(cheap, adapters=replace(cheap.adapters, sites=2))
    wide = replace(cheap, adapters=replace(cheap.adapters, neck=5))
    scheduler = AshaByCost(run)
    decisions = [
        scheduler.on_trial_result(
            None, SimpleNamespace(trial_id=at), {"rung": 1, "score": s, "cost_class": cost_class(t)}
        )
        for at, (t, s) in enumerate([(cheap, -1), (wide, -2), (deep, -3), (deep, -4)])
    ]
    assert decisions == ["STOP", "STOP", "CONTINUE", "STOP"]


@given(st.lists(st.tuples(st.integers(0, 50), st.integers(0, 9))))
def test_the_time_spent_is_that_in_which_any_trial_worked(spans):
    epochs = [{"began": 60 * at, "ended": 60 * (at + length), "seconds": 0} for at, length in spans]
    assert minutes_spent(epochs) == len({minute for at, length in spans for minute in range(at, at + length)})


def test_a_spent_budget_leaves_no_trials_and_a_larger_one_extends_the_search(space, data, own_run):
    assert begin(space, ["search.trials=9", "search.minutes=1e-6"], data, own_run).trials_left() == 0
    assert begin(space, ["search.trials=9", "search.minutes=600"], data, own_run).trials_left() == 5


def test_the_settings_that_mattered_are_ranked_and_a_best_value_inside_a_range_is_seen():
    noise = np.random.default_rng(0)

    def score(drawn):
        peak = -0.02 * (np.log10(drawn["loss.hter"]) - 1) ** 2
        return 0.05 * (drawn["variants"]["layer"] == 2) + peak + noise.normal(0, 0.001)

    found = importance.effects(space_of().ranges, searched(space_of(trials=28, random_trials=14), score))
    assert [effect.beyond_chance for effect in found] == [True, True, False, False]
    assert importance.verdict(found).endswith("variants, loss.hter.")
    assert [effect.spread for effect in found[:2]] == pytest.approx([0.05, 0.02], abs=0.006)


def test_noise_is_seldom_taken_for_an_effect_and_few_trials_give_no_verdict():
    records, noise = searched(space_of(trials=20, random_trials=20), lambda drawn: 0.5), np.random.default_rng(0)
    noisy = ([replace(r, epochs=[{"score": noise.normal()}]) for r in records] for _ in range(100))
    verdicts = [importance.verdict(importance.effects(space_of().ranges, own)) for own in (records, *noisy)]
    assert verdicts[0].startswith("No setting mattered") and verdicts.count(verdicts[0]) >= 92
    unsure = importance.Effect(setting="variants", spread=0.01, share=0.8, beyond_chance=False)
    assert importance.verdict([unsure]).endswith("too few trials to rule out variants.")
    for few in (records[:4], []):
        assert "too few trials" in importance.verdict(importance.effects(space_of().ranges, few))


def logged_scores(folder):
    (file,) = map(folder.__truediv__, folder.names())
    content, found = file.read_bytes(), []
    while content:
        (length,) = struct.unpack_from("<Q", content)
        event, content = Event.FromString(content[12 : 12 + length]), content[16 + length :]
        found += [(event.step, value.simple_value) for value in event.summary.value if value.tag == "ray/tune/score"]
    return found


def log_with_a_resume(run, record, mlflow=None):
    with Tracking(run, mlflow) as tracking:
        tracking.update(replace(record, state="running", epochs=record.epochs[:1]))
    with Tracking(run, mlflow) as tracking:
        tracking.update(replace(record, state="running", epochs=record.epochs[:2]))
        tracking.end(record)


@pytest.mark.parametrize("on_s3", [False, True])
def test_tensorboard_gets_each_epoch_of_a_resumed_trial_once(own_run, on_s3, request):
    run = Run(str(own_run))
    if on_s3:
        request.getfixturevalue("s3")
        run.tensorboard = Location.of("s3://bucket/tensorboard")
    log_with_a_resume(run, record := run.record(1))
    expected = [(number, np.float32(epoch["score"])) for number, epoch in enumerate(record.epochs, 1)]
    assert logged_scores(run.tensorboard / "trial-0001") == expected


@pytest.mark.slow
def test_mlflow_gets_a_trials_settings_and_scores(own_run, tmp_path):
    run = Run(str(own_run))
    log_with_a_resume(run, record := run.record(1), str(tmp_path / "mlruns"))
    from mlflow import MlflowClient

    client = MlflowClient(str(tmp_path / "mlruns"))
    logged = {r.info.status: r for r in client.search_runs([client.get_experiment_by_name("run").experiment_id])}
    assert logged.keys() == {"FAILED", "FINISHED"} and logged["FINISHED"].info.run_name == "trial-0001"
    assert logged["FINISHED"].data.params["adapters.neck"] == record.drawn["adapters.neck"]
    history = client.get_metric_history(logged["FINISHED"].info.run_id, "score")
    assert [point.value for point in history] == [epoch["score"] for epoch in record.epochs]


@pytest.mark.slow
def test_an_mlflow_that_is_not_there_is_refused_and_one_that_breaks_later_is_dropped(own_run, tmp_path, caplog):
    run = Run(str(own_run))
    with socket.socket() as deaf, pytest.raises(InputError, match=r"cannot log to http://127\.0\.0\.1"):
        deaf.bind(("127.0.0.1", 0))
        Tracking(run, f"http://127.0.0.1:{deaf.getsockname()[1]}")
    with Tracking(run, str(tmp_path / "mlruns")) as tracking:
        Location.of(tmp_path / "mlruns").delete()
        tracking.end(run.record(0))
    assert caplog.text.count("goes on without MLflow") == 1 and len(logged_scores(run.tensorboard / "trial-0000")) == 3


def test_a_password_is_kept_out_of_the_stored_settings():
    assert load_space("demo", ["search.mlflow=https://me@host:5000/a:b@c"]).run.search.mlflow
    with pytest.raises(InputError, match="without a password"):
        load_space("demo", ["search.mlflow=https://me:secret@host"])


def test_the_report_says_what_mattered(own_run):
    run = Run(str(own_run))
    for number in range(4, 14):
        neck = ["thin", "same"][number % 2]
        epochs = [run.record(0).epochs[0] | {"score": 5.0 * (neck == "same") + number / 100}]
        drawn = {"adapters.neck": neck, "loss.hter": 1 + number % 3, "train.seed": number}
        run.save(TrialRecord(id=number, drawn=drawn, state="finished", epochs=epochs))
    assert command("report", own_run).code == 0
    assert "Settings that mattered, most first: adapters.neck." in run.report.read_bytes().decode()
    assert json.loads(run.selection_file.read_bytes())["held_out"]["score"]["interval"]
