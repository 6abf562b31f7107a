"""The HTTP service: its interface in this process, and the whole of it, alone and on Ray Serve."""

import asyncio
import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import httpx2
import psutil
import pytest
from fastapi.testclient import TestClient
from support.common import command, lines_of, write_table
from support.processes import Driver, alive, free_port, wait_for

from qe_ray.cluster.batch.pool import Pool
from qe_ray.cluster.serve.deployment import gpus_per_replica
from qe_ray.data.dataset import SAMPLE
from qe_ray.errors import InputError
from qe_ray.model.store import read_manifest
from qe_ray.review.service import MAX_BYTES, MAX_ROWS, application
from qe_ray.review.serving import BATCH_REQUESTS, Batcher
from qe_ray.scoring.scorer import REVIEW_OPTIONS, Scorer
from qe_ray.storage import Location

ROW = {"src": "Use 0.5 ml.", "mt": "Verwenden Sie 5 ml.", "lp": "en-de"}
SIGNED = {"Authorization": "Bearer secret"}


@pytest.fixture(scope="module")
def client(reviewer):
    scorer = Scorer(Location.of(reviewer), read_manifest(Location.of(reviewer)))

    async def predict(rows):
        return scorer.predict_checked(rows, REVIEW_OPTIONS)[0]

    return TestClient(application(scorer, predict, None, "secret"), headers=SIGNED)


def test_the_answer_has_the_columns_of_score(client, reviewer, tmp_path):
    file, out = write_table(tmp_path / "in.jsonl", [ROW]), tmp_path / "out.jsonl"
    assert command("score", file, "--model", reviewer, "--precision", "auto", "--out", out).code == 0
    assert client.post("/score", json={"rows": [ROW]}).json() == {"rows": [json.loads(lines_of(out)[0])]}
    assert client.post("/score", json={"rows": []}).json() == {"rows": []}
    assert "/score" in client.get("/openapi.json").json()["paths"] and client.get("/docs").is_success


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        ("{", 400, "not valid JSON"),
        ("[" * 10**5, 400, "not valid JSON"),
        ("[]", 400, "expected"),
        (" " * (MAX_BYTES + 1), 413, "bytes"),
        ({"rows": [ROW] * (MAX_ROWS + 1)}, 413, "rows"),
        ({"rows": [ROW, {"src": "a", "lp": "en-de"}]}, 422, "rows[1]: mt is missing"),
        ({"rows": [ROW, "text"]}, 422, "rows[1]: expected a mapping"),
        ({"rows": [ROW, ROW | {"lp": "klingon"}]}, 422, "rows[1]: lp"),
        ({"rows": [ROW | {"lp": "??"}]}, 422, "rows[0]: lp"),
        ({"rows": [ROW | {"mt": "\ud800"}]}, 422, "rows[0]: mt must be text"),
        ({"rows": [ROW | {"mt": "Wort " * 1500}]}, 422, "rows[0]: too long"),
    ],
    ids=range(11),
)
def test_bad_input_gets_its_row_and_cause(client, body, status, cause):
    answer = client.post("/score", content=body if isinstance(body, str) else json.dumps(body))
    assert answer.status_code == status and cause in answer.json()["detail"]


def test_requests_past_the_limit_are_refused_until_there_is_room(reviewer, monkeypatch):
    monkeypatch.setattr("qe_ray.review.service.MOST_WAITING", 2)
    scorer = Scorer(Location.of(reviewer), read_manifest(Location.of(reviewer)))

    async def statuses():
        arrived, free = asyncio.Queue(), asyncio.Event()

        async def predict(rows):
            arrived.put_nowait(rows)
            await free.wait()
            return scorer.predict_checked(rows, REVIEW_OPTIONS)[0]

        transport = httpx2.ASGITransport(application(scorer, predict, None, None))
        async with httpx2.AsyncClient(transport=transport, base_url="http://localhost") as client:
            post = partial(client.post, "/score", json={"rows": [ROW]})
            bad = [await client.post("/score", content="{") for _ in range(3)]
            waiting = [asyncio.create_task(post()) for _ in range(2)]
            for _ in waiting:
                await arrived.get()
            full = [await post(), await client.get("/health")]
            free.set()
            return [answer.status_code for answer in (*bad, *full, *await asyncio.gather(*waiting), await post())]

    assert asyncio.run(asyncio.wait_for(statuses(), 60)) == [400, 400, 400, 503, 200, 200, 200, 200]


