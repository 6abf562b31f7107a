"""The GPU path, as far as it can be tried without a GPU."""

import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from support.common import command, settings_of
from support.processes import on_stand_in

from qe_ray import hardware, storage
from qe_ray.backbones.plan import Architecture
from qe_ray.cluster.batch.pool import Pool
from qe_ray.cluster.tune.sharing import worth_sharing
from qe_ray.model.memory import trial_bytes
from qe_ray.storage import Location

NOT_ON_A_BARE_HOST = ["ray", "optuna", "psutil", "jieba", "sacremoses", "matplotlib", "babel", "pandas", "openai"]


@pytest.mark.slow
def test_on_the_stand_in_device(tmp_path):
    file = Path(__file__).parents[1] / "support" / "on_device.py"
    outcome = on_stand_in("-m", "pytest", file, "-q", "--tb=short", "-p", "no:cacheprovider", "--basetemp", tmp_path)
    assert outcome.code == 0 and " passed" in outcome.out, outcome.out + outcome.err


def test_finding_a_gpu_switches_off_cudnn_attention(monkeypatch, request):
    request.addfinalizer(lambda: torch.backends.cuda.enable_cudnn_sdp(True))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    about = SimpleNamespace(name="H100", total_memory=80, major=9)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda index: about)
    gpu = hardware.find_gpu.__wrapped__()
    assert (gpu.device.type, gpu.has_bf16, torch.backends.cuda.cudnn_sdp_enabled()) == ("cuda", True, False)


@pytest.mark.parametrize(("build", "cure"), [(None, "install a CUDA build"), ("13.0", "update the NVIDIA driver")])
def test_doctor_names_a_gpu_that_torch_cannot_use_and_the_cure(build, cure, monkeypatch):
    monkeypatch.setattr(hardware, "find_gpu", lambda: None)
    monkeypatch.setattr(torch.version, "cuda", build)
    monkeypatch.setattr("qe_ray.doctor.examination._shows_a_gpu", lambda: True)
    outcome = command("doctor", "--json")
    (node,) = json.loads(outcome.out)["nodes"]
    assert outcome.code == 1 and not node["ok"] and cure in node["problems"][0]


def test_doctor_names_a_cache_that_cannot_be_used(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("QE_RAY_CACHE", str(tmp_path / "file"))
    outcome = command("doctor")
    assert outcome.code == 1 and "cannot use its cache" in outcome.out and "sentences/s" in outcome.out


@pytest.mark.slow
def test_doctor_and_all_up_to_the_ensemble_run_on_a_bare_host_without_the_network():
    code = f"""
import pkgutil, socket, sys
from importlib.machinery import PathFinder
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *where: None if name in {NOT_ON_A_BARE_HOST} else find(name, *where)
socket.socket.connect = None
import qe_ray.cli
for module in pkgutil.walk_packages(qe_ray.__path__, "qe_ray."):
    if module.name.split(".")[1] in ("backbones", "features", "model", "scoring"):
        __import__(module.name)
qe_ray.cli.main()
"""
    (node,) = json.loads(subprocess.check_output([sys.executable, "-c", code, "doctor", "--json"]))["nodes"]
    assert node["ok"] and node["problems"] == [] and node["versions"]["torch"] == torch.__version__


def node(cpus, gpus, kind="H100"):
    return {"Resources": {"CPU": cpus, "GPU": gpus, f"accelerator_type:{kind}": 1}}


@pytest.mark.parametrize(
    ("nodes", "trials", "sharing"),
    [
        ([node(16, 1)], 56, 4),
        ([node(64, 8)], 8, 1),
        ([node(64, 8)], 20, 2),
        ([node(4, 4)], 56, 1),
        ([node(16, 1), node(16, 1, "T4")], 56, 1),
    ],
)
def test_trials_share_a_gpu_only_if_that_leaves_none_idle(nodes, trials, sharing):
    assert worth_sharing(nodes, 1, trials) == sharing


def test_the_papers_thick_trial_gets_a_16_gb_gpu_to_itself_and_shares_an_80_gb_one():
    architecture = Architecture(name="wmt19", hidden=1024, top_layers=6, lower_layers=6, parameters=270_000_000)
    needed = trial_bytes(settings_of(adapters__neck="thick"), architecture, longest=140)
    assert 16e9 // needed <= 1 < 80e9 // needed


def test_a_batch_job_asks_a_cluster_for_what_it_can_keep_busy():
    assert [Pool(address="auto").size(turns, present=2) for turns in (1, 4, 400)] == [1, 2, 100]
    assert (Pool().size(400, present=2), Pool(address="auto", actors=9).size(400, present=2)) == (2, 9)


def test_a_large_file_reaches_s3_without_a_copy_and_a_failed_one_not_at_all(s3, monkeypatch):
    file = Location.of("s3://bucket/large")
    monkeypatch.setattr(storage, "MOST_RENAMED_BYTES", 4)
    monkeypatch.setattr(Location, "_renamed_into_place", None)
    file.write_bytes(b"first")
    with pytest.raises(KeyboardInterrupt), file.writing() as stream:
        stream.write(b"half of")
        raise KeyboardInterrupt
    assert file.read_bytes() == b"first"
    with file.writing() as stream:
        stream.write(b"second")
    assert file.read_bytes() == b"second"
