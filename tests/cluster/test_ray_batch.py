"""`predict` and `pseudo-pe` on a private local Ray."""

import json
import os
import signal
from pathlib import Path

import pytest
from support import tiny
from support.common import assert_same_scores, lines_of, models_of, rows_of, write_split
from support.processes import Driver, kill, on_ray, titled

import qe_ray
from qe_ray.backbones.translate.greedy import translate
from qe_ray.formats.predictions import read_predictions
from qe_ray.storage import Location

pytestmark = pytest.mark.slow
RELEASED = Path(__file__).parents[1] / "fixtures" / "released" / "format-1"


def predicted(file):
    return read_predictions(Location.of(file)).rows


@pytest.fixture(scope="module")
def expected(trained, data):
    return qe_ray.load(trained / "ensemble").predict(rows_of(data / "dev"))


def test_one_actor_gives_pythons_result_though_the_split_has_labels(trained, data, expected, tmp_path):
    outcome = on_ray("predict", trained / "ensemble", data / "dev", "--out", tmp_path / "p.parquet", "--actors", 1)
    assert outcome.code == 0 and outcome.err.splitlines() == ["Predicted 32 of 32 sentences", "Kept 32 of 32 rows"]
    assert_same_scores(predicted(tmp_path / "p.parquet"), expected)


def test_two_actors_of_which_one_is_killed_lose_and_repeat_no_row(trained, data, expected, tmp_path):
    copies = 30
    write_split(tmp_path / "many", **{name: lines_of(data / f"dev.{name}") * copies for name in ("src", "mt", "ppe")})
    options = ["--out", tmp_path / "p.csv", "--actors", 2, "--batch-size", 11]
    with Driver("predict", trained / "ensemble", tmp_path / "many", *options) as driver:
        driver.wait_for(lambda: "Predicted" in driver.err, "the first rows")
        kill([titled(driver.descendants(), "MapWorker")[0]])
        assert not (tmp_path / "p.csv").exists()
        assert driver.finish().code == 0, driver.err
    assert_same_scores(predicted(tmp_path / "p.csv"), expected * copies)


def test_ctrl_c_prints_nothing_of_rays(trained, data, tmp_path):
    write_split(tmp_path / "many", **{name: lines_of(data / f"dev.{name}") * 300 for name in ("src", "mt", "ppe")})
    options = ["--out", tmp_path / "p.jsonl", "--actors", 2, "--batch-size", 16]
    with Driver("predict", trained / "ensemble", tmp_path / "many", *options, wrapper=["setsid"]) as driver:
        driver.wait_for(lambda: "Predicted" in driver.err, "the first rows")
        # A terminal interrupts the whole process group.
        os.killpg(driver.process.pid, signal.SIGINT)
        outcome = driver.finish()
    lines = [line for line in outcome.err.splitlines() if not line.startswith("Predicted")]
    assert (outcome.code, outcome.out, lines) == (130, "", ["", "Stopped. The same command resumes the job."])


def test_a_skipped_sentence_gets_an_error_and_other_columns_are_carried(trained, tmp_path):
    rows = [["007", "a", "b", "c", "cs-CZ", "0.5"], ["NA", "a", "Brücke " * 1100, "c", "de", "1"]]
    lines = ["id\tsrc\tmt\tppe\ttarget_lang\tda", *map("\t".join, rows)]
    (tmp_path / "in.tsv").write_text("\n".join(lines), "utf-8")
    outcome = on_ray("predict", trained / "ensemble", "in.tsv", "--out", "p.jsonl", "--skip-invalid", cwd=tmp_path)
    assert outcome.code == 0 and "1 rows got an error" in outcome.err
    first, second = predicted(tmp_path / "p.jsonl")
    assert first.hter is not None and second.hter is None and "too long" in second.error
    assert "1 rows are of a pair that the model was not trained on (en-cs: 1)" in outcome.err
    assert (first.lp, second.lp, first.da) == ("en-cs", "en-de", None)
    released = json.loads(lines_of(RELEASED / "predictions" / "test.jsonl")[0])
    written = json.loads(lines_of(tmp_path / "p.jsonl")[0])
    assert list(written) == [*released, "input_id", "ppe", "target_lang", "da"] and written["input_id"] == "007"


def test_pseudo_pe_resumes_after_a_kill(data, tmp_path):
    sources = [f"{line} {number}" for number in range(10) for line in lines_of(data / "train.src")]
    write_split(tmp_path / "many", src=sources)
    out, parts = tmp_path / "many.ppe", tmp_path / ".many.ppe.parts"
    translating = ["pseudo-pe", tmp_path / "many", "--pair", "en-de", "--model", tiny.FAIRSEQ, "--out", out]
    translating.append("--exact")
    with Driver(*translating, "--actors", 1) as driver:
        driver.wait_for(lambda: list(parts.glob("[!.]*.json")), "the first chunk")
        driver.process.send_signal(signal.SIGKILL)
        driver.finish()
    left = len(sources) - 128 * len(list(parts.glob("[!.]*.json")))
    assert not out.exists()
    assert f"Translated {left:,} of {left:,}" in on_ray(*translating).err
    alone = translate(models_of(tiny.FAIRSEQ), "tiny", [line.split() for line in sources[:128]])
    assert [line.replace(" ", "") for line in lines_of(out)[:128]] == [line.replace(" ", "") for line in alone]
    assert len(lines_of(out)) == len(sources) and not parts.exists()
