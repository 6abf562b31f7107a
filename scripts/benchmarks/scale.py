"""How time and memory grow with the input, for `label`, `predict` and a trial.

python -m scripts.benchmarks.scale data/en-de [label] [predict] [trial]
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import pyarrow.parquet as pq
from sacrebleu.metrics import TER

from qe_ray.config.settings import Selection
from qe_ray.config.space import Space
from qe_ray.data.dataset import SAMPLE
from qe_ray.training.recorded import train_here
from qe_ray.training.selection.select import select
from scripts.benchmarks.common import begin, markdown

TINY_PREDICTOR = next((Path(__file__).parents[2] / "tests/fixtures/oracles/fairseq-post-norm-joined").glob("*.pt"))
TINY_SPACE = {"pair": "en-de", "predictor": str(TINY_PREDICTOR), "input": "baseline", "layer": 1}
TINY_SPACE |= {"adapters.sites": 1, "train.epochs": 1, "search.trials": 1}
TRIAL_ROWS = 1_000_000


def measured(*arguments: Any) -> list[str]:
    """Time, and the peak over all of the command's processes with shared pages counted once (Linux's PSS)."""
    started, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, "-m", "qe_ray", *map(str, arguments)], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, sum(one.memory_full_info().pss for one in [process, *process.children(recursive=True)]))
        with suppress(psutil.TimeoutExpired):
            process.wait(0.2 + (time.perf_counter() - started) / 100)
    assert process.returncode == 0
    return [f"{time.perf_counter() - started:.1f} s", f"{peak / 1e6:,.0f} MB"]


def repeated(split: Path, out: Path, endings: Sequence[str], count: int) -> Path:
    for ending in endings:
        with Path(f"{split}.{ending}").open("rb") as lines, Path(f"{out}.{ending}").open("wb") as copy:
            copy.writelines(itertools.islice(itertools.cycle(lines), count))
    return out


def label(data: Path, folder: Path) -> Iterator[list[str]]:
    mt, pe = ((data / f"train.{ending}").read_text("utf-8").split("\n")[:7000] for ending in ("mt", "pe"))
    started, ter = time.perf_counter(), TER()
    for hypothesis, reference in zip(mt, pe, strict=True):
        ter.sentence_score(hypothesis, [reference])
    yield ["a plain sacrebleu TER loop", "7,000", f"{time.perf_counter() - started:.1f} s", ""]
    for count in (7000, 70_000):
        split = repeated(data / "train", folder / "edits", ("src", "mt", "pe"), count)
        yield ["`label`", f"{count:,}", *measured("label", split, "--out", folder / "labelled")]


def predict(_data: Path, folder: Path) -> Iterator[list[str]]:
    run = begin(Space.of(TINY_SPACE), SAMPLE, folder / "run")
    select(run, train_here(run, [{}]), Selection(size=1), run.ensemble)
    for count in (100_000, 1_000_000):
        split, out = repeated(SAMPLE / "train", folder / "new", ("src", "mt"), count), folder / "predictions.parquet"
        yield ["`predict`", f"{count:,}", *measured("predict", run.ensemble, split, "--out", out)]
        written = pq.read_table(out, columns=["id", "mt"]).to_pydict()
        assert written == {"id": list(range(count)), "mt": Path(f"{split}.mt").read_text("utf-8").splitlines()}


def private_bytes(process: psutil.Process) -> int:
    """Resident memory that no file backs. The system takes back mapped pages whenever it needs the room."""
    memory = process.memory_info()
    return memory.rss - memory.shared


def trial(data: Path, folder: Path) -> Iterator[list[str]]:
    """WMT's rows again and again, each made distinct by a number in its source."""
    (big := folder / "big").mkdir()
    for split, count in {"train": TRIAL_ROWS, "dev": 1000}.items():
        repeated(data / split, big / split, ("src", "mt", "tags", "hter"), count)
        lines = (big / f"{split}.src").read_bytes().splitlines()
        (big / f"{split}.src").write_bytes(b"".join(b"%b %d\n" % (line, at) for at, line in enumerate(lines)))
    (folder / "space.yaml").write_text(json.dumps(TINY_SPACE | {"train.batch_size": 128}))
    command = [sys.executable, "-m", "qe_ray", "search", folder / "space.yaml", "--data", big, "--out", big / "run"]
    started, peaks = time.perf_counter(), {"driver": 0, "trial": 0}
    driver = psutil.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | {"QE_RAY_CACHE": str(big / "cache")})
    while driver.poll() is None:
        with suppress(psutil.Error):
            workers = [one for one in driver.children(recursive=True) if "Trainable" in " ".join(one.cmdline())]
            for name, process in [("driver", driver), *(("trial", worker) for worker in workers)]:
                peaks[name] = max(peaks[name], private_bytes(process))
        time.sleep(0.5)
    assert driver.returncode == 0 and peaks["trial"]
    for name, peak in peaks.items():
        seconds = f"{time.perf_counter() - started:.0f} s" * (name == "driver")
        yield [f"`search`, the {name}'s private memory", f"{TRIAL_ROWS:,}", seconds, f"{peak / 1e6:,.0f} MB"]


def main() -> None:
    parts = {"label": label, "predict": predict, "trial": trial}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="wmt20 en-de")
    parser.add_argument("parts", nargs="*", default=list(parts))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        rows = [row for part in arguments.parts for row in parts[part](arguments.data, Path(scratch))]
    print(markdown(["work", "sentences", "time", "peak memory"], *rows))


if __name__ == "__main__":
    main()
