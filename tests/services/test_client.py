"""The client against a service that is busy, broken or strict, and where text and key may go."""

import email.utils
import logging
import socket
import stat
import time
import traceback
from unittest import mock

import pytest
from support.chat import ChatServer, Response, completion, failure
from support.processes import free_port

from qe_ray.config.service import Service
from qe_ray.data.segment import parse_segment
from qe_ray.errors import InputError, RunError
from qe_ray.services.translator import ServiceTranslator

KEY = "sk-secret-0123456789"
SOURCES = [f"Good morning{'!' * count}" for count in range(1, 21)]


@pytest.fixture(autouse=True)
def short_back_off(monkeypatch):
    monkeypatch.setattr("openai._base_client.INITIAL_RETRY_DELAY", 0.001)


@pytest.fixture
def no_network():
    with (
        mock.patch.object(socket, "getaddrinfo", side_effect=AssertionError) as look_up,
        mock.patch.object(socket.socket, "connect", side_effect=AssertionError) as connect,
    ):
        yield
    assert not look_up.called and not connect.called


def ask(url, sources=SOURCES[:1], model="mock", **settings):
    segments = [parse_segment({"src": src, "mt": "Morgen"}, 1, "en-de", True) for src in sources]
    with ServiceTranslator(Service(url, model, **settings)) as translator:
        return translator.translate(segments), translator.usage


def test_nothing_is_paid_for_twice(chat):
    answers, usage = ask(chat.url, SOURCES[:3] * 2)
    assert [answer.text for answer in answers] == ["Guten Morgen."] * 6
    assert (usage.asked, usage.requests, usage.prompt_tokens, usage.completion_tokens) == (6, 3, 30, 9)
    assert {request.path for request in chat.requests} == {"/v1/chat/completions"}
    _, usage = ask(chat.url + "/", SOURCES[:4])
    assert (usage.requests, usage.cached, len(chat.requests)) == (1, 3, 4)
    assert ask(chat.url, model="another")[1].requests == 1


def test_a_rejected_answer_is_not_paid_for_again(chat):
    chat.answer = lambda _: completion("Guten", "length")
    assert [ask(chat.url)[1].rejected for _ in range(2)] == [{"truncated": 1}] * 2
    assert len(chat.requests) == 1


def test_a_stopped_job_goes_on_from_its_answers(chat):
    chat.first = [completion("Guten Morgen.")] * 5 + [failure(402)]
    with pytest.raises(RunError, match="quota"):
        ask(chat.url, SOURCES, concurrency=1)
    _, usage = ask(chat.url, SOURCES)
    assert (usage.cached, usage.requests) == (5, 15)


def test_concurrency_is_bounded(chat):
    chat.answer = lambda _: completion("Guten Morgen.", delay=0.05)
    ask(chat.url, SOURCES, concurrency=3)
    assert 1 < chat.most_at_once <= 3


@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_is_honoured(chat, as_date):
    chat.first = [failure(429, retry_after=email.utils.formatdate(time.time() + 50, usegmt=True) if as_date else "50")]
    with mock.patch("openai._base_client.time.sleep") as sleep:
        (answer,), usage = ask(chat.url)
    assert (answer.text, usage.requests) == ("Guten Morgen.", 2)
    assert 40 < max(call.args[0] for call in sleep.call_args_list) < 70


def test_a_long_retry_after_ends_the_job(chat):
    chat.answer = lambda _: failure(429, retry_after="3600")
    with pytest.raises(RunError, match="Retry-After: 3600"):
        ask(chat.url, SOURCES, concurrency=1)
    assert len(chat.requests) == 1


@pytest.mark.parametrize("fault", [failure(500), failure(503), completion("Zu spät.", delay=2)])
def test_a_passing_fault_is_retried(chat, fault):
    chat.first = [fault]
    assert ask(chat.url, timeout=0.5)[0][0].text == "Guten Morgen."


@pytest.mark.parametrize(
    "fault",
    [
        *(failure(500), failure(400, "exceeds the available context size"), Response(b"<html>"), Response(b"\xff")),
        *(Response([]), Response({"choices": []}), Response({"choices": [{"message": None}], "usage": 3})),
        *(completion(7), completion("\ud800")),
    ],
)
def test_a_row_without_a_reply_is_counted_and_asked_again(chat, fault):
    chat.answer = lambda request: fault if request.source == SOURCES[0] else "Guten Morgen."
    answers, usage = ask(chat.url, SOURCES[:3])
    assert [bool(answer.text) for answer in answers] == [False, True, True]
    assert usage.rejected == {"no reply": 1}
    chat.answer = lambda _: "Guten Morgen."
    assert ask(chat.url, SOURCES[:3])[1].requests == 1


@pytest.mark.parametrize(
    ("fault", "error", "cause", "most_requests"),
    [
        (failure(401), InputError, "put its key in QE_RAY_SERVICE_KEY", 1),
        (failure(404, "The model `mock` does not exist"), InputError, "ends in /v1.*does not exist", 1),
        (failure(400, "Invalid model: mock"), RunError, "Invalid model", 5),
        (failure(429), RunError, "quota", 5),
        (failure(500), RunError, "HTTP 500", 25),
        (Response(b"<html>Sign in"), RunError, "other than a chat completion.*Sign in", 5),
        (completion("Zu spät.", delay=2), RunError, "does not answer.*timed out", 2),
    ],
)
def test_a_broken_service_stops_the_job(chat, fault, error, cause, most_requests):
    chat.answer = lambda _: fault
    with pytest.raises(error, match=cause):
        ask(chat.url, SOURCES, concurrency=1, timeout=0.3 if fault.delay else 30)
    assert len(chat.requests) <= most_requests


