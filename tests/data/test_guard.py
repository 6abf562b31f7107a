"""No command destroys what the user has."""

import os
import shutil
import stat
import subprocess
import sys
from pathlib import Path
from unittest import mock

import openpyxl
import pytest
from support.common import command, lines_of, write_split, write_table
from support.files import splits_of, trans_unit, write, xliff_1

from qe_ray.cluster.runtime.jobs import RayJob
from qe_ray.data.dataset import SAMPLE
from qe_ray.data.guard import check_file, writing_file, writing_folder
from qe_ray.errors import InputError
from qe_ray.storage import Location
from qe_ray.training.folder import lease

TABLE = "src,mt,pe\nOpen the door,Öffne die Tür,Öffne das Tor\n"


@pytest.fixture(autouse=True)
def inside(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path, {"corpus/news.csv": TABLE, "corpus/web.csv": TABLE, "terms.csv": "en,de\ndoor,Tür\n"})


def contents():
    return {file: file.read_bytes() for file in Path().rglob("*") if file.is_file()}


@pytest.mark.parametrize("out", ["corpus/news.csv", "soft.csv", "hard.csv", "linked/news.csv", "down/../news.csv"])
@pytest.mark.parametrize("given", ["corpus", "corpus/*.csv", "corpus/news.csv"])
def test_an_input_is_known_by_any_path(reviewer, given, out):
    Path("corpus/deep").mkdir()
    for link, target in {"soft.csv": "corpus/news.csv", "linked": "corpus", "down": "corpus/deep"}.items():
        Path(link).symlink_to(target)
    os.link("corpus/news.csv", "hard.csv")
    before = contents()
    for name in (["predict", reviewer], ["corrupt"]):
        command(*name, given, "--pair", "en-de", "--out", out).refused("that is the input")
    assert contents() == before


def test_so_are_the_glossary_the_model_and_an_input_named_like_a_companion(reviewer):
    model = shutil.copytree(reviewer, "model")
    Path("link.jsonl").symlink_to(next(Path(model).glob("member-*")))
    write_table(Path("p.csv.skipped.jsonl"), [{"src": "a", "mt": "b"}])
    for out in ("terms.csv", "link.jsonl", "p.csv"):
        arguments = [model, "p.csv.skipped.jsonl", "--pair", "en-de", "--glossary", "terms.csv", "--out", out]
        command("predict", *arguments).refused("that is the input")


def test_another_table_of_translations_stays(reviewer):
    arguments = ["predict", reviewer, "corpus/news.csv", "--pair", "en-de", "--out"]
    command(*arguments, "corpus/web.csv").refused("holds other translations")


def test_a_job_file_is_replaced_only_if_it_loses_no_translation(tmp_path):
    mt, final = (xliff_1(trans_unit("Open", text)) for text in ("Offen", "Öffnen"))
    write(tmp_path, {"mt.xlf": mt, "copy.xlf": mt, "final.xlf": final, "broken.xlf": final[:-9]})
    job = splits_of("mt.xlf")
    for name in ("mt.xlf", "copy.xlf", "new.xlf"):
        check_file(Location.of(name), job)
    for name in ("final.xlf", "broken.xlf"):
        with pytest.raises(InputError, match="holds other translations"):
            check_file(Location.of(name), job)


def test_a_replaced_file_keeps_its_link_and_is_never_easier_to_read():
    Path("real.txt").touch(0o600)
    Path("link.txt").symlink_to("real.txt")
    with Location.of("link.txt").writing() as stream:
        stream.write(b"new")
        assert [stat.S_IMODE(file.stat().st_mode) for file in Path().glob(".*.partial")] == [0o600]
    assert Path("link.txt").is_symlink() and Path("real.txt").read_text() == "new"
    assert stat.S_IMODE(Path("real.txt").stat().st_mode) == 0o600
    os.mkfifo("pipe.csv")
    command("corrupt", "corpus", "--out", "pipe.csv").refused("a device or a pipe")


