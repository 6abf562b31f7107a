"""Tests that need a second device. test_gpu.py runs this file in a process whose GPU is the stand-in."""

import json
from dataclasses import replace
from unittest import mock

import pytest
import stand_in
import torch

import qe_ray
from qe_ray import hardware
from qe_ray.backbones.aligner import WordAligner
from qe_ray.backbones.nn.layers import F
from qe_ray.backbones.translate.greedy import translate
from qe_ray.hardware import Compute
from qe_ray.model.store import read_manifest
from qe_ray.scoring.scorer import Scorer
from qe_ray.training.folder.records import TrialRecord
from qe_ray.training.recorded import RecordedTrial, TrainingData, train_here
from support import tiny
from support.common import assert_same_scores, command, lines_of, models_of, rows_of, segments_of, write_table
from support.runs import begin, first_lines

EVIDENCE = {f"evidence.{name}": True for name in ("edit_hints", "edit_rates", "lexicon", "surface", "character_forms")}
MIXED = {"context.width": 8, "context.mixed_links": True}
ADAPTED = {"evidence.adapted_hints": True}
DEEP = {"input": "baseline", "adapters.sites": 0, "adapters.rank": 2, "adapters.layers": 1, "context.width": 8}
KINDS = {
    "the paper's": ("fairseq-post-norm-joined", {}),
    "baseline": ("thumt-pre-norm", {"input": "baseline", "adapters.sites": 3, "pooling": "mean"}),
    "forced": ("t5", {"input": "forced", "adapters.sites": 1, "context.width": 8, "loss.da": 1} | EVIDENCE),
    "forced, all sites": ("fairseq-pre-norm-separate", {"input": "forced", "context.width": 8}),
    "with a companion": ("t5", {"input": "forced", "adapters.sites": 1, "companion.predictor": "xlmr"} | MIXED),
    "mixed links": ("xlmr", {"input": "baseline", "adapters.sites": 1, "companion.predictor": "rembert"} | MIXED),
    "adapted": ("t5", {"input": "forced", "adapters.sites": 1, "adapted_pe.model": str(tiny.FAIRSEQ)} | ADAPTED),
    "fine-tuned": ("fairseq-post-norm-joined", {"fine_tune": True, "hter_pooling": "mean"}),
    "encoder": ("bert", {"adapters.sites": 2, "context.width": 8}),
    "low-rank": ("t5", {"input": "forced", "adapters.sites": 0, "adapters.rank": 2, "train.clip": 1.0}),
    "low-rank, apart": ("bert", DEEP | {"apart_layers": 1, "train.batch_tokens": 300}),
    "error spans": ("xlmr", DEEP | {"loss.errors": 1, "loss.da": 1, "loss.pairwise": 0.5, "context.peaks": True}),
    "plain encoder": ("rembert", {"input": "baseline", "adapters.sites": 1}),
}


def on_cpu():
    return mock.patch.object(hardware, "find_gpu", return_value=None)


def counted(work):
    for counter in (stand_in.calls, stand_in.waits, stand_in.uploads):
        counter.clear()
    work()
    return stand_in.waits.total(), stand_in.uploads.total()


def rated(data):
    """Two translations of each source, one with a major error."""
    (folder := data / "rated").mkdir()
    for name in ("train", "dev"):
        rows = zip(rows_of(data / name), lines_of(data / f"{name}.source_tags"), strict=True)
        good = [row | {"pe": row["mt"], "source_tags": tags, "errors": [], "da": 1.0} for row, tags in rows]
        wrong = {"errors": [{"start": 0, "end": 3, "severity": "major"}], "da": -1.0}
        write_table(folder / f"{name}.jsonl", good + [row | wrong | {"mt": f"qqq {row['mt']}"} for row in good])
    return folder


@pytest.fixture(params=KINDS)
def run(request, predictor_path, pairs_data, tmp_path):
    family, settings = KINDS[request.param]
    if companion := settings.get("companion.predictor"):
        settings = settings | {"companion.predictor": str(predictor_path(companion))}
    space = {"pair": "en-de", "predictor": str(predictor_path(family)), "train.epochs": 2, "train.batch_size": 8}
    (tmp_path / "space.yaml").write_text(json.dumps(space | {"train.learning_rate": 0.003} | settings))
    data = first_lines(pairs_data / "en-de", tmp_path / "data", train=16, dev=8)
    return begin(tmp_path / "space.yaml", [], rated(data) if "loss.errors" in settings else data, tmp_path / "run")


def test_the_stand_in_notices_mixed_devices_and_waiting():
    there = torch.arange(3.0).to(stand_in.DEVICE)
    with pytest.raises(RuntimeError, match="both the host and"):
        there + torch.ones(3)
    for waiting in (there.tolist, there.nonzero, lambda: there[there > 0], lambda: torch.ones(1).to(stand_in.DEVICE)):
        assert counted(waiting) == (1, 0)
    assert counted(lambda: hardware.upload((torch.ones(2), torch.arange(3)), stand_in.DEVICE)) == (0, 1)


