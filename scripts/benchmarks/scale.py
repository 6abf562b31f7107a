"""How time and memory grow with the input, for `label` and `predict`.

python scripts/benchmark_scale.py data/en-de [label] [predict]
"""

import argparse
import itertools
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
from local_trials import begin, markdown, train
from sacrebleu.metrics import TER

from qe_ray.config.settings import Selection
from qe_ray.data.dataset import SAMPLE
from qe_ray.ensemble.selection import select

TINY_PREDICTOR = next((Path(__file__).parents[1] / "tests/fixtures/oracles/fairseq-post-norm-joined").glob("*.pt"))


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
    (folder / "space.yaml").write_text(f"{{pair: en-de, predictor: {TINY_PREDICTOR}, input: baseline, layer: 1}}")
    run, corpus = begin(str(folder / "space.yaml"), ["adapters.sites=1", "train.epochs=1"], SAMPLE, folder / "run")
    train(run, corpus, [{}])
    select(run, Selection(size=1), run.ensemble)
    for count in (100_000, 1_000_000):
        split, out = repeated(SAMPLE / "train", folder / "new", ("src", "mt"), count), folder / "predictions.parquet"
        yield ["`predict`", f"{count:,}", *measured("predict", run.ensemble, split, "--out", out)]
        written = pq.read_table(out, columns=["id", "mt"]).to_pydict()
        assert written == {"id": list(range(count)), "mt": Path(f"{split}.mt").read_text("utf-8").splitlines()}


def main() -> None:
    parts = {"label": label, "predict": predict}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="wmt20 en-de")
    parser.add_argument("parts", nargs="*", default=list(parts))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        rows = [row for part in arguments.parts for row in parts[part](arguments.data, Path(scratch))]
    print(markdown(["work", "sentences", "time", "peak memory"], *rows))


if __name__ == "__main__":
    main()
