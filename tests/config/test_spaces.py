import json
import re
from importlib import metadata
from pathlib import Path

import pytest
import yaml
from typer.main import get_command

from qe_ray.cli import app
from qe_ray.config.files import load_space, preset_names, space_of
from qe_ray.config.keys import setting_types
from qe_ray.config.settings import RunSettings, TrialSettings
from qe_ray.config.space import Space
from qe_ray.errors import InputError


@pytest.mark.parametrize("name", preset_names())
def test_presets_search_necks_loss_weights_and_seeds_and_survive_storage(name):
    space = load_space(name)
    searched = {"adapters.neck", "train.seed", "loss.words", "loss.gaps", "loss.source", "loss.hter"}
    assert searched <= space.ranges.keys() if space.run.search.trials > 1 else not space.ranges
    assert space.run.pseudo_pe_model or not any(trial.reads_post_edit for trial in space.structures())
    assert Space.of(json.loads(json.dumps(space.dotted()))) == space


@pytest.mark.parametrize(("name", "members"), [("en-de", 14), ("en-zh", 5)])
def test_the_papers_presets_hold_its_recipe(name, members):
    space = load_space(name)
    (trial,) = space.structures()
    assert (trial.input, trial.adapters.sites, trial.context.width) == ("peaqe", "all", 0)
    assert (trial.train.learning_rate, trial.train.batch_size, trial.train.epochs) == (1e-4, 32, 5)
    assert (
        trial.adapters.scale_rate
        and not load_space(name, ["adapters.scale_rate=false"]).structures()[0].adapters.scale_rate
    )
    assert space.run.ensemble.size == load_space(f"{name}-cpu").run.ensemble.size == members


def test_set_fixes_a_range_or_makes_one():
    space = load_space("demo", ["adapters.neck=64", "train.learning_rate=1e-3", "train.epochs={randint: [1, 3]}"])
    assert (space.fixed["adapters.neck"], space.fixed["train.learning_rate"]) == (64, 0.001)
    assert "adapters.neck" not in space.ranges and space.ranges["train.epochs"].values == (1, 3)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("train: {epoch: 3}", "line 3: train.epoch is an unknown setting; did you mean train.epochs"),
        ("train: {epochs: 0}", "line 3: train.epochs must be a whole number from 1"),
        ("train: {epochs: yes}", "not True"),
        ("loss: {hter: .nan}", "loss.hter must be a number"),
        ("loss: {hter: {loguniform: [0, 1]}}", "low end above 0"),
        ("loss: {hter: {uniform: [2, 1]}}", "low below high"),
        ("search: {trials: [1, 2]}", "cannot vary"),
        ("pair: en-fr", "line 3: pair is set twice"),
        ("input: [peaqe", "not valid YAML"),
        ("input: !!python/name:os.getcwd", "not valid YAML"),
        ("train: &a {x: *a}", "past the limits"),
        ("layer: " + "[" * 5000 + "]" * 5000, "past the limits"),
        (
            "layer: [&a0 [1, 1]" + "".join(f", &a{n + 1} [*a{n}, *a{n}, *a{n}, *a{n}]" for n in range(12)) + "]",
            "past the",
        ),
        ("layer: " + "1" * 5000, "cannot be read"),
        ("loss.hter: " + "1" * 400, "loss.hter must be a number"),
    ],
    ids=range(15),
)
def test_a_bad_setting_is_named_with_its_line(line, cause, tmp_path):
    (tmp_path / "space.yaml").write_text(f"pair: en-de\npredictor: x\n{line}\n")
    with pytest.raises(InputError, match=cause):
        load_space(str(tmp_path / "space.yaml"))


def test_a_merge_key_brings_what_the_group_does_not_set_itself(tmp_path):
    (tmp_path / "space.yaml").write_text(
        "pair: en-de\npredictor: x\nvariants: [&a {layer: 2, pooling: mean}, {<<: *a, layer: 1}]"
    )
    assert [(t.layer, t.pooling) for t in load_space(str(tmp_path / "space.yaml")).structures()] == [
        (2, "mean"),
        (1, "mean"),
    ]


def test_the_manual_lists_every_setting():
    manual = (Path(__file__).parents[2] / "docs" / "search-spaces.md").read_text("utf-8")
    assert setting_types(TrialSettings).keys() | setting_types(RunSettings).keys() <= set(
        re.findall(r"`([\w.]+)`", manual)
    )


def test_the_kuberay_example_gives_a_command_that_we_take():
    example = yaml.safe_load((Path(__file__).parents[2] / "docs" / "rayjob.yaml").read_text())["spec"]
    _, verb, *arguments = example["entrypoint"].split()
    given = get_command(app).commands[verb].make_context(verb, arguments).params
    assert given["address"] == "auto" and load_space(given["space"]).run.pair == "en-de"
    assert example["rayClusterSpec"]["rayVersion"] == metadata.version("ray")
    (workers,) = example["rayClusterSpec"]["workerGroupSpecs"]
    assert example["rayClusterSpec"]["enableInTreeAutoscaling"] and workers["minReplicas"] == 0 < workers["maxReplicas"]


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize("preset", ["en-de-best", "en-zh-best", "en-de-plus", "en-zh-plus"])
def test_an_override_holds_in_every_variant(preset, stored):
    own, overrides = load_space(preset), ["train.epochs=3", "train={precision: fp32}"]
    space = space_of(own.dotted(), overrides) if stored else load_space(preset, overrides)
    assert len({trial.train.epochs for trial in own.structures()}) > 1
    assert {(trial.train.epochs, trial.train.precision) for trial in space.structures()} == {(3, "fp32")}
    assert {trial.adapters.rank for trial in space.structures()} == {0, 32}
