"""Two real Ray nodes whose GPUs are the stand-in device, a job server and an S3 server, all on loopback."""

import json
import os
import signal
import subprocess
import sys

import psutil
import pytest
from support.cluster import Cluster
from support.common import assert_same_scores, command, rows_of
from support.processes import Driver, assert_nothing_redone, epochs_of, free_port, kill, on_ray, wait_for

import qe_ray
from qe_ray.cluster.runtime.session import NO_CALLING_HOME, PACKAGE
from qe_ray.formats.predictions import read_predictions
from qe_ray.storage import Location

pytestmark = pytest.mark.slow
# No trial ends, so what a test sees does not depend on how fast the workers start.
IN_BF16 = 0.05
ENDLESS = ["--set=train.epochs=9999", "--set=search.grace_epochs=9999"]


@pytest.fixture(scope="module")
def cluster(s3):
    started = Cluster(s3, free_port())
    try:
        started.second_node = started.add_node()
        yield started
    finally:
        started.stop()


@pytest.fixture
def search(cluster, space, data):
    def start(out, *options, verb="search", env=None, **others):
        arguments = [verb, space, "--data", data, "--out", out, "--address", cluster.address, "--json", *options]
        return Driver(*arguments, env=cluster.env | (env or {}), **others)

    return start


def gpus_by_node(workers):
    shares = {}
    for worker in workers:
        asked = worker["required_resources"]
        shares.setdefault(worker["node_id"], []).append(max(n for name, n in asked.items() if name.startswith("GPU")))
    return list(shares.values())


def test_a_whole_run_on_s3(search, data):
    with search("s3://bucket/run", "--set=search.trials=2", verb="run") as driver:
        assert len(driver.finish().json["members"]) == 2
    stored = read_predictions(Location.of("s3://bucket/run/predictions/test.parquet")).rows
    assert_same_scores(stored, qe_ray.load("s3://bucket/run/ensemble").predict(rows_of(data / "test")), IN_BF16)
    assert Location.of("s3://bucket/run/submissions/test/wmt21/word.zip").is_file()


def test_auto_puts_two_trials_on_each_large_gpu_and_stop_ends_even_a_background_driver(cluster, search, tmp_path):
    with search(tmp_path, *ENDLESS, sigint=signal.SIG_IGN) as driver:
        workers = driver.wait_for(lambda: len(found := cluster.trial_workers()) == 4 and found, "four workers")
        assert gpus_by_node(workers) == [[0.5, 0.5], [0.5, 0.5]]
        assert command("status", tmp_path, "--json").json["live"]
        assert command("stop", tmp_path).code == 0
        assert "The same command resumes" in driver.finish().err
    wait_for(lambda: not cluster.trial_workers(), "the workers to end")
    assert command("status", tmp_path, "--json").json["trials_left"] == 4


def test_a_job_brings_its_code_data_and_plugins_and_returns_at_once(cluster, space, own_data, tmp_path):
    (tmp_path / "idea.py").write_text(f"open({str(tmp_path / 'imported')!r}, 'a').write(__file__ + '\\n')")
    options = ["--out", "s3://bucket/job", "--job-server", cluster.job_server, "--set=search.trials=1"]
    outcome = on_ray("search", space, "--data", own_data, *options, "--plugin", tmp_path / "idea.py", env=cluster.env)
    assert outcome.code == 0 and "Submitted the Ray job" in outcome.out, outcome.err
    own_data.rename(own_data.with_name("gone"))

    def ended():
        return [
            job for job in cluster.listed("jobs") if job["submission_id"] and job["status"] in ("SUCCEEDED", "FAILED")
        ]

    (job,) = wait_for(ended, "the job")
    assert job["status"] == "SUCCEEDED", job["message"]
    assert "working_dir_files" in (tmp_path / "imported").read_text()
    assert [trial["state"] for trial in command("status", "s3://bucket/job", "--json").json["trials"]] == ["finished"]


