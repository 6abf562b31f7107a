"""`--dry-run`. `command` fails a test that reaches for Ray."""

from pathlib import Path
from types import SimpleNamespace

import pytest
from support import tiny
from support.common import command, edit_line

from qe_ray import cache
from qe_ray.config.settings import Search
from qe_ray.training.planning.plan import expected_epochs


@pytest.fixture
def dry(space, own_data, tmp_path):
    return lambda *more, verb="run", out=tmp_path / "new": command(
        verb, space, "--data", own_data, "--out", out, "--dry-run", *more
    )


def test_a_dry_run_says_what_the_run_would_take_and_writes_nothing(dry, tmp_path):
    cached, plan = cache.size_bytes(), dry("--json").json
    assert plan["rows"] == {"train": 96, "dev": 32, "test": 16} and plan["trials_left"] == 4 and not plan["downloads"]
    assert {"trials", "selection", "prediction"} <= plan["stage_seconds"].keys()
    assert min(plan["disk_bytes"]["run"], plan["disk_bytes"]["cache"], plan["memory_bytes"]) > 0
    printed = dry(verb="search").out
    assert "4 of 4 to run" in printed and "selection" not in printed
    assert not (tmp_path / "new").exists() and cache.size_bytes() == cached


def test_it_checks_the_data_the_space_and_the_run(dry, own_data, own_run):
    assert dry("--json", "--set=search.trials=7", out=own_run).json["trials_left"] == 3
    dry("--set=train.epochs=9", out=own_run).refused("changed settings")
    edit_line(own_data / "train.tags", 7, "OK")
    dry().refused("train.tags, line 7")


def test_it_counts_what_the_data_lack(dry, own_data, predictor_path):
    for file in (*own_data.glob("*.ppe"), *own_data.glob("*.source_tags")):
        file.unlink()
    models = [
        f"pseudo_pe_model={tiny.FAIRSEQ}",
        f"adapted_pe.model={tiny.FAIRSEQ}",
        f"aligner={predictor_path('xlmr')}",
    ]
    plan = dry("--json", "--set=evidence.adapted_hints=true", *(f"--set={one}" for one in models)).json
    assert {"pseudo-PEs", "adapted translators", "word alignments"} <= plan["stage_seconds"].keys()


@pytest.mark.parametrize("family", ["xlmr", "t5", "marian"])
def test_it_times_a_missing_model_without_downloading_its_weights(family, dry, predictor_path, tmp_path, monkeypatch):
    def snapshot_download(name, revision, allow_patterns, dry_run=False):
        if dry_run:
            return [SimpleNamespace(file_size=123_000_000, will_download=True)]
        Path("small").mkdir()
        for file in (file for pattern in allow_patterns for file in Path(predictor_path(family)).glob(pattern)):
            assert file.suffix != ".safetensors"
            Path("small", file.name).write_bytes(file.read_bytes())
        return "small"

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("huggingface_hub.snapshot_download", snapshot_download)
    plan = dry("--json", "--set=predictor=owner/model", "--set=input=baseline").json
    assert plan["downloads"] == {"owner/model": 123_000_000} and plan["stage_seconds"]["trials"] > 0


def test_asha_shortens_a_large_search_and_never_a_single_trial():
    assert expected_epochs(4, Search(trials=1)) == expected_epochs(4, Search(trials=20, grace_epochs=4)) == 4
    assert expected_epochs(4, Search(trials=20, grace_epochs=2)) == pytest.approx(2 + 2 * 11 / 20)


def test_it_counts_evaluations_within_an_epoch_and_trunks_that_are_not_cached(dry, monkeypatch):
    # Each piece of work takes a minute on the sample.
    monkeypatch.setattr("qe_ray.training.planning.timing.seconds", lambda work: (work(), 60.0)[1])
    monkeypatch.setattr("qe_ray.training.planning.plan._Planner._start", lambda self: 0.0)
    alone = ["--json", "--set=search.trials=1", "--set=ensemble.size=1", "--set=train.batch_size=8"]
    plain, often = dry(*alone).json, dry(*alone, "--set=train.eval_steps=3", "--set=train.cache_trunks=false").json
    assert often["stage_seconds"]["trials"] / plain["stage_seconds"]["trials"] == pytest.approx((96 + 4 * 32) / 128)
    assert often["disk_bytes"]["cache"] < plain["disk_bytes"]["cache"]
