"""Frames and other processes."""

import multiprocessing
import pickle
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest
from support.common import assert_same_scores, rows_of

import qe_ray
from qe_ray import plugins


@pytest.fixture(scope="module")
def estimator(trained):
    return qe_ray.load(trained / "ensemble")


@pytest.fixture(scope="module")
def rows(data):
    return rows_of(data / "dev")


def test_frames_score_like_their_rows(estimator, rows):
    pandas, datasets = pytest.importorskip("pandas"), pytest.importorskip("datasets")
    frame = pandas.DataFrame(rows, index=range(len(rows), 0, -1))
    frame["lp"], frame["ppe2"], frame["hter"] = pandas.Categorical(["en-de", None] * 16), np.nan, np.float32(0.5)
    table, expected = pa.Table.from_pylist(rows), estimator.predict(rows)
    records = [row | {"src": np.str_(row["src"])} for row in frame.to_dict("records")]
    for given in (frame, records, table, table.to_pydict(), datasets.Dataset.from_list(rows), iter(rows)):
        assert estimator.predict(given) == expected
    assert estimator.predict(frame[:0]) == []


def test_a_missing_text_is_refused_or_marked(estimator, rows):
    columns = pa.Table.from_pylist(rows[:2]).to_pydict() | {"mt": [rows[0]["mt"], np.nan]}
    with pytest.raises(qe_ray.InputError, match=r"rows\[1\]: mt is missing"):
        estimator.predict(columns)
    fine, missing = estimator.predict(columns, skip_invalid=True)
    assert [fine] == estimator.predict(rows[:1]) and "mt is missing" in missing.error


def test_a_pickle_holds_no_weights_and_is_the_same_after_use(trained, rows):
    before = pickle.dumps(estimator := qe_ray.load(trained / "ensemble"))
    expected = estimator.predict(rows)
    assert pickle.dumps(estimator) == before and b"torch" not in before and len(before) < 20_000
    assert pickle.loads(before).predict(rows) == expected


def test_a_pickle_brings_its_plugins_along(trained, tmp_path, monkeypatch):
    monkeypatch.setattr(plugins, "_loaded", {})
    (file := tmp_path / "travelling_plugin.py").touch()
    plugins.load(file)
    pickled = pickle.dumps(qe_ray.load(trained / "ensemble"))
    del sys.modules[file.stem]
    pickle.loads(pickled)
    assert sys.modules.pop(file.stem).__file__ == str(file)


@pytest.mark.slow
def test_a_spawned_process_predicts_the_same(estimator, rows):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert_same_scores(pool.apply(estimator.predict, [rows]), estimator.predict(rows))


FORKING = """
import multiprocessing, sys, datasets, numpy, torch, qe_ray
torch.set_num_threads(2)
estimator = qe_ray.load(sys.argv[1])
rows = [{"src": f"the house {n} " * 9, "mt": f"das Haus {n} " * 9, "ppe": "ein Haus"} for n in range(200)]
expected = [row.hter for row in estimator.predict(rows)]
with multiprocessing.get_context("fork").Pool(1) as pool:
    forked = pool.apply_async(estimator.predict, [rows]).get(120)
assert numpy.allclose([row.hter for row in forked], expected, atol=1e-5)
scored = datasets.Dataset.from_list(rows).map(
    lambda batch: {"hter": [row.hter for row in estimator.predict(batch)]}, batched=True, num_proc=2
)
assert numpy.allclose(scored["hter"][:], expected, atol=1e-5)
"""


@pytest.mark.slow
def test_forks_predict_the_same_after_their_parent_has_used_threads(trained):
    pytest.importorskip("datasets")
    outcome = subprocess.run([sys.executable, "-c", FORKING, trained / "ensemble"], capture_output=True, timeout=300)
    assert outcome.returncode == 0, outcome.stderr.decode()
