"""What every family of predictors must do."""

from dataclasses import replace

import pytest
import torch
from support import tiny
from support.common import PAPER_TASKS, models_of, segments_of, settings_of

from qe_ray.backbones.nn.int8 import Int8Dense
from qe_ray.backbones.nn.layers import Dense
from qe_ray.backbones.tensors import read_tensors, write_tensors
from qe_ray.backbones.translate.greedy import translate
from qe_ray.data.corpus import Corpus, targets_of
from qe_ray.data.segment import parse_segment
from qe_ray.errors import InputError
from qe_ray.features.cache.stored import StoredFeatures
from qe_ray.features.live import LiveFeatures
from qe_ray.hardware import Compute
from qe_ray.model.estimator import Estimator
from qe_ray.storage import Location
from qe_ray.training.trial import Trial

NONE = torch.nn.ModuleDict()


@pytest.fixture(params=tiny.FAMILIES)
def models(request, predictor_path):
    return models_of(predictor_path(request.param))


@pytest.fixture(params=[*tiny.FAMILIES, *tiny.PLAIN_ENCODERS])
def any_models(request, predictor_path):
    """Also those that transformers runs, which take one adapter at the top."""
    return models_of(predictor_path(request.param))


@pytest.fixture(scope="module")
def stored(segments, tmp_path_factory):
    corpus = Corpus.write(tmp_path_factory.mktemp("corpus") / "dev", segments, lambda s: targets_of(s, PAPER_TASKS))
    return StoredFeatures(corpus, training=False)


@pytest.fixture(scope="module")
def segments(data):
    return segments_of(data / "dev")[:5]


def layouts(models):
    return ["baseline", "peaqe", *(["forced"] if models.architecture("tiny").translates else [])]


@torch.no_grad()
def states(models, segments, layout, sites="all", adapters=NONE, encoder_adapters=NONE, pooling="first"):
    settings = settings_of(input=layout, adapters__sites=sites, pooling=pooling)
    (batch,) = LiveFeatures(segments).batches(models, [settings], list(range(len(segments))))
    return models.network("tiny").words(batch.subwords, batch.trunk, encoder_adapters, adapters)


def sentence(mt, src="The old house", ppe="Das alte Haus"):
    return [parse_segment({"src": src, "mt": mt, "ppe": ppe}, 1, "en-de", False)]


def scrambled(models, **settings):
    torch.manual_seed(0)
    estimator = Estimator(settings_of(**settings), models).eval()
    for parameter in estimator.parameters():
        torch.nn.init.normal_(parameter, std=0.2)
    return estimator


def outputs(estimator, segments, features=None):
    rows = list(range(len(segments)))
    (batch,) = (features or LiveFeatures(segments)).batches(estimator.models, [estimator.settings], rows)
    return estimator(batch, (*PAPER_TASKS, "da"))


def test_a_later_word_changes_an_earlier_state_unless_forced(models):
    for layout in layouts(models):
        one, other = (states(models, sentence(f"Das alte {last}"), layout)[1][0] for last in ("Haus", "Boot"))
        assert torch.allclose(one, other, atol=1e-5) == (layout == "forced")


def test_the_post_edit_reaches_the_mt_only_under_peaqe(models):
    for layout in layouts(models):
        one, other = (states(models, sentence("Das Haus", ppe=ppe), layout)[1] for ppe in ("Das Haus", "Ein Boot"))
        assert torch.equal(one, other) == (layout != "peaqe")


def test_padding_changes_nothing(any_models, segments):
    sites = 1 if any_models.architecture("tiny").top_site_only else "all"
    for layout in layouts(any_models):
        estimator = scrambled(any_models, input=layout, context__width=8, adapters__sites=sites, loss__da=1)
        alone = [outputs(estimator, [segment]) for segment in segments]
        for task, together in outputs(estimator, segments).items():
            torch.testing.assert_close(together, torch.cat([one[task] for one in alone]), atol=1e-4, rtol=0)


