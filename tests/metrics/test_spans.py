"""Span scores and pairwise accuracy, on values worked out by hand."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from qe_ray.metrics.pairwise import pairwise_accuracy, pairwise_counts
from qe_ray.metrics.spans import SPAN_SCORES, Mark, span_counts, span_scores

TEXT = "0123456789"


def marks(text):
    return [Mark(int(start), int(end), kind) for start, end, kind in map(str.split, filter(None, text.split(",")))]


@pytest.mark.parametrize(
    ("score", "predicted", "gold", "counts"),
    [
        ("wmt23", "0 4 major", "2 6 major", (2, 4, 2, 4)),
        ("wmt23", "0 4 minor", "2 6 major", (1, 4, 1, 4)),
        ("wmt23", "0 4 minor", "0 4 major, 0 2 minor", (3, 4, 3, 4)),
        ("wmt23", "8 99 major", "10 10 major, 9 9 major", (1, 2, 1, 2)),
        ("wmt23", "", "20 6 major", (0, 0, 0, 0)),
        ("wmt25", "0 4 minor", "0 4 major, 0 2 minor", (3, 4, 3, 6)),
        ("wmt25", "8 99 major", "9 9 major", (0, 2, 0, 0)),
        ("wmt26", "0 4 major", "2 10 major", (2 / 4, 1, 2 / 8, 1)),
        ("wmt26", "0 4 minor", "0 4 major, 5 5 major", (0.25, 0.25, 0.25, 1)),
        # The minor span overlaps more, but the major one weighs more, and a span is matched once.
        ("wmt26", "0 10 major", "0 7 minor, 7 10 major", (0.3, 1, 1, 1.25)),
    ],
)
def test_counts(score, predicted, gold, counts):
    assert SPAN_SCORES[score](marks(predicted), marks(gold), TEXT) == pytest.approx(counts)


def test_wmt23_counts_in_the_stripped_text():
    assert SPAN_SCORES["wmt23"](marks("0 6 major"), marks("2 4 major"), "  ab  ") == (2, 2, 2, 2)


def test_raters_are_averaged_with_those_who_marked_nothing():
    gold = [{"start": 0, "end": end, "severity": "major", "rater": rater} for rater, end in (("a", 4), ("b", 2))]
    counts = span_counts(marks("0 4 major"), gold, TEXT, raters=3)
    assert list(counts) == [2, 4, 2, 2]
    assert span_scores(counts) == pytest.approx({"span_f1": 2 / 3, "span_precision": 0.5, "span_recall": 1})


def test_marking_nothing_scores_0_unless_there_is_nothing_to_mark():
    assert [span_scores(np.array([0, 0, 0, gold]))["span_f1"] for gold in (3, 0)] == [0, 1]


def test_only_rows_of_one_source_with_different_gold_are_compared():
    predicted, gold = np.array([1, 9, 2, 2, 0, 5.0]), np.array([1, 0, 2, 3, 3, np.nan])
    counts = pairwise_counts(predicted, gold, "abaaaa")
    assert counts.tolist() == [[2.5, 5], *[[0, 0]] * 5]
    assert (pairwise_accuracy(counts.sum(0)), pairwise_accuracy(counts[1])) == (0.5, None)


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), max_size=8))
def test_pairwise_accuracy_is_somers_d_on_a_scale_from_0_to_1(rows):
    predicted, gold = np.array([(0, 1), (1, 0), *rows], float).T
    accuracy = pairwise_accuracy(pairwise_counts(predicted, gold, [""] * len(gold)).sum(0))
    assert accuracy == pytest.approx((1 + stats.somersd(gold, predicted).statistic) / 2)
