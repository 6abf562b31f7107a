"""One chat request, through OpenAI's client. That retries with back-off, and waits as long as Retry-After says."""

import re
import threading
from dataclasses import replace
from typing import Any

import httpx2
import openai

from qe_ray.config.service import KEY_VARIABLE, Service
from qe_ray.errors import InputError, RunError
from qe_ray.services.prompt import Prompt
from qe_ray.services.replies import Reply
from qe_ray.services.usage import Usage
from qe_ray.text.flags import shortened

_RETRIES, _CONNECT_SECONDS = 4, 10.0
# Added to each request's limit once the model has been seen to reason.
_REASONING_TOKENS = 8192
# Servers differ in what they take. Ollama knows only `max_tokens`, which OpenAI's reasoning models refuse, as they
# refuse a temperature; some chat templates have no system role. A refusal names the part, which is then left out.
_OPTIONAL_PARTS = {
    "max_tokens": re.compile(r"(?s)(?=.*\bmax_tokens)(?=.*max_completion_tokens).*\b(?:un|not )supported", re.I),
    "temperature": re.compile(r"\btemperature\b", re.I),
    "system": re.compile(r"system role|'system'|roles must alternate", re.I),
}
# Shorter keys are stand-ins such as "none", which a translation may well hold.
_SHORTEST_SECRET = 8


class NoReply(RunError):
    """For this prompt; the service may yet answer others."""


class _Halt(openai.OpenAIError):
    """The client lets this kind through without retrying."""


class _Http(httpx2.Client):
    """Sends to the named address alone, with our own headers alone."""

    def __init__(self, service: Service, key: str, usage: Usage) -> None:
        # A proxy would read plain HTTP, and HTTPS it can only pass on. With its own transport, httpx uses no proxy.
        direct = service.is_loopback or not service.is_encrypted
        limits = httpx2.Limits(max_connections=service.concurrency)
        transport = httpx2.HTTPTransport(limits=limits) if direct else None
        try:
            super().__init__(transport=transport, limits=limits)
        except (ImportError, ValueError, httpx2.InvalidURL):
            # The library's own message would show the proxy's password.
            raise InputError("HTTPS_PROXY or ALL_PROXY cannot be used; name an http:// proxy, or unset it") from None
        self._own_headers = {"user-agent": "qe-ray", "accept": "application/json"}
        self._own_headers |= {"authorization": f"Bearer {key}"} if key else {}
        self._usage, self._lock = usage, threading.Lock()
        self._has_answered, self._silences_left = False, service.concurrency

    def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        if self.is_closed:
            raise _Halt("the job has ended")
        # The client adds headers from OPENAI_* variables, which were meant for another service.
        needed = {name: request.headers[name] for name in ("content-type", "content-length")}
        request.headers = httpx2.Headers({"host": request.url.netloc.decode()} | needed | self._own_headers)
        with self._lock:
            self._usage.requests += 1
        try:
            response = super().send(request, follow_redirects=False)
        except httpx2.TransportError as error:
            self._silences_left -= 1
            never_connected = isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError)
            if not self._has_answered and (never_connected or self._silences_left < 0):
                raise _Halt(str(error) or type(error).__name__) from None
            raise
        self._has_answered = True
        return response