def test_adapters_start_as_the_identity_and_each_one_is_in_the_path(models, segments):
    estimator = Estimator(settings_of(), models)
    adapters = {"adapters": estimator.adapters, "encoder_adapters": estimator.encoder_adapters}
    everywhere = [*estimator.adapters.values(), *estimator.encoder_adapters.values()]
    assert len(everywhere) == (8 if models.architecture("tiny").translates else 4)
    plain = states(models, segments, "peaqe")[1]
    assert torch.equal(states(models, segments, "peaqe", **adapters)[1], plain)
    for adapter in everywhere:
        torch.nn.init.normal_(adapter.up.weight)
        assert not torch.allclose(states(models, segments, "peaqe", **adapters)[1], plain, atol=1e-3)
        torch.nn.init.zeros_(adapter.up.weight)


@pytest.mark.parametrize("pooling", ["first", "mean"])
def test_splitting_off_a_trunk_is_exact(models, segments, pooling):
    for layout in layouts(models):
        for sites in (1, 2, 3, 4):
            adapters = scrambled(models, input=layout, adapters__sites=sites).adapters
            split, whole = (states(models, segments, layout, cut, adapters, pooling=pooling) for cut in (sites, "all"))
            torch.testing.assert_close(split, whole, atol=1e-5, rtol=1e-5)


