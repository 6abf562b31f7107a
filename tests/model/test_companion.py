"""Members that read a second predictor, and links from several similarities."""

import json
import shutil

import pytest
import torch
from support import tiny
from support.common import assert_same_scores, command, rows_of
from support.runs import begin, train

import qe_ray
from qe_ray.backbones.nn.transformer import Transformer
from qe_ray.backbones.tensors import read_tensors, write_tensors
from qe_ray.config.files import load_space
from qe_ray.errors import InputError


@pytest.fixture(scope="module")
def accompanied(predictor_path):
    heads = ["context.mixed_links=true", "evidence.edit_rates=false", "evidence.lexicon=true", "train.epochs=2"]
    return [f"companion.predictor={predictor_path('xlmr')}", *heads]


@pytest.fixture(scope="module")
def run(space, accompanied, data, draws, tmp_path_factory):
    run = train(space, accompanied, data, tmp_path_factory.mktemp("companion"), draws[:1])
    assert command("select", run.folder).code == 0
    return run


def test_prediction_gives_what_training_scored_whatever_the_batch(run, data, predictor_path):
    manifest = json.loads((run.ensemble / "ensemble.json").read_bytes())
    assert manifest["models"].keys() == {str(tiny.FAIRSEQ), str(predictor_path("xlmr"))}
    assert manifest["dev"]["mae"] == pytest.approx(run.record(0).best["mae"], abs=2e-3)
    estimator, rows = qe_ray.load(str(run.ensemble)), rows_of(data / "dev")[:6]
    rows += [rows[0] | {"src": ""}, rows[0] | {"mt": ""}]
    assert_same_scores(estimator.predict(rows), [estimator.predict([row])[0] for row in rows])
    with pytest.raises(InputError, match=r"too long.*xlmr"):
        estimator.predict([rows[0] | {"mt": "Brücke " * 100}])


@pytest.mark.parametrize("part", ["heads.mt.companion.weight", "linker.whitenings.companion.factor"])
def test_the_companion_is_heard_through_its_states_and_through_its_links(run, data, part, tmp_path):
    folder, rows = shutil.copytree(str(run.folder), tmp_path / "run"), rows_of(data / "dev")[:4]
    file = type(run)(str(folder)).weights_file(0)
    weights = read_tensors(file)
    write_tensors(file, weights | {part: torch.zeros_like(weights[part])})
    assert command("select", folder).code == 0
    changed, before = (qe_ray.load(str(own)).predict(rows) for own in (folder / "ensemble", run.ensemble))
    assert all(a.mt_probs != pytest.approx(b.mt_probs, abs=1e-4) for a, b in zip(changed, before, strict=True))


def test_a_companion_and_a_member_that_reads_it_alone_share_one_pass(data, predictor_path, tmp_path, monkeypatch):
    encoder = str(predictor_path("xlmr"))
    variants = [
        {"predictor": str(tiny.FAIRSEQ), "input": "forced", "companion.predictor": encoder},
        {"predictor": encoder, "input": "baseline", "running_text": True},
    ]
    space = {"pair": "en-de", "pooling": "mean", "adapters.sites": 1, "context.width": 8, "train.epochs": 1}
    (tmp_path / "space.yaml").write_text(json.dumps(space | {"variants": variants, "context.mixed_links": True}))
    train(tmp_path / "space.yaml", [], data, tmp_path / "run", [{"variants": v} for v in variants])
    assert command("select", tmp_path / "run").code == 0
    passes, trunk = [], Transformer.trunk
    monkeypatch.setattr(Transformer, "trunk", lambda network, batch: passes.append(network) or trunk(network, batch))
    qe_ray.load(tmp_path / "run" / "ensemble").predict(rows_of(data / "dev")[:1])
    assert len(passes) == len(set(passes)) == 2


def test_a_search_goes_on_from_a_member_with_a_companion(run, data, tmp_path):
    (tmp_path / "space.yaml").write_text(json.dumps({"pair": "en-de", "init": str(run.ensemble), "count_edits": False}))
    again = train(tmp_path / "space.yaml", ["train.learning_rate=1e-9"], data, tmp_path / "run")
    assert again.record(0).best["mae"] == pytest.approx(run.record(0).best["mae"], abs=1e-4)


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        (f"companion.predictor={tiny.FAIRSEQ}", "must be a multilingual encoder"),
        ("companion.layer=9", "layer 9: .*xlmr has"),
        ("context.width=0", "context.width must be above 0"),
    ],
    ids=range(3),
)
def test_a_companion_that_cannot_serve_is_refused(space, accompanied, setting, cause, data, tmp_path):
    with pytest.raises(InputError, match=cause):
        begin(space, [*accompanied, setting], data, tmp_path)


def test_every_variant_of_the_gpu_presets_trains_on_tiny_models(data, predictor_path, tmp_path):
    small = [f"predictor={tiny.FAIRSEQ}", f"companion.predictor={predictor_path('xlmr')}", "companion.layer=1"]
    small += ["layer=-1", "adapters.layers=1", "evidence.adapted_hints=false", "train.epochs=1"]
    ranges = load_space("en-de-plus", small).ranges
    assert ranges["variants"] == load_space("en-zh-plus", small).ranges["variants"]
    drawn = {key: own.values[0] for key, own in ranges.items()}
    draws = [drawn | {"variants": variant} for variant in ranges["variants"].values]
    run = train("en-de-plus", small, data, tmp_path / "run", draws)
    assert [(record.state, run.settings(record).adapters.rank) for record in run.records()] == [
        ("finished", rank) for rank in (0, 0, 32, 32)
    ]
