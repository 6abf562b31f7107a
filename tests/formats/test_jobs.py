"""The files of the translation trade: read, scored, and written for reviewers."""

import csv
import io
import json
import re
import xml.etree.ElementTree as ET
import zipfile
from pathlib import Path

import openpyxl
import pytest
from babel.messages.pofile import read_po
from support.common import SHARED, command, lines_of, needs_shared
from support.files import left_alone, read, workbook

from qe_ray.data.split import ReadOptions, Split
from qe_ray.formats import workbooks
from qe_ray.formats.jobs import units
from qe_ray.formats.predictions import read_predictions
from qe_ray.storage import Location

JOBS = Path(__file__).parents[1] / "fixtures" / "jobs"
DOSE = ("en-de", "Use 0.5 ml.", "Verwenden Sie 5 ml.")
CONTENTS = {
    "job.sdlxliff": (
        [
            ("en-de", 'Press <g id="1">Start</g>.', 'Drücken Sie <g id="1">Start</g>.'),
            DOSE,
            ("en-de", 'Open<ph id="2"/>it', 'Öffnen<ph id="2"/>Sie es'),
        ],
        {"locked": 1, "not to be translated": 1, "without a target": 1},
    ),
    "job.xlf": (
        [("en-de", 'Press <pc id="1">Start</pc>.', 'Drücken Sie <pc id="1">Start</pc>.'), DOSE],
        {"not to be translated": 1, "without a target": 1},
    ),
    "job.tmx": (
        [
            ("en-de", 'Press <bpt id="1"/>Start<ept/>.', 'Drücken Sie <bpt id="1"/>Start<ept/>.'),
            DOSE,
            ("en-fr", "Use 0.5 ml.", "Utilisez 0,5 ml."),
        ],
        {"without a target": 1},
    ),
    "job.po": (
        [("en-de", "One file", "Eine Datei"), ("en-de", "%d files", "%d Dateien geöffnet"), DOSE],
        {"without a target": 1, "obsolete": 1},
    ),
}


def texts(file, **options):
    return [(s.pair, s.src, s.mt) for s in Split(str(file), ReadOptions(**options)).segments()]


@pytest.fixture
def score(reviewer):
    return lambda *arguments: command("score", *arguments, "--model", reviewer, "--json")


@pytest.mark.parametrize("name", CONTENTS)
def test_a_job_gives_its_segments_and_counts_the_rest(name, score):
    rows, rest = CONTENTS[name]
    assert texts(JOBS / name) == rows
    figures = score(JOBS / name).json
    assert (figures["segments"], figures["flagged"], figures["left_alone"]) == (len(rows), 1, rest)
    assert figures["skipped"] == sum(rest.values()) and set(figures["by_pair"]) == {row[0] for row in rows}


def test_pair_picks_and_turns_a_translation_memory():
    assert texts(JOBS / "job.tmx", pair="fr-de") == [("fr-de", "Utilisez 0,5 ml.", "Verwenden Sie 5 ml.")]


def without_our_notes(file):
    """By the standard library's parser, which shares nothing with lxml."""
    root, notes = ET.parse(file).getroot(), []
    for parent in reversed(list(root.iter())):
        for child in list(parent):
            ours = "qe-ray" in (*child.attrib.values(), (child.text or "")[:6])
            if ours or (child.tag.endswith("}notes") and not len(child)):
                notes += [child.text] * ours
                parent.remove(child)
    return ET.canonicalize(ET.tostring(root)), notes


def assert_only_notes_are_added(file, score, folder):
    first, second = (folder / f"{name}{file.suffix}" for name in ("first", "second"))
    segments = score(file, "--out", first).json["segments"]
    assert score(first, "--out", second).code == 0 and first.read_bytes() == second.read_bytes()
    content, notes = without_our_notes(second)
    assert content == without_our_notes(file)[0] and len(notes) == segments
    return notes


@pytest.mark.parametrize("name", ["job.sdlxliff", "job.xlf", "job.tmx"])
def test_an_xml_job_comes_back_as_it_was_with_one_note_a_segment(name, score, tmp_path):
    notes = assert_only_notes_are_added(JOBS / name, score, tmp_path)
    assert sum("number: 0.5 became 5" in note for note in notes) == 1


@needs_shared
def test_files_of_real_tools_come_back_as_they_were(score, tmp_path):
    files = [file for file in (SHARED.parent / "l10n").iterdir() if file.suffix != ".md"]
    assert len(files) >= 6
    for file in files:
        (folder := tmp_path / file.name).mkdir()
        assert_only_notes_are_added(file, lambda *given: score(*given, "--skip-invalid"), folder)


