"""The HTTP interface of `qe-ray serve`. It needs no Ray."""

import asyncio
import json
import secrets
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from typing import Any

from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import JSONResponse

from qe_ray.data.segment import MAX_CHARACTERS
from qe_ray.errors import InputError
from qe_ray.formats.predictions import schema_for
from qe_ray.formats.results import Prediction
from qe_ray.scoring.flagging import with_inconsistencies
from qe_ray.scoring.rows import read_rows, row_place
from qe_ray.scoring.scorer import REVIEW_OPTIONS, CheckedRow, PredictOptions, Scorer

MAX_ROWS, MAX_BYTES, MOST_WAITING = 1000, 5 * 10**6, 1000
# A body this small is checked sooner than it is handed to a thread.
_QUICK_BYTES = 2000
_TEXT = {"type": "string", "maxLength": MAX_CHARACTERS}
_ROW = {
    "type": "object",
    "required": ["src", "mt"],
    "properties": {"src": _TEXT, "mt": _TEXT, "lp": {"type": "string"}},
}
_BODY = {
    "schema": {
        "type": "object",
        "required": ["rows"],
        "properties": {"rows": {"type": "array", "maxItems": MAX_ROWS, "items": _ROW}},
    },
    "example": {"rows": [{"src": "Use 0.5 ml.", "mt": "Verwenden Sie 5 ml.", "lp": "en-de"}]},
}
_REFUSALS: dict[int | str, dict[str, Any]] = {
    400: {"description": "The body is not JSON with a list under `rows`."},
    401: {"description": "The server wants its token, as `Authorization: Bearer TOKEN`."},
    413: {"description": f"More than {MAX_ROWS:,} rows or {MAX_BYTES:,} bytes."},
    422: {"description": "A row cannot be scored; `detail` names it and the cause."},
    503: {"description": f"{MOST_WAITING:,} requests are waiting already."},
}


async def _body_of(request: Request) -> bytearray:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BYTES:
            raise HTTPException(413, f"the body is past the limit of {MAX_BYTES:,} bytes; send fewer rows")
    return body


def _rows_of(body: bytearray) -> list[Any]:
    try:
        content = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise HTTPException(400, f"the body is not valid JSON ({error})") from error
    if not isinstance(content, dict) or not isinstance(rows := content.get("rows"), list):
        raise HTTPException(400, 'expected {"rows": [{"src": ..., "mt": ..., "lp": ...}]}')
    if len(rows) > MAX_ROWS:
        raise HTTPException(413, f"{len(rows):,} rows are past the limit of {MAX_ROWS:,}")
    return rows


def application(
    scorer: Scorer,
    predict: Callable[[list[CheckedRow]], Awaitable[list[Prediction]]],
    pair: str | None,
    token: str | None,
    options: PredictOptions = REVIEW_OPTIONS,
) -> FastAPI:
    """Each request is checked before `predict` may join it to others, so that a bad one fails alone."""
    app = FastAPI(title="qe-ray", version="1", redoc_url=None)
    names = schema_for(scorer.manifest.weights, with_pair=True, checks=True).names[1:]
    places = asyncio.Semaphore(MOST_WAITING)

    def check(rows: list[Any]) -> list[CheckedRow]:
        segments = read_rows(rows, scorer.manifest, pair, raw=True)
        return scorer.check(segments, options, row_place, skip_invalid=False)

    async def answer(body: bytearray) -> list[dict[str, Any]]:
        rows = _rows_of(body)
        try:
            checked = check(rows) if len(body) <= _QUICK_BYTES else await asyncio.to_thread(check, rows)
        except InputError as error:
            cause = str(error).partition(", or pass ")[0]
            raise HTTPException(422, cause.encode(errors="backslashreplace").decode()) from error
        found = map(asdict, with_inconsistencies([row.segment for row in checked], await predict(checked)))
        return [{"id": at} | {name: row[name] for name in names} for at, row in enumerate(found)]

    @app.get("/health")
    def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.post("/score", responses=_REFUSALS, openapi_extra={"requestBody": {"content": {"application/json": _BODY}}})
    async def score(request: Request) -> JSONResponse:
        """Answers `{"rows": [...]}`, in order, with the columns of `qe-ray score`."""
        given = request.headers.get("authorization", "").encode()
        if token and not secrets.compare_digest(given, f"Bearer {token}".encode()):
            raise HTTPException(401, "send the token, as Authorization: Bearer TOKEN", {"WWW-Authenticate": "Bearer"})
        if places.locked():
            raise HTTPException(503, f"{MOST_WAITING:,} requests are waiting already; try later", {"Retry-After": "5"})
        async with places:
            return JSONResponse({"rows": await answer(await _body_of(request))})

    return app
