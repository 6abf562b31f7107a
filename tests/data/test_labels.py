"""Sentence tasks beside HTER, rows that lack labels, and word tags in their three layouts."""

import dataclasses
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import matthews_corrcoef, roc_auc_score
from support import tiny
from support.common import command, lines_of, models_of, rows_of, settings_of, write_split, write_table
from support.runs import begin, train

import qe_ray
from qe_ray.data.segment import gold_labels, parse_segment
from qe_ray.data.split import ReadOptions, Split
from qe_ray.errors import InputError
from qe_ray.features.evidence.kinds import evidence_of
from qe_ray.formats.predictions import read_predictions, schema_for
from qe_ray.formats.results import labels_of
from qe_ray.metrics.layouts import fold_gaps
from qe_ray.metrics.scores import Tally
from qe_ray.metrics.thresholds import dev_scores
from qe_ray.storage import Location
from qe_ray.tasks import SENTENCE_TASKS


def test_a_prediction_has_a_field_for_every_column():
    columns = set(schema_for([*SENTENCE_TASKS, "errors"], with_pair=True, checks=True).names) - {"id"}
    # A predictions file has no column for these two; `score` adds them to its own outputs.
    assert columns | {"ppe", "suggestion"} == {field.name for field in dataclasses.fields(qe_ray.Prediction)}


@pytest.mark.parametrize(
    ("mt", "tags", "labels"),
    [
        ("a b", "OK BAD BAD OK OK", {"words": [True, False], "gaps": [False, True, False]}),
        ("a b", "BAD OK", {"words": [True, False]}),
        ("a b <EOS>", "BAD OK BAD", {"eos": [True, False, True]}),
        ("a b", "BAD OK BAD", {"eos": [True, False, True]}),
        ("<EOS>", "BAD", {"eos": [True]}),
        ("a b", "", {}),
    ],
)
def test_the_layout_of_tags_follows_from_their_number_and_eos_is_never_a_word(mt, tags, labels):
    for raw in (False, True):
        segment = parse_segment({"src": "x", "mt": mt, "tags": tags}, 1, "en-de", raw)
        assert (segment.labels, segment.mt_tokens) == (labels, mt.removesuffix("<EOS>").split())


def test_a_row_with_another_layout_than_its_neighbours_is_refused(tmp_path):
    write_split(tmp_path / "x", src=["s", "s"], mt=["a b", "a b"], tags=["OK OK", "OK OK OK"])
    command("stats", tmp_path / "x").refused("x.tags, line 2", "words alone, as on line 1")
    write_split(tmp_path / "x", mt=["a b", "a b c <EOS>"])
    command("stats", tmp_path / "x").refused("line 2", "3 words and <EOS> need 4")


def test_blank_cells_are_missing_labels_and_are_counted(tmp_path):
    (tmp_path / "x.csv").write_text(
        "source,mt,post_edit,z_mean,critical\na,b,,-1.5,ERR\na,b,,,not\na,b c,b d,−0.5,\n", "utf-8"
    )
    outcome = command("stats", tmp_path / "x.csv", "--json")
    assert [outcome.json[name] for name in ("hter_mean", "da_mean", "critical_mean", "bad_words")] == [
        0.5,
        -1,
        0.5,
        0.5,
    ]
    assert "2 rows have no pe, 1 rows have no da, 1 rows have no critical" in outcome.err


def test_a_column_that_only_shares_a_labels_name_is_not_read_but_a_bad_label_is_refused(tmp_path):
    (tmp_path / "x.csv").write_text("src,mt,da,original\nbridge,Brücke,bro,x\n", "utf-8")
    assert "'da' is not read as da" in command("stats", tmp_path / "x.csv").err
    (tmp_path / "x.csv").write_text("src,mt,critical\na,b,ERR\na,b,maybe\n")
    command("stats", tmp_path / "x.csv").refused("line 3", "neither NOT nor ERR")


@given(
    st.lists(st.tuples(st.integers(0, 9), st.sampled_from([0, 1, None])), min_size=2).filter(
        lambda rows: {0, 1} <= {label for _, label in rows}
    )
)
def test_critical_scores_equal_scikit_learns_over_the_labelled_rows(rows):
    found = Tally.of({"critical": [p / 9 for p, _ in rows]}, {"critical": [label for _, label in rows]}).scores()
    predicted, true = np.array([row for row in rows if row[1] is not None]).T
    assert found == pytest.approx(
        {"auc_critical": roc_auc_score(true, predicted), "mcc_critical": matthews_corrcoef(true, predicted > 4.5)}
    )


