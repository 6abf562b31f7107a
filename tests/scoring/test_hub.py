"""Ensembles from a stand-in for the Hugging Face hub, on loopback."""

import hashlib
import json
import shutil
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import huggingface_hub
import pytest
from support.common import command, write_table

import qe_ray

COMMIT = "c0ffee".ljust(40, "0")
ROWS = [{"src": "The door is open.", "mt": "Die Tür ist offen.", "lp": "en-de"}]


@pytest.fixture
def hub(reviewer, monkeypatch, tmp_path):
    """It has the ensemble `ann/qe`. The predictor `ann/encoder` is in the cache already."""
    manifest = json.loads((reviewer / "ensemble.json").read_text())
    (source,) = manifest["models"].values()
    shutil.copytree(source["name"], tmp_path / "cache" / "models--ann--encoder" / "snapshots" / COMMIT)
    source.update(name="ann/encoder", revision=COMMIT)
    files = {file.name: file.read_bytes() for file in reviewer.glob("member-*")} | {"setup.py": b"raise SystemExit"}
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            requests.append(self.path)
            folder, _, name = self.path.rpartition("/")
            known = folder in [f"/ann/qe/resolve/{revision}" for revision in ("main", "v1", COMMIT)]
            content = (files | {"ensemble.json": json.dumps(manifest).encode()}).get(name, b"") * known
            self.send_response(200 if content else 404)
            self.send_header("X-Repo-Commit", COMMIT)
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
            self.send_header("Content-Length", len(content))
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        download = partial(
            huggingface_hub.hf_hub_download, endpoint=f"http://127.0.0.1:{server.server_port}", token=False
        )
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
        monkeypatch.chdir(tmp_path)
        yield SimpleNamespace(manifest=manifest, source=source, files=files, requests=requests)
        server.shutdown()


def test_only_its_own_files_are_fetched_and_then_the_cache_serves_offline(hub, reviewer, monkeypatch, tmp_path):
    expected = qe_ray.load(reviewer).predict(ROWS, raw=True)
    assert qe_ray.load("ann/qe", revision="v1").predict(ROWS, raw=True) == expected
    member = hub.manifest["members"][0]["file"]
    assert hub.requests[0] == "/ann/qe/resolve/v1/ensemble.json"
    assert {path.rpartition("/")[2] for path in hub.requests} == {"ensemble.json", member}
    hub.requests.clear()
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    assert command("score", write_table(tmp_path / "job.jsonl", ROWS), "--model", "ann/qe@v1", "--json").json["words"]
    assert not hub.requests


def test_a_mistyped_name_gets_a_message_and_a_local_path_stays_here(hub, tmp_path):
    (tmp_path / "runs").mkdir()
    for path in ("runs/ensembel", "./ann/qe", "rnus/en-de/ensemble", "multilingal", tmp_path / "ann" / "qe"):
        with pytest.raises(qe_ray.InputError, match="no such folder"):
            qe_ray.load(path)
    assert not hub.requests
    with pytest.raises(qe_ray.InputError, match=r"no such folder.*hub gave no ensemble\.json for ann/eq"):
        qe_ray.load("ann/eq")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda hub: hub.manifest["members"][0].update(file="../member-0.safetensors"), "no file of an ensemble"),
        (lambda hub: hub.manifest.update(edit_rates_file="setup.py"), "no file of an ensemble"),
        (lambda hub: hub.source.update(name="/models/private"), "is a local file"),
        (lambda hub: hub.source.update(name="cache", revision=None), "is a local file"),
        (lambda hub: hub.source.update(revision="../../elsewhere"), "is a local file"),
        (lambda hub: hub.manifest.update(pseudo_pe_model="~/model.pt"), "is a local file"),
        (lambda hub: hub.manifest.update(pseudo_pe_model="cache"), "is a local file"),
    ],
)
def test_it_may_point_nowhere_on_this_machine(hub, change, cause):
    change(hub)
    with pytest.raises(qe_ray.InputError, match=cause):
        qe_ray.load("ann/qe")
    assert all(path.endswith("/ensemble.json") for path in hub.requests)
