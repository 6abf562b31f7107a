"""What the model is shown of ICU messages and of text in capitals."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

import qe_ray
from qe_ray.data.prose import for_training
from qe_ray.data.segment import parse_segment
from qe_ray.model.calibration import Decisions
from qe_ray.scoring.branches import divided
from qe_ray.scoring.rows import unscored

SOURCE = "You have {n, plural, one {# new comment} other {# new comments}} today."
MESSAGE = "Sie haben heute {n, plural, one {# neuen Kommentar} other {# alte Bananen}}."


@pytest.fixture(scope="module")
def model(reviewer):
    return qe_ray.load(reviewer)


def pieces_of(src, mt, pair="en-de", **more):
    return divided(parse_segment({"src": src, "mt": mt} | more, 0, pair, True), True, lambda _: None)


def test_a_message_is_as_bad_as_its_worst_branch_whatever_its_argument_is_called(model):
    texts = [
        (SOURCE, MESSAGE),
        (SOURCE.replace("{n,", "{bananas,"), MESSAGE.replace("{n,", "{bananas,")),
        ("You have 1 new comment today.", "Sie haben heute 1 neuen Kommentar."),
        ("You have 5 new comments today.", "Sie haben heute 5 alte Bananen."),
    ]
    whole, renamed, one, other = model.predict([{"src": s, "mt": mt} for s, mt in texts], raw=True, pair="en-de")
    assert [whole.risk, renamed.risk] == pytest.approx([max(one.risk, other.risk)] * 2, abs=1e-5)
    assert one.risk != pytest.approx(other.risk, abs=1e-5) and whole.mt == MESSAGE


def test_a_span_lies_in_its_own_branch_and_covers_no_syntax():
    def judged(piece):
        start = piece.mt.index("heute")
        end = len(piece.mt) - 1 if "Bananen" in piece.mt else start + 5
        span = qe_ray.Span(start, end, piece.mt[start:end], 0.5, "major" if "Bananen" in piece.mt else "minor")
        return qe_ray.Prediction(**unscored(piece), risk=0.5, spans=[span], source_spans=[])

    pieces = pieces_of(SOURCE, MESSAGE)
    found = pieces.prediction(list(map(judged, pieces.to_read)), Decisions(thresholds={}, calibration={}), ["errors"])
    assert [(MESSAGE[s.start : s.end], s.severity) for s in found.spans] == [
        ("heute", "major"),
        ("# alte Bananen", "major"),
    ]


def test_a_pseudo_pe_takes_the_same_branch():
    pieces = pieces_of(SOURCE, MESSAGE, ppe=MESSAGE)
    assert [piece.pseudo_pes for piece in pieces.to_read] == [[piece.mt_tokens] for piece in pieces.to_read]


WORDS = st.sampled_from(["", " ", "#", "Gut. Ja.", "<b>", "{x}", "'{'", "''", "ALLES GUT", "}"])
CHOICES = st.recursive(
    WORDS,
    lambda inner: st.builds("{}{{n, plural, one {{{}}} other {{{}}}}}{}".format, inner, inner, inner, inner),
    max_leaves=6,
)


@given(CHOICES, CHOICES)
def test_any_message_gets_a_tag_for_each_token_and_spans_in_its_own_text(model, src, mt):
    (row,) = model.predict([{"src": src, "mt": mt}], raw=True, pair="en-de", paragraphs=True, checks=True)
    assert [len(row.src_tags), len(row.mt_tags), len(row.gap_tags) - 1] == [
        len(row.src_tokens),
        *[len(row.mt_tokens)] * 2,
    ]
    assert 0 <= row.risk <= 1 and all(0 <= offset <= len(mt) for offset in row.omissions)
    assert all(span.text and mt[span.start : span.end] == span.text for span in row.spans)


@pytest.mark.parametrize(
    ("pair", "src", "mt", "shown"),
    [
        ("en-fr", "DO NOT OPEN. I SAID NO", "NE PAS OUVRIR. NON", "Do not open . I said no|Ne pas ouvrir . Non"),
        ("en-de", "PLUG IN USB %s", "USB %s ANSCHLIEßEN", "Plug in USB %s|USB %s anschließen"),
        ("en-de", "TAKE 5 mg OF X12A DAILY", "Täglich 5 mg X12A", "Take 5 mg of X12A daily|Täglich 5 mg X12A"),
        ("en-de", "SAVE", "SPEICHERN", "Save|Speichern"),
        ("en-tr", "CLOSE THE LID", "İÇ KAPAĞI KAPATIN", "Close the lid|İç kapağı kapatın"),
        ("en-el", "THE BIG ROAD", "Ο ΔΡΟΜΟΣ", "The big road|Ο δρομος"),
        ("zh-en", "危险", "DANGER", "危险|Danger"),
        ("en-de", "Open the cover", "DECKEL ÖFFNEN", "Open the cover|DECKEL ÖFFNEN"),
        ("en-de", "PDF, HTML", "PDF, HTML", "PDF , HTML|PDF , HTML"),
    ],
)
def test_capitals_are_shown_in_sentence_case_in_training_too(pair, src, mt, shown):
    segment = parse_segment({"src": src, "mt": mt}, 0, pair, True)
    for piece in (divided(replace(segment), False, lambda _: None).to_read[0], for_training(segment)):
        assert "|".join(map(" ".join, (piece.src_tokens, piece.mt_tokens))) == shown


def test_capitals_leave_the_risk_alone(model):
    row = {"src": "Do not open the cover.", "mt": "No abra la cubierta."}
    plain, loud = model.predict([row, {side: text.upper() for side, text in row.items()}], raw=True, pair="en-es")
    assert loud.risk == pytest.approx(plain.risk, abs=1e-5) and loud.mt_tokens[1] == "ABRA"
