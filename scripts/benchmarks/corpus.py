"""A corpus job across local Ray nodes: what the driver costs, and how the work scales with actors.

python -m scripts.benchmarks.corpus [driver] [scaling] [--rows N]
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import psutil
import pyarrow as pa
import pyarrow.parquet as pq

from qe_ray.cluster.batch.pool import Pool, Spool, Step, Work, finish
from qe_ray.cluster.runtime import session
from qe_ray.cluster.runtime.preflight import Needs
from qe_ray.config.settings import Selection
from qe_ray.config.space import Space
from qe_ray.data.dataset import SAMPLE
from qe_ray.storage import Location
from qe_ray.training.recorded import train_here
from qe_ray.training.selection.select import select
from scripts.benchmarks.common import begin, markdown
from scripts.benchmarks.scale import TINY_SPACE, private_bytes

FILES, NODES, ACTORS = 8, 4, 16
# About what a GPU would take for a shard.
SLEEP_SECONDS, SHARDS_EACH = 2.0, 20
Rows = Iterator[list[str]]


@contextmanager
def cluster() -> Iterator[str]:
    """On loopback alone. Its head runs no work."""
    with tempfile.TemporaryDirectory(prefix="qe-", dir="/tmp", ignore_cleanup_errors=True) as home:
        os.environ.update(session.loopback_environment(Path(home)), RAY_TMPDIR=home)
        from ray.cluster_utils import Cluster

        node = {"object_store_memory": 80 * 2**20, "dashboard_agent_listen_port": 0}
        started = Cluster(initialize_head=True, head_node_args=node | {"num_cpus": 0, "include_dashboard": False})
        try:
            for number in range(NODES):
                started.add_node(**node, num_cpus=ACTORS // NODES, runtime_env_dir_name=f"runtime-{number}")
            yield started.address
        finally:
            started.shutdown()


class Meter:
    """The CPU time of all processes below this one, and the drivers' own with their peak memory."""

    def __init__(self) -> None:
        self._seconds: dict[psutil.Process, float] = {}
        self._drivers: list[psutil.Process] = []
        self.peaks: list[int] = []
        self._look()
        self._before = sum(self._seconds.values())

    def _look(self) -> None:
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                self._seconds[process] = sum(process.cpu_times()[:2])

    def watch(self, command: list[Any], out: Path, kill_at_parts: int | None) -> None:
        driver = psutil.Popen([sys.executable, "-m", "qe_ray", *map(str, command)], stdout=subprocess.DEVNULL)
        self._drivers.append(psutil.Process(driver.pid))
        self.peaks.append(0)
        while driver.poll() is None:
            self._look()
            with suppress(psutil.Error):
                self.peaks[-1] = max(self.peaks[-1], private_bytes(driver))
            if kill_at_parts and len(list(out.glob("part-*"))) >= kill_at_parts:
                driver.kill()
            time.sleep(1)
        assert driver.returncode == (-9 if kill_at_parts else 0)

    @property
    def seconds(self) -> tuple[float, float]:
        return sum(self._seconds[driver] for driver in self._drivers), sum(self._seconds.values()) - self._before


def write_corpus(folder: Path, rows: int) -> dict[str, list[str]]:
    """The sample's sentences as raw text, each source made distinct by a number. Returns each file's sources."""
    sides = ((SAMPLE / f"train.{side}").read_text("utf-8").replace(" .", ".").splitlines() for side in ("src", "mt"))
    numbered, sources = enumerate(itertools.cycle(zip(*sides, strict=True))), {}
    folder.mkdir()
    for file in (folder / f"{number}.parquet" for number in range(FILES)):
        table = [{"src": f"{at}: {src}", "mt": mt} for at, (src, mt) in itertools.islice(numbered, rows // FILES)]
        pq.write_table(pa.Table.from_pylist(table), file)
        sources[str(file)] = [row["src"] for row in table]
    return sources


def driver(address: str, rows: int) -> Rows:
    """The job is killed about half way, and resumed."""
    with tempfile.TemporaryDirectory() as scratch:
        run, corpus, out = begin(Space.of(TINY_SPACE), SAMPLE, Path(scratch, "run")), *(Path(scratch, n) for n in "io")
        select(run, train_here(run, [{}]), Selection(size=1), run.ensemble)
        sources, meter, started = write_corpus(corpus, rows), Meter(), time.perf_counter()
        command = ["predict", run.ensemble, corpus, "--raw", "--only", "src,hter", "--out", f"{out}/"]
        command += ["--address", address, "--actors", 2, "--gpus-per-actor", 0, "--batch-size", 4096]
        meter.watch(command, out, kill_at_parts=rows // 4096 // 2)
        finished = {part: part.stat().st_mtime_ns for part in out.glob("part-*")}
        meter.watch(command, out, kill_at_parts=None)
        seconds, found = time.perf_counter() - started, pq.read_table(out).to_pydict()
        assert finished == {part: part.stat().st_mtime_ns for part in finished}
    expected = [(file, row, src) for file, own in sources.items() for row, src in enumerate(own)]
    assert list(zip(found["file"], found["row"], found["src"], strict=True)) == expected and None not in found["hter"]
    own, total = meter.seconds
    yield [f"{len(expected):,} rows, each once", f"{seconds:.0f} s"]
    yield ["the driver's CPU time, over both starts", f"{own:.0f} of {total:.0f} s: {own / total:.1%}"]
    yield ["its private memory, before and after the kill", " and ".join(f"{p / 1e6:.0f} MB" for p in meter.peaks)]


def scaling(address: str, _rows: int) -> Rows:
    """Timed from when all actors have started."""

    def start() -> Work:
        return lambda shards: [time.sleep(SLEEP_SECONDS) or (os.getpid(), time.time()) for _ in shards]

    rates = {}
    with session.connect(address):
        for actors in (1, ACTORS):
            with Spool(1, fixed=True) as spool:
                for _ in range(actors * SHARDS_EACH):
                    spool.add(None, 1)
                pool = Pool(address=address, actors=actors, gpus=0)
                unwritten = [Location.of(spool.folder / "unwritten")] * len(spool.sizes)
                results = finish(Step(start, Needs([], [])), spool, unwritten, pool)
                ends = sorted((end, pid) for (pid, end), _ in results)
            firsts = {pid: end for end, pid in reversed(ends)}
            assert len(firsts) == actors
            begun = max(firsts.values())
            rates[actors] = sum(end > begun for end, _ in ends) / (ends[-1][0] - begun)
            yield [f"{actors} sleeping actors", f"{rates[actors]:.2f} shards/s"]
    yield [f"of {ACTORS} times one", f"{rates[ACTORS] / rates[1] / ACTORS:.0%}"]


def main() -> None:
    parts = {"driver": driver, "scaling": scaling}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--rows", type=int, default=1_000_000)
    given = parser.parse_args()
    with cluster() as address:
        rows = [row for part in given.parts for row in parts[part](address, given.rows)]
    print(markdown(["", "measured"], *rows))


if __name__ == "__main__":
    main()
