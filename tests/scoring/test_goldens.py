"""Answers and losses that only a deliberate change may move. After one, `GOLDENS=write pytest` stores the new ones."""

import json
import os
from pathlib import Path

import pytest
from support.common import lines_of, write_table
from support.runs import train

import qe_ray

GOLDENS = Path(__file__).parents[1] / "fixtures" / "goldens"
NUMBERS = ("risk", "hter", "da", "critical", "mt_probs", "gap_probs", "src_probs")


def rounded(value):
    return list(map(rounded, value)) if isinstance(value, list) else round(value, 5)


def golden(name, found):
    if os.environ.get("GOLDENS") == "write":
        write_table(GOLDENS / name, [{key: rounded(value) for key, value in row.items()} for row in found])
    return list(map(json.loads, lines_of(GOLDENS / name)))


def assert_golden(name, found, tolerance):
    for number, (row, expected) in enumerate(zip(found, golden(name, found), strict=True), 1):
        assert row == {key: pytest.approx(value, abs=tolerance) for key, value in expected.items()}, f"row {number}"


@pytest.mark.slow
def test_the_small_built_in_model_answers_as_stored(small):
    rows = list(map(json.loads, lines_of(GOLDENS / "rows.jsonl")))
    predictions = qe_ray.load(small, precision="fp32").predict(rows, raw=True, paragraphs=True)
    assert_golden("multilingual-small.jsonl", [{n: getattr(row, n) for n in NUMBERS} for row in predictions], 2e-4)


def test_a_seeded_trial_has_its_stored_losses(space, data, draws, tmp_path):
    """Dropout's masks are torch's, which are the same on every CPU."""
    run = train(space, ["train.precision=fp32", "train.epochs=4"], data, tmp_path / "run", draws[1:2])
    assert_golden("losses.jsonl", [{"loss": epoch["loss"]} for epoch in run.record(0).epochs], 5e-4)
