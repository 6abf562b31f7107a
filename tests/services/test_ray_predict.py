"""`predict` with a service: the driver asks, and the actors read the answers."""

import pyarrow.parquet as pq
import pytest
from support.chat import completion
from support.common import command, write_table
from support.processes import on_ray

import qe_ray

ROWS = [{"src": f"The cat sleeps{'!' * count}", "mt": "Der Hund schläft!"} for count in range(1, 9)]
ANSWER = "Die Katze schläft!"


@pytest.mark.slow
@pytest.mark.parametrize("out", ["out.parquet", "parts/"])
def test_two_actors_share_one_limit(chat, optional, tmp_path, out):
    rejected, own = ROWS[1]["src"], ROWS[2] | {"ppe": "Der Kater ruht!"}
    chat.answer = lambda request: completion("" if request.source == rejected else ANSWER, delay=0.1)
    file = write_table(tmp_path / "rows.jsonl", rows := [*ROWS[:2], own, *ROWS[3:], ROWS[0]])
    sizes = ["--batch-size", 2, "--actors", 2, "--service-concurrency", 1]
    outcome = on_ray("predict", optional, file, "--raw", *chat.options, *sizes, "--out", f"{tmp_path}/{out}")
    assert outcome.code == 0 and "7 requests" in outcome.err and "empty: 1" in outcome.err, outcome.err
    assert (len(chat.requests), chat.most_at_once) == (7, 1)
    filled = [{"ppe": None if row["src"] == rejected else ANSWER} | row for row in rows]
    expected = [row.hter for row in qe_ray.load(optional).predict(filled, raw=True)]
    assert pq.read_table(tmp_path / out)["hter"].to_pylist() == pytest.approx(expected, abs=1e-5)


def test_a_model_that_would_ignore_the_answers_is_refused(chat, reviewer, tmp_path):
    file = write_table(tmp_path / "rows.jsonl", ROWS)
    predicting = ["predict", reviewer, file, "--pair", "en-de", "--out", tmp_path / "out.csv"]
    command(*predicting, *chat.options).refused("reads no pseudo-PE")
    assert not chat.requests


def test_a_ray_job_gets_the_address_and_not_the_key(chat, optional, tmp_path, monkeypatch):
    monkeypatch.setenv("QE_RAY_SERVICE_KEY", key := "sk-secret-0123456789")
    monkeypatch.setattr("qe_ray.cluster.runtime.jobs.prepare_client", lambda: None)
    submitted = {}

    class Client:
        def __init__(self, server):
            pass

        def submit_job(self, **job):
            submitted.update(job)

    monkeypatch.setattr("ray.job_submission.JobSubmissionClient", Client)
    file, server = write_table(tmp_path / "rows.jsonl", ROWS), ["--job-server", "http://127.0.0.1:1"]
    outcome = command("predict", optional, file, *chat.options, *server, "--out", tmp_path / "out.csv")
    assert outcome.code == 0 and "is not passed on" in outcome.err
    assert f"--service={chat.url}" in submitted["entrypoint"] and key not in repr(submitted)
    assert not chat.requests
