"""What users stored with a released version still opens, and means the same."""

import json
import re
import shutil
import unicodedata
from pathlib import Path

import pytest
from support.common import assert_same_scores, command, lines_of, rows_of, write_table
from support.runs import prepared, train

import qe_ray
from qe_ray.config.files import load_space, preset_version
from qe_ray.errors import InputError
from qe_ray.formats.predictions import read_predictions
from qe_ray.model.store import read_manifest
from qe_ray.storage import Location
from qe_ray.training.folder.manifest import FORMAT_VERSION, RunManifest
from qe_ray.training.folder.records import Run
from qe_ray.training.folder.resuming import refuse_changed_settings, space_for

RELEASES = sorted((Path(__file__).parents[1] / "fixtures" / "released").glob("format-*"))
PRESETS = sorted((Path(__file__).parents[1] / "fixtures" / "released").glob("presets-*.json"))
MADE_IN = "/srv/released"
FORMAT_1_DIGESTS = {
    "train": {
        "src": "681d951d8514cbd6",
        "mt": "869b9afe01dc3701",
        "pe": "16256e3c291722a5",
        "ppe": "c12bb2580f66b444",
        "words labels": "0c679c98d2e83030",
        "gaps labels": "8a3506aabb227a5c",
        "source labels": "9913f4ceced21bca",
        "hter labels": "2cbc78c2750c1d5f",
    },
    "dev": {
        "src": "97f9dc11f2f8ecc2",
        "mt": "fc0d5280ddafbfaf",
        "pe": "723e9dd21ed01a73",
        "ppe": "a0b40adbe7a522bc",
        "words labels": "212227343e1a5f3f",
        "gaps labels": "26194587fe0ed4b6",
        "source labels": "488b1f2f24a61fcf",
        "hter labels": "90728bd59f7d0cc8",
    },
}


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def stored(request, tmp_path, monkeypatch):
    """A copy, in which the run finds its predictor."""
    folder = shutil.copytree(request.param, tmp_path / "released")
    manifest = folder / "run" / "run.json"
    manifest.write_text(manifest.read_text().replace(MADE_IN, str(folder)))
    monkeypatch.chdir(folder)
    return folder


def gold_split():
    return next(Path("data").glob("test.jsonl"), Path("data/test"))


def golden_rows():
    return list(map(json.loads, lines_of(gold_split()))) if gold_split().suffix else rows_of(gold_split())


def assert_golden(found):
    golden = read_predictions(Location.of("run/predictions/test.parquet")).rows
    assert_same_scores(found, golden, 1e-4)
    for name in ("mt_tags", "gap_tags", "src_tags", "omissions"):
        assert [getattr(row, name) for row in found] == [getattr(row, name) for row in golden]
    spans = ([[(span.start, span.end, span.severity) for span in row.spans] for row in own] for own in (found, golden))
    assert next(spans) == next(spans)


def test_the_ensemble_gives_its_golden_predictions(stored):
    assert_golden(qe_ray.load("run/ensemble", predictor="predictor/model.pt").predict(golden_rows()))


@pytest.mark.parametrize("file", ["run/predictions/test.parquet", "predictions/test.csv", "predictions/test.jsonl"])
def test_predictions_make_the_same_submission(stored, file):
    assert_golden(read_predictions(Location.of(file)).rows)
    assert command("submit", file, "--format", "wmt21", "--out", "again").code == 0
    for name in ("sentence/predictions.txt", "word/predictions_mt.txt"):
        assert lines_of(f"again/{name}") == lines_of(f"run/submissions/test/wmt21/{name}")


def test_predictions_score_the_same_with_decomposed_accents_and_ids_saved_as_decimals(stored):
    text = unicodedata.normalize("NFD", original := Path("predictions/test.csv").read_text("utf-8"))
    resaved, changed = re.subn(r"(?m)^(\d),", r"\1.0,", text)
    assert text != original and changed == 4
    scores = command("evaluate", "predictions/test.csv", "--gold", gold_split(), "--json").json
    Path("predictions/test.csv").write_text(resaved, "utf-8")
    assert command("evaluate", "predictions/test.csv", "--gold", gold_split(), "--json").json == scores


def test_the_run_reports_and_selects_the_same_ensemble(stored):
    assert command("report", "run").code == 0 and "Worst sentences" in Path("run/report.html").read_text("utf-8")
    assert command("select", "run", "--out", "again").code == 0
    assert_golden(qe_ray.load("again").predict(golden_rows()))


def test_the_search_space_resumes_its_unfinished_trial(stored):
    before = json.loads(Path("run/trials/0003/trial.json").read_text())
    assert [t["state"] for t in command("status", "run", "--json").json["trials"]] == ["finished"] * 3 + ["running"]
    resumed = train("space.yaml", ["search.trials=4"], "data", "run", [{}] * 4).record(3)
    assert (resumed.state, len(resumed.epochs), resumed.epochs[:1]) == ("finished", 3, before["epochs"])


