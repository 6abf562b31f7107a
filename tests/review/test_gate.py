"""The client's rules in `score` and Python: glossary, consistency, lengths, and the gate for a build."""

import csv
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.common import command, lines_of, write_table

import qe_ray

GOOD = '<trans-unit id="a"><source>Open the cover.</source><target>Öffnen Sie die Abdeckung.</target></trans-unit>'
UNITS = [
    GOOD,
    '<trans-unit id="b"><source>Delete %s?</source><target>Löschen?</target></trans-unit>',
    '<trans-unit id="c"><source>Open the cover.</source><target>Öffnen Sie den Deckel.</target></trans-unit>',
    '<trans-unit id="d" maxwidth="6" size-unit="char"><source>Save</source><target>Speichern</target>'
    "<note>On a &lt;small&gt; button</note></trans-unit>",
]


def write_job(file, units=UNITS):
    head = '<xliff version="1.2"><file source-language="en" target-language="de" original="x"><body>'
    Path(file).write_text("\n".join([head, *units, "</body></file></xliff>"]), "utf-8")
    return file


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_job("job.xlf")
    Path("terms.csv").write_text("en,de\ncover,Abdeckung\n", "utf-8")


def checked(*more):
    return command("score", "job.xlf", "--checks-only", *more)


def rows_in(file):
    return list(map(json.loads, lines_of(file)))


@pytest.mark.parametrize("with_model", [False, True])
def test_the_gate_names_each_failure_after_writing_the_output(with_model, request):
    model = ["--model", request.getfixturevalue("reviewer")] if with_model else ["--checks-only"]
    ran = command("score", "job.xlf", *model, "--glossary=terms.csv", "--fail-on=placeholder, Term", "--out=o.jsonl")
    failures = [line.split(": ")[:2] for line in ran.out.splitlines() if re.match(r"job.xlf:\d", line)]
    assert ran.code == 3 and failures == [["job.xlf:3", "placeholder"], ["job.xlf:4", "term"]]
    rows = rows_in("o.jsonl")
    kinds = [[flag["kind"] for flag in row["flags"]] for row in rows]
    assert kinds == [["inconsistent"], ["placeholder"], ["term", "inconsistent"], ["too_long"]]
    assert [(row["risk"] or 0) >= 0.9 for row in rows] == [False, True, True, True]


def test_the_gate_passes_what_it_was_not_asked_about_and_keeps_json_clean():
    assert checked("--fail-on", "tag,url", "--json").json["failures"] == []
    ran = checked("--fail-on", "all", "--json")
    assert ran.code == 3 and "job.xlf:5: too_long: " in ran.err
    assert [failure["line"] for failure in json.loads(ran.out)["failures"]] == [2, 3, 4, 5]


def test_fail_above_counts_the_models_risk(reviewer):
    write_job("job.xlf", [GOOD])
    ran = command("score", "job.xlf", "--model", reviewer, "--fail-above", 0)
    assert ran.code == 3 and "job.xlf:2: risk: " in ran.out
    assert command("score", "job.xlf", "--model", reviewer, "--fail-above", 1).code == 0


def test_a_gate_that_could_not_fail_is_refused():
    checked("--fail-on", "tags").refused("--fail-on tags", "placeholder")
    checked("--fail-on", ",").refused("--fail-on")
    checked("--fail-above", 50).refused("--fail-above")
    checked("--skip-below", 0.2).refused("needs a model")
    Path("french.csv").write_text("en,fr\ncover,couvercle\n", "utf-8")
    checked("--fail-on", "term", "--glossary", "french.csv").refused("no terms")


