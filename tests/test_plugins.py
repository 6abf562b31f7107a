"""A user's own columns and plugins. The examples are those of docs/extending.md."""

import json
import pickle
import re
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import torch
import yaml
from support.common import command, lines_of, models_of, rows_of, segments_of, settings_of, write_split
from support.runs import train

import qe_ray
from qe_ray import plugins
from qe_ray.config.files import load_space
from qe_ray.errors import InputError
from qe_ray.features.evidence.kinds import evidence_of
from qe_ray.features.live import LiveFeatures

MANUAL = (Path(__file__).parents[1] / "docs" / "extending.md").read_text("utf-8")
EXAMPLES = re.findall(r"```python\n# (\w+\.py)\n(.*?)```\s+```yaml\n(.*?)```", MANUAL, re.DOTALL)
DRAWN = {"evidence.rare_letters": True, "rare_letters.most": 2, "gru.width": 16, "focal.gamma": 1.5}


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    """Loaded for this file's tests alone."""
    folder = tmp_path_factory.mktemp("plugins")
    for name, code, _ in EXAMPLES:
        (folder / name).write_text(code, "utf-8")
        plugins.load(folder / name)
    yield folder
    plugins._loaded.clear()
    for registry in plugins.REGISTRIES:
        for name in registry.users:
            del sys.modules[registry.classes.pop(name).__module__]


@pytest.fixture(scope="module")
def plugin_space(examples, space):
    content = yaml.safe_load(Path(space).read_text())
    for _, _, settings in EXAMPLES[:3]:
        content |= yaml.safe_load(settings)
    (examples / "space.yaml").write_text(yaml.safe_dump(content))
    return str(examples / "space.yaml")


@pytest.fixture(scope="module")
def ensemble(plugin_space, data, draws, tmp_path_factory):
    run = train(plugin_space, [], data, tmp_path_factory.mktemp("run") / "run", [draws[0] | DRAWN])
    assert run.record(0).epochs[-1]["loss"] < run.record(0).epochs[0]["loss"]
    assert command("select", run.folder).code == 0
    return Path(run.ensemble.path)


def test_evidence_head_and_loss_train_with_their_drawn_settings(ensemble, data):
    stored = json.loads((ensemble / "ensemble.json").read_text())
    assert stored["plugins"] == ["evidence rare_letters", "head gru"]
    assert {key: stored["members"][0]["settings"].get(key) for key in DRAWN} == DRAWN | {"focal.gamma": None}
    estimator, rows = qe_ray.load(ensemble), rows_of(data / "dev")[:6]
    together = [row.hter for row in estimator.predict(rows)]
    assert together == pytest.approx([estimator.predict([row])[0].hter for row in rows], abs=1e-5)
    assert len(set(together)) == 6


def test_their_settings_are_checked_like_ours(plugin_space):
    with pytest.raises(InputError, match=r"gru\.width must be a whole number, not 'wide'"):
        load_space(plugin_space, ["gru.width=wide"])
    with pytest.raises(InputError, match=r"head must be auto or a plugin's head.*--plugin"):
        load_space(plugin_space, ["head=lstm"])


@pytest.mark.slow
def test_an_ensemble_asks_for_its_plugins_and_runs_none_from_its_folder_but_a_pickle_brings_them(
    ensemble, examples, tmp_path
):
    copy = shutil.copytree(ensemble, tmp_path / "ensemble")
    shutil.copy(examples / "gru.py", copy)
    (tmp_path / "pickled").write_bytes(pickle.dumps(qe_ray.load(copy)))
    script = f"""
import pickle, qe_ray
try:
    qe_ray.load({str(copy)!r})
except qe_ray.InputError as error:
    print(error)
print(len(pickle.load(open("pickled", "rb")).predict([{{"src": "a", "mt": "b", "ppe": "c"}}])))
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert "needs a plugin that registers the evidence rare_letters and the head gru" in done.stdout, done.stderr
    assert done.stdout.endswith("\n1\n"), done.stderr


def test_a_family_runs_as_transformers_runs_it(examples, predictor_path, data, tmp_path):
    from transformers import DistilBertConfig, DistilBertForMaskedLM

    folder = shutil.copytree(predictor_path("bert"), tmp_path / "distilbert")
    size = json.loads((folder / "config.json").read_text())["vocab_size"]
    reference = DistilBertForMaskedLM(DistilBertConfig(vocab_size=size, dim=16, n_layers=2, n_heads=2, hidden_dim=32))
    reference.eval().save_pretrained(folder)
    models, settings = models_of(folder), settings_of(input="baseline", adapters__sites=3)
    (batch,) = LiveFeatures(segments_of(data / "dev")).batches(models, [settings], [0])
    _, found = models.network("tiny").words(batch.subwords, batch.trunk, torch.nn.ModuleDict(), torch.nn.ModuleDict())
    expected = reference.distilbert(batch.subwords.top.ids[None]).last_hidden_state[0, -1]
    torch.testing.assert_close(found[-1], expected, atol=1e-4, rtol=1e-4)
    assert list(models.user_families("tiny")) == ["distilbert"]


def test_evidence_sees_no_labels_and_must_fit_the_words(examples, data):
    segment, evidence = segments_of(data / "dev")[0], evidence_of(settings_of(evidence__rare_letters=True))
    with mock.patch.object(plugins.evidence["rare_letters"], "__call__", return_value={"src": [[1, 2]]}) as called:
        with pytest.raises(InputError, match="rare_letters must give src the shape"):
            evidence.compute(segment, "pseudo")
        assert segment.labels and not called.call_args.args[0].labels and called.call_args.args[0].post_edit is None


@pytest.mark.parametrize(("code", "cause"), [("1 / 0", "ZeroDivisionError"), (None, "No such file")])
def test_a_plugin_that_cannot_be_loaded_is_named(code, cause, tmp_path):
    if code:
        (tmp_path / "broken.py").write_text(code)
    with pytest.raises(InputError, match=f"broken.py cannot be loaded.*{cause}"):
        plugins.load(tmp_path / "broken.py")


def test_own_columns_are_standardised_learnt_and_needed_at_prediction(space, own_data, draws, tmp_path):
    for split in ("train", "dev", "test"):
        tags = [line.split()[1::2] for line in lines_of(own_data / f"{split}.tags")]
        by_word = [" ".join("-0.002" if tag == "BAD" else "-0.001" for tag in own) for own in tags]
        write_split(
            own_data / split,
            engine=[5000 + 900 * float(x) for x in lines_of(own_data / f"{split}.hter")],
            words=by_word,
        )
    only = [
        "evidence.columns=[engine, words]",
        "evidence.edit_hints=false",
        "evidence.edit_rates=false",
        "train.epochs=15",
    ]
    run = train(space, only, own_data, tmp_path / "run", draws[:1])
    scores = command("select", run.folder, "--json").json["dev"]
    assert min(scores["pearson"], scores["mcc_words"]) > 0.85
    estimator, row = qe_ray.load(run.ensemble.path), {"src": "The boat is old.", "mt": "Das Boot ist neu."}
    low, high = estimator.predict(
        [row | {"engine": n, "words": [-0.001, -0.002, -0.001, -0.001]} for n in (5000, 5600)], raw=True
    )
    assert low.hter < high.hter and np.argmax(low.mt_probs) == 1
    with pytest.raises(InputError, match="needs one column 'words'"):
        estimator.predict([row | {"engine": 1}], raw=True)
    with pytest.raises(InputError, match="words has 2 numbers"):
        estimator.predict([row | {"engine": 1, "words": "1 2"}], raw=True)
