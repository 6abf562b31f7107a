"""Error spans as a task: from raters' character ranges to predicted spans with a severity, and their risk."""

import random

import numpy as np
import pytest
from support import tiny
from support.common import command, write_table
from support.runs import train

import qe_ray
from qe_ray.data.prose import for_training
from qe_ray.data.segment import parse_segment
from qe_ray.errors import InputError
from qe_ray.formats.predictions import read_predictions
from qe_ray.metrics.thresholds import sigmoid, tune
from qe_ray.model.calibration import Decisions
from qe_ray.model.major_risk import fit_risk, fitted_risk
from qe_ray.scoring.answers import predictions_from
from qe_ray.storage import Location

# Each is an error wherever it stands.
PLANTED = {"major": "77777", "minor": "qqq"}


def span(start, end, severity="minor", rater="a"):
    return {"start": start, "end": end, "severity": severity, "rater": rater}


def test_a_words_label_is_the_share_of_raters_who_marked_it():
    errors = [span(4, 8, "major"), span(5, 13, "minor", "b"), span(4, 6, "minor", "a"), span(14, 14, "minor", "c")]
    cells = {"src": "The old house", "mt": "Das neue Haus.", "errors": errors, "raters": 4}
    labels = parse_segment(cells | {"source_errors": [span(4, 7, "major", "b")]}, 1, "en-de", True).labels
    assert labels == {
        "errors": [0, 0.5, 0.25, 0.25],
        "major_words": [0, 0.25, 0, 0],
        "omitted": [0, 0.25, 0],
        "major": [0.5],
    }


@pytest.mark.parametrize(("cell", "expected"), [("[]", [0.0]), ([], [0.0]), ("", None), (None, None)])
def test_an_empty_list_is_no_error_and_a_blank_no_label(cell, expected):
    assert parse_segment({"src": "a", "mt": "b", "errors": cell}, 1, "en-de", True).labels.get("errors") == expected


@pytest.mark.parametrize("errors", [[span(0, 9)], [span(1, 0)], [span(0, 1, "dire")], "[oops", [{"start": 0}]])
def test_a_span_that_cannot_be_is_refused(errors):
    with pytest.raises(InputError, match="errors"):
        parse_segment({"src": "a", "mt": "b", "errors": errors}, 1, "en-de", True)


def test_labels_follow_their_words_when_tags_are_taken_out():
    cells = {"src": "<b>Open</b> it", "mt": "<b>Schließe</b> es", "errors": [span(3, 11, "major")]}
    shown = for_training(parse_segment(cells, 1, "en-de", True))
    assert dict(zip(shown.mt_tokens, shown.labels["errors"], strict=True)) == {"Schließe": 1, "es": 0}


def test_span_thresholds_part_the_marked_words_and_their_severities():
    logits = {"errors": [np.array([-3.0, 1.0, 2.0])], "major_words": [np.array([-4.0, -3.0, 1.0])]}
    gold = {"errors": [[0, 1, 1]], "major_words": [[0, 0, 1]], "omitted": [[0, 0]], "major": [[1]]}
    found = tune(logits | {"omitted": [np.array([0.0, 1.0])], "major": [np.zeros(1)]}, gold, "mean")
    between = np.log(sigmoid(np.array([-3.0, 1.0])) / sigmoid(np.array([1.0, 2.0]))).mean()
    assert found == {"errors": -1.0, "major_words": pytest.approx(between), "omitted": 2.0}


def test_risk_is_calibrated_on_unseen_rows_and_uses_a_head_only_in_its_direction():
    draw = np.random.default_rng(0)
    truth, noise = draw.normal(-1, 1.5, 4000), draw.normal(size=(3, 4000))
    outputs = {"major": list((truth + noise[0])[:, None]), "mqm": -truth + noise[1], "da": truth + noise[2]}
    outputs["major_words"] = [np.zeros(5)] * 4000
    shares = [[float(draw.random() < chance)] if at < 2000 else None for at, chance in enumerate(sigmoid(truth))]
    coefficients = fit_risk(outputs, shares)
    assert coefficients["da"] == 0 and min(coefficients["major"], coefficients["mqm"]) > 0.2
    risks, chances = fitted_risk(coefficients, outputs)[2000:], sigmoid(truth)[2000:]
    assert all(abs(risks[rows].mean() - chances[rows].mean()) < 0.04 for rows in np.split(risks.argsort(), 4))


