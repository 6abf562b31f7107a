"""The submissions of WMT23's span task, WMT25 and WMT26, and their scores."""

import csv
import json
import re
import zipfile
from dataclasses import replace

import pytest
from support.common import command, edit_line, lines_of, write_split
from support.shared_tasks import ITEM, write_wmt23, write_wmt25, write_wmt26

from qe_ray import Prediction, Span
from qe_ray.data.split import ReadOptions, Split
from qe_ray.formats.carried import CarriedColumns
from qe_ray.formats.predictions import as_table, read_predictions, schema_for, write_predictions
from qe_ray.formats.submissions import formats_for
from qe_ray.formats.submissions.keyed import esa_scores
from qe_ray.storage import Location

ABOUT = {"pair": None, "tasks": ["hter", "words"], "model_bytes": 9, "parameters": 7, "members": 3}
WRONG = {"Hund": None, "Nein": "minor", "Geh": "major", "Ja": "major"}


def predict(file, suffix=".parquet", failing=None):
    """As a model would that takes the words of WRONG for errors, and gives each an HTER of a half."""
    split, rows = Split(str(file), ReadOptions()), []
    for at, segment in enumerate(split.segments()):
        spans = [Span(*word.span(), word[0], 0.9, WRONG[word[0]]) for word in re.finditer("|".join(WRONG), segment.mt)]
        row = Prediction(src=segment.src, mt=segment.mt, src_tokens=[], mt_tokens=[], lp=segment.pair)
        scored = replace(row, hter=len(spans) / 2 if segment.mt else 1.0, spans=spans, omissions=[0] * (not segment.mt))
        rows.append(replace(row, error="too long") if at == failing else scored)
    others, carried = list(split.table_rows()), CarriedColumns(split.other_columns, None)
    carried.observe(others)
    table = carried.append_to(as_table(rows, 0, schema_for(ABOUT["tasks"], "lp" not in split.other_columns)), others)
    write_predictions(Location.of(out := file.with_name(f"p{suffix}")), [table], ABOUT)
    return out


def submit(predictions, form, *options):
    outcome = command("submit", predictions, "--format", form, "--out", predictions.parent / form, *options)
    assert outcome.code == 0, outcome.err
    return predictions.parent / form


def evaluate(answers, gold, *options):
    outcome = command("evaluate", answers, "--gold", gold, "--samples=20", "--json", *options)
    assert outcome.code == 0, outcome.err
    return outcome.json


def table_in(file):
    return list(csv.DictReader(lines_of(file), delimiter="\t"))


def items_in(file, key):
    return {item["item_id"]: item[key] for item in map(json.loads, lines_of(file))}


def test_wmt23s_spans_score_alike_as_predictions_and_as_a_submission(tmp_path):
    out = submit(file := predict(gold := write_wmt23(tmp_path)), "wmt23", "--method=M")
    assert lines_of(out / "spans" / "predictions.txt")[-2:] == [
        'en-de\tM\t2\t"Gut.\t-1\t-1\tno-error',
        "en-de\tM\t3\tEin Hund.\t4\t8\tmajor",
    ]
    with zipfile.ZipFile(out / "spans.zip") as archive:
        assert archive.namelist() == ["predictions.txt", "metadata.txt"]
    for answers in (file, out, out / "spans" / "predictions.txt"):
        found = evaluate(answers, gold)
        # Geh earns a half for its 3 characters and Hund all 4, of 7 predicted and 10 in the gold.
        assert [found["span_precision"], found["span_recall"]] == pytest.approx([5.5 / 7, 5.5 / 10])
        assert found["intervals"]["span_f1"][0] < found["span_f1"] < found["intervals"]["span_f1"][1]
    assert evaluate(file, gold, "--span-score=wmt26")["span_precision"] == pytest.approx(1.25 / 2)
    assert command("compare", file, out, "--gold", gold, "--samples=9", "--json").json["span_f1"]["difference"] == 0
    edit_line(out / "spans" / "predictions.txt", 7, "en-de\tM\t3\tEin Haus.\t4\t8\tmajor")
    command("evaluate", out, "--gold", gold).refused("another MT", "line 5")


