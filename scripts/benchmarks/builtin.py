"""The built-in models beside COMET, through each interface, on an idle machine and on a busy one.

python -m scripts.benchmarks.builtin data/wmt21/en-de/dev [first] [doors] [busy] [comet] [formats] [--models M ...]
"""

import argparse
import itertools
import json
import os
import socket
import subprocess
import sys
import tempfile
import urllib.request
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.stats import spearmanr

import qe_ray
from qe_ray.backbones.nn.int8 import Kernel, Quantised
from qe_ray.data.labelling import chunks
from qe_ray.data.split import ReadOptions, Split
from qe_ray.hardware import Compute
from qe_ray.model.builtin import NAMES
from qe_ray.text.running import running_text
from scripts.benchmarks.common import markdown, timed

COMET = ["unbabel-comet==2.2.7", "torch==2.13.0", "setuptools<80"]
QE_RAY = [sys.executable, "-m", "qe_ray"]
SENTENCES, PARAGRAPHS, CLIENTS = 200, 32, 32
# Rows that keep a model at work for about ten seconds. Any other model counts as large.
_WORK = dict(zip(NAMES, (512, 2048), strict=True))
Row = dict[str, Any]
Lines = Iterator[list[str]]


def paragraphs_of(rows: Sequence[Row]) -> list[Row]:
    """Of four sentences. In every fourth, the MT joins two of them, so that they do not pair off."""
    made = [own[0] | {side: " ".join(row[side] for row in own) for side in ("src", "mt")} for own in chunks(rows, 4)][
        :PARAGRAPHS
    ]
    return [row | {"mt": row["mt"].replace(". ", ", und ", at % 4 == 0)} for at, row in enumerate(made)]


def int8_peak() -> float:
    """Operations a second, in a large product on all cores."""
    square = torch.ones(2048, 2048)
    # Not `torch._int_mm`, which falls back to a plain loop on a CPU without VNNI.
    kernel, whole = Kernel(Quantised.of(square, square[0], None)), square.to(torch.uint8)
    return 2 * 2048**3 / min(timed(lambda: kernel.product(whole))[0] for _ in range(20))


@contextmanager
def serving(model: str) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen([*QE_RAY, "serve", model, "--port", str(port)], stdout=subprocess.PIPE) as server:
        try:
            assert server.stdout.readline().startswith(b"Serving")
            yield f"http://127.0.0.1:{port}/score"
        finally:
            server.terminate()


def ask(url: str, row: Row) -> tuple[float, float]:
    """The seconds that it took, and the risk."""
    seconds, answer = timed(lambda: json.load(urllib.request.urlopen(url, json.dumps({"rows": [row]}).encode())))
    return seconds, answer["rows"][0]["risk"]


