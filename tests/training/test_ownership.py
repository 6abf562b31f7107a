"""Training writes only into a folder that is new, empty or its own."""

import json
import shutil

import pytest
from support.common import command
from support.runs import begin, train


@pytest.mark.parametrize("name", ["report.html", "driver.json", "stop", "data/dev.jsonl", "init/notes.txt"])
def test_a_folder_with_someone_elses_file_is_refused(name, space, data, trained, tmp_path):
    (file := tmp_path / name).parent.mkdir(exist_ok=True)
    file.write_text("{}")
    for start in (["run", space], ["adapt", trained / "ensemble"]):
        command(*start, "--data", data, "--out", tmp_path).refused("holds other files", name.partition("/")[0])
    command("select", trained, "--out", tmp_path).refused("holds other files")
    assert [found for found in tmp_path.rglob("*") if found.is_file()] == [file] and file.read_text() == "{}"


def test_what_a_killed_start_left_is_ours(space, data, trained, tmp_path):
    settings = [f"init={trained / 'ensemble'}"]
    begin(space, settings, data, tmp_path / "first")
    shutil.copytree(tmp_path / "first" / "init", tmp_path / "run" / "init")
    (tmp_path / "run" / "driver.json").write_text(json.dumps({"host": "gone", "pid": 1, "born": 0, "renewed": 0}))
    (tmp_path / "run" / ".run.json.0123abcd.partial").touch()
    assert begin(space, settings, data, tmp_path / "run").has_corpus()


def test_select_replaces_only_its_own_runs_ensemble(space, data, draws, trained, tmp_path):
    out = tmp_path / "ensemble"
    assert command("select", trained, "--out", out).code == 0
    (out / "README.md").write_text("For the hub.")
    assert len(command("select", trained, "--out", out, "--size", 1, "--json").json["members"]) == 1
    other = train(space, ["train.epochs=1"], data, tmp_path / "other", [draws[0] | {"train.seed": 9}])
    command("select", other.folder, "--out", out).refused("from another run")


def test_adapting_keeps_the_languages_and_can_be_run_again(own_run, data, tmp_path):
    file = own_run / "ensemble" / "ensemble.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | {"languages": ["de", "en", "fr"]}))
    for _ in range(2):
        adapt = ["adapt", own_run / "ensemble", "--data", data, "--out", tmp_path / "new", "--set=train.epochs=1"]
        assert command(*adapt).code == 0
        assert json.loads((tmp_path / "new/ensemble/ensemble.json").read_text())["languages"] == ["de", "en", "fr"]
