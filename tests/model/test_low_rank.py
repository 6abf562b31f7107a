"""Low-rank adapters, and layers that read each text apart."""

from unittest import mock

import numpy as np
import pytest
import torch
from support import tiny
from support.common import PAPER_TASKS, models_of, segments_of, settings_of

from qe_ray.backbones.nn.layers import SelfAttention
from qe_ray.data.corpus import Corpus, targets_of
from qe_ray.data.segment import parse_segment
from qe_ray.errors import InputError
from qe_ray.features.cache.stored import StoredFeatures
from qe_ray.features.live import LiveFeatures
from qe_ray.model.cost import costs_of, together
from qe_ray.model.estimator import Estimator
from qe_ray.model.inference import estimate
from qe_ray.training.trial import Trial

DEEP = {"adapters__sites": 0, "adapters__rank": 2, "train__learning_rate": 0.01, "context__width": 8}


@pytest.fixture(scope="module")
def segments(data):
    return segments_of(data / "dev")[:5]


@pytest.fixture(scope="module")
def stored(segments, tmp_path_factory):
    corpus = Corpus.write(tmp_path_factory.mktemp("corpus") / "dev", segments, lambda s: targets_of(s, PAPER_TASKS))
    return StoredFeatures(corpus, training=False)


def flat(estimator, features):
    (found,) = estimate([estimator.eval()], features, PAPER_TASKS)
    return np.hstack([np.hstack(rows) for rows in found.values()])


def trained(models, stored, **settings):
    trial = Trial(settings_of(**DEEP | settings), models, stored)
    losses = [float(loss) for epoch in range(5) for loss in trial.steps(epoch)]
    assert losses[-1] < losses[0]
    return trial.estimator


@pytest.mark.parametrize("family", [*tiny.FAMILIES, *tiny.PLAIN_ENCODERS])
def test_every_matrix_learns_and_merging_changes_no_answer(family, predictor_path, segments, stored):
    models, live = models_of(predictor_path(family)), LiveFeatures(segments)
    shallow = Estimator(settings_of(adapters__sites=1, context__width=8), models)
    before = flat(shallow, live)
    estimator = trained(models, stored, adapters__layers=1)
    assert len(estimator.low_rank) >= 4 and all(adapter.up.any() for adapter in estimator.low_rank)
    unmerged = flat(estimator, live)
    np.testing.assert_allclose(flat(estimator, stored), unmerged, atol=1e-4)
    estimator.merge()
    np.testing.assert_allclose(flat(estimator, live), unmerged, atol=1e-4)
    np.testing.assert_array_equal(flat(shallow, live), before)


@pytest.mark.parametrize(
    ("family", "settings"),
    [
        ("t5", {"input": "forced", "adapters__layers": "all"}),
        ("t5", {"adapters__sites": "all", "adapters__layers": 1}),
        ("xlmr", {"adapters__sites": 3, "adapters__layers": 1, "input": "optional_pe"}),
        ("xlmr", {"whiten": True, "adapters__sites": 1, "context__contrast": True, "train__cache_trunks": False}),
        ("bert", {"apart_layers": 1, "adapters__layers": "all"}),
        ("bert", {"apart_layers": 1, "adapters__layers": 1, "running_text": True}),
    ],
)
def test_they_mix_with_necks_and_each_way_of_reading(family, settings, predictor_path, segments, stored):
    estimator = trained(models_of(predictor_path(family)), stored, **settings)
    cached = flat(estimator, stored)
    estimator.merge()
    np.testing.assert_allclose(flat(estimator, LiveFeatures(segments)), cached, atol=1e-4)
    alone = np.hstack([estimate([estimator], LiveFeatures([one]), ["hter"])[0]["hter"] for one in segments])
    np.testing.assert_allclose(alone, cached[-len(segments) :], atol=1e-4)


@pytest.mark.parametrize("precision", ["bf16", "int8"])
def test_merged_before_rounding_they_stay_close_and_cost_nothing(precision, predictor_path, segments, stored):
    exact, live = trained(models_of(predictor_path("xlmr")), stored, adapters__layers=1), LiveFeatures(segments)
    rough = Estimator(exact.settings, models := models_of(predictor_path("xlmr"), precision))
    rough.load_weights(exact.weights(), "")
    frozen = Estimator(settings_of(adapters__sites=0, context__width=8), models).eval()
    assert together(costs_of([rough.eval()], live)) > together(costs_of([frozen], live))
    rough.merge()
    assert together(costs_of([rough], live)) == pytest.approx(together(costs_of([frozen], live)))
    expected = flat(exact, live)
    assert 0 < np.linalg.norm(flat(rough, live) - expected) / np.linalg.norm(expected) < 0.1


@pytest.mark.parametrize("family", ["xlmr", "t5"])
def test_through_int8_their_gradients_point_the_same_way(family, predictor_path, segments, stored):
    exact = trained(models_of(predictor_path(family)), stored, adapters__layers="all")
    rough = Estimator(exact.settings, models_of(predictor_path(family), "int8"))
    rough.load_weights(exact.weights(), "")

    def gradients(estimator):
        (batch,) = LiveFeatures(segments).batches(estimator.models, [estimator.settings], list(range(len(segments))))
        loss = estimator.eval()(batch, ["words"])["words"].square().mean()
        return torch.autograd.grad(loss, [adapter.up for adapter in estimator.low_rank])

    pairs = zip(gradients(exact), gradients(rough), strict=True)
    assert all(0 < float((own - true).norm() / true.norm()) < 0.2 for true, own in pairs)


def test_texts_read_apart_are_as_transformers_reads_each_alone_and_a_source_is_computed_once(predictor_path):
    from transformers import AutoModel, AutoTokenizer

    path, source, candidates = predictor_path("bert"), "The old house", ["Das alte Haus", "Ein Boot", "Die Brücke"]
    models, rows = models_of(path), [parse_segment({"src": source, "mt": mt}, 1, "en-de", False) for mt in candidates]
    settings = settings_of(input="baseline", apart_layers=1, adapters__sites=0, adapters__rank=1, adapters__layers=1)
    with mock.patch.object(SelfAttention, "forward", autospec=True, side_effect=SelfAttention.forward) as attend:
        (batch,) = LiveFeatures(rows).batches(models, [settings], [0, 1, 2])
    reference, tokenizer = AutoModel.from_pretrained(path), AutoTokenizer.from_pretrained(path)
    alone = {
        text: reference(**tokenizer(text, return_tensors="pt"), output_hidden_states=True).hidden_states[1][0]
        for text in (source, *candidates)
    }
    expected = torch.cat([alone[text] for mt in candidates for text in (source, mt)])
    torch.testing.assert_close(batch.trunk.parts["stream"], expected, atol=1e-4, rtol=1e-4)
    assert len(attend.call_args.args[1]) == sum(map(len, alone.values()))


@pytest.mark.parametrize(
    ("family", "settings", "cause"),
    [
        ("bert", {"adapters__layers": 9}, "only 2 layers are read"),
        ("bert", {"apart_layers": 2}, "must meet"),
        ("t5", {"apart_layers": 1}, "encoder-only"),
        ("bert", {"fine_tune": True}, "cannot go with fine_tune"),
    ],
)
def test_what_cannot_be_built_is_refused(family, settings, cause, predictor_path):
    with pytest.raises(InputError, match=cause):
        Estimator(settings_of(**DEEP | settings), models_of(predictor_path(family)))
