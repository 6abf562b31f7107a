"""`run` and `search` on a private local Ray."""

import csv
import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from support import tiny
from support.common import SHARED, command, lines_of, needs_shared, rows_of
from support.processes import Driver, alive, assert_nothing_redone, epochs_of, on_ray, wait_for
from support.runs import first_lines, train

import qe_ray
from qe_ray.backbones.tensors import read_tensors
from qe_ray.data.dataset import SAMPLE
from qe_ray.formats.predictions import read_predictions
from qe_ray.training.folder.records import Run

pytestmark = pytest.mark.slow
NAMESPACE = ["unshare", "-rn"]


def has_namespaces():
    return bool(shutil.which("unshare")) and subprocess.run([*NAMESPACE, "true"], capture_output=True).returncode == 0


@pytest.fixture(scope="module")
def whole(space, data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    watcher = [
        *NAMESPACE,
        sys.executable,
        Path(__file__).parents[1] / "support" / "watch_network.py",
        folder / "network",
    ]
    options = ["--data", data, "--out", folder / "run", "--json"]
    return folder / "run", on_ray("run", space, *options, wrapper=watcher if has_namespaces() else ()).json


def test_a_run_ends_in_an_ensemble_submissions_and_a_report(whole, data):
    run, summary = whole
    trials = command("status", run, "--json").json["trials"]
    assert [trial["state"] for trial in trials] == ["finished"] * 4
    assert len({trial["drawn"]["train.seed"] for trial in trials}) > 1 and len(summary["members"]) == 3
    for form in ("wmt20", "wmt21"):
        scores = command("evaluate", run / "submissions" / "test" / form, "--gold", data / "test", "--json").json
        assert {name: scores[name] for name in summary["tests"]["test"]} == pytest.approx(
            summary["tests"]["test"], abs=1e-4
        )
    assert (run / "submissions" / "test" / "wmt22" / "word.zip").is_file() and (run / "report.html").is_file()
    assert sorted(file.parent.name for file in run.glob("tensorboard/*/events*")) == [f"trial-000{n}" for n in range(4)]


def test_a_local_run_connects_to_and_listens_on_loopback_only(whole):
    if not has_namespaces():
        pytest.skip("needs `unshare -rn`, for a network namespace")
    seen = json.loads((whole[0].parent / "network").read_text())
    if not seen["counter_works"]:
        pytest.skip("this kernel does not count missing routes")
    assert seen["attempts"] == 0
    assert seen["listening"] and set(seen["listening"]) <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}


def test_a_seed_gives_the_same_trial_inside_and_outside_ray(whole, space, data, tmp_path, request):
    inside, threads = Run(str(whole[0])), torch.get_num_threads()
    best = max(inside.records(), key=lambda record: (len(record.epochs), record.id))
    request.addfinalizer(lambda: torch.set_num_threads(threads))
    torch.set_num_threads(inside.space.run.resources.cpus)
    outside = train(space, [], data, tmp_path / "run", [best.drawn])
    torch.testing.assert_close(read_tensors(outside.weights_file(0)), read_tensors(inside.weights_file(best.id)))


def test_more_trials_extend_a_finished_search_and_a_diverging_one_fails_alone(space, data, draws, tmp_path):
    settings = ["train.learning_rate=[0.01, 1e30]", "search.random_trials=6"]
    finished = [draws[0] | {"train.learning_rate": 0.01}]
    train(space, [*settings, "search.trials=1"], data, tmp_path, finished)
    before, options = epochs_of(tmp_path), [f"--set={setting}" for setting in (*settings, "search.trials=6")]
    trials = on_ray("search", space, "--data", data, "--out", tmp_path, *options, "--json").json["trials"]
    outcomes = {(trial["drawn"]["train.learning_rate"], trial["state"]) for trial in trials[1:]}
    assert outcomes == {(0.01, "finished"), (1e30, "failed")}
    assert len({json.dumps(trial["drawn"]) for trial in trials}) == 6
    assert before.items() <= epochs_of(tmp_path).items()


