"""Batches by tokens and by source, evaluation within an epoch, and the pairwise loss."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.common import settings_of
from support.runs import begin

from qe_ray.data.corpus import Corpus
from qe_ray.data.segment import parse_segment
from qe_ray.model.loss import pairwise_loss
from qe_ray.training.batching import epoch_plan
from qe_ray.training.folder.records import TrialRecord
from qe_ray.training.recorded import RecordedTrial, TrainingData

SOURCES = np.arange(60) % 20


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    cells = [{"src": "word " * (1 + source), "mt": "Wort " * (1 + at % 7)} for at, source in enumerate(SOURCES)]
    return Corpus.write(
        tmp_path_factory.mktemp("corpus") / "train", [parse_segment(own, 1, "en-de", False) for own in cells]
    )


@given(tokens=st.integers(1, 300), pairwise=st.booleans(), epoch=st.integers(0, 5))
def test_an_epoch_has_each_row_once_within_the_tokens_and_beside_its_source(corpus, tokens, pairwise, epoch):
    sizes, settings = corpus.word_counts.sum(1), settings_of(train__batch_tokens=tokens, loss__pairwise=float(pairwise))
    _, batches = epoch_plan(corpus, settings, epoch, sizes)
    assert sorted(row for batch in batches for row in batch) == list(range(60))
    for batch in batches:
        indivisible = len(set(SOURCES[batch])) == 1 if pairwise else len(batch) == 1
        assert sizes[batch].sum() <= tokens or indivisible
        assert not pairwise or len(batch) == 3 * len(set(SOURCES[batch]))


def test_the_pairwise_loss_orders_only_labelled_translations_of_one_source():
    output, sources = torch.zeros(6, requires_grad=True), torch.tensor([0, 0, 0, 1, 1, 2])
    pairwise_loss(output, torch.tensor([1.0, -1.0, torch.nan, 3.0, 3.0, 9.0]), sources).backward()
    assert output.grad.sign().tolist() == [-1, 1, 0, 0, 0, 0]


def test_a_trial_that_resumes_within_an_epoch_equals_an_unbroken_one(space, data, draws, tmp_path):
    deep = ["adapters.rank=2", "adapters.layers=1", "train.batch_tokens=200", "train.eval_steps=4", "train.epochs=2"]
    found = []
    for name, broken in (("whole", False), ("broken", True)):
        run = begin(space, [*deep, "train.clip=1", "train.schedule=linear"], data, tmp_path / name)
        trial = RecordedTrial(run, TrialRecord(id=0, drawn=draws[0]), TrainingData(run))
        while trial.record.state == "running":
            trial.step()
            if broken and trial.record.state == "running":
                trial = RecordedTrial(run, run.record(0), TrainingData(run))
        found.append([(entry["epoch"], entry["step"], entry["loss"], entry["score"]) for entry in trial.record.epochs])
    assert found[0] == found[1]
    assert [entry[:2] for entry in found[0][:2]] == [(0, 4), (0, 8)] and found[0][-1][:2] == (2, 0)