def test_one_writer_at_a_time_and_a_killed_one_blocks_nobody():
    holding = "from qe_ray.data.guard import *\nwith writing_file('f.csv', []):\n print(flush=True); input()"
    arguments = ["corrupt", SAMPLE / "dev", "--pair", "en-de", "--out"]
    Path("link.csv").symlink_to("f.csv")
    with subprocess.Popen([sys.executable, "-c", holding], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        command(*arguments, "link.csv").refused("another qe-ray command", str(other.pid))
        other.kill()
    assert command(*arguments, "f.csv").code == 0 and not list(Path().glob(".*"))


@pytest.mark.parametrize("top", ["here", "s3://bucket/guarded"])
def test_folders_and_objects_have_one_writer_too(top, s3, reviewer):
    arguments = ["predict", reviewer, "corpus", "--pair", "en-de", "--out"]
    with writing_folder(Location.of(f"{top}/parts")), writing_file(f"{top}/p.csv", []):
        for out in ("parts/", "p.csv"):
            command(*arguments, f"{top}/{out}").refused("another qe-ray command")
    assert not Location.of(top).files_below()


def test_made_faults_in_the_input_folder_are_made_again():
    write_split(Path("corpus/dev"), **{side: lines_of(SAMPLE / f"dev.{side}") for side in ("src", "mt")})
    arguments = ["corrupt", "corpus", "--pair", "en-de", "--out", "corpus/faults.tsv"]
    assert command(*arguments).code == 0
    before = contents()
    assert command(*arguments).code == 0 and contents() == before


def test_label_replaces_only_what_it_wrote():
    write_split(Path("gold"), src=["a"], mt=["b"], pe=["b"], tags=["OK BAD OK"])
    before = contents()
    command("label", "corpus/news.csv", "--out", "gold").refused("already there with other content")
    command("label", "gold", "--out", "gold").refused("gold.tags: already there")
    assert contents() == before
    for table in (TABLE, TABLE + "a,b,c\n"):
        write(Path(), {"corpus/news.csv": table})
        assert command("label", "corpus/news.csv", "--out", "new").code == 0
    write_split(Path("new"), pe=["mended by hand", "c"])
    command("label", "corpus/news.csv", "--out", "new").refused("new.pe: already there")
    assert command("label", "new", "--out", "new").code == 0 and lines_of(Path("new.hter"))[0] == "1.000000"


def test_pseudo_pe_replaces_only_pseudo_pes_and_its_own_files():
    for prefix in ("dev", "train"):
        write_split(Path(prefix), src=["a"], mt=["b"], pe=["c"], ppe=["d"])
    arguments = ["pseudo-pe", "dev", "--pair", "en-de", "--model", "any", "--out"]
    for out, cause in {"dev.src": "the input", "dev.pe": "the input", "train.pe": "holds other text"}.items():
        command(*arguments, out).refused(cause)
    with mock.patch("qe_ray.cluster.batch.deriving._translated", side_effect=[b"x\n", b"y\n", b"z\n"]):
        assert [command(*arguments, out).code for out in ("dev.ppe", "new.txt", "new.txt")] == [0, 0, 0]
    assert lines_of(Path("dev.ppe")) + lines_of(Path("new.txt")) == ["x", "z"]


@pytest.mark.parametrize("theirs", ["sentence/predictions.txt", "word/metadata.txt", "spans.zip"])
def test_submit_replaces_only_a_submission(trained, theirs):
    arguments = ["submit", trained / "predictions" / "dev.parquet", "--out", "sub", "--format"]
    assert [command(*arguments, form).code for form in ("wmt23", "wmt20", "wmt20")] == [0, 0, 0]
    write(Path("sub"), {theirs: "mine"})
    before = contents()
    command(*arguments, "wmt21").refused(f"{theirs}: already there")
    assert contents() == before


def test_a_ray_job_carries_all_that_its_splits_read(reviewer, tmp_path):
    write(tmp_path, {"en-fr/mt.txt": "Bonjour\n", "text/source.txt": "Hello\n", "c.en": "Hello\n", "c.de": "Hallo\n"})

    def submit(job, server, arguments):
        with mock.patch("qe_ray.cluster.batch.predict_job.PredictJob.load", side_effect=InputError("all was found")):
            shutil.move(tmp_path, away := f"{tmp_path}-away")
            os.chdir(job._folder)
            outcome = command(*(one for one in arguments if one != "--address=auto"))
            shutil.rmtree(tmp_path, ignore_errors=True)
            os.chdir(shutil.move(away, tmp_path))
        outcome.refused("all was found")

    for given in (["c.de"], ["en-fr/mt.txt", "--raw", "--source", "text/source.txt"], ["corpus/*.csv"]):
        with mock.patch.object(RayJob, "submit", submit):
            arguments = [*given, "--glossary", "terms.csv", "--out", "p.csv", "--job-server", "http://127.0.0.1:1"]
            assert command("predict", reviewer, *arguments).code == 0


def test_adapting_does_not_write_over_the_model_that_it_starts_from(own_run, data):
    before = contents()
    for out in (own_run, own_run / "ensemble"):
        assert command("adapt", own_run / "ensemble", "--data", data, "--out", out).code == 2
    assert contents() == before


def test_select_leaves_a_live_runs_ensemble_to_its_driver(own_run):
    with lease.hold(Location.of(own_run)):
        command("select", own_run).refused("already running")


@pytest.mark.parametrize("out", ["review.xlsx", "review.csv"])
def test_a_review_sheet_is_written_again_until_a_reviewer_has_saved_it(reviewer, out):
    write_table("job.jsonl", [{"src": "The boat is old.", "mt": "Das Boot ist neu."}])
    scoring = ("score", "job.jsonl", "--pair", "en-de", "--model", reviewer, "--out", out)
    assert [command(*scoring).code for _ in range(2)] == [0, 0]
    if out.endswith(".xlsx"):
        (book := openpyxl.load_workbook(out))["Review"]["B2"] = "Das Boot ist alt."
        book.save(out)
    else:
        Path(out).write_text(Path(out).read_text("utf-8").replace('"', "").replace("neu", "alt"), "utf-8")
    command(*scoring).refused("has been edited")
