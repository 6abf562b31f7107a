"""The models that ship in the package."""

import json
import shutil
from pathlib import Path

import pytest
from support.common import command, lines_of, write_table

import qe_ray
from qe_ray.config.files import load_space
from qe_ray.model.builtin import NAMES, model_folder
from qe_ray.model.store import read_manifest
from qe_ray.scoring.risk import risk_of

MODELS = Path(qe_ray.__file__).with_name("models")
SOURCE = "The museum is closed on Mondays, and tickets must be bought in advance."
GOOD = "Das Museum ist montags geschlossen, und Eintrittskarten müssen im Voraus gekauft werden."
FAULTY = {
    "cut": "Das Museum ist montags geschlossen.",
    "copied": SOURCE,
    "unrelated": "Der Zug nach Hamburg fährt heute ausnahmsweise von einem anderen Gleis ab.",
    "negated": GOOD.replace("montags", "montags nicht"),
    "wrong word": GOOD.replace("Eintrittskarten", "Kartoffeln"),
}


def test_risk_joins_edits_and_critical_errors():
    assert risk_of({"hter": 0.2, "critical": 0.5}) == pytest.approx(0.4)
    assert risk_of({"hter": 0.2}) == 0.2


def test_they_fit_in_25_megabytes():
    assert 0 < sum(file.stat().st_size for file in MODELS.glob("*/*")) <= 25e6


@pytest.mark.parametrize("name", NAMES)
def test_each_is_its_presets_and_holds_weights_alone(name):
    manifest, space = read_manifest(model_folder(name)), load_space(name).dotted()
    assert set(manifest.weights) == set(load_space(name).tasks) >= {"hter", "da", "critical", "words", "gaps", "source"}
    assert {file.name for file in (MODELS / name).iterdir()} == {"ensemble.json", *(m.file for m in manifest.members)}
    assert all(source.revision and source.fingerprint for source in manifest.models.values())
    for member in manifest.members:
        fixed = {key: value for key, value in space.items() if key in member.settings and not isinstance(value, dict)}
        assert "predictor" in fixed and fixed.items() <= member.settings.items()


def test_a_folder_of_the_same_name_wins(reviewer, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert read_manifest(model_folder("multilingual")) != read_manifest(model_folder(reviewer))
    shutil.copytree(reviewer, "multilingual")
    assert read_manifest(model_folder("multilingual")) == read_manifest(model_folder(reviewer))


@pytest.mark.slow
def test_the_small_one_tells_gross_faults_from_a_good_translation_without_the_checks(small, caplog):
    rows = [{"src": SOURCE, "mt": mt} for mt in (GOOD, *FAULTY.values())]
    good, *faulty = qe_ray.load(small).predict(rows, raw=True, pair="en-de", cuts="review")
    assert not good.spans and not caplog.records
    assert [kind for kind, row in zip(FAULTY, faulty, strict=True) if row.risk < good.risk + 0.1] == []
    assert max(zip(faulty[-1].mt_probs, faulty[-1].mt_tokens, strict=True))[1] == "Kartoffeln"


@pytest.mark.slow
def test_only_a_language_that_the_predictor_lacks_gets_a_warning(small, tmp_path):
    write_table(tmp_path / "in.jsonl", [{"src": "Save", "mt": "Spara", "lp": pair} for pair in ("en-sv", "en-yo")])
    outcome = command("score", tmp_path / "in.jsonl", "--model", small, "--json")
    assert json.loads(outcome.out)["segments"] == 2
    assert "1 rows are in a language that the model lacks (yo)" in outcome.err and outcome.err.count("warning") == 1


@pytest.mark.slow
def test_in_int8_a_rows_risk_does_not_depend_on_its_neighbours(small):
    rows = list(map(json.loads, lines_of(Path(__file__).parents[1] / "fixtures" / "goldens" / "rows.jsonl")))
    estimator = qe_ray.load(small, precision="int8")
    alone = [estimator.predict([row], raw=True)[0].risk for row in rows]
    assert [row.risk for row in estimator.predict(rows, raw=True)] == pytest.approx(alone, abs=0.002)
