"""The built-in models beside COMET: speed and accuracy by number format, the first answer, and the service.

python -m scripts.benchmarks.builtin data/wmt21/en-de/dev [formats] [comet] [first] [serve] [--model M]
"""

import argparse
import json
import os
import socket
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import spearmanr

import qe_ray
from qe_ray.data.split import ReadOptions, Split
from qe_ray.hardware import Compute
from qe_ray.text.running import running_text
from scripts.benchmarks.common import markdown, timed

COMET = ["unbabel-comet==2.2.7", "torch==2.13.0", "setuptools<80"]
Rows = Iterator[list[str]]


class Benchmark:
    def __init__(self, given: argparse.Namespace) -> None:
        segments = list(Split(given.split, ReadOptions(pair=Path(given.split).parent.name)).segments())[: given.rows]
        self._model, self._environment, self._gold = given.model, given.comet_env, [s.labels["da"] for s in segments]
        self._rows = [
            {"src": running_text(s.src_tokens)[0], "mt": running_text(s.mt_tokens)[0], "lp": s.pair} for s in segments
        ]

    def formats(self) -> Rows:
        exact = None
        native = [Compute.here(asked, training=True).precision for asked in ("fp32", "auto", "int8")]
        for precision in dict.fromkeys(native):
            model = qe_ray.load(self._model, precision=precision)
            model.predict(self._rows[:4], raw=True)
            seconds, found = timed(lambda model=model: model.predict(self._rows, raw=True))
            risks = np.array([row.risk for row in found])
            exact = risks if exact is None else exact
            note = f"DA Spearman {spearmanr([row.da for row in found], self._gold).statistic:.4f}"
            note += f"; risk differs from fp32's by {np.abs(risks - exact).mean():.3f} on average"
            yield [f"{self._model}, {precision}", f"{len(found) / seconds:.1f} sentences/s", note]

    def comet(self) -> Rows:
        python = self._environment / "bin" / "python"
        if not python.is_file():
            subprocess.run([sys.executable, "-m", "venv", self._environment], check=True)
            subprocess.run([python, "-m", "pip", "install", "--quiet", "--no-compile", *COMET], check=True)
        command = [python, Path(__file__).with_name("comet_timing.py")]
        done = subprocess.run(command, input=json.dumps(self._rows), stdout=subprocess.PIPE, text=True, check=True)
        yield ["COMET 2.2.7, fp32", f"{len(self._rows) / float(done.stdout.split()[-1]):.1f} sentences/s", ""]

    def _score(self, rows: list[dict[str, Any]]) -> tuple[float, float]:
        """The command's seconds, and its peak memory in GB."""
        with tempfile.TemporaryDirectory() as scratch:
            (file := Path(scratch) / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
            command = [sys.executable, "-m", "qe_ray", "score", file, "--model", self._model]
            process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
            seconds, (_, status, usage) = timed(lambda: os.wait4(process.pid, 0))
        assert status == 0
        return seconds, usage.ru_maxrss / 1e6

    def first(self) -> Rows:
        for count in (1, len(self._rows)):
            seconds, memory = self._score(self._rows[:count])
            yield [f"`score`, {count} in all, start included", f"{seconds:.1f} s", f"{memory:.1f} GB"]

    def serve(self) -> Rows:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]

        def ask(row: dict[str, Any]) -> tuple[float, float]:
            body = json.dumps({"rows": [row]}).encode()
            seconds, answer = timed(lambda: json.load(urllib.request.urlopen(f"http://127.0.0.1:{port}/score", body)))
            return seconds, answer["rows"][0]["risk"]

        command = [sys.executable, "-m", "qe_ray", "serve", self._model, "--port", str(port)]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
            try:
                assert server.stdout.readline().startswith(b"Serving")
                alone = None
                for clients in (1, 32):
                    with ThreadPoolExecutor(clients) as pool:
                        seconds, answers = timed(lambda: np.array(list(pool.map(ask, self._rows[:64]))))
                    alone = answers[:, 1] if alone is None else alone
                    difference = np.abs(answers[:, 1] - alone).max()
                    assert difference < 1e-4
                    note = f"median latency {np.median(answers[:, 0]):.2f} s; risks within {difference:.0e}"
                    yield [f"`serve`, {clients} at once", f"{len(answers) / seconds:.1f} sentences/s", note]
            finally:
                server.terminate()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("split", help="with DA labels, in a folder named after its pair")
    # Memory comes first, since a child's peak counts its parent's at the time.
    parser.add_argument("parts", nargs="*", default=["first", "serve", "comet", "formats"])
    parser.add_argument("--model", default="multilingual")
    parser.add_argument("--rows", type=int, default=200)
    parser.add_argument("--comet-env", type=Path, default=Path(".comet-env"), help="made if it is missing")
    given = parser.parse_args()
    benchmark = Benchmark(given)
    print(markdown(["work", "speed", ""], *(row for part in given.parts for row in getattr(benchmark, part)())))


if __name__ == "__main__":
    main()
