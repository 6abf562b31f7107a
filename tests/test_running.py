"""`qe_ray.run`. Those that start Ray are scripts without a `__main__` guard, as users write them."""

import json
import os
import signal
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import psutil
import pytest
import yaml
from support.cluster import Cluster
from support.processes import alive, free_port, kill, wait_for
from support.runs import as_tables

import qe_ray
from qe_ray import plugins
from qe_ray.config.files import load_space

PLUGIN = """
from qe_ray import plugins

@plugins.head("mine")
class Mine:
    pass
"""
WHERE_IS_THE_PLUGIN = """
from qe_ray import plugins
from qe_ray.cluster.runtime import preflight, session

plugins.load(sys.argv[1])
with session.connect(sys.argv[2] or None):
    print(json.dumps(preflight.in_worker(lambda: inspect.getfile(plugins.head["mine"]), cpus=1, gpus=0, what="asking")))
"""


def script(folder, text, *arguments, env=None):
    """What it printed last, as JSON, and its standard error."""
    imports = "import inspect, json, logging, os, signal, sys\nimport qe_ray\n"
    (folder / "script.py").write_text(imports + textwrap.dedent(text))
    command = [sys.executable, "script.py", *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, env=os.environ | (env or {}), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1]), done.stderr


def test_a_dict_means_what_the_file_does(space):
    nested = yaml.safe_load(Path(space).read_text())
    assert load_space(nested) == load_space(space) == load_space(load_space(space).dotted())
    pythonic = nested | {"predictor": Path(nested["predictor"]), "layer": np.int64(-1), "pooling": ("first", "mean")}
    assert load_space(pythonic) == load_space(space, ["layer=-1", "pooling=[first, mean]"])


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"data": 7}, "not a int"),
        ({"data": {"training": {"src": ["a"], "mt": ["b"]}}}, "expected a table under train"),
        ({"overrides": ["search.trials=2"]}, "overrides a dict"),
        ({"overrides": {"layer": object()}}, "may hold only"),
        ({"plugins": "absent.py"}, "cannot be loaded"),
    ],
)
def test_bad_arguments_are_input_errors(given, cause, space, tmp_path):
    with pytest.raises(qe_ray.InputError, match=cause):
        qe_ray.run(space, out=tmp_path / "run", **given)


@pytest.mark.slow
def test_a_bad_row_of_a_table_in_memory_is_named_by_its_split(space, data, tmp_path):
    tables = as_tables(data, "train", "dev")
    tables["dev"]["hter"] = ["0.5"] * 6 + ["much"] * 26
    with pytest.raises(qe_ray.InputError, match=r"^data/dev, row 7: .*not a number"):
        qe_ray.run(space, data=tables, out=tmp_path / "run", dry_run=True)


@pytest.mark.slow
def test_twice_from_a_thread_with_frames_after_importing_ray(space, data, tmp_path):
    tables = as_tables(data, "train", "dev", "test")
    tables["validation"] = tables.pop("dev")
    (tmp_path / "tables.json").write_text(json.dumps(tables))
    text = """
        from concurrent.futures import ThreadPoolExecutor
        import pandas, ray

        def state():
            return dict(os.environ), signal.getsignal(signal.SIGINT), list(logging.getLogger("qe_ray").handlers)

        frames = {name: pandas.DataFrame(own) for name, own in json.load(open("tables.json")).items()}
        before = state()
        first = qe_ray.run(sys.argv[1], data=frames, out="run", overrides={"search.trials": 1}, search_only=True)
        more = {"search": {"trials": 2}}
        second = ThreadPoolExecutor().submit(qe_ray.run, sys.argv[1], frames, "run", more).result()
        assert state() == before and not ray.is_initialized() and first.ensemble is None
        assert second.trials[:1] == first.trials and len(second.trials) == 2 and second.report.is_file()
        assert len(qe_ray.load(second.ensemble).predict(frames["test"].to_dict("records"))) == 16
        print(json.dumps(second.scores))
    """
    scores, progress = script(tmp_path, text, space)
    assert -1 <= scores["dev"]["pearson"] <= 1 and "pearson" in scores["test"] and "Trials: 2 of 2 done" in progress


@pytest.mark.slow
def test_the_callers_ray_does_the_work_and_is_left_as_it_was(space, data, tmp_path):
    text = """
        import pathlib, tempfile
        from qe_ray.cluster.runtime.session import loopback_environment

        home = tempfile.TemporaryDirectory(prefix="qe-", dir="/tmp", ignore_cleanup_errors=True)
        os.environ.update(loopback_environment(pathlib.Path(home.name)), RAY_TMPDIR=home.name)
        import ray, ray.data

        ray.init(address="local", include_dashboard=False, num_cpus=2, object_store_memory=10**8)
        kept, context = ray.put("kept"), repr(ray.data.DataContext.get_current())
        run = qe_ray.run(sys.argv[1], data=sys.argv[2], out="run", overrides={"search.trials": 1})
        assert ray.get(kept) == "kept" and repr(ray.data.DataContext.get_current()) == context
        assert ray.get(ray.remote(lambda: 7).remote()) == 7 and run.ensemble.is_dir()
        print(json.dumps(len(ray._private.state.jobs())))
        ray.shutdown()
    """
    assert script(tmp_path, text, space, data)[0] == 2


@pytest.mark.slow
def test_a_plugin_reaches_the_workers_of_a_private_ray(tmp_path):
    (file := tmp_path / "elsewhere" / "idea.py").parent.mkdir()
    file.write_text(PLUGIN)
    assert script(tmp_path, WHERE_IS_THE_PLUGIN, file, "")[0] == str(file)


@pytest.mark.slow
def test_a_plugin_travels_to_a_cluster(tmp_path):

    (file := tmp_path / "elsewhere" / "idea.py").parent.mkdir()
    file.write_text(PLUGIN)
    cluster = Cluster({}, free_port())
    try:
        found = Path(script(tmp_path, WHERE_IS_THE_PLUGIN, file, cluster.address, env=cluster.env)[0])
    finally:
        cluster.stop()
    assert found.name == file.name and "py_modules_files" in found.parts


@pytest.mark.slow
@pytest.mark.parametrize("interruption", [signal.SIGINT, signal.SIGKILL])
def test_the_driver_and_its_ray_end_with_the_caller(interruption, space, data, tmp_path):
    text = f"""
        import signal, qe_ray
        signal.signal(signal.SIGINT, signal.default_int_handler)
        qe_ray.run({space!r}, data={str(data)!r}, out="run", overrides={{"train.epochs": 1000}})
    """
    caller = psutil.Popen([sys.executable, "-c", textwrap.dedent(text)], cwd=tmp_path, stderr=subprocess.DEVNULL)
    wait_for((tmp_path / "run" / "run.json").is_file, "Ray to start")
    started = caller.children(recursive=True)
    try:
        caller.send_signal(interruption)
        wait_for(lambda: not any(map(alive, [caller, *started])), "the driver and Ray to end")
    finally:
        kill([caller, *started])
    assert len(started) > 2 and not (tmp_path / "run" / "driver.json").exists()


def test_a_plugin_from_the_running_script_is_refused(space, tmp_path, monkeypatch):
    monkeypatch.setitem(plugins.head.classes, "forced", dataclass(type("Mine", (), {"__module__": "__main__"})))
    with pytest.raises(qe_ray.InputError, match=r"'forced' is defined in the running script.*move it to a \.py file"):
        qe_ray.run(space, out=tmp_path / "run")
