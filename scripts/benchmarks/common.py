"""What the benchmarks and experiments share."""

import shutil
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from qe_ray.config.space import Space
from qe_ray.data.split import ReadOptions
from qe_ray.training.folder.records import Run
from qe_ray.training.preparation.checks import prepare
from qe_ray.training.preparation.derived import ThisProcess
from qe_ray.training.preparation.writing import write_run


def begin(space: Space, data: Path, out: Path) -> Run:
    """A run folder, ready for trials in this process."""
    write_run(prepare(space, str(data), ReadOptions(), run := Run(str(out))), ThisProcess())
    return run


def timed(work: Callable[[], Any]) -> tuple[float, Any]:
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def markdown(*rows: Sequence[Any]) -> str:
    """The first row is the header."""
    lines = [rows[0], ["---"] * len(rows[0]), *rows[1:]]
    return "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines)


def first_lines(data: Path, out: Path, **counts: int) -> Path:
    """A copy of the named splits, each cut to its count of sentences."""
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir(parents=True)
    for split, count in counts.items():
        for file in data.glob(f"{split}.*"):
            with file.open("rb") as lines:
                (out / file.name).write_bytes(b"".join(list(lines)[:count]))
    return out
