"""The hub's real client, against a hub and a proxy on loopback that refuse it."""

import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock

import huggingface_hub
import pytest
from huggingface_hub import constants

import qe_ray
from qe_ray.backbones.sources import ModelSource, pin, verified_path
from qe_ray.training.planning.downloads import Downloads

ASKERS = [pin, qe_ray.load, lambda name: Downloads()(name, None)]


class Refusing(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(self.server.status)
        self.send_header("X-Error-Code", self.server.code)
        self.send_header("Content-Length", 0)
        self.end_headers()

    do_HEAD = do_CONNECT = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch, tmp_path):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    huggingface_hub.close_session()
    with ThreadingHTTPServer(("127.0.0.1", 0), Refusing) as own:
        threading.Thread(target=own.serve_forever, args=[0.01], daemon=True).start()
        yield own
        own.shutdown()
    huggingface_hub.close_session()


def assert_all_say(cure, endpoint, monkeypatch):
    monkeypatch.setattr(constants, "ENDPOINT", endpoint)
    template = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    for ask in ASKERS:
        with pytest.raises(qe_ray.InputError, match=cure) as raised:
            ask("ann/model")
        assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("status", "code", "cure"),
    [
        (403, "GatedRepo", "accept its terms"),
        (401, "RepoNotFound", "private.*HF_TOKEN"),
        (429, "", "wait a few minutes"),
        (503, "", "try again later"),
    ],
)
def test_a_refusal_comes_with_its_cure(status, code, cure, server, monkeypatch):
    server.status, server.code = status, code
    assert_all_say(cure, f"http://127.0.0.1:{server.server_port}", monkeypatch)


def test_a_proxy_that_refuses_is_named_without_its_password(server, monkeypatch):
    server.status, server.code = 407, ""
    monkeypatch.setenv("https_proxy", f"http://ann:secret@127.0.0.1:{server.server_port}")
    assert_all_say("proxy refused.*HTTPS_PROXY", f"https://127.0.0.1:{server.server_port}", monkeypatch)


def test_no_network(server, monkeypatch):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        assert_all_say("cannot be reached", endpoint, monkeypatch)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
        assert_all_say("HF_HUB_OFFLINE is set", endpoint, monkeypatch)


@pytest.mark.parametrize("lacking", [None, "config.json", "tokenizer.json"])
def test_a_cached_model_needs_the_hub_only_if_it_is_not_whole(lacking, tmp_path):
    for name in {"config.json", "tokenizer.json", "model.safetensors"} - {lacking}:
        (tmp_path / name).write_text("{}")
    source = ModelSource("ann/model", "a" * 40, pin(str(tmp_path)).fingerprint, 2)
    with mock.patch("huggingface_hub.snapshot_download", return_value=str(tmp_path)) as download:
        assert verified_path(source) == tmp_path
    assert download.call_args.kwargs["local_files_only"] == (lacking is None)
