import math
import time
from dataclasses import replace
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import torch
from support import tiny
from support.common import PAPER_TASKS, command, models_of, rows_of, segments_of, settings_of
from support.runs import begin, train

import qe_ray
from qe_ray.backbones.nn.packing import Packing
from qe_ray.backbones.tensors import read_tensors
from qe_ray.errors import RunError
from qe_ray.features.evidence.edit_rates import EditRates
from qe_ray.model.estimator import Estimator
from qe_ray.model.heads import HeadInputs, LinearHeads, Side
from qe_ray.model.loss import LabelStatistics, MultiTaskLoss
from qe_ray.training import recorded as training
from qe_ray.training.folder.records import Run, TrialRecord
from qe_ray.training.preparation.derived import Alignment, Translation
from qe_ray.training.recorded import RecordedTrial, TrainingData, train_here


def first_trial(run, drawn):
    return RecordedTrial(run, TrialRecord(id=0, drawn=drawn), TrainingData(run))


def test_the_loss_weights_classes_by_inverse_frequency_and_tasks_by_their_settings_and_skips_missing_labels():
    # With the imagined tag of each class, a quarter are BAD.
    tags = LabelStatistics.of([np.array([1.0, 0, 0, np.nan]), np.zeros(3)])
    outputs = {"words": torch.tensor([0.0, math.log(3), 9.0]), "hter": torch.tensor([0.5, 0.9])}
    gold = {"words": torch.tensor([1.0, 0.0, math.nan]), "hter": torch.tensor([0.2, math.nan])}
    statistics = {"words": tags, "hter": LabelStatistics.of([np.array([0.2, np.nan])])}
    # Six in seven words have a label, and half the sentences: those of an average batch of this size divide the sums.
    words = (2 * math.log(2) + 2 / 3 * math.log(4)) / (3 * 6 / 7)
    for error, term in (("squared", 0.09), ("absolute", 0.3)):
        loss = MultiTaskLoss(settings_of(loss__words=2, loss__hter=10, loss__hter_error=error), statistics)
        assert float(loss(outputs, gold)) == pytest.approx(2 * words + 10 * term)


@pytest.mark.parametrize(("neck", "width"), [("thin", 2), ("same", 16), ("thick", 32), (5, 5)])
def test_neck_sizes(neck, width):
    estimator = Estimator(settings_of(adapters__neck=neck), models_of(tiny.FAIRSEQ))
    assert estimator.adapters["0"].down.weight.shape == (width, 16)


@pytest.mark.parametrize(("pooling", "expected"), [("first", [0.5, 0.2]), ("mean", [0.65, 0.2])])
def test_linear_heads_read_hter_at_the_first_position_or_as_a_mean_without_padding(pooling, expected):
    sizes = {"hidden": 1, "companion": 0, "evidence": {"src": 0, "mt": 0}, "similarities": 1, "dtype": torch.float32}
    heads, rates = (
        LinearHeads(HeadInputs(settings=settings_of(hter_pooling=pooling), **sizes)),
        torch.tensor([[0.5], [0.8], [0.2]]),
    )
    torch.nn.init.ones_(heads.mt.weight)
    side = Side(Packing.of([2, 1]), rates.logit(), torch.empty(3, 0))
    assert heads({"src": side, "mt": side}, None)["hter"].tolist() == pytest.approx(expected)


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
    run = begin(space, [*one_step, f"adapters.scale_rate={scale}"], data, tmp_path)
    (recorded := first_trial(run, draws[0] | {"adapters.neck": neck})).step()
    trial = recorded.trial
    # Adam's first step is as long as the rate, and these start at 0.
    for adapter in trial.estimator.adapters.values():
        steps = [
            float(part.detach().abs().max()) / trial.settings.train.learning_rate for part in adapter.up.parameters()
        ]
        assert steps == pytest.approx([share, 1], rel=0.01)


def test_a_resumed_trial_equals_an_unbroken_one_of_the_same_seed(space, data, draws, trained, tmp_path):
    first_trial(run := begin(space, [], data, tmp_path / "run"), draws[0]).step()
    torch.manual_seed(123)
    (resumed,), unbroken = train_here(run, draws[:1]), Run(str(trained))
    assert [epoch["loss"] for epoch in resumed.epochs] == [epoch["loss"] for epoch in unbroken.record(0).epochs]
    assert run.weights_file(0).read_bytes() == unbroken.weights_file(0).read_bytes()


def test_a_diverging_trial_says_so(space, data, draws, tmp_path):
    with pytest.raises(RunError, match="diverged"):
        train(space, ["train.learning_rate=1e30"], data, tmp_path / "run", draws[:1])


def test_hter_alone_trains_and_predicts_no_tags(space, own_data, draws, tmp_path):
    for file in [*own_data.glob("*tags"), *own_data.glob("*.pe")]:
        file.unlink()
    train(space, [], own_data, tmp_path / "run", draws[:1])
    assert "Only 1 trials succeeded" in command("select", tmp_path / "run").err
    (row,) = qe_ray.load(tmp_path / "run" / "ensemble").predict(rows_of(own_data / "dev")[:1])
    assert 0 < row.hter < 1 and row.mt_tags is row.src_tags is row.spans is None
    assert command("report", tmp_path / "run").code == 0