def test_asha_is_restored_from_the_records_and_stops_trials_that_fall_below_them(space, data, draws, tmp_path):
    # Only what is restored can stop the first new trial, and no real score reaches these.
    run = train(space, ["search.trials=1"], data, tmp_path, draws[:1])
    for number in range(9):
        run.save(replace(run.record(0), id=number, epochs=[epoch | {"score": 9.0} for epoch in run.record(0).epochs]))
    trials = on_ray("search", space, "--data", data, "--out", tmp_path, "--set=search.trials=11", "--json").json[
        "trials"
    ]
    assert [(t["state"], t["stopped_early"], t["epochs"]) for t in trials[9:]] == [("finished", True, 1)] * 2
    assert {file.name for file in (tmp_path / "trials" / "0010").iterdir()} == {"trial.json", "best.safetensors"}


def test_when_time_is_up_running_trials_keep_their_best_epoch_and_no_more_begin(space, data, tmp_path):
    settings = ["search.minutes=0.1", "search.trials=500", "train.epochs=100000", "search.grace_epochs=100000"]
    outcome = on_ray("run", space, "--data", data, "--out", tmp_path, *(f"--set={s}" for s in settings), "--json")
    status = command("status", tmp_path, "--json").json
    assert {(trial["state"], trial["stopped_early"]) for trial in status["trials"]} == {("finished", True)}
    assert len(status["trials"]) <= os.cpu_count() and not status["trials_left"] and "is spent" in outcome.err
    best = max(trial["score"] for trial in status["trials"])
    assert outcome.json["best_member"]["score"] == pytest.approx(best, abs=0.02)


def test_the_same_command_resumes_after_sigkill_and_after_ctrl_c(space, data, tmp_path):
    run = tmp_path / "run"
    search = ["search", space, "--data", data, "--out", run, "--json"]
    search += ["--set=train.epochs=8", "--set=search.grace_epochs=99", "--set=search.trials=6"]
    stages, started = [], []
    for interruption, epochs in ((signal.SIGKILL, 10), (signal.SIGINT, 22)):
        with Driver(*search) as driver:
            driver.wait_for(lambda epochs=epochs: sum(map(len, epochs_of(run).values())) >= epochs, "some epochs")
            started.extend(driver.descendants())
            (scratch,) = (Path(p.cmdline()[-1]) for p in driver.process.children() if "janitor" in str(p.cmdline()))
            driver.process.send_signal(interruption)
            outcome = driver.finish()
        assert outcome.code != 0 and "Traceback" not in outcome.err
        wait_for(lambda: not any(map(alive, started)), "Ray's processes to end")
        wait_for(lambda scratch=scratch: not scratch.exists(), "Ray's scratch folder to go")
        status = command("status", run, "--json").json
        assert status["trials_left"] and not status["live"]
        stages.append(epochs_of(run))
    assert [(trial["state"], trial["epochs"]) for trial in on_ray(*search).json["trials"]] == [("finished", 8)] * 6
    for stage in stages:
        assert_nothing_redone(stage, epochs_of(run))


def test_if_all_trials_fail_the_first_cause_is_shown(space, data, tmp_path):
    # Adapters this wide fit in no machine's memory.
    settings = ["--set=adapters.neck=1000000000000000", "--set=search.trials=2"]
    outcome = on_ray("run", space, "--data", data, "--out", tmp_path, *settings)
    assert outcome.code == 1 and "Traceback" not in outcome.err
    assert "no trial succeeded" in outcome.err and "allocate memory" in outcome.err.splitlines()[-1]


