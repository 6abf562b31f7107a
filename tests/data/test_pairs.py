"""Rows that name their pair, and models of several pairs."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import tiny
from support.common import assert_same_scores, command, lines_of, models_of, rows_of, write_table
from support.runs import begin, train

import qe_ray
from qe_ray.data.split import ReadOptions, Split
from qe_ray.errors import InputError
from qe_ray.metrics import thresholds
from qe_ray.text.languages import parse_pair
from qe_ray.training.batching import sampled_rows


@pytest.mark.parametrize(
    ("written", "pair"),
    [
        *((text, "en-de") for text in ("en-de", "EN_DE", " en>de", "en → de", "en-US_de-DE", "English-German")),
        *((text, "en-pt") for text in ("en-pt_BR", "en-pt-BR", "en-US-pt", "en_US-pt_BR", "en-us-pt-br")),
        ("zh-Hans-CN/es-419", "zh-es"),
        *((text, None) for text in ("en", "17", "", "en-pt-br", "train-data")),
    ],
)
def test_pairs_as_people_write_them(written, pair):
    assert parse_pair(written) == pair


def pairs_in(tmp_path, header, *rows, pair=None):
    (tmp_path / "x.csv").write_text("\n".join([f"src,mt,{header}", *(f"a,b,{row}" for row in rows)]))
    return [segment.pair for segment in Split(str(tmp_path / "x.csv"), ReadOptions(pair=pair)).segments()]


def test_a_rows_pair_comes_from_its_columns_and_else_from_the_option(tmp_path, caplog):
    for header in ("lp", "Pair", "Language pair"):
        assert pairs_in(tmp_path, header, "en_cs", "", pair="en-de") == ["en-cs", "en-de"]
    assert pairs_in(tmp_path, "source_lang,target_lang", "en-GB,pt_BR", "German,fr") == ["en-pt", "de-fr"]
    assert pairs_in(tmp_path, "target_lang", "cs-CZ", pair="en-de") == ["en-cs"]
    assert pairs_in(tmp_path, "pair", "17", "18", pair="en-de") == ["en-de"] * 2 and "not read as lp" in caplog.text
    with pytest.raises(InputError, match="line 3: lp 'x' is not a language pair"):
        pairs_in(tmp_path, "lp", "en-de", "x")
    for header in ("lp", "pair", "Language pair", "target_lang"):
        with pytest.raises(InputError, match=r"line 2: \w+ '\?\?' is not a language"):
            pairs_in(tmp_path, header, "??", pair="en-de")
    with pytest.raises(InputError, match="lp is en-de, but source_lang and target_lang make it en-cs"):
        pairs_in(tmp_path, "lp,target_lang", "en-de,cs")


def test_raw_text_is_tokenised_by_its_rows_own_languages(tmp_path):
    rows = [{"src": "In Beijing.", "mt": "我们在北京。", "lp": pair} for pair in ("en-zh", "en-de")]
    split = Split(str(write_table(tmp_path / "x.jsonl", rows)), ReadOptions(raw=True))
    assert [len(segment.mt_tokens) for segment in split.segments()] == [4, 6]


@pytest.mark.parametrize(("temperature", "counts"), [(1, [900, 100]), (2, [750, 250]), (1e9, [500, 500])])
def test_pairs_are_sampled_by_temperature(temperature, counts):
    pairs = np.repeat([0, 1], [900, 100])
    rows = sampled_rows(pairs, temperature, np.random.default_rng(0))
    assert np.bincount(pairs[rows]).tolist() == counts
    assert np.bincount(rows, minlength=1000)[:900].max() == 1 and np.ptp(np.bincount(rows)[900:]) <= 1


@pytest.fixture(scope="module")
def several(pairs_space, pairs_data, draws, tmp_path_factory):
    run = train(
        pairs_space, ["pair=[en-de, en-cs]", "loss.da=1"], pairs_data, tmp_path_factory.mktemp("several"), draws[:2]
    )
    return run, command("select", run.folder, "--size=2", "--json").json


def test_trials_are_ranked_by_the_mean_over_pairs_and_the_report_gives_each(several):
    run, summary = several
    for scores in (run.record(0).best, summary["dev"]):
        assert list(scores["by_pair"]) == run.manifest.pairs == ["en-cs", "en-de"]
        own = scores["by_pair"]["en-cs"]
        assert own["score"] == pytest.approx(
            np.mean([own[n] for n in ("pearson", "spearman_da", "mcc_target", "mcc_source")])
        )
        assert scores["score"] == pytest.approx(np.mean([own["score"] for own in scores["by_pair"].values()]))
    assert command("report", run.folder).code == 0
    assert "ensemble, test, en-cs" in run.report.read_bytes().decode() and "true DA" in run.report.read_bytes().decode()


def test_a_model_of_several_pairs_needs_to_be_told_which(several, data):
    estimator, rows = qe_ray.load(str(several[0].ensemble)), rows_of(data / "dev")[:2]
    with pytest.raises(InputError, match=r"rows\[0\]: this model knows several pairs"):
        estimator.predict(rows)
    assert [row.lp for row in estimator.predict([rows[0], rows[1] | {"lp": "en_CS"}], pair="en-de")] == [
        "en-de",
        "en-cs",
    ]
    with pytest.raises(InputError, match=r"rows\[0\]: lp '\?\?' is not a language pair"):
        estimator.predict([rows[0] | {"lp": "??"}], pair="en-de")
    command("predict", several[0].ensemble, data / "dev", "--out", "x.csv").refused("dev.mt, line 1", "--pair")


def test_only_a_pair_with_enough_dev_rows_gets_its_own_thresholds_and_calibration(
    several, pairs_data, tmp_path, monkeypatch
):
    assert (several[0].ensemble / "ensemble.json").read_json()["thresholds_by_pair"] == {}
    monkeypatch.setattr(thresholds, "ENOUGH_FOR_A_PAIR", 32)
    assert command("select", several[0].folder, "--out", tmp_path).code == 0
    manifest = json.loads((tmp_path / "ensemble.json").read_text())
    assert manifest["thresholds_by_pair"].keys() == manifest["calibration_by_pair"].keys() == {"en-cs", "en-de"}
    manifest["thresholds_by_pair"]["en-cs"]["words"], manifest["calibration_by_pair"]["en-cs"]["words"] = -99, [1, 99]
    manifest["thresholds"]["words"] = 99
    (tmp_path / "ensemble.json").write_text(json.dumps(manifest))
    (row,) = rows_of(pairs_data / "en-de" / "dev")[:1]
    own, pooled = qe_ray.load(tmp_path).predict([row | {"lp": "en-cs"}, row | {"lp": "en-fr"}])
    assert (set(own.mt_tags), set(own.mt_probs), set(pooled.mt_tags)) == ({"BAD"}, {1.0}, {"OK"})


def test_rows_of_other_pairs_get_one_warning_and_a_one_pair_models_usual_scores(trained, data, caplog):
    estimator, rows = qe_ray.load(trained / "ensemble"), rows_of(data / "dev")[:5]
    mixed = estimator.predict(
        [row | {"target_lang": code} for row, code in zip(rows, ["de", "cs", "cs", "fr", ""], strict=True)]
    )
    (warning,) = caplog.messages
    assert "3 rows are of a pair that the model was not trained on (en-cs: 2, en-fr: 1)" in warning
    assert_same_scores(mixed, estimator.predict(rows))


def test_a_translation_model_is_told_each_rows_pair_unless_the_run_has_one(predictor_path):
    for pair, distinct in ((None, 2), ("en-de", 1)):
        models = models_of(predictor_path("m2m100"), pair=pair)
        assert len({models.tokeniser("tiny", own).decoder_start[-1] for own in ("en-de", "en-cs")}) == distinct


def test_a_table_of_several_pairs_holds_out_dev_from_each_and_names_those_it_leaves_out(
    pairs_space, data, tmp_path, caplog
):
    rows = [row | {"pe": pe} for row, pe in zip(rows_of(data / "train"), lines_of(data / "train.pe"), strict=True)]
    table = write_table(
        tmp_path / "all.jsonl", [row | {"lp": ["en-de", "en-cs", "en-fr"][at % 3]} for at, row in enumerate(rows)]
    )
    run = begin(pairs_space, ["pair=[en-de, en-cs]"], table, tmp_path / "run")
    assert sorted(segment.pair for segment in run.segments("dev")) == ["en-cs"] * 4 + ["en-de"] * 4
    assert len(run.corpus("train")) == 56 and "32 rows of en-fr are left out" in caplog.text


def test_a_run_of_any_pair_refuses_rows_without_one_and_a_listed_pair_without_data(
    pairs_space, data, pairs_data, tmp_path
):
    command("run", pairs_space, "--data", data, "--out", tmp_path, "--set=pair=any").refused("line 1: has no pair")
    command("run", pairs_space, "--data", pairs_data, "--out", tmp_path, "--set=pair=[en-de, ro-en]").refused(
        "no folder for ro-en"
    )


def test_threads_share_an_estimator_and_change_nothing_in_it(own_run, data):
    manifest = json.loads((own_run / "ensemble" / "ensemble.json").read_text())
    translator = str(tiny.CHECKPOINTS["thumt-pre-norm"])
    (own_run / "ensemble" / "ensemble.json").write_text(json.dumps(manifest | {"pseudo_pe_model": translator}))
    estimator, rows = qe_ray.load(own_run / "ensemble"), rows_of(data / "dev")[:8]
    rows = [{name: row[name] for name in ("src", "mt", "ppe")[: 2 + at % 2]} for at, row in enumerate(rows)]
    before = repr(estimator._scorer.manifest)
    with ThreadPoolExecutor(8) as pool:
        found = [prediction for (prediction,) in pool.map(lambda row: estimator.predict([row]), rows)]
    assert repr(estimator._scorer.manifest) == before
    assert_same_scores(found, qe_ray.load(own_run / "ensemble").predict(rows))
