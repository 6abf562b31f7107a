"""Predictions files, submissions, evaluate, compare and the report."""

import csv
import re
import zipfile
from dataclasses import replace

import pytest
from rich.console import Console
from support.common import command, edit_line, lines_of, write_split
from support.runs import train

from qe_ray import Prediction, Span
from qe_ray.cli.printing import print_marked
from qe_ray.formats.carried import CarriedColumns
from qe_ray.formats.predictions import as_table, read_predictions, schema_for, write_predictions
from qe_ray.storage import Location

ABOUT = {"format_version": 2, "pair": "en-de", "model_bytes": 900, "parameters": 70, "members": 3}
SCHEMA = schema_for()
ROWS = [
    Prediction(
        src="=a", mt="x y", src_tokens=["=a"], mt_tokens=["x", "y"], hter=0.5, hter_std=0.1,
        src_tags=["BAD"], mt_tags=["OK", "BAD"], gap_tags=["BAD", "OK", "OK"],
        spans=[Span(2, 3, "y", 0.9)], omissions=[0],
    ),
    Prediction(
        src="'+b", mt="", src_tokens=["'+b"], mt_tokens=[], hter=1.0, hter_std=0.0,
        src_tags=["OK"], mt_tags=[], gap_tags=["BAD"], spans=[], omissions=[0],
    ),
]  # fmt: skip
SCORES = ["en-de\tM\t0\t0.500000", "en-de\tM\t1\t1.000000"]


def written(file, rows=ROWS):
    write_predictions(Location.of(file), [as_table(rows[:1], 0, SCHEMA), as_table(rows[1:], 1, SCHEMA)], ABOUT)
    return file


def words(kind, *rows):
    return ["\t".join(["en-de", "M", kind, *row.split()]) for row in rows]


@pytest.mark.parametrize("suffix", [".parquet", ".jsonl", ".csv"])
def test_predictions_read_back_as_written(suffix, tmp_path):
    found = read_predictions(Location.of(written(tmp_path / f"p{suffix}")))
    assert (found.rows, found.about) == (ROWS, ABOUT)


def test_a_retyped_header_loses_no_column(tmp_path):
    file = written(tmp_path / "p.csv")
    edit_line(file, 1, lines_of(file)[0].replace("_", " ").title())
    assert read_predictions(Location.of(file)).rows == ROWS


@pytest.mark.parametrize("column", ["hter", "src_tags"])
def test_one_emptied_cell_does_not_drop_its_whole_task(column, tmp_path):
    file = written(tmp_path / "p.csv", [replace(ROWS[0], **{column: None}), ROWS[1]])
    command("submit", file, "--format", "wmt20", "--out", tmp_path / "out").refused(f"line 2: {column} is empty")


@pytest.mark.parametrize("suffix", [".jsonl", ".csv"])
def test_predictions_cut_at_the_end_of_a_line_are_refused(suffix, tmp_path):
    file = written(tmp_path / f"p{suffix}")
    file.write_bytes(b"".join(file.read_bytes().splitlines(True)[:-1]))
    command("submit", file, "--format", "wmt20", "--out", tmp_path / "out").refused("has 1 rows, but 2 were written")


def test_a_carried_number_stays_a_number_and_an_empty_object_is_kept(tmp_path):
    carried, others = CarriedColumns(["score", "extra"], None), [{"score": "-0.53", "extra": {}}] * 2
    carried.observe(others)
    for name in ("p.parquet", "p.csv"):
        write_predictions(Location.of(tmp_path / name), [carried.append_to(as_table(ROWS, 0, SCHEMA), others)], ABOUT)
    assert list(csv.reader(lines_of(tmp_path / "p.csv")))[1][-2:] == ["-0.53", "{}"]


