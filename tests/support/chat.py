"""A stand-in for a chat service, on loopback."""

import json
import re
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Response:
    """A body that is no bytes is sent as JSON."""

    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)
    delay: float = 0.0


def completion(content, finish="stop", delay=0.0, **message):
    choice = {"index": 0, "finish_reason": finish, "message": {"role": "assistant", "content": content} | message}
    return Response({"choices": [choice], "usage": {"prompt_tokens": 10, "completion_tokens": 3}}, delay=delay)


def failure(status, message="no", **headers):
    return Response({"error": {"message": message}}, status, {k.replace("_", "-"): v for k, v in headers.items()})


@dataclass
class Request:
    path: str
    headers: dict
    body: dict
    time: float

    @property
    def source(self):
        return re.search(r"(?s)<(source\d*)>\n(.*)\n</\1>$", self.body["messages"][-1]["content"])[2]


class ChatServer:
    """`answer` takes a Request, and gives a Response or the translation. The Responses in `first` go before it."""

    def __init__(self):
        self.answer, self.first, self.requests = lambda request: "Guten Morgen.", [], []
        self.most_at_once, self._at_once, self._lock = 0, 0, threading.Lock()
        chat = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["content-length"])))
                headers = {name.lower(): value for name, value in self.headers.items()}
                response = chat._respond(Request(self.path, headers, body, time.monotonic()))
                content = response.body if isinstance(response.body, bytes) else json.dumps(response.body).encode()
                # The client may have given up.
                with suppress(OSError):
                    self.send_response(response.status)
                    for name, value in ({"content-type": "application/json"} | response.headers).items():
                        self.send_header(name, value)
                    self.send_header("content-length", str(len(content)))
                    self.end_headers()
                    self.wfile.write(content)

            def log_message(self, *arguments):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        self.options = ["--service", self.url, "--service-model", "mock"]

    def _respond(self, request):
        with self._lock:
            self.requests.append(request)
            self._at_once += 1
            self.most_at_once = max(self.most_at_once, self._at_once)
            response = self.first.pop(0) if self.first else self.answer(request)
        response = response if isinstance(response, Response) else completion(response)
        threading.Event().wait(response.delay)
        with self._lock:
            self._at_once -= 1
        return response

    @property
    def sources(self):
        return [request.source for request in self.requests]

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._server.shutdown()
        self._server.server_close()
