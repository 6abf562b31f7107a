"""Faults made from good translations, alone and within a run."""

import json
from functools import cache

import pytest
from support.common import command, lines_of, segments_of, write_table
from support.runs import begin

from qe_ray.data.dataset import SAMPLE
from qe_ray.data.faults.making import ALL_KINDS, faults, good_rows
from qe_ray.data.segment import parse_segment
from qe_ray.metrics.labels import label

EXTRA = [
    ("Give Anna 5 mg of it.", "Geben Sie Anna 5 mg davon."),
    ("The door is not locked, says Peter.", "Die Tür ist nicht verschlossen, sagt Peter."),
]


@cache
def good():
    extra = [parse_segment({"src": src, "mt": mt}, 0, "en-de", True) for src, mt in EXTRA]
    return list(good_rows([*segments_of(SAMPLE / "train"), *extra], unless_labelled=True))


@pytest.mark.parametrize("kind", ALL_KINDS)
def test_each_kind_has_labels_that_fit_its_change(kind):
    made = [row for _, row in faults(good(), 4, 0, [kind])]
    assert made
    for row in made:
        words, gaps = row.labels["words"], row.labels["gaps"]
        assert row.mt_tokens != row.post_edit and row.labels["critical"] == 1 and any(words + gaps)
        assert (len(words), len(gaps) - 1) == (len(row.mt_tokens),) * 2
        assert len(row.labels.get("source", row.src_tokens)) == len(row.src_tokens)
        assert row.labels["hter"] == label(row.mt_tokens, row.post_edit).hter
        kept = [word for word, bad in zip(row.mt_tokens, words, strict=True) if not bad]
        assert kind == "unrelated" or set(kept) <= set(row.post_edit)
        if kind in ("addition", "loop"):
            assert kept == row.post_edit


@pytest.mark.parametrize("ending", [".jsonl", ".tsv", ".csv", ".parquet"])
def test_corrupt_writes_a_split_that_follows_its_seed(tmp_path, ending):
    def corrupt(name, seed):
        done = command("corrupt", SAMPLE / "dev", "--out", tmp_path / name, "--pair", "en-de", "--seed", seed)
        assert done.code == 0, done.err
        return [(row.mt_tokens, row.labels) for row in segments_of(tmp_path / name)]

    assert len(first := corrupt(f"a{ending}", 1)) == 32
    assert first == corrupt("b.jsonl", 1) != corrupt("c.jsonl", 2)


def test_corrupt_takes_no_translation_that_its_labels_call_bad(tmp_path):
    rows = [{"src": "a b c", "mt": "x y z", "hter": 0.5}, {"src": "d e f", "mt": "u v w", "hter": 0}]
    assert command("corrupt", write_table(tmp_path / "in.jsonl", rows), "--out", tmp_path / "out.jsonl").code == 0
    assert [json.loads(line)["pe"] for line in lines_of(tmp_path / "out.jsonl")] == ["u v w"]
    write_table(tmp_path / "in.jsonl", rows[:1])
    command("corrupt", tmp_path / "in.jsonl", "--out", tmp_path / "none.jsonl").refused("no row has a post-edit")
    assert not (tmp_path / "none.jsonl").exists()


def test_a_run_adds_good_and_faulty_rows_to_train_alone(space, data, tmp_path):
    run = begin(space, ["augment.post_edits=1", "augment.faults=1"], data, tmp_path / "run")
    train, edited = list(run.corpus("train")), [s for s in segments_of(data / "train") if s.post_edit != s.mt_tokens]
    assert [s.mt for s in train[:96]] == lines_of(data / "train.mt") and len(run.corpus("dev")) == 32
    error_free = [s.mt_tokens for s in train[96:] if not s.labels["critical"]]
    assert all(s.post_edit in error_free for s in edited)
    assert 60 < sum(s.labels["critical"] for s in train[96:]) <= 96


@pytest.mark.parametrize("unless_labelled", [False, True])
def test_a_rated_translation_is_good_only_if_no_rater_marked_it(unless_labelled):
    span = {"start": 0, "end": 3, "severity": "minor"}
    marks = [{"errors": [span]}, {"errors": [], "source_errors": [span]}, {"errors": []}]
    rows = [
        parse_segment({"src": "The boat", "mt": "Das Boot"} | own, at, "en-de", False) for at, own in enumerate(marks)
    ]
    assert [row.line for row in good_rows(rows, unless_labelled)] == [2]