def test_only_a_suspect_sentence_gets_spans_and_then_at_the_lower_threshold():
    thresholds = {"errors": -1.0, "major_words": 0.0, "omitted": 0.0}
    decisions = Decisions(thresholds=thresholds, calibration={}, review_thresholds={"errors": 1.0})
    segments = [parse_segment({"src": "a", "mt": "x y z"}, 0, "en-de", False)] * 2
    logits = [np.array([-0.5, -2.0, highest]) for highest in (0.9, 1.1)]
    outputs = {"errors": logits, "major_words": logits} | dict.fromkeys(["omitted", "major"], [np.array([-1.0])] * 2)
    found = predictions_from(decisions, {task: [1.0] for task in outputs}, segments, [outputs])
    assert [[span.text for span in row.spans] for row in found] == [[], ["x", "z"]]


def planted(lines):
    draw = random.Random(0)
    for src, mt in lines:
        yield {"src": src, "mt": mt, "errors": [], "mqm": 0}
        for severity, word in PLANTED.items():
            words = mt.split()
            words.insert(draw.randrange(1, len(words)), word)
            start = (text := " ".join(words)).index(word)
            errors = [span(start, start + len(word), severity)]
            yield {"src": src, "mt": text, "errors": errors, "mqm": -5 if severity == "major" else -1}


@pytest.fixture(scope="module")
def run(pairs_space, draws, tmp_path_factory):
    folder, lines = tmp_path_factory.mktemp("spans"), list(zip(tiny.ENGLISH, tiny.GERMAN, strict=True))
    write_table(folder / "train.jsonl", planted(lines[:70]))
    write_table(folder / "dev.jsonl", planted(lines[70:]))
    tasks = ["loss.errors=2", "loss.mqm=0.1", "loss.pairwise=0.1", "train.epochs=8", "train.batch_size=16"]
    model = ["evidence.edit_hints=false", "evidence.edit_rates=false", "context.width=16", "context.peaks=true"]
    train(pairs_space, tasks + model, folder, folder / "run", draws[:2])
    assert command("select", folder / "run").code == 0
    return folder / "run"


@pytest.mark.parametrize("cuts", ["mcc", "review"])
def test_spans_have_their_severity_and_place_within_markup_and_paragraphs(run, cuts):
    good = "Der Bäcker repariert die Brücke. Das Boot ist alt."
    faulty = "<b>Der Bäcker</b> repariert qqq die Brücke. Das Boot 77777 ist alt."
    rows = [{"src": "The baker repairs the bridge. The boat is old.", "mt": mt} for mt in (good, faulty, "")]
    clean, marked, empty = qe_ray.load(run / "ensemble").predict(rows, raw=True, paragraphs=True, cuts=cuts)
    assert [(faulty[s.start : s.end], s.severity) for s in marked.spans] == [("qqq", "minor"), ("77777", "major")]
    assert clean.spans == clean.source_spans == [] and clean.risk < 0.5 < marked.risk and empty.risk == 1


def test_the_run_stores_reports_and_evaluates_them(run):
    rows = read_predictions(Location.of(run / "predictions" / "dev.parquet")).rows
    assert {s.severity for row in rows for s in row.spans} == {"minor", "major"} and rows[0].source_spans == []
    assert command("report", run).code == 0 and "major AUC" in (run / "report.html").read_text()
    scores = command("evaluate", run / "predictions" / "dev.parquet", "--gold", run.parent / "dev.jsonl", "--json").json
    assert min(scores["span_f1"], scores["f1_errors"], scores["auc_major"]) > 0.9
