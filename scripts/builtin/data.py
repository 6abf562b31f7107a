"""Makes the rows that the built-in models learn from, and those kept back for their model card.

python -m scripts.builtin.data WORK [--base-url MIRROR] [--stage N ...]

Each stage gets WORK/stage-N/train.jsonl and dev.jsonl, to be read with --raw. Only data that may ship is trained on.
"""

import argparse
import math
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from qe_ray.cli.printing import print_table
from scripts.builtin.corpus import Corpus
from scripts.builtin.dev import dev_rows
from scripts.builtin.held_out import HELD_OUT, held_out
from scripts.builtin.rows import Row, read_rows, write_rows
from scripts.builtin.stages import STAGES, SUBWORDS, Stage
from scripts.builtin.subwords import subwords

_INTERNAL = ("side", "human", "post_edit")
# More rows like dev's, for what is fitted once at the end: `risk`, and the thresholds.
_CALIBRATION_SCALE = 4


@cache
def _corpus(work: Path, mirror: str | None) -> Corpus:
    return Corpus(work, mirror)


def _for_training(row: Row) -> Row:
    """MQM becomes the negated root of the penalty, so that a few wrecked translations do not decide the loss."""
    own = {"ppe": ""} | {name: row[name] for name in row if name not in _INTERNAL}
    return own | ({"mqm": -math.sqrt(-row["mqm"])} if row.get("mqm") else {})


def _write(file: Path, rows: Iterable[Row]) -> None:
    write_rows(file, map(_for_training, rows))


def calibration_file(work: Path, mirror: str | None) -> Path:
    """More rows of dev's kinds."""
    _write(file := work / "calibration.jsonl", dev_rows(_corpus(work, mirror), _CALIBRATION_SCALE))
    return file


def assemble(work: Path, mirror: str | None, stage: int = 1, stages: int = STAGES, size: int = SUBWORDS) -> Path:
    """The folder to train on. `stage` counts from 1, and `size` is in XLM-R's subwords."""
    corpus, folder = _corpus(work, mirror), work / f"stage-{stage}"
    _write(folder / "train.jsonl", (row for group in Stage(corpus, stage, stages, size).groups() for row in group))
    _write(folder / "dev.jsonl", dev_rows(corpus))
    return folder


def _mix(rows: Sequence[Row]) -> list[list[object]]:
    counts, sizes = Counter(row["origin"] for row in rows), Counter[str]()
    for row in rows:
        sizes[row["origin"]] += subwords([row])
    lines: list[list[object]] = [[origin, counts[origin], size] for origin, size in sizes.most_common()]
    return [["origin", "rows", "subwords"], *lines, ["all", len(rows), sizes.total()]]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("--base-url", help="a mirror, as for `qe-ray fetch`")
    parser.add_argument("--stages", type=int, default=STAGES)
    parser.add_argument("--stage", type=int, nargs="*", help="only these")
    given = parser.parse_args()
    for stage in range(1, given.stages + 1) if given.stage is None else given.stage:
        folder = assemble(given.work, given.base_url, stage, given.stages)
        print(folder)
        print_table(_mix(read_rows(folder / "train.jsonl")))
    write_rows(given.work / HELD_OUT, held_out(_corpus(given.work, given.base_url)))


if __name__ == "__main__":
    main()
