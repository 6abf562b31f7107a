import math
import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
import torch
from local_trials import begin, train
from support import tiny
from support.common import command, models_of, rows_of, segments_of, settings_of

import qe_ray
from qe_ray.config.settings import TASKS, Loss
from qe_ray.errors import RunError
from qe_ray.model.edit_rates import EditRates
from qe_ray.model.estimator import Estimator
from qe_ray.model.hardware import device
from qe_ray.model.heads import LinearHeads, Side
from qe_ray.model.loss import MultiTaskLoss
from qe_ray.model.packing import Packing
from qe_ray.model.reader import View
from qe_ray.training import cache
from qe_ray.training.records import Run
from qe_ray.training.tensors import read_tensors
from qe_ray.training.trial import Trial, TrialRecord


def test_the_loss_weights_classes_by_inverse_frequency_and_tasks_by_their_settings():
    tags = torch.tensor([1.0, 0, 0, 0, 0, 0])  # With the imagined tag of each class, a quarter are BAD.
    outputs = {"words": torch.tensor([0.0, math.log(3)]), "hter": torch.tensor([0.5])}
    gold = {"words": torch.tensor([1.0, 0.0]), "hter": torch.tensor([0.2])}
    words = (2 * math.log(2) + 2 / 3 * math.log(4)) / 2
    for error, term in (("squared", 0.09), ("absolute", 0.3)):
        loss = MultiTaskLoss(Loss(words=2, hter=10, hter_error=error), {"words": tags})
        assert float(loss(outputs, gold)) == pytest.approx(2 * words + 10 * term)


@pytest.mark.parametrize(("neck", "width"), [("thin", 2), ("same", 16), ("thick", 32), (5, 5)])
def test_neck_sizes(neck, width):
    estimator = Estimator(settings_of(adapters__neck=neck), models_of(tiny.FAIRSEQ), TASKS)
    assert estimator.adapters["0"].down.weight.shape == (width, 16)


@pytest.mark.parametrize(("pooling", "expected"), [("first", [0.5, 0.2]), ("mean", [0.65, 0.2])])
def test_linear_heads_read_hter_at_the_first_position_or_as_a_mean_without_padding(pooling, expected):
    heads, rates = LinearHeads(1, {"src": 0, "mt": 0}, pooling), torch.tensor([[0.5], [0.8], [0.2]])
    torch.nn.init.ones_(heads.mt.weight)
    side = Side(Packing([2, 1]), rates.logit().to(device()), torch.empty(3, 0, device=device()))
    assert heads.to(device())({"src": side, "mt": side})[2].tolist() == pytest.approx(expected)


def test_training_learns_and_a_finished_trial_keeps_only_its_best_weights(trained):
    for record in Run(str(trained)).records():
        assert record.epochs[-1]["loss"] < record.epochs[0]["loss"]
        assert {file.name for file in (trained / "trials" / f"{record.id:04d}").iterdir()} == {
            "trial.json",
            "best.safetensors",
        }
        saved = read_tensors(Run(str(trained)).weights_file(record.id))
        assert all(name.startswith(("adapters.", "heads.")) for name in saved)


@pytest.mark.parametrize(("neck", "scale", "share"), [("thick", True, 1 / 16), ("thick", False, 1), (1, True, 1)])
def test_a_scaled_rate_slows_only_the_output_matrix_of_a_wide_neck(neck, scale, share, space, data, draws, tmp_path):
    one_step = ["train.epochs=1", "train.batch_size=999", "train.schedule=constant", "train.weight_decay=0"]
    run, corpus = begin(space, [*one_step, f"adapters.scale_rate={scale}"], data, tmp_path)
    trial = Trial(run, TrialRecord(id=0, drawn=draws[0] | {"adapters.neck": neck}), corpus)
    trial.step()
    # Adam's first step is as long as the rate, and these start at 0.
    for adapter in trial.estimator.adapters.values():
        steps = [
            float(part.detach().abs().max()) / trial.settings.train.learning_rate for part in adapter.up.parameters()
        ]
        assert steps == pytest.approx([share, 1], rel=0.01)


def test_a_resumed_trial_equals_an_unbroken_one_of_the_same_seed(space, data, draws, trained, tmp_path):
    run, corpus = begin(space, [], data, tmp_path / "run")
    Trial(run, TrialRecord(id=0, drawn=draws[0]), corpus).step()
    torch.manual_seed(123)
    (resumed,), unbroken = train(run, corpus, draws[:1]), Run(str(trained))
    assert [epoch["loss"] for epoch in resumed.epochs] == [epoch["loss"] for epoch in unbroken.record(0).epochs]
    assert run.weights_file(0).read_bytes() == unbroken.weights_file(0).read_bytes()


