"""What every family of predictors must do."""

import pytest
import torch
from support import tiny
from support.common import models_of, segments_of, settings_of

from qe_ray.config.settings import TASKS
from qe_ray.data.segment import parse_segment
from qe_ray.model.estimator import Estimator
from qe_ray.model.features import Features
from qe_ray.model.inputs import encode
from qe_ray.model.loss import MultiTaskLoss, targets
from qe_ray.model.reader import Batch, View
from qe_ray.model.translation import translate
from qe_ray.storage import Location
from qe_ray.training.cache import cached_trunks
from qe_ray.training.tensors import read_tensors, write_tensors

NONE = torch.nn.ModuleDict()


@pytest.fixture(params=tiny.FAMILIES)
def models(request, predictor_path):
    return models_of(predictor_path(request.param))


@pytest.fixture(scope="module")
def segments(data):
    return segments_of(data / "dev")[:5]


def layouts(models):
    return ["baseline", "peaqe", *(["forced"] if models.predictor("tiny").translates else [])]


@torch.no_grad()
def states(models, segments, layout, sites=None, adapters=NONE, encoder_adapters=NONE, pooling="first"):
    reader = models.reader(View("tiny", layout, -1, pooling, sites))
    encoded = [reader.encode(segment, "pseudo") for segment in segments]
    return Batch(reader, encoded, reader.trunks(encoded)).words(reader.predictor.network, encoder_adapters, adapters)


def sentence(mt, src="The old house", ppe="Das alte Haus"):
    return [parse_segment({"src": src, "mt": mt, "ppe": ppe}, 1, "en-de", False)]


def scrambled(models, **settings):
    torch.manual_seed(0)
    estimator = Estimator(settings_of(**settings), models, TASKS).eval()
    for parameter in estimator.parameters():
        torch.nn.init.normal_(parameter, std=0.2)
    return estimator


def outputs(estimator, segments, store=None):
    return estimator(Features(segments, None, store).inputs(estimator.models, estimator.settings, range(len(segments))))


def test_a_later_word_changes_an_earlier_state_unless_forced(models):
    for layout in layouts(models):
        one, other = (states(models, sentence(f"Das alte {last}"), layout)[1][0] for last in ("Haus", "Boot"))
        assert torch.allclose(one, other, atol=1e-5) == (layout == "forced")


def test_the_post_edit_reaches_the_mt_only_under_peaqe(models):
    for layout in layouts(models):
        one, other = (states(models, sentence("Das Haus", ppe=ppe), layout)[1] for ppe in ("Das Haus", "Ein Boot"))
        assert torch.equal(one, other) == (layout != "peaqe")


def test_padding_changes_nothing(models, segments):
    for layout in layouts(models):
        estimator = scrambled(models, input=layout, context__width=8)
        alone = [outputs(estimator, [segment]) for segment in segments]
        for task, together in outputs(estimator, segments).items():
            torch.testing.assert_close(together, torch.cat([one[task] for one in alone]), atol=1e-4, rtol=0)


def test_adapters_start_as_the_identity_and_each_one_is_in_the_path(models, segments):
    estimator = Estimator(settings_of(), models, TASKS)
    adapters = {"adapters": estimator.adapters, "encoder_adapters": estimator.encoder_adapters}
    everywhere = [*estimator.adapters.values(), *estimator.encoder_adapters.values()]
    assert len(everywhere) == (8 if models.predictor("tiny").translates else 4)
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
            split, whole = (states(models, segments, layout, cut, adapters, pooling=pooling) for cut in (sites, None))
            torch.testing.assert_close(split, whole, atol=1e-5, rtol=1e-5)


def test_cached_and_uncached_trunks_agree(models, segments):
    for layout in layouts(models):
        estimator = scrambled(models, input=layout, adapters__sites=3, context__width=8)
        for _ in ("built", "read back"):
            torch.testing.assert_close(outputs(estimator, segments, cached_trunks), outputs(estimator, segments))


def test_each_span_spells_its_word(models):
    predictor = models.predictor("tiny")
    src, mt = ["The", "baker", "repairs", "bridges", "."], ["Der", "Bäcker", "repariert", "Brücken", "."]
    for layout in layouts(models):
        encoded = encode(predictor, layout, src, mt, ["Ein", "Boot"])
        with_source = encoded.top if layout == "peaqe" else encoded.encoder
        assert [predictor.source.text(with_source[a:b]) for a, b in encoded.src_spans] == src
        assert [predictor.target.text(encoded.top[a:b]) for a, b in encoded.mt_spans] == [*mt, ""]
        assert encoded.top[encoded.mt_spans[-1][0]] == predictor.target_end


@pytest.mark.parametrize("word", ["</s>", "<pad>", "<eos>", "[SEP]", "__de__", "de_DE", "deu_Latn", "\u200b", "\xad"])
def test_any_word_has_subwords_and_none_is_special(models, word):
    for vocabulary in (models.predictor("tiny").source, models.predictor("tiny").target):
        assert vocabulary.ids(word)
        assert set(vocabulary.ids(word)) & vocabulary.special <= {vocabulary.unknown}


@pytest.mark.parametrize("fine_tune", [False, True])
def test_training_leaves_the_predictor_alone_and_saves_exactly(models, segments, fine_tune, tmp_path):
    before = {name: tensor.clone() for name, tensor in models.predictor("tiny").state_dict().items()}
    settings = settings_of(fine_tune=fine_tune)
    estimator, gold = Estimator(settings, models, TASKS), targets(segments, TASKS)
    optimizer, losses = torch.optim.Adam(estimator.parameters(), 0.003), []
    for _ in range(4):
        losses.append(MultiTaskLoss(settings.loss, gold)(outputs(estimator, segments), gold))
        optimizer.zero_grad()
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < losses[0]
    assert all(parameter.grad is not None and parameter.grad.isfinite().all() for parameter in estimator.parameters())
    torch.testing.assert_close(models.predictor("tiny").state_dict(), before, atol=0, rtol=0)
    assert any(name.startswith("tuned.") for name in estimator.weights()) == fine_tune

    write_tensors(file := Location.of(tmp_path / "weights"), estimator.weights())
    (loaded := Estimator(settings, models, TASKS)).load_weights(read_tensors(file), "")
    torch.testing.assert_close(outputs(loaded, segments), outputs(estimator, segments), atol=0, rtol=0)


@pytest.mark.parametrize("family", tiny.TRANSLATORS)
def test_translates_alike_in_any_batch(family, predictor_path):
    predictor = models_of(predictor_path(family)).translator("tiny")
    sentences = [line.split() for line in tiny.ENGLISH[:3]] + [[]]
    together = translate(predictor, sentences)
    assert together == [translate(predictor, [words])[0] for words in sentences]
    assert any(together) and together[-1] == ""


@pytest.mark.parametrize("precision", ["bf16", "int8"])
def test_low_precision_stays_close(precision, segments):
    exact, rough = (states(models_of(tiny.FAIRSEQ, p), segments, "forced", 1)[1] for p in ("fp32", precision))
    assert 0 < (exact - rough).norm() / exact.norm() < 0.05
