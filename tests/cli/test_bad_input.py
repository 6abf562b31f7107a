"""Bad input exits 2 before Ray starts, naming file, line and cause."""

import json
from unittest import mock

import pytest
from support.common import command, edit_line, lines_of, write_split

from qe_ray.storage import Location
from qe_ray.training.folder import lease


@pytest.fixture
def run(space, own_data, tmp_path):
    return lambda *more: command("run", space, "--data", own_data, "--out", tmp_path / "run", *more)


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        ("train.tags", "OK OK OK", "3 tags, but the MT's"),
        ("dev.source_tags", "OK", "1 tags"),
        ("train.tags", "OK GOOD OK", "unknown tag 'GOOD'"),
        ("dev.hter", "n/a", "not a number"),
        ("dev.hter", "inf", "not a number"),
    ],
)
def test_a_bad_label(run, own_data, tmp_path, file, text, cause):
    edit_line(own_data / file, 7, text)
    run().refused(f"{file}, line 7", cause)
    assert not (tmp_path / "run").exists()


def test_files_of_unequal_length(run, own_data):
    write_split(own_data / "test", mt=lines_of(own_data / "test.mt")[:-2])
    run().refused("test.mt, line 15", "has 16")


def test_a_missing_pseudo_pe(run, own_data):
    (own_data / "test.ppe").unlink()
    run().refused("test.ppe", "pseudo_pe_model")


def test_a_sentence_past_the_predictors_limit(run, own_data):
    edit_line(own_data / "test.src", 3, "bridge " * 1100)
    (own_data / "test.source_tags").unlink()
    run().refused("test.src, line 3", "limit of 1024", "--skip-invalid")


def test_constant_dev_labels(run, own_data):
    write_split(own_data / "dev", hter=["0.5"] * 32)
    run("--set", "search.metric=pearson").refused("constant")


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("--set=train.epoch=2", "unknown setting"),
        ("--set=resources.cpus=4096", "4096 CPUs"),
        ("--set=context.width={randint: [64, 256]}", "not 65, which its range could draw"),
        ("--set=layer={randint: [-2, 2]}", "not 0"),
        ("--set=layer=9", "has 2 layers"),
        ("--set=predictor=./absent", "no such model"),
        ("--address=ray://127.0.0.1:1", "HOST:PORT"),
        ("--job-server=127.0.0.1:1", "expected a URL"),
    ],
)
def test_a_bad_option(run, option, cause):
    run(option).refused(cause)


def test_a_gpu_that_is_not_there(run, monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 0)
    run("--set=resources.gpus=0.5").refused("0.5 GPUs", "has 0")


def test_changed_settings_in_the_same_folder(run, own_run):
    run("--set=train.epochs=9").refused("train.epochs = 3, not 9")


def test_changed_data_in_the_same_folder(run, own_run, own_data):
    edit_line(own_data / "train.hter", 2, "0.77")
    run().refused("train: hter labels")


def test_a_second_driver_on_a_live_run(run, own_run):
    with lease.hold(Location.of(own_run)):
        run().refused("another driver")


def test_predictions_must_not_replace_their_input(trained, tmp_path):
    (file := tmp_path / "x.csv").write_text("src,mt,ppe\na,b,c\n")
    command("predict", trained / "ensemble", file, "--out", file).refused("that is the input")
    command("predict", trained, file, "--out", tmp_path / "y.csv").refused("did you mean")


def test_label_refuses_a_line_too_long_for_ter(tmp_path):
    write_split(tmp_path / "x", src=["a", "b"], mt=["a", "b " * 301], pe=["a", "b"])
    command("label", tmp_path / "x", "--out", tmp_path / "y").refused("x.mt, line 2", "limit of 300")


def test_a_file_name_cannot_steer_the_terminal(tmp_path):
    outcome = command("stats", tmp_path / "\x1b[2Jx")
    assert outcome.code == 2 and "[2Jx" in outcome.err and "\x1b" not in outcome.err


@pytest.mark.parametrize("format_1", [False, True])
def test_a_runs_dev_file_that_was_cut_short_is_refused(format_1, own_run):
    if format_1:
        manifest = json.loads((own_run / "run.json").read_text())
        (own_run / "run.json").write_text(json.dumps(manifest | {"scored": {"dev": None}}))
    write_split(own_run / "data" / "dev", jsonl=lines_of(own_run / "data" / "dev.jsonl")[:20])
    command("select", own_run).refused("dev.jsonl: truncated")


def test_a_local_ray_is_refused_on_windows(trained, data, tmp_path):
    with mock.patch("qe_ray.cluster.runtime.resources.sys", platform="win32"):
        command("predict", trained / "ensemble", data / "dev", "--out", tmp_path / "p.csv").refused("on Windows")
