"""Error spans as reviewers see them: in the sheet, the page, the terminal and a job file's notes."""

import io
import re
from collections import Counter
from dataclasses import replace

import openpyxl
import pytest
from rich.console import Console

from qe_ray import Prediction, Span
from qe_ray.cli.printing import print_marked
from qe_ray.data.segment import parse_segment
from qe_ray.review.outputs import write_output
from qe_ray.review.scored import Scored, ScoredJob, summary
from qe_ray.review.wording import note
from qe_ray.scoring.rows import unscored
from qe_ray.storage import Location

TEXTS = {"src": "Never open the red cover", "mt": "Öffnen Sie das blaue Deckel"}
SEGMENT = parse_segment(TEXTS, 1, "en-de", True)
PREDICTION = Prediction(
    **unscored(SEGMENT),
    risk=0.7,
    mqm=-6.0,
    flags=[],
    spans=[Span(11, 14, "das", 0.6, "minor"), Span(15, 20, "blaue", 0.9, "major")],
    source_spans=[Span(0, 5, "Never", 0.8)],
    # A post-editor's view, which must make no marks here.
    omissions=[7],
    src_tags=["OK", "BAD", "OK", "OK", "OK"],
)
ROW = Scored(file="a.csv", name="1", path="a.csv", row=TEXTS, segment=SEGMENT, prediction=PREDICTION)


def written(file):
    job = ScoredJob([], [ROW], Counter())
    write_output(job, Location.of(file), None, summary(job, None), None)
    return file


def test_a_note_names_each_severity_and_what_is_omitted():
    assert note(ROW, None) == 'risk 0.70; major: "blaue"; minor: "das"; omitted: "Never"'
    tagged = replace(PREDICTION, spans=[Span(11, 14, "das", 0.6)], source_spans=None)
    assert note(replace(ROW, prediction=tagged), None) == 'risk 0.70; suspect: "das", something missing after "Öffnen"'


@pytest.mark.parametrize("colours", [None, "standard"])
def test_the_terminal_needs_no_colour(colours):
    console = Console(file=io.StringIO(), color_system=colours, force_terminal=True)
    print_marked(console, PREDICTION)
    lines = re.sub(r"\x1b\[[\d;]*m", "", console.file.getvalue()).splitlines()
    assert lines == ["      [Never] open the red cover", "0.70  Öffnen Sie [das] [[blaue]] Deckel"]


def test_the_sheet_underlines_them_differently_and_keeps_mqm(tmp_path):
    sheet = openpyxl.load_workbook(written(tmp_path / "r.xlsx"), rich_text=True)["Review"]
    cells = {title.value: cell.value for title, cell in zip(*sheet.iter_rows(), strict=True)}
    lines = {run.text: run.font.u for side in TEXTS for run in cells[side] if getattr(run, "font", None) and run.font.u}
    assert lines == {"Never": "single", "das": "single", "blaue": "double"} and cells["mqm"] == -6


def test_the_page_marks_them_by_kind(tmp_path):
    body = written(tmp_path / "r.html").read_text("utf-8").partition("<tbody>")[2]
    marks = re.findall(r'<mark class="(\w+)"[^>]*>(\w+)', body)
    assert marks == [("omitted", "Never"), ("minor", "das"), ("major", "blaue")]