def test_the_golds_encoding_is_not_applied_to_our_predictions(trained, own_data, tmp_path):
    rows, arguments = (
        read_predictions(Location.of(trained / "predictions" / "dev.parquet")).rows,
        ["--samples=2", "--json"],
    )
    expected = command("evaluate", written(tmp_path / "p.csv", rows), "--gold", own_data / "dev", *arguments).json
    for file in own_data.glob("dev.*"):
        file.write_text(file.read_text("utf-8"), "utf-16")
    assert command("label", own_data / "dev", "--out", own_data / "dev", "--encoding=utf-16").code == 0
    assert (
        command("evaluate", tmp_path / "p.csv", "--gold", own_data / "dev", "--encoding=utf-16", *arguments).json
        == expected
    )


def test_carried_columns_keep_their_text_and_no_cell_is_a_formula(tmp_path):
    others = [{"id": "007", "@note": "=1+1"}, {"id": "8", "@note": " -2"}]
    carried = CarriedColumns(["id", "@note"], None)
    carried.observe(others)
    write_predictions(Location.of(tmp_path / "p.csv"), [carried.append_to(as_table(ROWS, 0, SCHEMA), others)], ABOUT)
    cells = list(csv.reader(lines_of(tmp_path / "p.csv")))
    assert [row[-2:] for row in cells] == [["input_id", "'@note"], ["007", "'=1+1"], ["8", "' -2"]]
    assert not any(re.match(r"\s*[=+\-@]", cell) for row in cells for cell in row)


@pytest.mark.parametrize("suffix", [".parquet", ".jsonl", ".csv"])
def test_a_failure_midway_leaves_the_earlier_predictions(suffix, tmp_path):
    def failing():
        yield as_table(ROWS[1:], 0, SCHEMA)
        raise OSError("No space left on device")

    file = Location.of(written(tmp_path / f"p{suffix}"))
    with pytest.raises(OSError, match="No space"):
        write_predictions(file, failing(), {})
    assert read_predictions(file).rows == ROWS and not list(tmp_path.glob(".*"))


SUBMISSIONS = {
    "wmt20": {
        "sentence/predictions.txt": SCORES,
        "word/predictions_mt.txt": ["BAD OK OK BAD OK", "BAD"],
        "word/predictions_src.txt": ["BAD", "OK"],
    },
    "wmt21": {
        "sentence/predictions.txt": ["900", "70", *SCORES],
        "word/predictions_mt.txt": ["900", "70", *words("mt", "0 0 x OK", "0 1 y BAD")],
        "word/predictions_gaps.txt": [
            "900",
            "70",
            *words("gap", "0 0 gap BAD", "0 1 gap OK", "0 2 gap OK", "1 0 gap BAD"),
        ],
        "word/predictions_src.txt": ["900", "70", *words("source", "0 0 =a BAD", "1 0 '+b OK")],
    },
    "wmt22": {
        "sentence/predictions.txt": ["900", "70", "3", "en-de\tM\t0\t-0.500000", "en-de\tM\t1\t-1.000000"],
        "word/predictions.txt": [
            "900",
            "70",
            "3",
            *words("MT", "0 0 x BAD", "0 1 y BAD", "0 2 <EOS> OK", "1 0 <EOS> BAD"),
        ],
    },
}


@pytest.mark.parametrize("form", SUBMISSIONS)
def test_submission_formats(form, tmp_path):
    out = tmp_path / "out"
    assert command("submit", written(tmp_path / "p.jsonl"), "--format", form, "--out", out, "--method", "M").code == 0
    assert {str(file.relative_to(out)): lines_of(file) for file in out.glob("*/*")} == SUBMISSIONS[form]
    for folder in ("sentence", "word"):
        with zipfile.ZipFile(out / f"{folder}.zip") as archive:
            zipped = {name: archive.read(name) for name in archive.namelist()}
        assert zipped == {file.name: file.read_bytes() for file in (out / folder).iterdir()}


