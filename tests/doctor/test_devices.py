"""Choosing a device, and what happens when it fails. The failures are planted."""

import sys
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import torch
from support.common import models_of, segments_of, settings_of
from support.runs import begin

from qe_ray import hardware
from qe_ray.cluster.runtime import preflight, session
from qe_ray.cluster.runtime.resources import slots_on
from qe_ray.errors import InputError, RunError
from qe_ray.features.live import LiveFeatures
from qe_ray.hardware import CPU, Compute
from qe_ray.model import inference
from qe_ray.model.estimator import Estimator


def test_a_gpu_that_fails_gets_a_message_and_the_cpu_can_still_be_chosen(monkeypatch):
    monkeypatch.setattr(hardware, "find_gpu", mock.Mock(side_effect=RuntimeError("CUDA error: no kernel image\nmore")))
    with pytest.raises(InputError, match=r"no kernel image\); install a build .* device cpu"):
        Compute.here()
    assert Compute.here(device="cpu").device == CPU


@pytest.mark.parametrize(
    ("device", "gpus", "cause"),
    [("gpu", 0, "must be auto"), ("cuda:-1", 0, "must be auto"), ("cuda", 0, "CUDA"), ("cuda:2", 2, "sees 2")],
)
def test_a_device_that_is_not_there_is_refused(device, gpus, cause, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: gpus > 0)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
    with pytest.raises(InputError, match=cause):
        Compute.here(device=device)


@pytest.mark.parametrize(("held", "works", "expected"), [([0], True, "Apple"), ([0], False, "CPU"), ([], True, "CPU")])
def test_a_worker_on_a_mac_takes_mps_if_it_was_given_it_and_it_works(held, works, expected, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", SimpleNamespace(get_gpu_ids=lambda: held))
    monkeypatch.setattr(preflight, "_this_node", lambda: "mac")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    monkeypatch.setattr(torch.mps, "recommended_max_memory", lambda: 10**10)
    monkeypatch.setattr(hardware, "find_gpu", hardware.find_gpu.__wrapped__)
    monkeypatch.setattr(hardware, "may_take_mps", True)
    monkeypatch.setattr(hardware, "MPS", CPU if works else torch.device("meta"))
    for module in (hardware, preflight):
        monkeypatch.setattr(module, "sys", SimpleNamespace(platform="darwin"))
    preflight.require_held_gpu()
    assert Compute.here().name.startswith(expected)


def test_a_private_ray_on_a_mac_counts_only_a_gpu_that_torch_sees(monkeypatch):
    monkeypatch.setattr(session, "sys", SimpleNamespace(platform="darwin"))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    monkeypatch.setattr(torch.backends.mps, "is_available", mock.Mock(side_effect=[True, False]))
    assert [session._local_gpus(), session._local_gpus()] == [1, 0]


@pytest.mark.parametrize(("each", "expected"), [(0.4, 4), (0.6, 2), (0.1, 20), (0.33, 6), (1, 2), (2, 1), (0, 64)])
def test_a_share_of_a_gpu_cannot_span_two(each, expected):
    assert slots_on({"Resources": {"CPU": 64, "GPU": 2}}, 1, each) == expected


class Cramped(LiveFeatures):
    room, refused = 3, 0

    def batches(self, models, trials, indices):
        if len(indices) > self.room:
            self.refused += 1
            raise RuntimeError("MPS backend out of memory")
        return super().batches(models, trials, indices)


def test_a_batch_is_halved_until_it_fits_and_the_size_is_remembered(predictor_path, data, monkeypatch):
    monkeypatch.setattr(inference, "_fitting_positions", {})
    members, rows = [Estimator(settings_of(), models_of(predictor_path("bert"))).eval()], segments_of(data / "dev")
    (expected,) = inference.estimate(members, LiveFeatures(rows), ["words"])
    first, second = Cramped(rows), Cramped(rows)
    for features in (first, second):
        (found,) = inference.estimate(members, features, ["words"])
        np.testing.assert_allclose(np.hstack(found["words"]), np.hstack(expected["words"]), atol=1e-4)
    assert first.refused > 2 and second.refused == 0
    second.room = 0
    with pytest.raises(RunError, match="out of memory on a single row"):
        inference.estimate(members, second, ["words"])


@pytest.mark.parametrize("fatal", [True, False])
def test_a_worker_whose_gpu_a_trial_broke_ends_and_its_successor_reports_the_trial(
    fatal, space, data, draws, tmp_path, monkeypatch
):
    from qe_ray.cluster.tune import worker

    def started():
        own = object.__new__(worker.TrialWorker)
        own.setup({}, run.folder, mock.Mock(), False)
        own.assign(0, draws[0])
        return own

    run, error = begin(space, [], data, tmp_path / "run"), RuntimeError("CUDA error: an illegal memory access")
    monkeypatch.setattr(worker, "RecordedTrial", trial := mock.Mock(side_effect=error))
    monkeypatch.setattr(hardware, "find_gpu", mock.Mock(side_effect=error) if fatal else lambda: None)
    monkeypatch.setattr(worker, "os", system := mock.Mock())
    monkeypatch.setattr(torch, "set_num_threads", lambda count: None)
    started().step()
    assert system._exit.called == fatal and "illegal memory access" in run.record(0).error
    assert started().step()["done"] and trial.call_count == 1
