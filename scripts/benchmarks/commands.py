"""Each command that users wait for, start included, on small and large inputs.

python -m scripts.benchmarks.commands data/en-de [--rows 10 1000 10000] [--only WORDS]

The model is tiny, so that the time is qe-ray's own: reading, checking, splitting into words, Ray and writing.
"""

import argparse
import csv
import itertools
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from xml.sax.saxutils import escape

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq

from qe_ray.config.settings import Selection
from qe_ray.config.space import Space
from qe_ray.data.dataset import SAMPLE
from qe_ray.data.split import ReadOptions, Split
from qe_ray.text.running import running_text
from qe_ray.training.recorded import train_here
from qe_ray.training.selection.select import select
from scripts.benchmarks.common import begin, markdown, timed
from scripts.benchmarks.scale import TINY_SPACE

Row = dict[str, str]
_PYTHON = "import json, qe_ray; qe_ray.load('model').predict(map(json.loads, open('job.jsonl')), raw=True, checks=True)"
# Each input format and each output occurs once. Some commands refuse fewer rows than the number.
COMMANDS: dict[str, tuple[str, int]] = {
    "`score`, CSV to the terminal": ("score job.csv --model model", 0),
    "`score`, CSV to XLSX": ("score job.csv --model model --out out.xlsx", 0),
    "`score`, XLSX to HTML": ("score job.xlsx --model model --out out.html", 0),
    "`score`, JSONL to CSV": ("score job.jsonl --model model --out out.csv", 0),
    "`score`, Parquet to JSONL": ("score job.parquet --model model --out out.jsonl", 0),
    "`score`, XLIFF written back": ("score job.xlf --model model --out out.xlf", 0),
    "`score`, TMX to Parquet": ("score job.tmx --model model --out out.parquet", 0),
    "`score`, PO written back": ("score job.po --pair en-de --model model --out out.po", 0),
    "`score --checks-only`": ("score job.xlf --checks-only", 0),
    "`threshold`": ("threshold edited.csv --model model --tolerate 0.2 --miss-rate 0.15", 100),
    "`rank`, two engines": ("rank job.csv other.csv --model model", 0),
    "`pick`, two engines": ("pick job.csv other.csv --model model --out picked.csv", 0),
    "Python's `predict`": ("", 0),
    "`predict`": ("predict model edited.csv --raw --out predicted.parquet", 0),
    "`label`": ("label edited.csv --raw --out labelled", 0),
    "`evaluate`": ("evaluate predicted.parquet --gold edited.csv --raw", 0),
    "`adapt`": ("adapt model --data edited.csv --raw --out adapted", 100),
    "`run`, one trial of one epoch": ("run space.yaml --data data --raw --out run", 100),
}


def rows_of(data: Path, count: int) -> list[Row]:
    """As raw text. Once the sentences run out, a number makes each distinct."""
    segments = list(Split(str(data / "train"), ReadOptions(pair="en-de")).segments())
    rows = []
    for at, segment in zip(range(count), itertools.cycle(segments)):
        words = {"src": segment.src_tokens, "mt": segment.mt_tokens, "pe": segment.post_edit}
        mark = f" ({at})" * (at >= len(segments))
        rows.append({name: running_text(own)[0] + mark for name, own in words.items()} | {"lp": "en-de"})
    return rows


def _write_csv(file: Path, rows: Sequence[Row]) -> None:
    file.parent.mkdir(exist_ok=True)
    with file.open("w", encoding="utf-8", newline="") as stream:
        csv.writer(stream).writerows([list(rows[0]), *(row.values() for row in rows)])


def _job_files(rows: Sequence[Row]) -> dict[str, str]:
    texts = [(escape(row["src"]), escape(row["mt"])) for row in rows]
    units = (
        f'<trans-unit id="{n}"><source>{a}</source><target>{b}</target></trans-unit>' for n, (a, b) in enumerate(texts)
    )
    pairs = (
        f'<tu><tuv xml:lang="en"><seg>{a}</seg></tuv><tuv xml:lang="de"><seg>{b}</seg></tuv></tu>' for a, b in texts
    )
    quoted = ([json.dumps(row[side], ensure_ascii=False) for side in ("src", "mt")] for row in rows)
    file = '<xliff version="1.2"><file original="job" source-language="en" target-language="de"><body>'
    return {
        "job.xlf": "\n".join([file, *units, "</body></file></xliff>"]),
        "job.tmx": "\n".join(['<tmx version="1.4"><header srclang="en"/><body>', *pairs, "</body></tmx>"]),
        "job.po": "".join(f'msgctxt "{n}"\nmsgid {a}\nmsgstr {b}\n\n' for n, (a, b) in enumerate(quoted)),
        "job.jsonl": "".join(json.dumps(row) + "\n" for row in rows),
    }


def write_inputs(folder: Path, edited: Sequence[Row]) -> None:
    job, other = ([{"src": row["src"], "mt": row[mt], "lp": row["lp"]} for row in edited] for mt in ("mt", "pe"))
    tables = {"job": job, "other": other, "edited": edited}
    for name, rows in (tables | {"data/train": edited[len(job) // 8 :], "data/dev": edited[: len(job) // 8]}).items():
        _write_csv(folder / f"{name}.csv", rows)
    for name, text in (_job_files(job) | {"space.yaml": json.dumps(TINY_SPACE)}).items():
        (folder / name).write_text(text, "utf-8")
    pq.write_table(pa.Table.from_pylist(job), folder / "job.parquet")
    book = openpyxl.Workbook()
    for cells in (list(job[0]), *(list(row.values()) for row in job)):
        book.active.append(cells)
    book.save(folder / "job.xlsx")


def times(folder: Path, rows: int, names: Sequence[str]) -> Iterator[str]:
    for arguments, fewest in map(COMMANDS.__getitem__, names):
        command: list[Any] = [sys.executable, *(["-m", "qe_ray", *arguments.split()] if arguments else ["-c", _PYTHON])]
        if rows < fewest:
            yield ""
            continue
        seconds, done = timed(lambda: subprocess.run(command, cwd=folder, capture_output=True, text=True))  # noqa: B023
        assert done.returncode == 0, f"{arguments}: {done.stderr}"
        print(f"{rows:,} rows, {seconds:.1f} s: {arguments or 'Python'}", file=sys.stderr)
        yield f"{seconds:.1f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="wmt20 en-de")
    parser.add_argument("--rows", type=int, nargs="+", default=[10, 1000, 10_000])
    parser.add_argument("--only", default="", help="the lines whose name holds this")
    given = parser.parse_args()
    names, columns = [name for name in COMMANDS if given.only in name], []
    with tempfile.TemporaryDirectory() as scratch:
        run = begin(Space.of(TINY_SPACE), SAMPLE, Path(scratch, "tiny"))
        select(run, train_here(run, [{}]), Selection(size=1), run.ensemble)
        for count in given.rows:
            (folder := Path(scratch, str(count))).mkdir()
            (folder / "model").symlink_to(run.ensemble.path)
            write_inputs(folder, rows_of(given.data, count))
            columns.append(list(times(folder, count, names)))
    print(markdown(["seconds", *(f"{count:,} rows" for count in given.rows)], *zip(names, *columns, strict=True)))


if __name__ == "__main__":
    main()
