"""A second opinion in `score` and Python: from a service or the file, and as a suggestion."""

import csv
import json
import socket
from unittest import mock

import openpyxl
import pytest
from support.chat import completion, failure
from support.common import command, lines_of, write_table
from support.files import trans_unit, write, xliff_1

import qe_ray

# Each source with its MT, the service's answer, and whether that is to be suggested.
ROWS = {
    "The cat sleeps.": ("Der Hund schläft.", "Die Katze schläft.", True),
    "The cat eats.": ("Der Kater frisst.", "Die Katze frisst.", False),
    "The cat runs.": ("Der Hund rennt.", "Der Wolf rennt.", False),
    "The cat has 5 toys.": ("Der Hund hat 5 Spielzeuge.", "Die Katze hat 6 Spielzeuge.", False),
    "The cat has 7 lives.": ("Die Katze hat 9 Leben.", "Die Katze hat 7 Leben.", True),
}
SUGGESTED = [answer if is_better else None for _, answer, is_better in ROWS.values()]


@pytest.fixture
def job(chat, tmp_path):
    chat.answer = lambda request: ROWS[request.source][1]
    units = (trans_unit(src, mt, f'id="{at}"') for at, (src, (mt, _, _)) in enumerate(ROWS.items()))
    return write(tmp_path, {"job.xlf": xliff_1("\n".join(units))})


def table(file):
    return [json.loads(line) for line in lines_of(file)]


def test_score_reads_the_answers_and_suggests_the_clearly_better(chat, job, optional, shown, tmp_path):
    scoring = ["score", job, "--model", optional, *chat.options, "--out", tmp_path / "out.jsonl", "--json"]
    usage = command(*scoring).json["service"]
    assert (usage["requests"], usage["prompt_tokens"], usage["rejected"]) == (5, 50, {"number": 1})
    rows = table(tmp_path / "out.jsonl")
    assert [row["suggestion"] for row in rows] == SUGGESTED
    assert [row["ppe"] for row in rows] == [None if "6" in answer else answer for _, answer, _ in ROWS.values()]
    read = {(" ".join(piece.mt_tokens), *map(" ".join, piece.pseudo_pes)) for piece in shown}
    one, other = "Der Hund schläft .", "Die Katze schläft ."
    assert {(one, other), (other, one), ("Der Hund hat 5 Spielzeuge .",)} <= read
    again = command(*scoring)
    assert len(chat.requests) == 5 and "0 requests, 5 cached answers" in again.err
    assert table(tmp_path / "out.jsonl") == rows


def test_each_output_shows_the_suggestion(chat, job, reviewer, shown, tmp_path):
    """With a model that ignores pseudo-PEs."""
    for name in ("out.xlsx", "out.html", "out.csv", "out.xlf"):
        outcome = command("score", job, "--model", reviewer, *chat.options, "--out", tmp_path / name)
        assert outcome.code == 0 and "Die Katze schläft." in outcome.out
    header, *cells = openpyxl.load_workbook(tmp_path / "out.xlsx", rich_text=True)["Review"].values
    first, *others = (row[header.index("suggestion")] for row in cells)
    assert [part.text for part in first if part.font.b] == ["Die Katze"]
    assert [own and str(own) for own in (first, *others)] == SUGGESTED
    assert "Die Katze hat <ins>7</ins> Leben." in (page := (tmp_path / "out.html").read_text()) and "Wolf" not in page
    with (tmp_path / "out.csv").open(encoding="utf-8-sig") as lines:
        assert [row["suggestion"] or None for row in csv.DictReader(lines)] == SUGGESTED
    assert "suggestion: Die Katze schläft." in (tmp_path / "out.xlf").read_text()


def test_only_doubted_segments_are_sent(chat, job, optional, shown, tmp_path):
    out = tmp_path / "out.jsonl"
    assert command("score", job, "--model", optional, *chat.options, "--ask-above", 0.5, "--out", out).code == 0
    assert sorted(chat.sources) == sorted(set(ROWS) - {"The cat eats."})
    assert [row["suggestion"] for row in table(out)] == SUGGESTED


def test_asking_above_no_risk_scores_as_asking_about_all(chat, job, optional):
    model, service = qe_ray.load(optional), qe_ray.Service(chat.url, "mock")
    rows = [{"src": src, "mt": mt} for src, (mt, _, _) in ROWS.items()]
    alone, above, always = (
        [row.hter for row in model.predict(rows, raw=True, **asking)]
        for asking in ({}, {"service": service, "ask_above": 0}, {"service": service})
    )
    assert above == pytest.approx(always, abs=1e-5)
    assert [one == pytest.approx(other, abs=1e-5) for one, other in zip(alone, always, strict=True)] == [
        "6" in answer for _, answer, _ in ROWS.values()
    ]