def test_wmt23s_offsets_count_in_the_stripped_mt_on_one_line(tmp_path):
    gold = write_wmt26(tmp_path, errors=[{}, {"A": [{"start": 6, "end": 10, "severity": "minor"}]}])
    out = submit(predict(gold), "wmt23")
    assert [line.split("\t")[3:6] for line in lines_of(out / "spans" / "predictions.txt")[-2:]] == [
        ["Gut. Nein.", "5", "9"],
        ["", "-1", "-1"],
    ]
    assert evaluate(out, gold)["span_f1"] == 1


@pytest.mark.parametrize("form", ["wmt22", "wmt23"])
@pytest.mark.parametrize(
    ("label", "values"), [("hter", [0, 0.5, 0.5, 1]), ("da", [2, 1, 1, 0]), ("mqm", [0, -1, -1, -9])]
)
def test_hter_submitted_from_2022_on_agrees_with_gold_of_either_direction(form, label, values, tmp_path):
    write_split(tmp_path / "gold", src="abcd", mt="abcd", **{label: values})
    found = evaluate(submit(predict(write_wmt26(tmp_path)), form), tmp_path / "gold")
    assert found["spearman" if label == "hter" else f"spearman_{label}"] == pytest.approx(1)
    assert found.get("mae", 0) == 0


@pytest.mark.parametrize(("task", "suffix"), [(1, ".parquet"), (2, ".csv"), (2, ".jsonl")])
def test_wmt25s_files(task, suffix, tmp_path):
    given = write_wmt25(tmp_path, task)
    out = submit(predict(given, suffix), "wmt25")
    assert lines_of(out / "task1" / "segments.tsv")[:2] == [
        "doc_id\tsegment_id\tsource_lang\ttarget_lang\tset_id\tsystem_id\tdomain_name\tmethod\toverall",
        "d\t0\ten\tde_DE\tofficial\tA\tnews\tESA\t50.0000",
    ]
    assert lines_of(out / "task1" / "systems.tsv")[1:] == [
        f"all\tall\ten\tde_DE\tofficial\t{system}\tall\tESA\t50.0000" for system in "AB"
    ]
    texts = [row["hypothesis_segment"] for row in Split(str(given), ReadOptions()).table_rows()]
    spans = zip(texts, table_in(out / "task2" / "predictions.tsv"), strict=True)
    assert [(text[int(row["start_indices"]) : int(row["end_indices"])], row["error_types"]) for text, row in spans] == [
        ("Nein", "minor"),
        ("Ja", "major"),
        ("Hund", "major"),
    ]


def test_a_wmt25_submission_is_paired_by_its_keys_and_scored_on_the_escaped_text(tmp_path):
    spans = {"start_indices": [1, 9, -1], "end_indices": [11, 11, -1], "error_types": ["minor", "major", "no-error"]}
    gold = write_wmt25(tmp_path, 2, overall=[10, 20, 30], **spans)
    out = submit(file := predict(gold), "wmt25")
    header, *rows = lines_of(submitted := out / "task2" / "predictions.tsv")
    submitted.write_text("\n".join([header, *reversed(rows)]), "utf-8")
    for answers in (file, out):
        found = evaluate(answers, gold)
        assert [found["span_precision"], found["span_recall"]] == pytest.approx([6 / 10, 6 / 12])
    assert found["pairwise_accuracy_da"] == 0.5
    submitted.write_text("\n".join([header, *rows[1:]]), "utf-8")
    command("evaluate", out, "--gold", gold).refused("lacks 1 of the gold's rows")
    command("evaluate", out, "--gold", write_wmt23(tmp_path)).refused("the gold needs those columns")