def test_a_small_job_without_any_reply_stops_too(chat):
    chat.answer = lambda _: failure(400, "Invalid model")
    with pytest.raises(RunError, match="Invalid model"):
        ask(chat.url)


def test_texts_that_always_fail_do_not_stop_the_job(chat):
    chat.answer = lambda request: failure(400, "past the context") if request.source in SOURCES else "Hallo"
    assert ask(chat.url, SOURCES)[1].rejected == {"no reply": len(SOURCES)}


def test_a_dead_service_is_tried_once(chat, caplog):
    with pytest.raises(RunError, match="is the server running"), caplog.at_level(logging.INFO):
        ask(f"http://127.0.0.1:{free_port()}/v1", SOURCES, concurrency=1)
    assert "1 requests" in caplog.text


def test_parts_that_a_server_refuses_are_left_out(chat):
    def strict(request):
        if "max_tokens" in request.body:
            return failure(400, "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.")
        if "temperature" in request.body:
            return failure(400, "Unsupported value: 'temperature' does not support 0 with this model.")
        return failure(400, "System role not supported") if len(request.body["messages"]) > 1 else "Guten Morgen."

    chat.answer = strict
    _, usage = ask(chat.url, SOURCES[:3], concurrency=1)
    assert (usage.requests, usage.rejected) == (6, {})
    assert chat.requests[-1].body.keys() == {"model", "messages", "max_completion_tokens"}


@pytest.mark.parametrize("thought", [completion("<think>Hm", "length"), completion(None, "length", reasoning="Hm")])
def test_a_reasoning_model_gets_room_to_think(chat, thought):
    chat.answer = lambda request: thought if request.body["max_tokens"] < 1000 else "<think>Hm</think>Guten Morgen."
    answers, usage = ask(chat.url, SOURCES[:3], concurrency=1)
    assert ({answer.text for answer in answers}, usage.requests) == ({"Guten Morgen."}, 4)


def test_the_key_reaches_the_service_and_nothing_else(chat, monkeypatch, tmp_path, caplog):
    monkeypatch.setenv("QE_RAY_SERVICE_KEY", f"{KEY}\n")
    chat.first = [completion(f"Guten Morgen {KEY}"), failure(401, f"Incorrect key: {KEY}")]
    with caplog.at_level(logging.DEBUG), pytest.raises(InputError, match="Incorrect key") as refused:
        ask(chat.url, SOURCES, concurrency=1)
    assert chat.requests[0].headers["authorization"] == f"Bearer {KEY}"
    assert KEY not in "".join(traceback.format_exception(refused.value)) + caplog.text
    (file,) = (tmp_path / "cache" / "service").iterdir()
    assert b"Guten Morgen" in file.read_bytes() and KEY.encode() not in file.read_bytes()
    assert [stat.S_IMODE(path.stat().st_mode) for path in (file.parent, file)] == [0o700, 0o600]


def test_other_programs_variables_send_nothing_anywhere(chat, monkeypatch):
    with ChatServer() as other:
        for name in ("OPENAI_BASE_URL", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"):
            monkeypatch.setenv(name, other.url.removesuffix("/v1"))
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.delenv(name, raising=False)
        for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
            monkeypatch.setenv(name, KEY)
        monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Key: {KEY}")
        ask(chat.url)
    (request,) = chat.requests
    assert request.headers.keys() == {"host", "content-type", "content-length", "user-agent", "accept"}
    assert not other.requests


def test_a_proxy_that_cannot_be_used_is_named(chat, monkeypatch, no_network):
    monkeypatch.setenv("https_proxy", f"ftp://me:{KEY}@127.0.0.1:1")
    monkeypatch.setenv("no_proxy", "localhost")
    with pytest.raises(InputError, match="HTTPS_PROXY") as refused:
        ServiceTranslator(Service("https://llm.invalid/v1", "mock"))
    assert KEY not in str(refused.value)


@pytest.mark.parametrize("status", [301, 307, 308])
def test_a_redirect_is_not_followed(chat, status):
    with ChatServer() as other:
        chat.answer = lambda _: failure(status, location=f"{other.url}/chat/completions")
        with pytest.raises(InputError, match="redirects"):
            ask(chat.url)
    assert not other.requests


@pytest.mark.parametrize("host", ["llm.invalid", "192.0.2.1:8000", "localhost.invalid", "127.0.0.1.invalid"])
def test_no_key_goes_over_plain_http_beyond_loopback(chat, monkeypatch, no_network, host):
    monkeypatch.setenv("QE_RAY_SERVICE_KEY", KEY)
    with pytest.raises(InputError, match="plain HTTP"):
        ask(f"http://{host}/v1")


@pytest.mark.parametrize(
    "url", [f"http://me:{KEY}@127.0.0.1/v1", f"http://127.0.0.1/v1?key={KEY}", KEY, "127.0.0.1:80", "http://[::1", ""]
)
def test_a_bad_address_is_refused_without_being_shown(no_network, url):
    with pytest.raises(InputError, match="address") as refused:
        Service(url, "mock")
    assert KEY not in str(refused.value)


def test_a_damaged_cache_is_named(chat, tmp_path):
    ask(chat.url)
    (tmp_path / "cache" / "service" / "replies.sqlite").write_bytes(b"not a database" * 100)
    with pytest.raises(RunError, match=r"replies\.sqlite.*delete it"):
        ask(chat.url)
