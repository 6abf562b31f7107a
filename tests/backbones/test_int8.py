"""Quantised weights and tokenisers that are kept on disk give what fresh ones do."""

from unittest import mock

import numpy as np
import pytest
import torch
from support.common import models_of, segments_of, settings_of

from qe_ray import cache
from qe_ray.backbones import pinned
from qe_ray.backbones.nn.int8 import Quantised
from qe_ray.backbones.tokenise import vocabulary
from qe_ray.features.live import LiveFeatures
from qe_ray.model.estimator import Estimator
from qe_ray.model.inference import estimate


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("QE_RAY_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def answers(predictor_path, data):
    """As from a new process. Also gives how many matrices it quantised."""
    # Making the predictor draws random numbers, so it must come before the seed.
    predictor = predictor_path("xlmr")

    def of(seed=0):
        pinned._network.cache_clear()
        torch.manual_seed(seed)
        settings = settings_of(input="baseline", adapters__sites=0, adapters__rank=2, adapters__layers=1)
        estimator = Estimator(settings, models_of(predictor, "int8"))
        for parameter in estimator.parameters():
            torch.nn.init.normal_(parameter, std=0.1)
        with mock.patch.object(Quantised, "of", side_effect=Quantised.of) as quantise:
            estimator.freeze().merge()
            (found,) = estimate([estimator], LiveFeatures(segments_of(data / "dev")[:8]), ["words"])
        return np.hstack(found["words"]).tolist(), quantise.call_count

    return of


def test_weights_are_quantised_once_and_other_adapters_share_only_the_layers_below(answers):
    first, all_matrices = answers()
    assert answers() == (first, 0)
    other, own_matrices = answers(seed=1)
    assert other != first and 0 < own_matrices < all_matrices
    assert answers() == (first, 0)


def test_a_damaged_or_missing_file_is_made_again(answers):
    first, _ = answers()
    files = sorted(cache.folder(cache.INT8).iterdir())
    files[0].write_bytes(files[0].read_bytes()[:-9])
    files[-1].unlink()
    assert answers() == (first, 4)


def test_a_cache_that_cannot_be_written_costs_only_time(answers, tmp_path, monkeypatch):
    first = answers()
    (tmp_path / "file").touch()
    monkeypatch.setenv("QE_RAY_CACHE", str(tmp_path / "file"))
    assert answers() == first


def test_a_kept_tokeniser_that_is_damaged_is_built_again(predictor_path, tmp_path, monkeypatch):
    monkeypatch.setenv("QE_RAY_CACHE", str(tmp_path))
    ids = vocabulary.kept_tokenizer(predictor_path("xlmr")).encode("Die Tür")
    files = {file: file.read_bytes() for file in tmp_path.glob("tokenisers/*")}
    assert len(files) == 2
    for file, whole in files.items():
        file.write_bytes(whole[:20])
        assert vocabulary.kept_tokenizer(predictor_path("xlmr")).encode("Die Tür") == ids
        assert file.read_bytes() == whole


@pytest.mark.parametrize("family", ["xlmr", "bert"])
def test_a_kept_tokeniser_is_the_one_that_transformers_built(family, predictor_path):
    built = vocabulary.kept_tokenizer(predictor_path(family))
    with mock.patch.object(vocabulary, "load_tokenizer", side_effect=AssertionError):
        kept = vocabulary.kept_tokenizer(predictor_path(family))
    for text in ("Die Tür, bitte!", " two  spaces\u200b </s> [SEP] <mask>", "你好，ＡＢ"):
        assert vocabulary.hub_vocabulary(kept).located(text) == vocabulary.hub_vocabulary(built).located(text)
        assert kept(text, text, return_token_type_ids=True) == built(text, text, return_token_type_ids=True)
    assert set(kept.all_special_ids) == set(built.all_special_ids) and kept.cls_token_id == built.cls_token_id
