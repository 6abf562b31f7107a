"""One copy of the model behind the HTTP interface, which joins waiting requests into batches. It needs no Ray."""

import asyncio
import signal
import socket
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import uvicorn
from fastapi import FastAPI

from qe_ray.data.labelling import split_like
from qe_ray.formats.results import Prediction
from qe_ray.review.service import application
from qe_ray.scoring.rows import read_rows
from qe_ray.scoring.scorer import CheckedRow, PredictOptions, Scorer

BATCH_REQUESTS = 32
_WARM_UP: dict[str, Any] = {"src": "The door is open.", "mt": "Die Tür ist heute weit geöffnet.", "lp": "en-de"}
Rows = list[CheckedRow]


class Batcher:
    """A batch is whatever waits when the last one ends, so no request waits for a timer."""

    def __init__(self, predict: Callable[[Rows], list[Prediction]]) -> None:
        self._predict = predict
        self._waiting: deque[tuple[Rows, asyncio.Future[list[Prediction]]]] = deque()
        self._worker: asyncio.Task[None] | None = None

    async def __call__(self, rows: Rows) -> list[Prediction]:
        self._waiting.append((rows, answer := asyncio.get_running_loop().create_future()))
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        # A client that leaves must not cancel what the worker will answer.
        return await asyncio.shield(answer)

    async def _work(self) -> None:
        while count := min(len(self._waiting), BATCH_REQUESTS):
            requests, answers = zip(*(self._waiting.popleft() for _ in range(count)), strict=True)
            try:
                found = await asyncio.to_thread(self._predict, [row for request in requests for row in request])
            except Exception as error:
                for answer in answers:
                    answer.set_exception(error)
            else:
                for answer, own in zip(answers, split_like(found, requests), strict=True):
                    answer.set_result(own)


@dataclass(frozen=True, kw_only=True)
class Service:
    scorer: Scorer
    pair: str | None
    token: str | None
    options: PredictOptions

    def loaded(self) -> FastAPI:
        """It has scored a row already, so that no client waits for the weights."""
        scorer, manifest = self.scorer, self.scorer.manifest
        row = _WARM_UP | dict.fromkeys(manifest.evidence_columns, 0)
        row |= {} if manifest.pseudo_pe_model else {"ppe": _WARM_UP["mt"]}
        scorer.predict(read_rows([row], manifest, None, raw=True), self.options)
        batcher = Batcher(lambda rows: scorer.predict_checked(rows, self.options)[0])
        return application(scorer, batcher, self.pair, self.token, self.options)


def serve_here(service: Service, host: str, port: int, ready: Callable[[], None]) -> None:
    """Until Ctrl-C or SIGTERM."""

    class Server(uvicorn.Server):
        async def startup(self, sockets: list[socket.socket] | None = None) -> None:
            await super().startup(sockets)
            ready()

    app = service.loaded()
    # Once it has shut down, uvicorn raises the signal again. Being told to stop is no failure.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    Server(uvicorn.Config(app, host, port, log_level="error", access_log=False)).run()
