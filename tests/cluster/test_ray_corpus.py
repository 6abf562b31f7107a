"""`predict` on a folder of files, into Parquet parts or one file, with kills between."""

import gzip
import json
import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.common import command, lines_of, write_table
from support.processes import Driver, kill, on_ray

import qe_ray
from qe_ray.data.dataset import SAMPLE, open_splits
from qe_ray.data.split import ReadOptions

ROWS = [
    {"src": src, "mt": mt} for src, mt in zip(*(lines_of(SAMPLE / f"train.{n}") for n in ("src", "mt")), strict=True)
]
COPIES = {"a.parquet": 1, "b.jsonl.gz": 12, "deeper/c": 1, "e.tsv": 1}


@pytest.fixture
def corpus(tmp_path):
    """Each file holds ROWS, so many times. Only two have the column `note`, and they disagree on its type."""
    (folder := tmp_path / "corpus" / "deeper").mkdir(parents=True)
    for side in ("src", "mt"):
        (folder / f"c.{side}.gz").write_bytes(gzip.compress((SAMPLE / f"train.{side}").read_bytes()))
    folder = folder.parent
    pq.write_table(pa.Table.from_pylist([row | {"note": 7} for row in ROWS]), folder / "a.parquet")
    lines = "".join(json.dumps(row | {"note": "x"}) + "\n" for row in ROWS)
    (folder / "b.jsonl.gz").write_bytes(gzip.compress(lines.encode() * COPIES["b.jsonl.gz"]))
    (folder / "e.tsv").write_text("src\tmt\n" + "".join(f"{row['src']}\t{row['mt']}\n" for row in ROWS), "utf-8")
    (folder / "_SUCCESS").touch()
    return folder


@pytest.fixture(scope="module")
def risks(reviewer):
    return [row.risk for row in qe_ray.load(reviewer).predict(ROWS, pair="en-de")]


def killed_once(arguments, has_begun):
    with Driver(*arguments, "--actors", 1) as driver:
        driver.wait_for(has_begun, "the first part")
        kill([driver.process, *driver.descendants()])
        driver.finish()


def test_a_folder_or_a_glob_stands_for_its_files(corpus):
    def sizes(where):
        return {s.location.name: sum(1 for _ in s.rows()) // len(ROWS) for s in open_splits(str(where), ReadOptions())}

    assert sizes(corpus) == {name.rpartition("/")[2]: copies for name, copies in COPIES.items()}
    assert sizes(corpus / "*.tsv") == {"e.tsv": 1} and sizes(corpus / "**" / "*.src.gz") == {"c": 1}
    (corpus / "b.jsonl.gz").write_bytes((corpus / "b.jsonl.gz").read_bytes()[:300])
    command("stats", corpus / "b.jsonl.gz").refused("b.jsonl.gz: truncated")


def test_options_that_cannot_work_are_refused_before_ray_starts(reviewer, corpus, tmp_path):
    predicting = ["predict", reviewer, corpus, "--pair", "en-de", "--out"]
    command(*predicting, tmp_path / "p.jsonl", "--only", "rsik").refused("--only rsik: no such column")
    command(*predicting, f"{tmp_path}/parts/", "--only", "flags").refused("needs --checks")
    command(*predicting, f"{corpus}/deeper/").refused("is not a job's folder")


@pytest.mark.slow
def test_a_killed_job_resumes_and_has_every_row_once(reviewer, trained, corpus, risks, tmp_path):
    out = tmp_path / "parts"
    write_table(corpus / "f.jsonl", [{"src": "a", "mt": None}, {"src": "a", "mt": "Brücke " * 1100}])
    options = [corpus, "--out", f"{out}/", "--pair", "en-de", "--only", "risk,mt,note", "--batch-size", 8]
    killed_once(predicting := ["predict", reviewer, *options, "--skip-invalid"], lambda: list(out.glob("part-*")))
    finished = {file: file.stat().st_mtime_ns for file in out.glob("part-*")}
    assert not (out / "_SUCCESS").exists()
    command("predict", trained / "ensemble", *options).refused("another model")
    assert "rows were done before" in (outcome := on_ray(*predicting)).err and outcome.code == 0, outcome.err
    assert finished == {file: file.stat().st_mtime_ns for file in finished}
    table = pq.read_table(out)
    assert table.column_names == ["file", "row", "mt", "risk", "error", "note"]
    *rows, null, overlong = table.to_pylist()
    places = [(str(corpus / name), at) for name, copies in COPIES.items() for at in range(copies * len(ROWS))]
    assert [(row["file"], row["row"]) for row in rows] == places and {row["note"] for row in rows} == {"7", "x", None}
    assert [row["risk"] for row in rows] == pytest.approx(risks * sum(COPIES.values()), abs=1e-5)
    assert "mt is missing" in null["error"] and "too long" in overlong["error"]
    counts = {"rows": len(table), "written": len(table), "errors": 2, "dropped": {}}
    assert json.loads((out / "_SUCCESS").read_text()) == counts
    assert command(*predicting).code == 0
    sorted(out.glob("part-*"))[-3].unlink()
    assert "Predicted 8 of 8" in on_ray(*predicting).err
    # An actor with more cores makes other batches, which changes the last bit.
    assert pq.read_table(out).to_pylist() == [pytest.approx(row, abs=1e-5) for row in table.to_pylist()]
    os.utime(corpus / "e.tsv", (0, 0))
    command(*predicting).refused("other input", "e.tsv")


@pytest.mark.slow
def test_one_file_resumes_in_order_and_keeps_only_rows_below_the_threshold(reviewer, corpus, risks, tmp_path):
    out, ordered = tmp_path / "kept.jsonl", sorted(risks)
    threshold = (ordered[40] + ordered[41]) / 2
    options = ["--out", out, "--pair", "en-de", "--keep-below", threshold, "--only", "src,note", "--batch-size", 8]
    killed_once(
        predicting := ["predict", reviewer, corpus, *options], (tmp_path / ".kept.jsonl.parts" / "1.parquet").exists
    )
    assert "rows were done before" in (outcome := on_ray(*predicting)).err and outcome.code == 0, outcome.err
    rows, every = list(map(json.loads, lines_of(out))), risks * sum(COPIES.values())
    assert [row["id"] for row in rows] == [at for at, risk in enumerate(every) if risk < threshold]
    assert all(row["src"] == ROWS[row["id"] % len(ROWS)]["src"] for row in rows) and rows[0]["note"] == "7"
    assert list(rows[0]) == ["id", "src", "error", "note"] and not list(tmp_path.glob(".kept*"))