class ChatClient:
    """Safe across threads. Its errors quote the service without the key, and are not chained to any that might not."""

    def __init__(self, service: Service, usage: Usage) -> None:
        self._service, self._key, self._usage, self._lock = service, service.key(), usage, threading.Lock()
        self._openai = openai.OpenAI(
            base_url=service.url.rstrip("/").removesuffix("/chat/completions"),
            # `_Http` sets the real one. Without any, the client would look for OPENAI_API_KEY.
            api_key="unused",
            max_retries=_RETRIES,
            timeout=httpx2.Timeout(service.timeout, connect=min(service.timeout, _CONNECT_SECONDS)),
            http_client=_Http(service, self._key, usage),
        )
        self._left_out: frozenset[str] = frozenset()
        self._reasoning_tokens = 0

    def close(self) -> None:
        self._openai.close()

    def _without_key(self, text: str) -> str:
        return text.replace(self._key, "[key]") if len(self._key) >= _SHORTEST_SECRET else text

    def _message(self, problem: str, said: object = "") -> str:
        text = " ".join(str(said).replace(self._key or "\0", "[key]").split())
        return f"{self._service.url}: {problem}" + f" ({shortened(text, 300)})" * bool(text)

    def _body(self, prompt: Prompt, tokens: int, left_out: frozenset[str]) -> dict[str, Any]:
        messages = [{"role": "system", "content": prompt.system}, {"role": "user", "content": prompt.user}]
        if "system" in left_out:
            messages = [{"role": "user", "content": f"{prompt.system}\n\n{prompt.user}"}]
        limit = {"max_completion_tokens" if "max_tokens" in left_out else "max_tokens": tokens}
        sampling = {} if "temperature" in left_out else {"temperature": 0}
        return {"model": self._service.model, "messages": messages} | limit | sampling

    def _status_error(self, error: openai.APIStatusError) -> Exception:
        status, headers = error.status_code, error.response.headers
        said = error.body.get("message", error.body) if isinstance(error.body, dict) else error.body or ""
        if status in (401, 403):
            cure = f"check {KEY_VARIABLE}" if self._key else f"put its key in {KEY_VARIABLE}"
            return InputError(self._message(f"refuses access with HTTP {status}; {cure}", said))
        if status in (404, 405):
            cure = f"check that the address ends in /v1, and that it has a model named {self._service.model!r}"
            return InputError(self._message(f"answers HTTP {status}; {cure}", said))
        if status < 400:
            problem = "redirects elsewhere, and text goes only to the address that you name"
            return InputError(self._message(problem, headers.get("location", "")))
        if status in (402, 429) or "retry-after" in headers:
            wait = f", Retry-After: {shortened(headers['retry-after'], 40)}" if "retry-after" in headers else ""
            cure = "run this again later, or with a lower concurrency; the answers so far are kept"
            return RunError(self._message(f"is busy, or your quota is spent (HTTP {status}{wait}); {cure}", said))
        return NoReply(self._message(f"answers HTTP {status} for the model {self._service.model!r}", said))

    def _post(self, prompt: Prompt, tokens: int) -> httpx2.Response:
        left_out = self._left_out
        try:
            body = self._body(prompt, tokens, left_out)
            return self._openai.post("/chat/completions", body=body, cast_to=httpx2.Response)
        except openai.APIStatusError as error:
            named = {part for part, pattern in _OPTIONAL_PARTS.items() if pattern.search(error.message)}
            if error.status_code not in (400, 422) or named <= left_out:
                raise self._status_error(error) from None
        except openai.APITimeoutError:
            raise NoReply(self._message(f"gave no answer within {self._service.timeout:g} s")) from None
        except openai.APIConnectionError as error:
            raise NoReply(self._message("dropped the connection", error.__cause__ or "")) from None
        except _Halt as error:
            raise RunError(self._message("does not answer; is the server running there?", error)) from None
        self._left_out |= named
        return self._post(prompt, tokens)

    def _count_tokens(self, completion: Any) -> None:
        match completion:
            case {"usage": {"prompt_tokens": int(read), "completion_tokens": int(written)}}:
                with self._lock:
                    self._usage.prompt_tokens += read
                    self._usage.completion_tokens += written

    def _reply(self, prompt: Prompt, tokens: int) -> Reply:
        response = self._post(prompt, tokens)
        try:
            completion = response.json()
            self._count_tokens(completion)
            reply = Reply.of(completion)
        except ValueError:
            raise NoReply(self._message("sent something other than a chat completion", response.text)) from None
        return replace(reply, content=self._without_key(reply.content))

    def ask(self, prompt: Prompt) -> Reply:
        """Raises NoReply where only this prompt may be at fault, and else InputError or RunError."""
        reply = self._reply(prompt, prompt.answer_tokens + (spare := self._reasoning_tokens))
        if reply.finish == "length" and reply.has_reasoning and not spare:
            self._reasoning_tokens = _REASONING_TOKENS
            return self.ask(prompt)
        return reply
