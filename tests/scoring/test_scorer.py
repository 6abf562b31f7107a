"""What every front end gets from the one scorer."""

from unittest import mock

import pytest
from support.common import command, rows_of, write_table

import qe_ray
from qe_ray.data.prose import for_training
from qe_ray.data.segment import MAX_CHARACTERS, parse_segment
from qe_ray.formats.columns import evidence_field
from qe_ray.model.builtin import open_ensemble
from qe_ray.model.store import Manifest
from qe_ray.scoring import scorer
from qe_ray.scoring.pieces import Pieces
from qe_ray.scoring.rows import read_rows

ROW = {"src": "The door is open. Shut it.", "mt": "Die Tür ist offen. Schließ sie.", "lp": "en-de"}


@pytest.fixture
def splits(monkeypatch):
    monkeypatch.setattr(scorer, "divided", spy := mock.Mock(side_effect=scorer.divided))
    return spy


@pytest.fixture
def read(monkeypatch):
    """The sentences that reach the model."""
    found, features = [], scorer.LiveFeatures
    monkeypatch.setattr(scorer, "LiveFeatures", lambda own, *more: found.extend(own) or features(own, *more))
    return found


def test_repeated_rows_are_split_and_read_once(reviewer, splits, read):
    rows = [ROW, ROW | {"lp": "en-cs"}] * 150
    found = qe_ray.load(reviewer).predict(rows, raw=True, paragraphs=True)
    assert (splits.call_count, len(read)) == (2, 4)
    assert found == found[:2] * 150 and [row.lp for row in found[:2]] == ["en-de", "en-cs"]


def test_what_engines_share_is_read_once(reviewer, splits, read, tmp_path):
    files = [write_table(tmp_path / f"{mt}.jsonl", [ROW, ROW | {"src": "No", "mt": mt}]) for mt in ("Nein", "Ja")]
    assert command("rank", *files, "--model", reviewer).code == 0
    assert (splits.call_count, len(read)) == (3, 4)


def test_an_overlong_row_is_not_taken_for_one_without_a_pseudo_pe(trained, data, tmp_path):
    good = rows_of(data / "dev")[0]
    rows = [good | {"mt": "x" * (MAX_CHARACTERS + 1)}, good]
    scoring = ["score", write_table(tmp_path / "job.jsonl", rows), "--model", trained / "ensemble"]
    command(*scoring).refused("line 1: mt has 10,001 characters")
    assert command(*scoring, "--skip-invalid", "--json").json["segments"] == 2
    long, fine = qe_ray.load(trained / "ensemble").predict(rows, skip_invalid=True)
    assert "10,001 characters" in long.error and fine.error is None


def test_numbers_for_each_word_follow_it_past_markup_and_into_its_sentence():
    text = {"src": "The door is open. Shut it.", "mt": "Die <b> Tür ist offen . Schließ sie ."}
    segment = parse_segment(text | {evidence_field("each"): list(range(9)), evidence_field("one"): 7}, 0, "en-de", True)
    found = [piece.evidence for piece in Pieces(segment, True, lambda _: None).to_read]
    assert found == [{"each": [0, 2, 3, 4, 5], "one": [7]}, {"each": [6, 7, 8], "one": [7]}]
    assert for_training(segment).evidence == {"each": [0, 2, 3, 4, 5, 6, 7, 8], "one": [7]}


def test_the_users_numbers_reach_the_model_and_tell_rows_apart(reviewer, read, monkeypatch, tmp_path):
    monkeypatch.setattr(Manifest, "evidence_columns", ("log_prob",))
    rows = [{"src": "No", "mt": "Nein", "lp": "en-de", "Log prob": number} for number in (-1, -2, -1)]
    qe_ray.load(reviewer).predict(rows)
    assert command("score", write_table(tmp_path / "job.jsonl", rows), "--model", reviewer).code == 0
    assert [segment.evidence["log_prob"] for segment in read] == [[-1], [-2]] * 2
    with pytest.raises(qe_ray.InputError, match=r"rows\[1\]: needs one column 'log_prob'"):
        read_rows([rows[0], ROW], open_ensemble(reviewer).manifest, None, raw=True)
    command("score", write_table(tmp_path / "bare.jsonl", [ROW]), "--model", reviewer).refused("needs one column")