def test_cached_and_uncached_trunks_agree(any_models, segments, stored):
    sites = 1 if any_models.architecture("tiny").top_site_only else 3
    for layout in layouts(any_models):
        estimator = scrambled(any_models, input=layout, adapters__sites=sites, context__width=8)
        for _ in ("built", "read back"):
            cached = outputs(estimator, segments, StoredFeatures(stored.corpus, training=False))
            torch.testing.assert_close(cached, outputs(estimator, segments), atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("family", tiny.PLAIN_ENCODERS)
def test_an_encoder_that_transformers_runs_trains_its_top_adapter_and_no_other(family, predictor_path, stored):
    models = models_of(predictor_path(family))
    trial = Trial(settings_of(adapters__sites=1, layer=1, train__learning_rate=0.01), models, stored)
    losses = [float(loss) for epoch in range(4) for loss in trial.steps(epoch)]
    assert losses[-1] < losses[0] and trial.estimator.adapters["1"].up.weight.any()
    with pytest.raises(InputError, match=r"only adapters\.sites=1"):
        Estimator(settings_of(), models)


def test_each_span_spells_its_word(any_models):
    models, tokeniser = any_models, any_models.tokeniser("tiny")
    src, mt = ["The", "baker", "repairs", "bridges", "."], ["Der", "Bäcker", "repariert", "Brücken", "."]
    for layout in layouts(models):
        encoded = tokeniser.encode(layout, src, mt, ["Ein", "Boot"])
        top = encoded.decoder or encoded.encoder
        with_source = top if layout == "peaqe" else encoded.encoder
        assert [tokeniser.source.text(with_source[a:b]).strip() for a, b in encoded.src_spans] == src
        assert [tokeniser.target.text(top[a:b]).strip() for a, b in encoded.mt_spans] == [*mt, ""]
        assert top[encoded.mt_spans[-1][0]] == tokeniser.target_end


@pytest.mark.parametrize("word", ["</s>", "<pad>", "<eos>", "[SEP]", "__de__", "de_DE", "deu_Latn", "\u200b", "\xad"])
def test_any_word_has_subwords_and_none_is_special(models, word):
    for vocabulary in (models.tokeniser("tiny").source, models.tokeniser("tiny").target):
        assert vocabulary.ids(word)
        assert set(vocabulary.ids(word)) & vocabulary.special <= {vocabulary.unknown}


@pytest.mark.parametrize("fine_tune", [False, True])
def test_training_leaves_the_predictor_alone_and_saves_exactly(models, segments, stored, fine_tune, tmp_path):
    before = {name: tensor.clone() for name, tensor in models.network("tiny").state_dict().items()}
    settings = settings_of(fine_tune=fine_tune, train__learning_rate=0.003)
    trial = Trial(settings, models, stored)
    estimator, losses = trial.estimator, [loss for epoch in range(4) for loss in trial.steps(epoch)]
    assert losses[-1] < losses[0]
    assert all(parameter.grad is not None and parameter.grad.isfinite().all() for parameter in estimator.parameters())
    torch.testing.assert_close(models.network("tiny").state_dict(), before, atol=0, rtol=0)
    assert any(name.startswith("tuned.") for name in estimator.weights()) == fine_tune

    write_tensors(file := Location.of(tmp_path / "weights"), estimator.weights())
    (loaded := Estimator(settings, models)).load_weights(read_tensors(file), "")
    torch.testing.assert_close(outputs(loaded, segments), outputs(estimator, segments), atol=0, rtol=0)


@pytest.mark.parametrize("family", tiny.TRANSLATORS)
def test_translates_alike_in_any_batch(family, predictor_path):
    models = models_of(predictor_path(family))
    sentences = [line.split() for line in tiny.ENGLISH[:3]] + [[]]
    together = translate(models, "tiny", sentences)
    assert together == [translate(models, "tiny", [words])[0] for words in sentences]
    assert any(together) and together[-1] == ""


@pytest.mark.parametrize("precision", ["bf16", "int8"])
def test_low_precision_stays_close(precision, segments):
    exact, rough = (states(models_of(tiny.FAIRSEQ, p), segments, "forced", 1)[1] for p in ("fp32", precision))
    assert 0 < (exact - rough).norm() / exact.norm() < 0.05


def test_int8_keeps_apart_the_channels_that_its_probe_found_large():
    torch.manual_seed(0)
    exact, sizes = (
        Dense(torch.randn(64, 256), torch.randn(64)),
        torch.ones(256).index_fill(0, torch.tensor([3, 99]), 200),
    )
    exact.weight[:, [3, 99]] /= 200
    probed, blind, x = Int8Dense(exact), Int8Dense(exact), torch.randn(50, 256) * sizes
    probed.listener = lambda matrix: None
    probed(torch.randn(40, 256) * sizes)
    errors = [float((layer(x) - exact(x)).norm() / exact(x).norm()) for layer in (probed, blind)]
    assert errors[0] < 0.02 < errors[1]
    torch.testing.assert_close(probed(x[:7]), probed(x)[:7], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("family", ["xlmr", "bert"])
def test_running_text_has_the_subwords_of_the_sentence_and_some_for_every_word(family, predictor_path):
    tokeniser = models_of(predictor_path(family)).tokeniser("tiny")
    words = ["The", "baker", "(", "not", "\u200b", "Ben", ")", ",", "repairs", "bridges", "."]
    encoded = tokeniser.encode("baseline", words, ["</s>"], running=True)
    natural = tokeniser.source.located("The baker (not \u200b Ben), repairs bridges.")[0]
    assert encoded.encoder[1 : 1 + len(natural)] == natural and all(a < b for a, b in encoded.src_spans)
    assert [tokeniser.source.text(encoded.encoder[a:b]).strip() for a, b in encoded.src_spans[-3:]] == words[-3:]
    assert tokeniser.target_end not in encoded.encoder[slice(*encoded.mt_spans[0])]


def test_int8_gives_a_sentence_the_same_states_and_translation_in_any_batch(models, data):
    """Rounding in the next layer would amplify the least difference."""
    models, segments = replace(models, compute=Compute(precision="int8")), segments_of(data / "dev")[:12]
    for layout in layouts(models):
        alone = torch.cat([states(models, [segment], layout, 2)[1] for segment in segments])
        torch.testing.assert_close(states(models, segments, layout, 2)[1], alone, atol=1e-5, rtol=0)
    if models.architecture("tiny").translates:
        sources = [segment.src_tokens for segment in segments[:4]]
        assert translate(models, "tiny", sources) == [translate(models, "tiny", [words])[0] for words in sources]