def test_a_job_whose_own_environment_names_the_cache_starts(cluster, tmp_path):
    request = {"entrypoint": "python -m qe_ray doctor --address auto --json", "submission_id": "doctor"}
    variables = NO_CALLING_HOME | {"QE_RAY_CACHE": str(tmp_path), "TOKENIZERS_PARALLELISM": "true"}
    code = f"""
from ray.job_submission import JobSubmissionClient
environment = {{"py_modules": [{str(PACKAGE)!r}], "excludes": ["__pycache__"], "env_vars": {variables!r}}}
JobSubmissionClient({cluster.job_server!r}).submit_job(**{request!r}, runtime_env=environment)
"""
    subprocess.run([sys.executable, "-c", code], env=os.environ | cluster.env, check=True, capture_output=True)
    wait_for(lambda: cluster.get("jobs/doctor")["status"] in ("SUCCEEDED", "FAILED"), "the job")
    logs = cluster.get("jobs/doctor/logs")["logs"]
    nodes = json.loads(next((line for line in logs.splitlines() if line.startswith("{")), "null"))
    assert nodes, logs
    assert [(n["ok"], n["device"], n["cache"]) for n in nodes["nodes"]] == [
        (True, "Stand-in GPU", f"{tmp_path}/trunks")
    ] * 2


def test_a_wrong_token_is_named(search, tmp_path):
    with search(tmp_path, env={"RAY_AUTH_TOKEN": "wrong"}) as driver:
        outcome = driver.finish()
    assert outcome.code == 1 and "RAY_AUTH_TOKEN" in outcome.err and "Traceback" not in outcome.err


def test_storage_that_a_node_cannot_reach_fails_before_training(search, tmp_path):
    # The nodes share this file system, but to each process this path is another folder.
    with search("/proc/self/cwd/run", cwd=tmp_path) as driver:
        driver.finish().refused("cannot reach", "shared mount")
    assert not (tmp_path / "run" / "trials").exists()


def test_a_node_with_another_version_is_named_before_training(search, tmp_path):
    (tmp_path / "jieba-99.1.dist-info").mkdir()
    (tmp_path / "jieba-99.1.dist-info" / "METADATA").write_text("Name: jieba\nVersion: 99.1\n")
    with search(tmp_path / "run", env={"PYTHONPATH": str(tmp_path)}) as driver:
        driver.finish().refused("has jieba 0.", "the driver has 99.1")


def test_a_trial_that_fits_no_node_says_what_it_waits_for(search, tmp_path):
    with search(tmp_path, "--set=resources.cpus=64") as driver:
        assert driver.wait_for(lambda: "Waiting for a node with 64 CPUs" in driver.err, "the message")


def test_whole_gpus_take_a_node_each_and_after_losing_one_the_other_finishes_both_trials(
    cluster, search, tmp_path, request
):
    request.addfinalizer(lambda: setattr(cluster, "second_node", cluster.add_node()))
    held, epochs = {}, 12

    def both_held():
        """Else the worker that starts first could finish both trials before the other has begun."""
        for worker in cluster.trial_workers():
            held.setdefault(worker["pid"], worker)
            psutil.Process(worker["pid"]).suspend()
        return len(held) == 2

    with search(tmp_path, *ENDLESS, f"--set=train.epochs={epochs}", "--set=search.trials=2") as driver:
        driver.wait_for(both_held, "both workers")
        assert gpus_by_node(held.values()) == [[1], [1]]
        on_second = cluster.second_node.children(recursive=True)
        survivor, doomed = sorted(map(psutil.Process, held), key=on_second.__contains__)
        before = sum(map(len, epochs_of(tmp_path).values()))
        doomed.resume()
        driver.wait_for(lambda: sum(map(len, epochs_of(tmp_path).values())) > before + 1, "epochs on the second node")
        kill([doomed, cluster.second_node, *on_second])
        at_the_loss = epochs_of(tmp_path)
        survivor.resume()
        trials = driver.finish().json["trials"]
    assert sum(node["state"] == "ALIVE" for node in cluster.listed("nodes")) == 1
    assert max(map(len, at_the_loss.values())) < epochs
    assert [(trial["state"], trial["epochs"]) for trial in trials] == [("finished", epochs)] * 2
    assert_nothing_redone(at_the_loss, epochs_of(tmp_path))