def test_a_request_is_checked_as_one_job(client):
    def kinds(*translations):
        rows = client.post("/score", json={"rows": [ROW | {"mt": mt} for mt in translations]}).json()["rows"]
        return [[flag["kind"] for flag in row["flags"]] for row in rows]

    assert kinds("Nehmen Sie 0,5 ml.", "Verwenden Sie 0,5 ml.") == [["inconsistent"]] * 2
    assert kinds("Nehmen Sie 0,5 ml.", "Verwenden Sie 5 ml.") == [[], ["number"]]


@pytest.mark.parametrize(
    ("gpus", "replicas", "asked", "expected"),
    [(1, 1, None, 1), (1, 2, None, 0.5), (1, 3, None, 0.3333), (2, 3, None, 0.5), (1, 2, 0.4, 0.4), (1, 2, 1, None)],
)
def test_replicas_share_too_few_gpus_or_are_refused(gpus, replicas, asked, expected, monkeypatch):
    node = {"NodeID": "a", "Resources": {"CPU": 8, "GPU": gpus}}
    monkeypatch.setattr("qe_ray.cluster.runtime.resources.live_nodes", lambda: [node])
    pool = Pool(actors=replicas, gpus=asked)
    if expected:
        assert gpus_per_replica(pool, 1, asked or 1) == expected
    else:
        with pytest.raises(InputError, match="room for 1"):
            gpus_per_replica(pool, 1, asked)


def test_other_machines_need_a_token(client, reviewer):
    assert client.post("/score", json={"rows": [ROW]}, headers={"Authorization": "Bearer x"}).status_code == 401
    command("serve", reviewer, "--host", "0.0.0.0").refused("needs a token")


def test_waiting_requests_are_joined_and_a_failure_or_a_lost_client_ends_no_other_batch():
    batches, go = [], threading.Event()

    def predict(rows):
        batches.append(rows)
        assert go.wait(30)
        return [1 / row for row in rows]

    async def clients():
        batcher, asked = Batcher(predict), []
        for number in range(50):
            asked.append(asyncio.create_task(batcher([number] * 2)))
            while not batches:
                await asyncio.sleep(0.001)
        await asyncio.sleep(0)
        asked[5].cancel()
        go.set()
        return await asyncio.gather(*asked, return_exceptions=True), await batcher([4])

    answers, later = asyncio.run(clients())
    assert isinstance(answers[0], ZeroDivisionError) and isinstance(answers[5], asyncio.CancelledError)
    assert all(answers[n] == [1 / n] * 2 for n in range(50) if n not in (0, 5)) and later == [0.25]
    assert list(map(len, batches)) == [2, 2 * BATCH_REQUESTS, 2 * (49 - BATCH_REQUESTS), 1]


@pytest.mark.slow
@pytest.mark.parametrize("replicas", [1, 2])
def test_32_clients_get_what_one_gets_from_a_service_on_loopback(reviewer, replicas):
    rows = [
        ROW | {"src": src, "mt": mt}
        for src, mt in zip(*(lines_of(SAMPLE / f"dev.{n}") for n in ("src", "mt")), strict=True)
    ]
    url = f"http://127.0.0.1:{(port := free_port())}"

    def ask(row):
        return httpx2.post(f"{url}/score", json={"rows": [row]}, headers=SIGNED, timeout=60, trust_env=False)

    with Driver("serve", reviewer, "--port", port, "--replicas", replicas, env={"QE_RAY_TOKEN": "secret"}) as driver:
        driver.wait_for(lambda: "Serving" in driver.out, "it was ready")
        alone = [ask(row).json()["rows"][0] for row in rows]
        with ThreadPoolExecutor(33) as pool:
            *together, bad = pool.map(ask, [*rows, {"src": 1}])
        assert bad.status_code == 422 and httpx2.get(f"{url}/health", trust_env=False).json() == {"status": "ok"}
        for one, (other,) in zip(alone, (answer.json()["rows"] for answer in together), strict=True):
            assert one["mt"] == other["mt"] and one["mt_probs"] == pytest.approx(other["mt_probs"], abs=1e-5)
        processes = [psutil.Process(driver.process.pid), *driver.descendants()]
        assert any(process.name() == "raylet" for process in processes) == (replicas > 1)
        sockets = [c for c in psutil.net_connections("tcp") if c.pid in {process.pid for process in processes}]
        listening = {connection.laddr.ip for connection in sockets if connection.status == psutil.CONN_LISTEN}
        assert listening and listening <= {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
        driver.process.send_signal(signal.SIGTERM)
        assert driver.finish().code == 0
        wait_for(lambda: not any(map(alive, processes)), "its processes to end")