def test_a_catalogue_comes_back_with_comments(score, tmp_path):
    out = tmp_path / "job.po"
    assert score(JOBS / "job.po", "--out", out).code == 0
    assert score(out, "--out", out).code == 0
    before, after = (read_po(io.BytesIO(file.read_bytes())) for file in (JOBS / "job.po", out))
    kept = [[(m.id, m.string, m.context, m.flags, m.locations) for m in own if m.id] for own in (before, after)]
    assert kept[0] == kept[1] and list(after.obsolete) == ["Old"]
    assert [comment[:11] for comment in after["One file"].user_comments] == [
        "Keep it sho",
        "qe-ray: [0]",
        "qe-ray: [1]",
    ]


def test_entities_and_oversized_files_are_refused(score, tmp_path, monkeypatch):
    (secret := tmp_path / "secret").write_text("hidden")
    text = (JOBS / "job.tmx").read_text("utf-8").replace("Close", "&e;")
    (file := tmp_path / "job.tmx").write_text(text.replace('SYSTEM "tmx14.dtd"', f'[<!ENTITY e SYSTEM "{secret}">]'))
    score(file).refused("entities")
    monkeypatch.setattr(workbooks, "MAX_UNPACKED_BYTES", 1000)
    score(workbook(tmp_path / "job.xlsx", job=[["en", "de"], ["a", "b"]])).refused("unpacks to more")
    monkeypatch.setattr(units, "MAX_BYTES", 100)
    score(JOBS / "job.xlf").refused("past the limit")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("job.docx", "x", ".docx is an unknown format. qe-ray reads .tsv"),
        ("job.xlsx", "x", "not an XLSX workbook"),
        ("job.xlf", "<xliff>\n<file></xliff>", "line 2: not well-formed"),
        ("job.xlf", "<html/>", "root element is <html>"),
        ("job.po", 'msgid "a"\nmsgstr "b"\n', "names no target language"),
        ("job.po", 'msgid "a"\nnonsense\n', "line 2"),
        ("job.csv", "source,de,fr\na,b,c\n", "pass it as --pair en"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(name, content, cause, score, tmp_path):
    (tmp_path / name).write_text(content)
    score(tmp_path / name).refused(name, cause)


def test_spreadsheets_give_several_pairs_in_one_pass(score, tmp_path):
    wanted = [("en-de", "Größe 5", "Eins\nzwei"), ("en-fr", "Größe 5", "Un"), ("en-de", "12", '"12"')]
    wide = [["ID", "English", "de-DE", "fr"], [1, "Größe 5", "Eins\nzwei", "Un"], [2, 12, '"12"', None]]
    assert texts(workbook(tmp_path / "wide.xlsx", job=[["Job 7"], *wide], notes=[["Due on Friday"]])) == wanted
    with (file := tmp_path / "wide.txt").open("w", encoding="utf-16", newline="") as stream:
        csv.writer(stream, "excel-tab").writerows(wide)
    assert texts(file) == wanted
    long = [["source", "target", "target_lang"], *([src, mt, pair[3:]] for pair, src, mt in wanted)]
    assert (
        texts(book := workbook(tmp_path / "long.xlsx", a=long[:2], b=long[:1] + long[2:]), source_language="en")
        == wanted
    )
    assert list(score(book, "--pair", "en").json["by_file"]) == ["long.xlsx: a", "long.xlsx: b"]


def test_every_language_column_is_read(tmp_path):
    columns = {
        "Target (de)": "de",
        "Chinese (Simplified)": "zh-Hans",
        "Traditional Chinese": "zh-Hant",
        "Brazilian Portuguese": "pt-BR",
        "Portuguese - Portugal": "pt-PT",
        "Filipino": "fil",
        **{code: code for code in ("no", "mt", "id", "da", "ms", "es-419")},
    }
    header, cells = ["No", "English", *columns, "German comment"], [1, "a b", *["c d"] * len(columns), "x"]
    rows = read(workbook(tmp_path / "wide.xlsx", job=[header, cells]))
    assert {row["language"]: segment.context.target_tag for segment, row in rows} == columns


def test_cells_are_read_as_they_are_shown_and_hidden_sheets_are_named(tmp_path):
    shown = [(0.5, "0%", "50%"), (0.125, "0.0 %", "12.5 %"), (-0.125, "0%", "-13%"), (42, "00000", "00042")]
    shown += [(5, '0.00\\ "kg"', "5.00 kg"), (9.5, "[$€-407]#,##0.00", "€9.50"), (1234.5, "#,##0.00", "1234.5")]
    rows = [["src", "mt", "hter"], *([value, "x", 0.254] for value, _, _ in shown)]
    book = openpyxl.load_workbook(file := workbook(tmp_path / "a.xlsx", job=rows, old=rows[:3]))
    for cells, (_, number_format, _) in zip(list(book["job"])[1:], shown, strict=True):
        cells[0].number_format, cells[2].number_format = number_format, "0%"
    book["old"].sheet_state = "hidden"
    book.save(file)
    assert [(s.src, s.labels["hter"]) for s, _ in read(file, "en-de")] == [(text, 0.254) for _, _, text in shown]
    assert left_alone(file) == {"on the hidden sheet old": 2}


def test_post_edits_come_from_a_later_version(tmp_path):
    edited = (JOBS / "job.xlf").read_text("utf-8").replace(">5 ml", ">0,5 ml")
    (later := tmp_path / "later.xlf").write_text(edited, "utf-8")
    assert command("label", JOBS / "job.xlf", "--post-edited", later, "--out", tmp_path / "labels").code == 0
    assert lines_of(tmp_path / "labels.hter") == ["0.000000", "0.200000"]
    assert command("stats", tmp_path / "labels").code == 0
    (other := tmp_path / "other.csv").write_text("src,mt\na,b\n")
    command("label", JOBS / "job.xlf", "--post-edited", other, "--out", tmp_path / "x").refused("no version of")


@pytest.fixture
def hostile(tmp_path):
    rows = [["Quelle", "id", "Ziel", "risk"], ["=1+1 größer", "7", "=HYPERLINK(2)", "@x"]]
    rows.append(["Use 0.5 ml.", "8", "<script>Nimm</script> 5 ml.", ""])
    with (file := tmp_path / "in.csv").open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows(rows)
    return file, "--pair", "en-de", "--columns", "src=Quelle,mt=Ziel", "--skip-below", "0.5", "--out"


def test_the_review_sheet_keeps_text_as_text_and_colours_errors(hostile, score, tmp_path):
    out = tmp_path / "review.xlsx"
    assert score(*hostile, out).code == 0
    book = openpyxl.load_workbook(out, rich_text=True)
    header, first, second = book["Review"].iter_rows()
    assert [cell.value for cell in header][:7] == ["id", "Quelle", "Ziel", "input_risk", "risk", "decision", "flags"]
    assert [str(cell.value) for cell in first[:4]] == ["7", "=1+1 größer", "=HYPERLINK(2)", "@x"]
    assert "<f>" not in zipfile.ZipFile(out).read("xl/worksheets/sheet1.xml").decode()
    red = [run.text for run in second[2].value if not isinstance(run, str) and run.font.b]
    assert any("5" in text for text in red) and "0.5 became 5" in second[6].value
    assert book["Review"].auto_filter.ref and book["Summary"]["B2"].value == 2


def test_the_page_and_the_csv_keep_text_as_text(hostile, score, tmp_path):
    page = tmp_path / "review.html"
    assert score(*hostile, page).code == 0
    assert page.read_text("utf-8").count("<script") == 1 and not re.search(r"(src|href)=", page.read_text("utf-8"))
    table = tmp_path / "review.csv"
    assert score(*hostile, table).code == 0
    assert table.read_bytes().startswith(b"\xef\xbb\xbf")
    first, second = csv.DictReader(io.StringIO(table.read_text("utf-8-sig")))
    assert (first["Quelle"], second["decision"]) == ("'=1+1 größer", "review")


@pytest.mark.parametrize("ending", [".jsonl", ".parquet"])
def test_scores_read_back_as_predictions(ending, score, tmp_path):
    figures = score(JOBS / "job.tmx", "--out", out := tmp_path / f"scores{ending}", "--skip-below", "0.9").json
    rows = read_predictions(Location.of(out)).rows
    assert [(row.lp, row.src, row.mt) for row in rows] == CONTENTS["job.tmx"][0]
    assert [flag.kind for row in rows for flag in row.flags] == ["number"] and rows[1].risk >= 0.9
    assert figures["below_cut"] == sum(row.risk < 0.9 for row in rows)
    assert ending == ".parquet" or json.loads(lines_of(out)[0])["input_id"] == "a"
    score(JOBS / "job.tmx", "--out", tmp_path / "other.po").refused("must end in")
