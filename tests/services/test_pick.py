"""pick, and other engines as pseudo-PEs."""

import csv
import json
from dataclasses import replace

import openpyxl
from hypothesis import given
from hypothesis import strategies as st
from support.common import command, lines_of, write_table
from support.files import trans_unit, write, xliff_1

from qe_ray.data.segment import parse_segment
from qe_ray.formats.results import Prediction
from qe_ray.review.candidates import add_others, preference
from qe_ray.scoring.scorer import Scorer


def engines(folder):
    first = "English,German\nThe cat sleeps.,Der Hund schläft.\nThe cat has 7 lives.,Der Kater hat 7 Leben.\n"
    units = trans_unit("Good day.", "Guten Tag.") + trans_unit(
        "The cat has 7 lives.", "Die Katze hat 9 Leben.", 'id="2"'
    )
    write(
        folder,
        {"a.csv": first, "b.xlf": xliff_1(units + trans_unit("The cat  sleeps.", "Die Katze schläft.", 'id="3"'))},
    )
    return [str(folder / "a.csv"), str(folder / "b.xlf")]


def test_the_best_of_each_source_in_order_of_first_appearance(optional, shown, tmp_path):
    a, b = engines(tmp_path)
    expected = [("Die Katze schläft.", b), ("Der Kater hat 7 Leben.", a), ("Guten Tag.", b)]
    for name in ("best.csv", "best.csv", "best.jsonl", "best.xlsx", "best.html", "best.parquet"):
        found = command("pick", a, b, "--model", optional, "--out", tmp_path / name, "--json").json
    assert (found["sources"], found["candidates"], found["picked"]) == (3, 5, {a: 1, b: 2})
    with (tmp_path / "best.csv").open(encoding="utf-8-sig") as lines:
        from_csv = list(csv.DictReader(lines))
    header, *cells = openpyxl.load_workbook(tmp_path / "best.xlsx")["Review"].values
    from_sheet = [dict(zip(header, row, strict=True)) for row in cells]
    for rows in (from_csv, from_sheet, list(map(json.loads, lines_of(tmp_path / "best.jsonl")))):
        assert [(row["mt"], row["file"]) for row in rows] == expected
        assert [float(row["risk"]) for row in rows] == [0.1, 0.15, 0.1] and rows[2]["src"] == "Good day."
    assert shown[0].pseudo_pes == [["Die", "Katze", "schläft", "."]]


def test_an_n_best_list_keeps_the_winners_columns(reviewer, shown, tmp_path):
    texts = [("Der Hund.", "en-de"), ("", "en-de"), ("Die Katze.", "en-de"), ("Le chat.", "en-fr")]
    rows = [{"src": "The cat.", "mt": mt, "lp": pair, "beam": at} for at, (mt, pair) in enumerate(texts)]
    listed = write_table(tmp_path / "nbest.jsonl", rows)
    assert command("pick", listed, "--model", reviewer, "--out", tmp_path / "best.jsonl").code == 0
    assert [json.loads(line)["beam"] for line in lines_of(tmp_path / "best.jsonl")] == [2, 3]
    command("pick", listed, "--model", reviewer, "--out", listed).refused("that is the input")
    command("pick", listed, "--model", reviewer, "--out", tmp_path / "best.xlf").refused("must end in")


def judged(risk, mt_probs=None, src_probs=None):
    return preference(
        Prediction(src="", mt="", src_tokens=[], mt_tokens=[], risk=risk, mt_probs=mt_probs, src_probs=src_probs)
    )


def test_many_small_errors_outweigh_a_slightly_higher_risk(optional, monkeypatch, tmp_path):
    answers = {
        "clumsy": (0.25, 0.8, 0.1),
        "clean": (0.3, 0.2, 0.1),
        "partial": (0.28, 0.1, 0.8),
        "wrong": (0.4, 0.2, 0.1),
    }
    predict = Scorer._predict_rows

    def answered(row):
        risk, word, source = answers[row.mt]
        return replace(row, risk=risk, mt_probs=[word], src_probs=[source], gap_probs=[0.0, 0.0])

    monkeypatch.setattr(Scorer, "_predict_rows", lambda *given: list(map(answered, predict(*given))))
    listed = write_table(tmp_path / "nbest.jsonl", [{"src": "Katze", "mt": mt} for mt in answers])
    assert command("pick", listed, "--model", optional, "--out", tmp_path / "best.jsonl").code == 0
    assert [json.loads(line)["mt"] for line in lines_of(tmp_path / "best.jsonl")] == ["clean"]


def test_without_source_tags_a_candidate_gains_nothing_by_being_short():
    assert judged(0.3, [0.3] * 9) < judged(0.4, [0.4])


def test_a_flagged_or_unscored_candidate_loses_however_few_its_bad_tags():
    assert judged(0.89, [0.9] * 50, [0.9] * 50) < judged(0.9, [0.0], [0.0]) < judged(0.95, [0.0], [0.0]) < judged(None)


def test_rank_shows_the_other_engines_if_asked(optional, shown, tmp_path):
    files = [write_table(tmp_path / f"{mt}.jsonl", [{"src": "Cat", "mt": mt}]) for mt in ("Hund", "Katze")]
    for others in (0, 1):
        ranking = command("rank", *files, "--model", optional, "--others", others, "--json").json
        assert ranking["engines"][0]["file"] == str(files[1])
    assert [piece.pseudo_pes for piece in shown] == [[], [], [["Katze"]], [["Hund"]]]


@given(st.lists(st.sampled_from(["a b c", "a b d", "a b", "x y", ""]), min_size=1, max_size=7), st.integers(0, 4))
def test_a_candidates_others_do_not_depend_on_the_order_of_the_files(texts, most):
    def others(texts):
        segments = [parse_segment({"src": "s", "mt": mt}, 1, "en-de", False) for mt in texts]
        add_others(segments, most)
        return {segment.mt: list(map(" ".join, segment.pseudo_pes)) for segment in segments}

    assert others(texts) == others(texts[::-1])
    for mt, own in others(texts).items():
        assert len(own) == min(most, sum(map(bool, texts)) - bool(mt)) and own.count(mt) < texts.count(mt)
