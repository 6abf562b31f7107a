"""Foreign checkpoints as they were released, and those that must be refused."""

import argparse
import os
import re
import shutil
import sys
import types

import pytest
import torch
from support import tiny
from support.common import models_of

from qe_ray.backbones.families.weights import read_checkpoint
from qe_ray.errors import InputError


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(tiny.FAIRSEQ.parent, tmp_path / "model") / tiny.FAIRSEQ.name


def rewrite(file, change, **options):
    checkpoint = read_checkpoint(tiny.FAIRSEQ)
    change(checkpoint)
    torch.save(checkpoint, file, **options)


def test_an_old_checkpoint_with_args_meters_and_fused_attention_loads_alike(copy, monkeypatch):
    meters = types.ModuleType("fairseq.meters")
    meters.AverageMeter = type("AverageMeter", (), {"__module__": meters.__name__})

    def age(checkpoint):
        checkpoint["args"] = argparse.Namespace(**vars(checkpoint.pop("cfg")["model"]))
        meter = meters.AverageMeter()
        meter.sum = 3.0
        checkpoint["extra_state"] = {"train_meters": {"loss": meter}}
        tensors = checkpoint["model"]
        for name in [name for name in tensors if ".q_proj." in name]:
            parts = [tensors.pop(name.replace("q_proj", f"{p}_proj")) for p in "qkv"]
            tensors[name.replace("q_proj.", "in_proj_")] = torch.cat(parts)
        for name in [name for name in tensors if re.match(r"encoder.*layer_norm\.", name)]:
            old = name.replace("self_attn_layer_norm", "layer_norms.0").replace("final_layer_norm", "layer_norms.1")
            tensors[old] = tensors.pop(name)

    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "fairseq", types.ModuleType("fairseq"))
        patch.setitem(sys.modules, "fairseq.meters", meters)
        rewrite(copy, age, _use_new_zipfile_serialization=False)
    # fastBPE's codes have a count on each line, and no version line.
    merges = (copy.parent / "bpecodes").read_text("utf-8").splitlines()[1:]
    (copy.parent / "bpecodes").write_text("".join(f"{merge} 7\n" for merge in merges), "utf-8")
    old, new = (models_of(file).network("tiny") for file in (copy, tiny.FAIRSEQ))
    torch.testing.assert_close(old.state_dict(), new.state_dict(), atol=0, rtol=0)
    old, new = (models_of(file).tokeniser("tiny") for file in (copy, tiny.FAIRSEQ))
    assert all(old.target.ids(word) == new.target.ids(word) for word in " ".join(tiny.GERMAN).split())


def test_a_pickled_call_is_refused_and_never_runs(copy, tmp_path):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    rewrite(copy, lambda checkpoint: checkpoint.update(extra_state=Call()))
    with pytest.raises(InputError, match=r"pickles .*mkdir"):
        models_of(copy).tokeniser("tiny")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda c: c["model"].update({"decoder.novel.weight": torch.ones(1)}), "unknown key decoder.novel.weight"),
        (lambda c: c["model"].pop("decoder.layers.1.fc2.weight"), "lacks the tensor decoder.layers.1.fc2.weight"),
        (lambda c: setattr(c["cfg"]["model"], "arch", "lightconv"), "architecture lightconv"),
        (lambda c: setattr(c["cfg"]["model"], "cross_self_attention", True), "cross_self_attention"),
        (lambda c: c.pop("model"), "neither a fairseq nor a THUMT"),
    ],
)
def test_what_we_cannot_run_is_refused(copy, change, cause):
    rewrite(copy, change)
    with pytest.raises(InputError, match=cause):
        models_of(copy).tokeniser("tiny")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("dict.de.txt", None, "dict.de.txt must lie beside it"),
        ("dict.de.txt", b"Haus 3\n", "gives 5 tokens"),
        ("bpecodes", None, "no BPE codes"),
        ("model.pt", tiny.FAIRSEQ.read_bytes()[:5000], "truncated"),
    ],
    ids=["no dictionary", "another dictionary", "no codes", "truncated"],
)
def test_a_missing_or_damaged_file_is_named(copy, name, content, cause):
    (copy.parent / name).unlink()
    if content:
        (copy.parent / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        models_of(copy).tokeniser("tiny")


@pytest.mark.parametrize(("family", "pair", "cause"), [("fsmt", "en-fr", "translates en-de"), ("nllb", "en-xx", "xx")])
def test_a_model_for_other_languages_is_refused(family, pair, cause, predictor_path):
    with pytest.raises(InputError, match=cause):
        models_of(predictor_path(family), pair=pair).tokeniser("tiny")