def test_a_diverging_trial_says_so(space, data, draws, tmp_path):
    with pytest.raises(RunError, match="diverged"):
        train(*begin(space, ["train.learning_rate=1e30"], data, tmp_path / "run"), draws[:1])


def test_hter_alone_trains_and_predicts_no_tags(space, own_data, draws, tmp_path):
    for file in [*own_data.glob("*tags"), *own_data.glob("*.pe")]:
        file.unlink()
    train(*begin(space, [], own_data, tmp_path / "run"), draws[:1])
    assert "Only 1 trials succeeded" in command("select", tmp_path / "run").err
    (row,) = qe_ray.load(tmp_path / "run" / "ensemble").predict(rows_of(own_data / "dev")[:1])
    assert 0 < row.hter < 1 and row.mt_tags is row.src_tags is row.spans is None
    assert command("report", tmp_path / "run").code == 0


def test_the_human_post_edit_is_read_in_training_only(space, data, tmp_path):
    _, corpus = begin(space, ["input=peaqe", "train.post_edit=human"], data, tmp_path / "run")
    models, settings = models_of(tiny.FAIRSEQ), settings_of(train__post_edit="human")
    for features, expected in ((corpus.train, "post_edit"), (corpus.dev, "pseudo")):
        segment, encoded = features.segments[1], features.inputs(models, settings, [1]).batch.encoded[0]
        words = segment.post_edit if expected == "post_edit" else segment.pseudo_pes[0]
        assert models.predictor("tiny").target.text(encoded.encoder) == " ".join(segment.src_tokens + words)


def test_a_training_row_does_not_see_its_own_labels_in_the_edit_rates(data):
    segments = segments_of(data / "train")
    flipped = {task: [not tag for tag in tags] for task, tags in segments[0].labels.items() if task != "hter"}
    changed = [replace(segments[0], labels=flipped | {"hter": 1.0}), *segments[1:]]
    one, other = (EditRates.count(rows, TASKS) for rows in (segments, changed))
    for side in ("src", "mt"):
        first, second = (np.hstack(rates.columns(segments[0], True)[side]) for rates in (one, other))
        assert first == pytest.approx(second)
        assert one.columns(segments[0], False)[side] != other.columns(segments[0], False)[side]


class TestTrunkCache:
    @pytest.fixture(autouse=True)
    def counted(self, data, tmp_path, monkeypatch):
        monkeypatch.setenv("QE_RAY_CACHE", str(tmp_path / "cache"))
        self.segments, self.builds, compute = segments_of(data / "dev"), [], cache.compute_trunks
        monkeypatch.setattr(cache, "compute_trunks", lambda *args: self.builds.append(1) or compute(*args))

    def trunks(self, path=tiny.FAIRSEQ, precision="fp32", kind="pseudo", start=0, **view):
        models = models_of(path, precision)
        reader = models.reader(replace(View("tiny", "peaqe", -1, "first", 1), **view))
        return cache.cached_trunks(models, reader, [reader.encode(s, kind) for s in self.segments[start:]])

    def test_all_that_changes_a_trunk_is_in_its_key(self):
        changes = [{}, {"path": tiny.CHECKPOINTS["thumt-pre-norm"]}, {"precision": "bf16"}, {"kind": "human"}]
        changes += [
            {"start": 1},
            {"input": "forced"},
            {"input": "baseline"},
            {"layer": 1},
            {"sites": 2},
            {"pooling": "mean"},
        ]
        for change in changes * 2:
            self.trunks(**change)
        assert len(self.builds) == len(changes)

    def test_workers_side_by_side_build_it_once(self):
        with ThreadPoolExecutor(4) as pool:
            assert {len(trunks) for trunks in pool.map(lambda _: self.trunks(), range(4))} == {32}
        assert len(self.builds) == 1

    def test_a_damaged_shard_is_built_again(self, tmp_path):
        expected = self.trunks()[5]["stream"].clone()
        (shard,) = cache.folder().glob("*.safetensors")
        (tmp_path / "cut").write_bytes(shard.read_bytes()[:-100])
        shutil.move(tmp_path / "cut", shard)
        assert torch.equal(self.trunks()[5]["stream"], expected) and len(self.builds) == 2

    def test_it_stays_under_its_cap(self, monkeypatch):
        self.trunks()
        monkeypatch.setenv("QE_RAY_CACHE_GB", str(1.5 * cache.size_bytes() / 1e9))
        self.trunks(start=1)
        assert 0 < cache.size_bytes() <= cache.cap_bytes()