def test_the_run_takes_more_trials_and_selects_among_old_and_new(stored):
    before = Path("run/trials/0000/best.safetensors").read_bytes()
    drawn = Run("run").record(1).drawn | {"train.seed": 7}
    assert train("space.yaml", ["search.trials=5"], "data", "run", [drawn] * 5).record(4).state == "finished"
    assert Path("run/trials/0000/best.safetensors").read_bytes() == before
    members = command("select", "run", "--size", "5", "--json").json["members"]
    assert sorted(member["trial"] for member in members) == list(range(5))
    assert len(qe_ray.load("run/ensemble").predict(golden_rows())) == 4


@pytest.mark.parametrize(("name", "began"), [item for file in PRESETS for item in json.loads(file.read_text()).items()])
def test_a_run_goes_on_with_the_version_of_its_preset_that_it_began_with(name, began, tmp_path):
    run = Run(str(tmp_path))
    assert space_for(run, name, []) == load_space(name)
    run.write_manifest(RunManifest(space=began))
    refuse_changed_settings(run, extended := space_for(run, name, ["search.trials=99"]))
    assert extended.run.search.trials == 99
    with pytest.raises(InputError, match=r"began with train.epochs = \d+, not 77"):
        refuse_changed_settings(run, space_for(run, name, ["train.epochs=77"]))


@pytest.mark.parametrize(
    ("recorded", "asked", "goes_on"),
    [
        ("en-de@0123", "en-de", True),
        ("en-de@0123", "en-de-plus", False),
        (preset_version("en-de"), "en-de", False),
        ("", "en-de", False),
        (None, "en-zh", False),
    ],
    ids=["upgraded", "another preset", "a dropped --set", "began with a file", "another pair"],
)
def test_the_stored_space_stands_in_only_for_the_same_preset(recorded, asked, goes_on, tmp_path):
    run = Run(str(tmp_path))
    run.write_manifest(RunManifest(space=load_space("en-de", ["train.epochs=77"]).dotted(), preset=recorded))
    assert (space_for(run, asked, []) == run.space) == goes_on


def test_an_old_run_of_one_of_todays_presets_is_refused_under_anothers_name(tmp_path):
    run = Run(str(tmp_path))
    run.write_manifest(RunManifest(space=load_space("en-de").dotted()))
    with pytest.raises(InputError, match="changed settings"):
        refuse_changed_settings(run, space_for(run, "en-de-plus", []))


@pytest.mark.parametrize("opened_by_format_2", [False, True])
def test_a_format_1_run_keeps_its_rows_where_todays_reading_differs(opened_by_format_2, tmp_path, monkeypatch):
    """The digests are those that the release of format 2 gave these rows, when it read them as format 1 had."""
    folder = shutil.copytree(RELEASES[0], tmp_path / "released")
    monkeypatch.chdir(folder)
    rows = [
        {
            "src": f"Open <b>file</b> {n}, now.",
            "mt": f"Datei {n} öffnen. <EOS>",
            "pe": ["", f"Datei {n} öffnen!", f"Öffne Datei {n}."][n % 3],
            "ppe": "Öffne <b>es</b>.",
            "source_tags": "BAD" + " OK" * 12,
            "lp": "en-cs",
        }
        for n in range(48)
    ]
    write_table("edits.jsonl", rows)
    content = json.loads(Path("run/run.json").read_text().replace(MADE_IN, str(folder))) | {"data": FORMAT_1_DIGESTS}
    if opened_by_format_2:
        content = {name: content[name] for name in ("space", "tasks", "models", "data")}
        content |= {"format_version": 2, "began_in_format": 1, "pairs": ["en-de"]}
    Path("run/run.json").write_text(json.dumps(content))
    drawn = Run("run").record(1).drawn
    for trials in (5, 6):
        run = train("space.yaml", [f"search.trials={trials}"], "edits.jsonl", "run", [drawn] * trials, raw=True)
        assert run.record(trials - 1).state == "finished"
        assert {row.mt_tokens[-2] for row in (*run.corpus("train"), *run.segments("dev"))} == {"EOS"}
        # The second time, the corpus gives the rows.
        monkeypatch.setattr("qe_ray.training.folder.format_1.moses_words", None)
    monkeypatch.undo()
    monkeypatch.chdir(folder)
    assert json.loads(Path("run/run.json").read_text())["format_version"] == FORMAT_VERSION == 3
    assert command("select", "run").code == 0
    write_table("edits.jsonl", [row | {"mt": "Anders."} for row in rows[:1]] + rows[1:])
    with pytest.raises(InputError, match="the data differ"):
        prepared("space.yaml", [], "edits.jsonl", "run", raw=True)


def test_a_pair_that_was_stored_in_three_letter_codes_still_meets_its_rows(stored):
    manifest = Path("run/ensemble/ensemble.json")
    before = read_manifest(Location.of(manifest.parent))
    manifest.write_text(manifest.read_text().replace('"en-de"', '"eng-deu"'))
    after = read_manifest(Location.of(manifest.parent))
    assert "en-de" in after.pairs and (after.pair, after.pairs) == (before.pair, before.pairs)
    assert load_space("space.yaml", ["pair=[eng-deu, en-iw]"]).run.listed_pairs == ["en-de", "en-he"]
