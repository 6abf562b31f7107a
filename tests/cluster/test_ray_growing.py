"""A cluster whose head runs no work, and whose nodes join while a command waits or works."""

import pytest
from support import tiny
from support.cluster import Cluster
from support.common import command, lines_of, write_split
from support.processes import Driver, epochs_of, free_port, kill, titled

from qe_ray.training.folder.records import Run

pytestmark = pytest.mark.slow
ON_GPU = ("Stand-in GPU", "bf16")


@pytest.fixture(scope="module")
def empty_cluster():
    started = Cluster({}, free_port(), num_cpus=0, num_gpus=0)
    yield started
    started.stop()


@pytest.fixture
def cluster(empty_cluster):
    nodes = []
    empty_cluster.grow = lambda **options: nodes.append(empty_cluster.add_node(**options))
    empty_cluster.start = lambda *words: Driver(*words, "--address", empty_cluster.address, env=empty_cluster.env)
    yield empty_cluster
    for node in nodes:
        empty_cluster.remove_node(node)


def test_the_papers_preset_asks_for_gpus_and_goes_from_no_worker_to_submissions(cluster, own_data, tmp_path):
    for file in own_data.glob("*.ppe"):
        file.unlink()
    settings = [f"--set={key}={tiny.FAIRSEQ}" for key in ("predictor", "pseudo_pe_model")]
    settings += ["--set=search.trials=3", "--set=train.epochs=1", "--json"]
    with cluster.start("run", "en-de", "--data", own_data, "--out", tmp_path / "run", *settings) as driver:
        driver.wait_for(lambda: cluster.demand() == [{"CPU": 1, "GPU": 1}] * 3, "a request for each trial")
        cluster.grow()
        assert len(driver.finish().json["members"]) == 3
    trials = command("status", tmp_path / "run", "--json").json["trials"]
    assert [(trial["device"], trial["precision"]) for trial in trials] == [ON_GPU] * 3
    assert Run(str(tmp_path / "run")).manifest.pseudo_pe_precision == "bf16"
    for shown in (command("status", tmp_path / "run").out, (tmp_path / "run" / "report.html").read_text("utf-8")):
        assert "Stand-in GPU, bf16" in shown
    assert len(lines_of(tmp_path / "run" / "submissions" / "test" / "wmt20" / "word" / "predictions_mt.txt")) == 16
    assert not cluster.demand()


def test_trials_that_began_on_cpus_move_to_a_gpu_and_a_late_node_whose_gpu_is_unusable_is_refused(
    cluster, space, data, tmp_path
):
    cluster.grow(num_cpus=1, num_gpus=0)
    endless = ["--set=train.epochs=9999", "--set=search.grace_epochs=9999", "--set=search.trials=3"]
    with cluster.start("search", space, "--data", data, "--out", tmp_path, *endless) as driver:
        before = driver.wait_for(lambda: epochs_of(tmp_path).get(0), "an epoch on the CPU")
        assert "starts on CPUs" in driver.err and Run(str(tmp_path)).record(0).device == "CPU"
        assert sorted(map(len, cluster.demand())) == [1, 1, 2]  # Two trials that wait, and the wish for a GPU.
        cluster.grow(num_cpus=1)
        driver.wait_for(lambda: Run(str(tmp_path)).record(0).device == ON_GPU[0], "the trial to move")
        assert epochs_of(tmp_path)[0][: len(before)] == before
        cluster.grow(num_cpus=1, usable_gpu=False)
        driver.finish().refused("node ", "GPU that torch cannot use", "CUDA", "resources.gpus=0")
    assert {record.state for record in Run(str(tmp_path)).records()} == {"running"}


def test_a_batch_job_asks_for_all_its_actors_and_takes_up_a_node_that_joins(cluster, trained, data, tmp_path):
    write_split(tmp_path / "many", **{name: lines_of(data / f"dev.{name}") * 20 for name in ("src", "mt", "ppe")})
    cluster.grow(num_cpus=1, num_gpus=0)
    options = ["--out", tmp_path / "p.jsonl", "--actors=3", "--gpus-per-actor=0", "--batch-size=4"]

    def actors(state):
        return [a for a in cluster.listed("actors") if "MapWorker" in a["class_name"] and a["state"] == state]

    with cluster.start("predict", trained / "ensemble", tmp_path / "many", *options) as driver:
        driver.wait_for(lambda: "Predicted" in driver.err, "the first rows")
        # Held still, the first actor leaves the rest of the work to whichever comes.
        (first,) = titled(cluster.host.children(recursive=True), "MapWorker")
        first.suspend()
        assert "1 of the 3 actors fit" in driver.err and len(actors("PENDING_CREATION")) == 2
        cluster.grow(num_cpus=1, num_gpus=0)
        driver.wait_for(lambda: len(actors("ALIVE")) == 2, "an actor on the new node")
        kill([first])
        assert driver.finish().code == 0, driver.err
    assert len(lines_of(tmp_path / "p.jsonl")) == 640


def test_a_node_whose_disk_fails_is_retired_and_only_the_last_halts_the_search(
    cluster, space, data, tmp_path, monkeypatch
):
    monkeypatch.delenv("QE_RAY_CACHE")
    (tmp_path / "no-folder").touch()
    cluster.grow(num_cpus=1, num_gpus=0, cache=tmp_path / "no-folder")
    run, settings = tmp_path / "run", ["--set=resources.gpus=0", "--set=search.trials=2", "--json"]
    with cluster.start("search", space, "--data", data, "--out", run, *settings) as driver:
        assert driver.finish().code == 1 and "had to stop" in driver.err and "no-folder" in driver.err
    cluster.grow(num_cpus=1, num_gpus=0, cache=tmp_path / "cache")
    with cluster.start("run", space, "--data", data, "--out", run, *settings) as driver:
        driver.wait_for(lambda: list(run.glob("trunks/*.arrow")), "a shard for other nodes")
        assert len(driver.finish().json["members"]) == 2
        assert driver.err.count("goes on without node") == 1
    assert not (run / "trunks").exists()