class Benchmark:
    def __init__(self, given: argparse.Namespace) -> None:
        segments = list(Split(given.split, ReadOptions(pair=Path(given.split).parent.name)).segments())
        self._models, self._environment, self._gold = given.models, given.comet_env, [s.labels["da"] for s in segments]
        self._rows = [
            {"src": running_text(s.src_tokens)[0], "mt": running_text(s.mt_tokens)[0], "lp": s.pair} for s in segments
        ]

    def _distinct(self, count: int) -> list[Row]:
        """A repeated row would be scored only once, so later rounds are marked."""
        marked = (
            row | {side: row[side] + "!" * again for side in ("src", "mt")}
            for again in itertools.count()
            for row in self._rows
        )
        return list(itertools.islice(marked, count))

    def _command(self, verb: str, model: str, count: int) -> tuple[float, float]:
        """Its seconds, and its own process's peak memory in GB."""
        with tempfile.TemporaryDirectory() as scratch:
            (file := Path(scratch, "rows.jsonl")).write_text(
                "".join(json.dumps(r) + "\n" for r in self._distinct(count))
            )
            given = [file, "--model", model] if verb == "score" else [model, file, "--raw", "--checks", "--paragraphs"]
            command = [*QE_RAY, verb, *given, "--out", Path(scratch, "out.parquet")]
            process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
            seconds, (_, status, usage) = timed(lambda: os.wait4(process.pid, 0))
        assert status == 0
        return seconds, usage.ru_maxrss / 1e6

    def first(self) -> Lines:
        for model in self._models:
            # The very first run on a machine also quantises the weights.
            self._command("score", model, 1)
            for count in (1, SENTENCES):
                seconds, memory = self._command("score", model, count)
                yield [model, f"`score` on {count}, start included", f"{seconds:.1f} s", f"{memory:.1f} GB"]

    def _once_started(self, verb: str, model: str) -> float:
        """Sentences a second, from two jobs that both keep every core at work."""
        rows = _WORK.get(model, _WORK[NAMES[0]])
        short, long = (self._command(verb, model, count)[0] for count in (rows, 3 * rows))
        return 2 * rows / (long - short)

    def doors(self) -> Lines:
        for model in self._models:
            score, predict = (self._once_started(verb, model) for verb in ("score", "predict"))
            yield [model, "`score`, once started", f"{score:.0f}/s", ""]
            yield [model, "`predict`, once started", f"{predict:.0f}/s", f"{predict / score:.0%} of `score`"]
            with serving(model) as url, ThreadPoolExecutor(CLIENTS) as clients:
                rows = self._distinct(_WORK.get(model, _WORK[NAMES[0]]))
                alone = np.array([ask(url, row) for row in rows[:32]])
                seconds, answers = timed(lambda: np.array(list(clients.map(partial(ask, url), rows))))  # noqa: B023
            assert np.abs(answers[:32, 1] - alone[:, 1]).max() < 1e-4
            yield [model, "`serve`, one client", f"{np.median(alone[:, 0]) * 1000:.0f} ms", "median latency"]
            rate = len(rows) / seconds
            yield [model, f"`serve`, {CLIENTS} clients", f"{rate:.0f}/s", f"{rate / score:.0%} of `score`"]

    def busy(self) -> Lines:
        """Start included, beside one process that does nothing but compute."""
        model = self._models[0]
        for verb in ("score", "predict"):
            idle, _ = self._command(verb, model, SENTENCES)
            with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as other:
                try:
                    busy, _ = self._command(verb, model, SENTENCES)
                finally:
                    other.kill()
            yield [model, f"`{verb}` on {SENTENCES}, busy machine", f"{busy:.1f} s", f"{idle / busy:.0%} of its speed"]

    def _comet_seconds(self, rows: Sequence[Row]) -> float:
        python = self._environment / "bin" / "python"
        if not python.is_file():
            subprocess.run([sys.executable, "-m", "venv", self._environment], check=True)
            subprocess.run([python, "-m", "pip", "install", "--quiet", "--no-compile", *COMET], check=True)
        command = [python, Path(__file__).with_name("comet_timing.py")]
        done = subprocess.run(command, input=json.dumps(rows), stdout=subprocess.PIPE, text=True, check=True)
        return float(done.stdout.split()[-1])

    def comet(self) -> Lines:
        """Both from Python, with the weights loaded. Ours includes splitting into words, and all its outputs."""
        yield ["", "the int8 peak", f"{int8_peak() / 1e9:,.0f} GOPS", ""]
        for name, rows in {"sentences": self._rows[:SENTENCES], "paragraphs": paragraphs_of(self._rows)}.items():
            theirs = self._comet_seconds(rows)
            yield ["COMET 2.2.7, fp32", name, f"{len(rows) / theirs:.1f}/s", ""]
            for model in self._models:
                predict = partial(
                    qe_ray.load(model, precision="int8").predict, raw=True, paragraphs=name != "sentences"
                )
                predict(self._rows[-4:])
                ours, _ = timed(partial(predict, rows))
                yield [model, name, f"{len(rows) / ours:.1f}/s", f"{theirs / ours:.1f} times COMET"]

    def formats(self) -> Lines:
        native = [Compute.here(asked, training=True).precision for asked in ("fp32", "auto", "int8")]
        for model, precision in itertools.product(self._models, dict.fromkeys(native)):
            predict = partial(qe_ray.load(model, precision=precision).predict, raw=True)
            predict(self._rows[:4])
            seconds, found = timed(partial(predict, self._rows))
            spearman = spearmanr([-row.risk for row in found], self._gold).statistic
            yield [model, precision, f"{len(found) / seconds:.0f}/s", f"Spearman of `risk` with DA {spearman:.3f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("split", help="with DA labels, in a folder named after its pair")
    # Memory comes first, since a child's peak counts its parent's at the time.
    parser.add_argument("parts", nargs="*", default=["first", "doors", "busy", "comet", "formats"])
    parser.add_argument("--models", nargs="+", default=NAMES)
    parser.add_argument("--comet-env", type=Path, default=Path(".comet-env"), help="made if it is missing")
    given = parser.parse_args()
    benchmark = Benchmark(given)
    print(markdown(["model", "work", "speed", ""]))
    for line in (line for part in given.parts for line in getattr(benchmark, part)()):
        print(f"| {' | '.join(line)} |", flush=True)


if __name__ == "__main__":
    main()