def test_a_row_without_scores_cannot_be_submitted(tmp_path):
    file = written(tmp_path / "p.parquet", [ROWS[0], replace(ROWS[1], error="too long")])
    command("submit", file, "--format", "wmt20", "--out", tmp_path).refused("id 1", "too long")


@pytest.mark.parametrize("form", SUBMISSIONS)
def test_a_submission_scores_like_its_predictions(form, trained, data, tmp_path):
    file, gold = trained / "predictions" / "dev.parquet", ["--gold", data / "dev", "--samples", 20, "--json"]
    assert command("submit", file, "--format", form, "--out", tmp_path).code == 0
    direct, submitted = command("evaluate", file, *gold).json, command("evaluate", tmp_path, *gold).json
    names = ["pearson", "mae"] + (["mcc_target", "mcc_gaps", "mcc_source"] if form != "wmt22" else [])
    assert [submitted[name] for name in names] == pytest.approx([direct[name] for name in names], abs=1e-4)
    assert "mcc_words" in submitted and direct["intervals"]["mae"][0] < direct["mae"] < direct["intervals"]["mae"][1]


def test_evaluate_refuses_predictions_of_another_split(trained, own_data):
    arguments = ["evaluate", trained / "predictions" / "dev.parquet", "--gold"]
    command(*arguments, own_data / "test").refused("32 rows", "16 sentences")
    edit_line(own_data / "dev.mt", 2, "Der Zug fährt jeden Samstag ab .")
    command(*arguments, own_data / "dev").refused("id 1")


def test_evaluate_refuses_a_submission_for_another_pair(trained, data, tmp_path):
    assert command("submit", trained / "predictions" / "dev.parquet", "--format=wmt21", "--out", tmp_path).code == 0
    command("evaluate", tmp_path, "--gold", data / "dev", "--pair=en-zh").refused("is for en-de", "en-zh")


def test_compare(trained, data, tmp_path):
    file, gold = trained / "predictions" / "dev.parquet", ["--gold", data / "dev", "--samples", 100]
    assert not any(result["significant"] for result in command("compare", file, file, *gold, "--json").json.values())
    write_split(tmp_path / "predictions_mt", txt=lines_of(data / "dev.tags"))
    write_split(
        tmp_path / "predictions", txt=[f"en-de\tM\t{n}\t{h}" for n, h in enumerate(lines_of(data / "dev.hter"))]
    )
    found = command("compare", file, tmp_path, *gold, "--json").json
    assert found["mcc_target"]["b"] == 1 and found["mcc_target"]["significant"] and found["williams"]["significant"]
    assert "Williams" in command("compare", file, tmp_path, *gold).out


def test_the_report_stands_alone_and_escapes_text(space, own_data, draws, tmp_path):
    tags = lines_of(own_data / "dev.mt")
    write_split(own_data / "dev", mt=["<script>x</script> " + line.partition(" ")[2] for line in tags])
    train(space, [], own_data, tmp_path / "run", draws[:2])
    assert "flatter" in command("select", tmp_path / "run").out
    assert command("report", tmp_path / "run").code == 0
    page = (tmp_path / "run" / "report.html").read_text("utf-8")
    assert "&lt;script&gt;" in page and "<script" not in page
    assert set(re.findall(r'(?:src|href)="(.{5})', page)) == {"data:"}
    for title in ("Trials over time", "adapters.neck", "loss.gaps", "ensemble size", "true HTER", "Calibration"):
        assert title in page


def test_show_marks_errors_and_passes_no_markup_or_escape_on(capsys):
    print_marked(Console(no_color=True), replace(ROWS[0], src="[bold]\x1b[2J"))
    assert capsys.readouterr().out == "      [bold] [2J\n0.50  ^x [y]\n"


def test_status_lists_the_trials(trained):
    found = command("status", trained, "--json").json
    assert [(trial["id"], trial["state"]) for trial in found["trials"]] == [(n, "finished") for n in range(4)]
    assert not found["live"] and "complete" in command("status", trained).out