def test_a_files_own_pseudo_pe_is_suggested_and_not_paid_for(chat, optional, shown, tmp_path):
    other = "<alt-trans><target>Die Katze &lt;script&gt; schläft.</target></alt-trans>"
    unit = trans_unit("The cat &lt;script&gt; sleeps.", "Der Hund &lt;script&gt; schläft.", more=other)
    job = write(tmp_path, {"job.xlf": xliff_1(unit)})
    for service in ([], chat.options):
        assert command("score", job, "--model", optional, *service, "--out", tmp_path / "out.html").code == 0
        assert "<ins>Die Katze</ins> &lt;script&gt; schläft." in (tmp_path / "out.html").read_text()
    assert not chat.requests


def test_without_a_named_service_nothing_connects(job, optional, monkeypatch, chat):
    for name in ("OPENAI_BASE_URL", "QE_RAY_SERVICE"):
        monkeypatch.setenv(name, chat.url)
    with mock.patch.object(socket.socket, "connect", side_effect=AssertionError) as connect:
        assert command("score", job, "--model", optional).code == 0
    assert not connect.called


def test_the_glossary_reaches_the_prompt_and_vets_the_answer(chat, job, optional, tmp_path):
    terms = write(tmp_path, {"terms.csv": "en,de\ncat,Katze\n"})
    usage = command("score", job, "--model", optional, *chat.options, "--glossary", terms, "--json").json["service"]
    assert all('"use": ["Katze"]' in request.body["messages"][0]["content"] for request in chat.requests)
    assert usage["rejected"] == {"number": 1, "term": 1}


def test_a_model_that_needs_a_pseudo_pe_gets_an_empty_one_for_a_rejected_answer(chat, job, trained, shown):
    chat.answer = lambda _: completion("Die", "length")
    scoring = ["score", job, "--model", trained / "ensemble", *chat.options]
    assert "Most answers were rejected" in command(*scoring).err
    assert [piece.pseudo_pes for piece in shown] == [[[]]] * 5
    command(*scoring, "--ask-above", 0.5).refused("needs a pseudo-PE for every row")


def test_bad_input_is_refused_before_anything_is_paid(chat, job, optional, tmp_path):
    rows = [{"src": "The cat eats.", "mt": "Die Katze frisst."}, {"src": "a", "mt": "Brücke " * 1000}]
    command("score", write_table(tmp_path / "a.jsonl", rows), "--model", optional, *chat.options).refused("too long")
    command("score", job, "--service", chat.url).refused("go together")
    command("score", job, "--ask-above", 0.5).refused("needs --service")
    command("score", job, *chat.options, "--checks-only").refused("--checks-only")
    command("score", job, *chat.options, "--service-concurrency", 0).refused("concurrency")
    assert not chat.requests


def test_a_refused_key_writes_nothing(chat, job, optional, tmp_path):
    chat.answer = lambda _: failure(401)
    command("score", job, "--model", optional, *chat.options, "--out", tmp_path / "out.csv").refused("HTTP 401")
    assert not (tmp_path / "out.csv").exists()


SRC, MT = "The cat <b>sleeps</b>. It is very tired today.", "Die Katze <b>schläft</b>. Sie ist heute sehr müde."


@pytest.mark.parametrize(
    ("ppe", "expected"),
    [
        ("Der Kater <b>ruht</b>. Er ist heute ganz matt.", ["Der Kater ruht .", "Er ist heute ganz matt ."]),
        ("Der Kater ruht, denn er ist heute ganz matt.", ["", ""]),
        ("Er ist heute ganz matt.", ["", ""]),
        (" ", ["", ""]),
    ],
)
def test_a_pseudo_pe_is_split_with_its_paragraph_or_left_out(optional, shown, ppe, expected):
    qe_ray.load(optional).predict([{"src": SRC, "mt": MT, "ppe": ppe}], raw=True, paragraphs=True)
    assert [piece.mt for piece in shown] == ["Die Katze schläft .", "Sie ist heute sehr müde ."]
    assert ["".join(map(" ".join, piece.pseudo_pes)) for piece in shown] == expected


def test_a_pseudo_pe_changes_nothing_for_a_model_that_ignores_it(reviewer):
    rows = [{"src": SRC, "mt": MT, "ppe": ppe} for ppe in (None, "Der Kater <b>ruht</b>.", MT)]
    without, *others = qe_ray.load(reviewer).predict(rows, raw=True, pair="en-de", paragraphs=True)
    for row in others:
        assert [row.risk, *row.mt_probs] == pytest.approx([without.risk, *without.mt_probs], abs=1e-5)