@pytest.mark.parametrize("suffix", [".parquet", ".csv"])
def test_wmt26s_files(suffix, tmp_path):
    out, (first, second) = submit(predict(write_wmt26(tmp_path), suffix), "wmt26"), map(ITEM.format, range(2))
    assert items_in(out / "task1" / "predictions.jsonl", "task1_pred")[second] == {
        "A": {"errors": [{"start": 6, "end": 10, "severity": "minor"}], "omission": None, "instruction_fault": None},
        "-B": {"errors": [], "omission": "major", "instruction_fault": None},
    }
    scores = {first: {"A": 100, "-B": 50}, second: {"A": 50, "-B": 0}}
    assert items_in(out / "task2" / "predictions.jsonl", "task2_pred") == scores
    assert '"task3_pred": {"A": true, "-B": false}' in lines_of(out / "task3" / "prediction.jsonl")[0]
    with zipfile.ZipFile(out / "task3.zip") as archive:
        assert archive.namelist() == ["prediction.jsonl", "model_card.json"]


def test_a_wmt26_submission_gets_that_years_scores(tmp_path):
    errors = [{"A": [], "-B": [{"start": 0, "end": 8, "severity": "major"}]}, {"A": [], "-B": []}]
    gold = write_wmt26(tmp_path, errors=errors, da=[{"A": 90, "-B": 20}, {"A": 50, "-B": 60}])
    out = submit(file := predict(gold), "wmt26")
    for answers, pairwise in ((file, "pairwise_accuracy_risk"), (out, "pairwise_accuracy_da")):
        found = evaluate(answers, gold)
        assert (found["span_score"], found["span_precision"], found["span_recall"]) == ("wmt26", 0.8, 0.5)
        assert found[pairwise] == 0.5
    assert evaluate(out / "task3" / "prediction.jsonl", gold)["mcc_error_free"] == 1
    edit_line(out / "task3" / "prediction.jsonl", 2, json.dumps({"item_id": ITEM.format(1), "task3_pred": {"A": 1}}))
    command("evaluate", out, "--gold", gold).refused("line 2", "neither true nor false")


def test_a_row_that_was_too_long_is_submitted_as_the_worst(tmp_path):
    out = submit(predict(write_wmt26(tmp_path), failing=0), "wmt26")
    assert items_in(out / "task2" / "predictions.jsonl", "task2_pred")[ITEM.format(0)] == {"A": 0, "-B": 50}


def test_the_model_card_keeps_the_users_answers_and_gives_no_consent(tmp_path):
    answers = {"Participant name": "Ana", "Submission name": "", "Email": "", "Consent": "1"}
    form = [{"question": question, "required": True, "answer": answer} for question, answer in answers.items()]
    (card := tmp_path / "form.json").write_text(json.dumps(form), "utf-8-sig")
    file = predict(write_wmt26(tmp_path))
    outcome = command("submit", file, "--format=wmt26", "--out", tmp_path, "--method=M", "--model-card", card)
    assert "have no answer: Email" in outcome.err
    written = json.loads((tmp_path / "task3" / "model_card.json").read_text("utf-8"))
    assert [entry["answer"] for entry in written] == ["Ana", "M", "", "1"]


@pytest.mark.parametrize(
    ("task", "values", "expected"),
    [
        ("hter", [0, 0.25], [100, 75]),
        ("mqm", [-8, -2, 0], [0, 75, 100]),
        ("da", [40, 103], [40, 100]),
        ("da", [1], [50]),
    ],
)
def test_esa_scores(task, values, expected):
    assert esa_scores(task, values) == expected


def test_a_year_needs_its_own_inputs_keys(tmp_path):
    file = predict(write_wmt26(tmp_path))
    assert formats_for(read_predictions(Location.of(file))) == ["wmt20", "wmt21", "wmt22", "wmt23", "wmt26"]
    command("submit", file, "--format=wmt25", "--out", tmp_path).refused("needs the columns doc_id")