def test_cuts_for_wmt22s_tags_use_both_the_words_and_the_gaps():
    random = np.random.default_rng(0)
    words, gaps = ([random.random(size) < share for _ in range(60)] for size, share in ((6, 0.3), (7, 0.1)))
    outputs = {"words": [row + 5.0 for row in words], "gaps": [row - 5.0 for row in gaps]}
    folded = [list(map(bool, tags)) for tags in map(fold_gaps, words, gaps)]
    assert dev_scores(outputs, {"eos": folded}, "mean") == pytest.approx({"score": 1, "mcc_eos": 1})


@pytest.fixture(scope="module")
def every_label(space, data, draws, tmp_path_factory):
    """Each row lacks a third of its labels. DA is out of 100, and MQM far below 0."""
    folder = tmp_path_factory.mktemp("labels")
    for split in ("train", "dev"):
        rows = rows_of(data / split)
        for at, (row, tags, hter) in enumerate(
            zip(rows, *(lines_of(data / f"{split}.{n}") for n in ("tags", "hter")), strict=True)
        ):
            hter = float(hter)
            labels = {
                "tags": tags,
                "hter": hter,
                "da": 100 - 90 * hter,
                "mqm": -500 - hter,
                "critical": ["NOT", "ERR"][hter > 0.1],
            }
            row |= {name: label for number, (name, label) in enumerate(labels.items()) if (at + number) % 3}
        write_table(folder / f"{split}.jsonl", rows)
    run = train(space, ["loss={da: 1, mqm: 1, critical: 1}", "train.epochs=12"], folder, folder / "run", draws[:2])
    assert command("select", run.folder).code == 0
    return folder


def test_all_tasks_are_learnt_together_each_on_its_own_scale(every_label):
    """On the training rows, since a model this small learns nothing that would carry over."""
    gold = gold_labels(list(Split(str(every_label / "train.jsonl"), ReadOptions()).segments()))
    rows = qe_ray.load(every_label / "run" / "ensemble").predict(map(json.loads, lines_of(every_label / "train.jsonl")))
    found = Tally.of(labels_of(rows), gold).scores()
    assert min(found[name] for name in ("pearson", "pearson_da", "spearman_mqm")) > 0.3 and found["auc_critical"] > 0.7
    assert found["mae_da"] < 15 and found["mae_mqm"] < 0.2
    file = every_label / "run" / "predictions" / "dev.parquet"
    scored = command("evaluate", file, "--gold", every_label / "dev.jsonl", "--samples=2", "--json").json
    assert {"spearman_da", "pearson_mqm", "mcc_critical", "auc_critical", "mcc_eos"} <= scored.keys()
    assert all(0 < row.critical < 1 and row.critical_std > 0 and row.da_std > 0 for row in rows)
    assert command("report", every_label / "run").code == 0


def test_an_empty_mt_gets_every_tasks_worst_score(every_label):
    (row,) = qe_ray.load(every_label / "run" / "ensemble").predict(
        [{"src": "A house .", "mt": "", "ppe": "Ein Haus ."}]
    )
    worst = min(json.loads(line).get("da", 100) for line in lines_of(every_label / "dev.jsonl"))
    assert (row.hter, row.critical, row.da, row.da_std) == (1, 1, worst, 0)


def test_labels_that_the_loss_does_not_learn_are_pointed_out(space, own_data, tmp_path):
    for split in ("train", "dev"):
        (own_data / f"{split}.hter").rename(own_data / f"{split}.da")
    for file in [*own_data.glob("*tags"), *own_data.glob("*.pe")]:
        file.unlink()
    command("run", space, "--data", own_data, "--out", tmp_path / "run").refused("--set loss.da=1")


@pytest.mark.parametrize(("layout", "metric", "has_gaps"), [("words", "mcc_words", False), ("eos", "mcc_eos", True)])
def test_the_other_layouts_train_and_make_a_wmt22_submission(
    layout, metric, has_gaps, space, own_data, draws, tmp_path
):
    for split in ("train", "dev", "test"):
        tags = [[tag == "BAD" for tag in line.split()] for line in lines_of(own_data / f"{split}.tags")]
        rows = (fold_gaps(row[1::2], row[::2]) if layout == "eos" else row[1::2] for row in tags)
        mt = [line + " <EOS>" * (layout == "eos") for line in lines_of(own_data / f"{split}.mt")]
        write_split(own_data / split, mt=mt, tags=[" ".join(["OK", "BAD"][bad] for bad in row) for row in rows])
    train(space, ["train.epochs=6"], own_data, tmp_path / "run", draws[:1])
    dev = command("select", tmp_path / "run", "--json").json["dev"]
    file = tmp_path / "run" / "predictions" / "dev.parquet"
    assert dev[metric] > 0.2 and "mcc_target" not in dev
    assert (read_predictions(Location.of(file)).rows[0].gap_tags is not None) == has_gaps
    assert command("submit", file, "--format=wmt22", "--out", tmp_path / "out").code == 0
    assert (tmp_path / "out" / "word" / "predictions.txt").read_text("utf-8").count("<EOS>") == 32
    found = command("evaluate", tmp_path / "out", "--gold", own_data / "dev", "--samples=2", "--json").json
    assert found[metric] == pytest.approx(dev[metric])


