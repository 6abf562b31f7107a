from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from support.common import command, models_of, segments_of, settings_of

from qe_ray import threads
from qe_ray.backbones.nn.packing import batches_by_length, ending_together
from qe_ray.data import labelling
from qe_ray.features.live import LiveFeatures
from qe_ray.model.estimator import Estimator
from qe_ray.model.inference import estimate


def test_each_worker_has_one_core_and_other_threads_keep_their_count():
    with threads.threads(3):
        found = threads.side_by_side(lambda item: (item, torch.get_num_threads()), range(9), 5)
        with ThreadPoolExecutor(1) as later:
            assert torch.get_num_threads() == later.submit(torch.get_num_threads).result() == 3
    assert found == [(item, 1) for item in range(9)]


@pytest.mark.parametrize(("cores", "workers"), [(1, 1), (2, 2), (16, 16), (24, 12), (64, 16)])
def test_many_cores_are_shared_among_fewer_workers(cores, workers):
    assert threads.worker_count(cores) == workers


def test_a_containers_quota_bounds_the_cores(monkeypatch):
    monkeypatch.setattr(threads, "local_cpus", lambda: 2)
    with threads.threads(6):
        assert threads.usable_cores() == 2


def test_label_starts_no_more_processes_than_it_has_cpus(monkeypatch, tmp_path):
    started = []
    monkeypatch.setattr(labelling, "local_cpus", lambda: 3)
    monkeypatch.setattr(labelling, "ProcessPoolExecutor", lambda count, _: started.append(count) or nullcontext())
    for ending in ("src", "mt", "pe"):
        (tmp_path / f"edits.{ending}").write_text("a b\n" * 600)
    command("label", tmp_path / "edits", "--out", tmp_path / "out")
    assert started == [3] and len((tmp_path / "out.hter").read_text().split()) == 600


def test_batches_side_by_side_give_what_one_after_another_do(predictor_path, data):
    member = Estimator(settings_of(context__width=8), models_of(predictor_path("bert"), "int8")).eval()
    features = LiveFeatures(segments_of(data / "dev"))
    (expected,), (found,) = (estimate([member], features, ["words"], cores) for cores in (None, 3))
    np.testing.assert_allclose(np.hstack(found["words"]), np.hstack(expected["words"]), atol=1e-5)


@pytest.mark.parametrize("seed", range(20))
def test_the_last_batches_give_each_worker_an_equal_share(seed):
    draw = np.random.default_rng(seed)
    lengths, workers = draw.integers(20, 60, draw.integers(1, 200)), int(draw.integers(2, 5))
    batches = ending_together(batches_by_length(lengths, 768), lengths, workers, 768)
    assert sorted(index for batch in batches for index in batch) == list(range(len(lengths)))
    sizes = [lengths[batch].sum() for batch in batches[-workers:]]
    assert len(batches) % workers == 0 or len(lengths) < 2 * workers
    assert max(sizes) - min(sizes) <= 2 * lengths.max()


def test_a_share_does_not_pad_many_short_sentences_to_a_long_one():
    lengths = np.array([3] * 250 + [400])
    batches = ending_together(batches_by_length(lengths, 768), lengths, 2, 768)
    assert [250] in batches