def test_every_kind_trains_without_waiting_resumes_is_selected_and_predicts_as_on_the_cpu(run, data):
    first = RecordedTrial(run, TrialRecord(id=0, drawn={}), TrainingData(run))
    first.step()
    steps = first.trial.steps(1)
    assert counted(lambda: next(steps)) == (0, 1)
    (record,) = train_here(run, [{}])
    assert (record.state, len(record.epochs), record.computed_on) == ("finished", 2, "Stand-in GPU, bf16")
    assert command("select", run.folder).code == 0
    rows = rows_of(data / "test")[:6]
    with on_cpu():
        expected = qe_ray.load(str(run.ensemble)).predict(rows)
    assert_same_scores(qe_ray.load(str(run.ensemble), precision="fp32").predict(rows), expected, 1e-3)
    assert_same_scores(qe_ray.load(str(run.ensemble)).predict(rows), expected, 0.1)


def test_prediction_casts_no_weights_and_waits_once_for_all_batches(trained_here, data, monkeypatch):
    monkeypatch.setattr("qe_ray.model.inference.inference_positions", lambda device: 100)
    estimator, rows = qe_ray.load(trained_here), rows_of(data / "test")
    estimator.predict(rows)
    with mock.patch.object(F, "linear", side_effect=F.linear) as linear:
        assert counted(lambda: estimator.predict(rows))[0] == 1
    assert linear.called and all(isinstance(call.args[1], torch.nn.Parameter) for call in linear.call_args_list)


@pytest.fixture(scope="module")
def trained_here(space, data, draws, tmp_path_factory):
    train_here(run := begin(space, ["train.epochs=1"], data, tmp_path_factory.mktemp("run")), draws[:2])
    assert command("select", run.folder).code == 0
    return str(run.ensemble)


def test_checking_input_leaves_the_gpu_alone(trained_here, space, data, own_data, predictor_path, tmp_path):
    from qe_ray.config.files import load_space
    from qe_ray.data.split import ReadOptions
    from qe_ray.storage import Location
    from qe_ray.training.folder.records import Run
    from qe_ray.training.preparation.checks import prepare

    for file in (*own_data.glob("*.ppe"), *own_data.glob("*.source_tags")):
        file.unlink()
    loaded = load_space(space, [f"pseudo_pe_model={predictor_path('marian')}", f"aligner={predictor_path('xlmr')}"])
    with (
        mock.patch.object(hardware, "find_gpu", side_effect=AssertionError),
        mock.patch("qe_ray.backbones.pinned._network", side_effect=AssertionError),
    ):
        prepared = prepare(loaded, str(own_data), ReadOptions(), Run(str(tmp_path / "run")))
        scorer = Scorer(Location.of(trained_here), read_manifest(Location.of(trained_here)))
        assert (
            prepared.aligner
            and prepared.translator
            and all(pieces for _, pieces in scorer.check(segments_of(data / "dev")))
        )


@pytest.mark.parametrize("family", ["t5", "m2m100", "thumt-post-norm"])
def test_translation_is_the_cpus_and_its_attention_biases_suit_the_fused_kernels(family, predictor_path):
    models, sentences = models_of(predictor_path(family)), [line.split()[:n] for n, line in enumerate(tiny.ENGLISH[:5])]
    with mock.patch.object(F, "scaled_dot_product_attention", side_effect=F.scaled_dot_product_attention) as attend:
        found = translate(replace(models, compute=Compute.here("fp32")), "tiny", sentences)
    assert found == translate(models, "tiny", sentences)
    assert all(call.args[3].stride(-1) == 1 for call in attend.call_args_list if call.args[3] is not None)
    assert any(translate(replace(models, compute=Compute.here()), "tiny", sentences[:3]))


def test_alignment_is_the_cpus(predictor_path, data):
    models = models_of(predictor_path("xlmr"))
    sentences = [(segment.src_tokens, segment.post_edit) for segment in segments_of(data / "test")]
    there = WordAligner(replace(models, compute=Compute.here("fp32")), "tiny")
    assert there(sentences) == WordAligner(models, "tiny")(sentences)


def test_the_device_stands_in_for_apples_gpu_which_is_refused_if_it_computes_wrongly(monkeypatch):
    monkeypatch.setattr(hardware, "MPS", stand_in.DEVICE)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.mps, "recommended_max_memory", lambda: 10**10)
    assert Compute.here(training=True, device="mps") == Compute(stand_in.DEVICE, "fp32", "Apple GPU (MPS)")
    attend = F.scaled_dot_product_attention
    monkeypatch.setattr(F, "scaled_dot_product_attention", lambda *given: attend(*given[: 3 + given[0].is_cpu]))
    with pytest.raises(qe_ray.InputError, match="computes wrongly"):
        Compute.here(device="mps")


def test_doctor_finds_the_device_and_notices_one_that_computes_wrongly():
    (node,) = command("doctor", "--json").json["nodes"]
    assert (node["ok"], node["device"], node["precision"]) == (True, "Stand-in GPU", "bf16")
    assert 0 < node["difference_from_cpu"] < 0.25 and node["training_sentences_per_second"] > 0
    attend = F.scaled_dot_product_attention

    def ignoring_the_mask(queries, keys, values, bias, scale):
        return attend(queries, keys, values, bias if queries.is_cpu else None, scale=scale)

    with mock.patch.object(F, "scaled_dot_product_attention", ignoring_the_mask):
        outcome = command("doctor")
    assert outcome.code == 1 and "standard deviations from the CPU's" in outcome.out