def test_a_raw_table_goes_through_run_and_predict_to_spans(space, predictor_path, tmp_path):
    columns = (
        [line.replace(" .", ".").replace(" ,", ",") for line in lines_of(SAMPLE / f"train.{name}")]
        for name in ("src", "mt", "pe")
    )
    rows = list(zip(*columns, strict=True))[:48]
    for name, table in (
        ("edits", [("Source", "MT", "Post-edit"), *rows]),
        ("new", [("source", "mt"), *(r[:2] for r in rows[:9])]),
    ):
        with (tmp_path / f"{name}.csv").open("w", encoding="utf-8-sig", newline="") as file:
            csv.writer(file).writerows(table)
    settings = [
        f"--set=pseudo_pe_model={tiny.FAIRSEQ}",
        f"--set=aligner={predictor_path('xlmr')}",
        f"--set=adapted_pe.model={tiny.FAIRSEQ}",
        "--set=evidence.adapted_hints=true",
        "--set=search.trials=1",
    ]
    summary = on_ray(
        "run", space, "--data", "edits.csv", "--raw", "--out", "run", *settings, "--json", cwd=tmp_path
    ).json
    assert {"pearson", "mcc_target", "mcc_source"} <= summary["dev"].keys()
    shown = on_ray("predict", "run/ensemble", "new.csv", "--raw", "--out", "new.jsonl", "--show", cwd=tmp_path)
    assert shown.code == 0 and rows[0][0] in shown.out and "[" in shown.out
    predicted = list(map(json.loads, lines_of(tmp_path / "new.jsonl")))
    spans = [(row["mt"], span) for row in predicted for span in row["spans"]]
    assert [row["mt"] for row in predicted] == [row[1] for row in rows[:9]]
    assert spans and all(mt[span["start"] : span["end"]] == span["text"] for mt, span in spans)


@needs_shared
def test_the_en_zh_preset_finishes_on_real_data_with_a_checkpoint_file(tmp_path):
    data = first_lines(SHARED / "wmt20" / "en-zh", tmp_path / "data", train=48, dev=24, test20=8)
    for split in ("train", "dev", "test20"):
        shutil.copy(data / f"{split}.mt", data / f"{split}.ppe")
    settings = [
        f"--set=predictor={tiny.CHECKPOINTS['thumt-pre-norm']}",
        "--set=search.trials=2",
        "--set=train.epochs=1",
    ]
    summary = on_ray("run", "en-zh", "--data", data, "--out", tmp_path / "run", *settings, "--json").json
    assert len(summary["members"]) == 2
    assert len(lines_of(tmp_path / "run" / "submissions" / "test20" / "wmt20" / "word" / "predictions_mt.txt")) == 8


def test_one_run_trains_on_several_pairs_and_writes_a_submission_that_is_scored_by_pair(
    pairs_space, pairs_data, tmp_path
):
    settings = ["--set=pair=any", "--set=loss.da=1", "--set=search.trials=2", "--json"]
    summary = on_ray("run", pairs_space, "--data", pairs_data, "--out", tmp_path, *settings).json
    for answers in (tmp_path / "submissions" / "test" / "wmt22", tmp_path / "predictions" / "test.parquet"):
        found = command("evaluate", answers, "--gold", pairs_data / "test", "--samples=2", "--json").json["by_pair"]
        assert list(found) == ["en-cs", "en-de"]
        for pair, name in itertools.product(found, ["spearman_da", "pearson", "mcc_eos"]):
            # This tiny model's HTER varies in the fourth decimal, and a submission keeps six.
            margin = 2e-3 if name == "pearson" else 1e-4
            assert found[pair][name] == pytest.approx(summary["tests"]["test"]["by_pair"][pair][name], abs=margin)


def test_the_test_split_is_predicted_in_the_precision_that_selection_used(whole, space, data, tmp_path):
    run, rows = shutil.copytree(whole[0], tmp_path / "run"), rows_of(data / "test")
    on_ray("run", space, "--data", data, "--out", run, "--set=ensemble.precision=int8", "--json")
    written = read_predictions(Run(str(run)).predictions("test")).rows
    expected = qe_ray.load(run / "ensemble", precision="int8").predict(rows)
    assert [row.hter for row in written] == pytest.approx([row.hter for row in expected], abs=1e-6)