def test_the_human_post_edit_is_read_in_training_only(space, data, tmp_path):
    stored = TrainingData(begin(space, ["input=peaqe", "train.post_edit=human"], data, tmp_path / "run"))
    models, settings = models_of(tiny.FAIRSEQ), settings_of(train__post_edit="human")
    for features, expected in ((stored.train, "post_edit"), (stored.dev, "pseudo")):
        (segment,), read = features.corpus.segments(1, 2), features.host_batch(models, settings, [1]).subwords.lower.ids
        words = segment.post_edit if expected == "post_edit" else segment.pseudo_pes[0]
        assert models.tokeniser("tiny").target.text(read.tolist()) == " ".join(segment.src_tokens + words)


def test_a_training_row_does_not_see_its_own_labels_in_the_edit_rates(data):
    segments = segments_of(data / "train")
    flipped = {task: [not tag for tag in tags] for task, tags in segments[0].labels.items() if task != "hter"}
    changed = [replace(segments[0], labels=flipped | {"hter": 1.0}), *segments[1:]]
    one, other = (EditRates.count(rows, PAPER_TASKS) for rows in (segments, changed))
    for side in ("src_edit_rates", "mt_edit_rates"):
        assert one.arrays(segments[0], True)[side] == pytest.approx(other.arrays(segments[0], True)[side], abs=1e-6)
        assert one.arrays(segments[0], False)[side] != pytest.approx(other.arrays(segments[0], False)[side])


def test_a_task_that_no_member_learnt_is_not_published(space, data, draws, tmp_path):
    train(space, ["loss.source=0", "train.epochs=1"], data, tmp_path, draws[:1])
    assert "mcc_source" not in command("select", tmp_path, "--json").json["dev"]
    (row,) = qe_ray.load(tmp_path / "ensemble").predict(rows_of(data / "dev")[:1])
    assert row.src_tags is None and row.mt_tags


def test_a_truncated_resume_file_restarts_its_trial(space, data, draws, trained, tmp_path):
    first_trial(run := begin(space, [], data, tmp_path), draws[0]).step()
    run.resume_file(0).write_bytes(run.resume_file(0).read_bytes()[:-50])
    train_here(run, draws[:1])
    assert run.weights_file(0).read_bytes() == Run(str(trained)).weights_file(0).read_bytes()


def test_slow_checkpoints_are_spaced_out_and_the_best_weights_still_reach_each_rung(
    space, data, draws, trained, tmp_path, monkeypatch
):
    monkeypatch.setattr(training, "ASSUMED_BYTES_A_SECOND", 1)
    trial, written = first_trial(run := begin(space, ["search.grace_epochs=2"], data, tmp_path), draws[0]), []
    while trial.record.state == "running":
        trial.step()
        written.append((run.weights_file(0).is_file(), run.resume_file(0).is_file(), len(run.record(0).epochs)))
    assert written == [(False, False, 1), (True, False, 2), (True, False, 3)]
    assert run.weights_file(0).read_bytes() == Run(str(trained)).weights_file(0).read_bytes()


def test_a_slow_checkpoint_is_written_once_training_has_taken_ten_times_as_long(
    space, data, draws, tmp_path, monkeypatch
):
    trial = first_trial(run := begin(space, ["train.epochs=9"], data, tmp_path), draws[0])
    monkeypatch.setattr(training, "ASSUMED_BYTES_A_SECOND", 1e4)
    trial.step()
    estimate = sum(tensor.nbytes for tensor in trial.trial.state().values()) / 1e4
    assert estimate > training.QUICK_SECONDS and not run.resume_file(0).is_file()
    clock = iter([0, 10 * estimate, 10 * estimate])
    monkeypatch.setattr(training, "time", SimpleNamespace(time=clock.__next__, monotonic=time.monotonic))
    trial.step()
    assert run.resume_file(0).is_file()


def test_pseudo_pes_and_alignments_are_made_once_and_named_after_their_precision(
    space, own_data, predictor_path, tmp_path
):
    for file in (*own_data.glob("*.ppe"), *own_data.glob("*.source_tags")):
        file.unlink()
    settings = [f"pseudo_pe_model={tiny.FAIRSEQ}", f"aligner={predictor_path('xlmr')}"]
    run = begin(space, settings, own_data, tmp_path / "run")
    assert "source" in run.manifest.tasks and str(predictor_path("xlmr")) in run.manifest.models
    with mock.patch.object(Translation, "start", None), mock.patch.object(Alignment, "start", None):
        assert begin(space, settings, own_data, tmp_path / "run").manifest == run.manifest
    jobs = (Translation(models_of(tiny.FAIRSEQ), "tiny", precision, True) for precision in ("fp32", "bf16"))
    assert len({str(job.identity([("en-de", ["a"])])) for job in jobs}) == 2


def test_a_test_split_that_is_gone_is_no_longer_scored(own_run, space, own_data):
    for file in own_data.glob("test.*"):
        file.rename(file.with_stem("test2"))
    begin(space, [], own_data, own_run)
    assert list(command("select", own_run, "--json").json["tests"]) == ["test2"]
    assert not (own_run / "data" / "test.jsonl").exists()
