"""The model-written rows of tests/fixtures/checks. `expect` is the kind of flag that a row must get, or none."""

import json
from pathlib import Path

import pytest

from qe_ray.data.split import ReadOptions, Split
from qe_ray.errors import InputError
from qe_ray.text.checks import check
from qe_ray.text.context import RowContext

FOLDER = Path(__file__).parents[1] / "fixtures" / "checks"
ROWS = {file.stem: list(map(json.loads, file.read_text("utf-8").splitlines())) for file in FOLDER.glob("*.jsonl")}
# These faults have a kind of their own too, beside the broader one.
NARROWER = {"currency-unit": "unit", "engine-debris": "debris", "wrong-script": "script"}


@pytest.mark.parametrize(("name", "at"), [(name, at) for name in sorted(ROWS) for at in range(len(ROWS[name]))])
def test_a_row_gets_the_flags_that_it_must(name, at):
    row = ROWS[name][at]
    kinds = {flag.kind for flag in check(row["src"], row["mt"], row["lp"])}
    expected = {row["expect"], NARROWER.get(name, row["expect"])} if row["expect"] else set()
    assert expected <= kinds and bool(kinds) == bool(expected), row["why"]


def test_a_wrong_scale_is_named():
    row = ROWS["scale-message"][0]
    assert [flag.message for flag in check(row["src"], row["mt"], row["lp"])] == ["70亿 became 70 billion"]


def context_of(written):
    kinds = {"formats": lambda name: frozenset([name]), "protected": lambda text: (text,), "max_length": int}
    fields = (field.partition("=") for field in written.split(";") if field)
    return RowContext(**{name: kinds.get(name, str)(value) if value else True for name, _, value in fields})


@pytest.mark.parametrize("line", (FOLDER / "more.tsv").read_text("utf-8").splitlines()[1:], ids=lambda line: line[:60])
def test_other_rows_of_the_same_kinds_get_just_their_flags(line):
    kinds, pair, context, src, mt = line.split("\t")
    flags = check(src, mt, pair, context_of(context))
    assert {flag.kind for flag in flags} == set(kinds.split()), flags


def test_a_plural_form_may_lack_its_number_only_if_it_serves_one():
    rows = Split(str(FOLDER / "po-plurals.po"), ReadOptions()).segments()
    kinds = [[flag.kind for flag in check(row.src, row.mt, row.pair, row.context)] for row in rows]
    assert kinds == [[]] * 9 + [["placeholder"], [], []]


def test_keys_are_not_checked_as_if_they_were_sources():
    with pytest.raises(InputError, match="3 with a key as their msgid"):
        list(Split(str(FOLDER / "po-keys.po"), ReadOptions()).segments())