def test_a_row_without_a_post_edit_trains_on_its_pseudo_pe_or_is_named(space, data, tmp_path):
    rows = [row | {"pe": pe} for row, pe in zip(rows_of(data / "train"), lines_of(data / "train.pe"), strict=True)]
    for name in ("train", "dev"):
        write_table(tmp_path / f"{name}.jsonl", rows)
    bare = [
        {"src": row["src"], "mt": row["mt"], "pe": row["pe"] * (at != 4), "hter": 0.1} for at, row in enumerate(rows)
    ]
    write_table(tmp_path / "train.jsonl", bare)
    with pytest.raises(InputError, match="train, line 5: the pseudo-PE is missing"):
        begin(space, ["train.post_edit=human"], tmp_path, tmp_path / "run")
    run = begin(space, ["train.post_edit=human", f"pseudo_pe_model={tiny.FAIRSEQ}"], tmp_path, tmp_path / "run")
    assert [segment.line for segment in run.corpus("train") if segment.pseudo_pes] == [5]


def test_moses_escapes_reach_the_predictor_as_the_marks_that_they_stand_for(predictor_path):
    encode = models_of(predictor_path("xlmr")).tokeniser("tiny").encode
    assert encode("baseline", ["a"], ["&quot;", "Haus"]) == encode("baseline", ["a"], ['"', "Haus"])


class TestCharacterForms:
    """As in En-Zh: the tokeniser reads both commas alike, yet the plain one is BAD and the full-width one OK."""

    @pytest.fixture
    def commas(self, data, tmp_path):
        for split in ("train", "dev"):
            lines = lines_of(data / f"{split}.mt")
            mt, pe = (
                [line.replace(" ", f" {mark(at)} ", 1) for at, line in enumerate(lines)]
                for mark in (lambda at: ",，"[at % 2], lambda _: "，")
            )
            write_split(
                tmp_path / split,
                src=lines_of(data / f"{split}.src"),
                mt=mt,
                pe=pe,
                ppe=[line.replace("，", ",") for line in pe],
            )
        return tmp_path

    @pytest.mark.parametrize("told", [True, False])
    def test_the_en_zh_preset_tells_them_apart(self, told, commas, predictor_path, caplog):
        settings = [
            f"predictor={predictor_path('marian')}",
            "pair=en-de",
            "train.learning_rate=0.01",
            "train.batch_size=16",
        ]
        drawn = {"adapters.neck": "thin", "train.seed": 0} | {
            f"loss.{task}": 1 for task in ("words", "gaps", "source", "hter")
        }
        run = train(
            "en-zh",
            [*settings, "aligner=null", *["evidence.character_forms=false"] * (not told)],
            commas,
            commas / "run",
            [drawn],
        )
        assert ("evidence.character_forms=true tells them apart" in caplog.text) != told
        assert command("select", run.folder).code == 0
        row = rows_of(commas / "dev")[0]
        plain, wide = qe_ray.load(str(run.ensemble)).predict([row, row | {"mt": row["mt"].replace(",", "，")}])
        if told:
            assert (plain.mt_tags[1], wide.mt_tags[1]) == ("BAD", "OK")
        else:
            assert plain.mt_probs == pytest.approx(wide.mt_probs)

    def test_hints_from_a_translator_that_folds_them_favour_neither(self):
        settings = settings_of(evidence__edit_hints=True, evidence__character_forms=True)
        segments = (
            parse_segment({"src": "a", "mt": f"是 {mark} 的", "ppe": "是 , 的"}, 1, None, False) for mark in ",，"
        )
        plain, wide = (evidence_of(settings).compute(segment, "pseudo") for segment in segments)
        assert np.array_equal(plain["mt_edit_hints"], wide["mt_edit_hints"])
        assert (plain["mt_character_forms"].sum(), wide["mt_character_forms"][1]) == (0, 1)


def test_empty_sources_are_counted(tmp_path):
    (tmp_path / "x.csv").write_text("source,mt\n,b\na,b\n ,c\n", "utf-8")
    assert "2 rows have an empty source" in command("stats", tmp_path / "x.csv").err