def test_checks_only_imports_no_torch_for_any_output():
    outs = [f"o.{ending}" for ending in ("xlsx", "html", "csv", "jsonl", "parquet", "xlf")]
    script = (
        "import sys; from qe_ray.cli import app\n"
        f"for out in {outs} * 2:\n"
        "    app(['score', 'job.xlf', '--checks-only', '--glossary=terms.csv', '--out', out], standalone_mode=False)\n"
        "assert not {'torch', 'transformers', 'ray'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)
    sheet = list(csv.DictReader(Path("o.csv").read_text("utf-8-sig").splitlines()))
    assert [row["risk"] for row in sheet] == ["", "0.9", "0.9", "0.9"] and sheet[3]["note"] == "On a <small> button"
    assert "On a &lt;small&gt; button" in Path("o.html").read_text("utf-8")
    assert "Abdeckung" in lines_of("o.xlf")[3] and "risk 0.00" not in Path("o.xlf").read_text("utf-8")


def test_no_output_replaces_an_input_or_other_translations():
    Path("link.csv").symlink_to("terms.csv")
    checked("--glossary", "terms.csv", "--out", "link.csv").refused("the input")
    checked("--out", write_job("final.xlf", [GOOD.replace("die", "diese")])).refused("other translations")
    assert checked("--out", "job.xlf").code == 0
    once = Path("job.xlf").read_bytes()
    assert checked("--out", "job.xlf").code == 0 and Path("job.xlf").read_bytes() == once


def test_each_row_of_a_mixed_folder_names_its_file_and_keeps_its_columns():
    row = {"src": "Open", "mt": "Öffnen", "lp": "en-de", "file": "menu.c", "mqm": -5}
    for name in "ab":
        Path("all", name).mkdir(parents=True)
        write_table(Path("all", name, "x.jsonl"), [row])
    write_job("all/job.xlf", [GOOD])
    assert [command("score", "all", "--checks-only", "--out", out).code for out in ("o.csv", "o.jsonl")] == [0, 0]
    for rows in (rows_in("o.jsonl"), list(csv.DictReader(Path("o.csv").read_text("utf-8-sig").splitlines()))):
        assert [row["file"] for row in rows] == ["a/x.jsonl", "b/x.jsonl", "job.xlf"]
        assert (rows[0]["input_file"], str(rows[0]["mqm"])) == ("menu.c", "-5")


def test_python_takes_a_glossary_a_script_a_length_and_a_note(reviewer):
    def kinds(rows, **options):
        return [[flag.kind for flag in row.flags] for row in qe_ray.load(reviewer).predict(rows, raw=True, **options)]

    rows = [{"src": "Open the cover.", "mt": f"Öffnen Sie {words}."} for words in ("die Abdeckung", "den Deckel")]
    assert kinds(rows, pair="en-de", glossary=Path("terms.csv")) == [["inconsistent"], ["term", "inconsistent"]]
    assert kinds([rows[0] | {"note": "a lid"}, rows[1] | {"max_length": 9}], pair="en-de", checks=True) == [
        [],
        ["too_long"],
    ]
    simplified = [{"src": "Please open this document.", "mt": "请打开这个文件并阅读说明书。"}]
    assert "script" in kinds(simplified, pair="en-zh-Hant", checks=True)[0]


TEXT = st.sampled_from(["", " ", "Open", "Use 5 ml", "x" * 10_001])
UNIT = st.tuples(st.sampled_from(["", ' translate="no"', ' approved="yes"']), TEXT, st.none() | TEXT)


@settings(max_examples=25)
@given(st.lists(UNIT, max_size=5), st.lists(st.tuples(TEXT, TEXT), min_size=1, max_size=4))
def test_every_unit_is_scored_or_counted_under_a_reason(reviewer, tmp_path_factory, units, pairs):
    folder, out = tmp_path_factory.mktemp("job"), tmp_path_factory.mktemp("out")
    written = [
        f'<trans-unit id="{at}"{state}><source>{src}</source>'
        + ("</trans-unit>" if mt is None else f"<target>{mt}</target></trans-unit>")
        for at, (state, src, mt) in enumerate(units)
    ]
    job = write_job(folder / "test.xlf", [*written, GOOD])
    write_table(folder / "rows.jsonl", [{"src": src, "mt": mt, "lp": "en-de"} for src, mt in pairs])
    found = command("score", folder, "--model", reviewer, "--skip-invalid", "--json", "--out", out / "o.jsonl").json
    assert found["segments"] + sum(found["left_alone"].values()) == len(units) + 1 + len(pairs)
    rows = rows_in(out / "o.jsonl")
    assert len(rows) == found["segments"] and all((row["risk"] is None) == bool(row["error"]) for row in rows)
    assert command("score", job, "--model", reviewer, "--skip-invalid", "--out", out / "o.xlf").code == 0
    assert (out / "o.xlf").read_text("utf-8").count("<note") == found["by_file"]["test.xlf: x"]["segments"]
