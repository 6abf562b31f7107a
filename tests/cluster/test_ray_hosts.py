"""A corpus job on hosts that share nothing but a real S3 server."""

import json
import sys

import pytest
from support import hosts
from support.common import lines_of, write_table
from support.processes import Driver, titled

import qe_ray
from qe_ray.data.dataset import SAMPLE

pytestmark = pytest.mark.slow
FILES, COPIES = 3, 3
UPLOAD = """
import sys
from qe_ray.storage import Location
for folder in map(Location.of, sys.argv[1:]):
    for name in folder.names():
        Location.of(f"s3://bucket/{folder.name}/{name}").write_bytes((folder / name).read_bytes())
"""
DOWNLOAD = """
import json, os
from pyarrow import fs, parquet
store = fs.S3FileSystem(endpoint_override=os.environ["AWS_ENDPOINT_URL"])
print(json.dumps(parquet.read_table("bucket/out", filesystem=store).to_pylist()))
"""


@pytest.fixture
def network():
    if lacking := hosts.missing():
        pytest.skip(f"needs {lacking}; `ip` is in iproute2, and `weed` in conda-forge's seaweedfs")
    made = hosts.Network()
    yield made
    made.stop()


def test_a_job_that_loses_a_host_writes_every_row_once(network, reviewer, tmp_path):
    sides = (lines_of(SAMPLE / f"train.{side}") for side in ("src", "mt"))
    rows = [{"src": src, "mt": mt, "lp": "en-de"} for src, mt in zip(*sides, strict=True)]
    (tmp_path / "in").mkdir()
    for number in range(FILES):
        write_table(tmp_path / "in" / f"{number}.jsonl", rows * COPIES)
    network.add_s3()
    head = network.add_ray(cpus=0)
    workers = [network.add_ray(cpus=1, head=head) for _ in range(2)]
    head.run(sys.executable, "-c", UPLOAD, tmp_path / "in", reviewer)
    job = ["predict", "s3://bucket/ensemble", "s3://bucket/in", "--out", "s3://bucket/out/", "--batch-size=8"]
    job += ["--address", f"{head.ip}:{hosts.RAY_PORT}", "--actors=2", "--gpus-per-actor=0", "--only=src,hter"]
    with Driver(*job, env=head.env, wrapper=head.wrapper) as driver:
        driver.wait_for(lambda: "Predicted" in driver.err, "the first rows")
        next(host for host in workers if titled(host.processes(), "MapWorker")).die()
        assert f"{FILES * COPIES * len(rows):,} of" not in driver.err
        outcome = driver.finish()
    assert (outcome.code, outcome.out) == (0, "s3://bucket/out\n") and "was lost" in outcome.err, outcome.err
    found = json.loads(head.run(sys.executable, "-c", DOWNLOAD))
    places = [(f"s3://bucket/in/{n}.jsonl", at) for n in range(FILES) for at in range(COPIES * len(rows))]
    assert [(row["file"], row["row"]) for row in found] == places
    expected = [row.hter for row in qe_ray.load(reviewer).predict(rows)] * FILES * COPIES
    assert [row["hter"] for row in found] == pytest.approx(expected, abs=1e-5)
