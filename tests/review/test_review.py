"""Markup and paragraphs around the model, and the decisions that rest on its risk."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.common import command, lines_of, write_table

import qe_ray
from qe_ray.data.dataset import SAMPLE
from qe_ray.data.segment import parse_segment
from qe_ray.formats.results import Prediction
from qe_ray.model.calibration import Decisions, review_thresholds
from qe_ray.review.ranking import ranked
from qe_ray.scoring.pairing import Lattice
from qe_ray.scoring.pieces import Pieces
from qe_ray.text.markup import find_markup

ANIMALS = ["Cats", "Dogs", "Owls", "Bees", "Rats", "Hens", "Elks", "Ants"]
TASKS = ["words", "gaps", "source", "hter", "critical"]


@pytest.fixture(scope="module")
def model(reviewer):
    return qe_ray.load(reviewer)


def test_the_model_sees_no_tags_and_offsets_refer_to_the_users_text(model):
    plain = {"src": "Press Start now.", "mt": "Drücken Sie jetzt Start."}
    tagged = {"src": 'Press <a href="x y">Start</a> now.', "mt": '<br/>Drücken Sie jetzt <a href="x y">Start</a>.'}
    one, other = model.predict([plain, tagged], raw=True, pair="en-de")
    assert other.hter == pytest.approx(one.hter, abs=1e-5) and other.mt == tagged["mt"]
    by_token = list(zip(other.mt_tokens, other.mt_probs, strict=True))
    assert [p for token, p in by_token if token[0] != "<"] == pytest.approx(one.mt_probs, abs=1e-5)
    assert [p for token, p in by_token if token[0] == "<"] == [0, 0, 0]


PARTS = st.lists(
    st.sampled_from(["<b>", "</b>", "%s", "&nbsp;", "Das ist gut. ", "Nein! ", "z. B. ", " ", "好。"]), max_size=7
)


@given(PARTS, PARTS)
def test_any_paragraph_gets_a_tag_for_each_token_and_spans_that_cut_no_markup(model, src, mt):
    rows = [{"src": "".join(src), "mt": "".join(mt)}]
    (row,) = model.predict(rows, raw=True, pair="en-de", paragraphs=True, checks=True)
    assert [len(row.src_tags), len(row.mt_tags), len(row.gap_tags) - 1] == [
        len(row.src_tokens),
        *[len(row.mt_tokens)] * 2,
    ]
    assert 0 <= row.risk <= 1 and (row.risk >= 0.9 or not row.flags)
    for span in row.spans:
        assert row.mt[span.start : span.end] == span.text
        assert not any(m.start < end < m.end for m in find_markup(row.mt) for end in (span.start, span.end))


def by_oracle(src, mt, read=None):
    """With a model that takes a translation for good if it names the same animals."""
    pieces = Pieces(parse_segment({"src": src, "mt": mt}, 0, "en-de", True), True, lambda _: None)

    def judged(piece):
        left, right = (set(words) & set(ANIMALS) for words in (piece.src_tokens, piece.mt_tokens))
        wrong, sizes = len(left ^ right) / len(left | right), (len(piece.src_tokens), len(piece.mt_tokens))
        counts = {"src": sizes[0], "mt": sizes[1], "gap": sizes[1] + 1}
        columns = {f"{side}_tags": ["OK"] * n for side, n in counts.items()}
        columns |= {f"{side}_probs": [0.0] * n for side, n in counts.items()}
        blank = Prediction(src="", mt="", src_tokens=[], mt_tokens=[], hter_std=0.0, critical_std=0.0, **columns)
        return replace(blank, hter=wrong, critical=wrong, risk=wrong)

    found = [None] * len(pieces.to_read)
    while any(wanted := pieces.wanted(found)):
        found = [
            judged(piece) if wants else own for piece, wants, own in zip(pieces.to_read, wanted, found, strict=True)
        ]
    if read is not None:
        read += itertools.compress(pieces.to_read, found)
    return pieces.prediction(found, Decisions(thresholds={}, calibration={}), TASKS)


SOURCE, TARGET = [f"{animal} sleep all day." for animal in ANIMALS], [f"{animal} schlafen viel." for animal in ANIMALS]


@pytest.mark.parametrize("left_out", [[0], [3], [7], [4, 5, 6, 7], [1, 5]])
def test_a_sentence_without_a_partner_is_an_omission_or_an_addition(left_out):
    kept = [at for at in range(8) if at not in left_out]
    short = by_oracle(" ".join(SOURCE), " ".join(TARGET[at] for at in kept))
    missing = [word for word, tag in zip(short.src_tokens, short.src_tags, strict=True) if tag == "BAD"]
    assert (
        missing[::5] == [ANIMALS[at] for at in left_out] and short.risk >= 0.9 and short.omissions and not short.spans
    )
    long = by_oracle(" ".join(SOURCE[at] for at in kept), " ".join(TARGET))
    assert " ".join(span.text for span in long.spans) == " ".join(TARGET[at] for at in left_out) and not long.omissions


def test_merged_sentences_are_no_fault_and_one_bad_in_eight_sets_the_risk():
    merged = [*TARGET[:2], "Owls schlafen viel und Bees schlafen viel.", *TARGET[4:]]
    assert by_oracle(" ".join(SOURCE), " ".join(merged), read := []).risk == 0
    assert len(read) == len(merged)
    one_bad = by_oracle(" ".join(SOURCE), " ".join([*TARGET[:5], TARGET[0], *TARGET[6:]]))
    assert one_bad.risk == 1 and one_bad.hter == pytest.approx(1 / 8)


def test_the_work_on_a_paragraph_grows_linearly():
    sizes = np.random.default_rng(0).integers(30, 120, 400).tolist()
    small, large = (Lattice(sizes[:count], sizes[: count // 2]) for count in (100, 400))
    assert len(large.shortlist()) <= 3 * 600 and len(large._costs) < 5 * len(small._costs)


def test_a_paragraph_may_be_longer_than_the_predictor_takes(model):
    rows = [{"src": " ".join(SOURCE * 20), "mt": " ".join(TARGET * 20), "lp": "en-de"}]
    with pytest.raises(qe_ray.InputError, match="too long"):
        model.predict(rows, raw=True)
    assert len(model.predict(rows, raw=True, paragraphs=True)[0].mt_tags) == 640


def test_review_thresholds_mark_a_tenth_of_the_error_free_sentences():
    logits = {"words": [np.array([at / 100, -1]) for at in range(101)] + [np.array([9, 9])] * 50}
    cuts = review_thresholds(logits, {"words": [[False, False]] * 101 + [[True, False]] * 50})
    decisions = Decisions(thresholds={"words": 0.2}, calibration={}, review_thresholds=cuts)
    assert [decisions.threshold("words", None, kind) for kind in ("mcc", "review")] == pytest.approx([0.2, 0.9])
    assert replace(decisions, review_thresholds={}).threshold("words", None, "review") == pytest.approx(np.log(3))


def test_rank_puts_the_broken_engine_last_in_any_row_order(reviewer, tmp_path):
    sources = lines_of(SAMPLE / "dev.src")
    good = [{"src": src, "mt": mt} for src, mt in zip(sources, lines_of(SAMPLE / "dev.pe"), strict=True)]
    engines = {"copy": [{"src": src, "mt": src} for src in reversed(sources)], "good": good, "short": good[1:]}
    copy, good, short = (write_table(tmp_path / f"{name}.jsonl", rows) for name, rows in engines.items())
    best, worst = command("rank", copy, good, "--pair", "en-de", "--model", reviewer, "--json").json["engines"]
    assert (best["file"], best["p_against_best"]) == (str(good), None) and worst["p_against_best"] < 0.01
    assert best["interval"][0] <= best["risk"] <= best["interval"][1] < worst["interval"][0]
    command("rank", good, short, "--pair", "en-de", "--model", reviewer).refused("sources differ")


def test_equal_engines_seldom_differ_significantly():
    random = np.random.default_rng(0)
    p_values = [
        ranked("ab", random.random((2, 60)), np.ones(60), np.arange(60))[1]["p_against_best"] for _ in range(12)
    ]
    assert (
        sum(p < 0.05 for p in p_values) <= 2
        and ranked("ab", np.ones((2, 9)), np.ones(9), np.arange(9))[1]["p_against_best"] == 1
    )


def test_repeats_make_no_difference_between_engines_significant():
    risks = np.random.default_rng(0).random((2, 12))
    once = ranked("ab", risks, np.ones(12), np.arange(12))[1]["p_against_best"]
    often = ranked("ab", risks.repeat(50, 1), np.ones(600), np.arange(12).repeat(50))[1]["p_against_best"]
    assert often == pytest.approx(once) and once > 0.05


def test_a_paragraph_that_is_too_long_with_its_pseudo_pe_is_scored_without(model):
    row = {"src": " ".join(SOURCE * 20), "mt": " ".join(TARGET * 20), "lp": "en-de"}
    plain, other = model.predict([row, row | {"ppe": row["mt"]}], raw=True, paragraphs=True)
    assert other.risk == pytest.approx(plain.risk, abs=1e-5)
