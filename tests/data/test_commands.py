"""label, stats and fetch."""

import hashlib
import io
import os
import subprocess
import sys
import tarfile
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.common import SHARED, command, lines_of, needs_shared, write_split

from qe_ray.data import fetch


def test_label_makes_a_split_of_a_raw_table_with_source_tags_from_pharaoh_links(tmp_path):
    (tmp_path / "x.csv").write_text(
        'source,translation,post_edit\n"Yes, a big bank.","Ja, ein Ufer.","Ja, eine große Bank."\n'
    )
    (tmp_path / "links").write_text("0-0 1-1 2-2 3-3 4-4 5-5\n")
    arguments = ["label", tmp_path / "x.csv", "--out", tmp_path / "y", "--alignments", tmp_path / "links"]
    assert "'translation' as mt" in command(*arguments, "--raw", "--pair", "en-de").err
    assert {ending: lines_of(tmp_path / f"y.{ending}") for ending in ("mt", "tags", "source_tags", "hter")} == {
        "mt": ["Ja , ein Ufer ."],
        "tags": ["OK OK OK OK BAD BAD OK BAD OK OK OK"],
        "source_tags": ["OK OK BAD BAD BAD OK"],
        "hter": ["0.500000"],
    }
    assert command("stats", tmp_path / "y", "--json").json["bad_words"] == 0.4
    command(*arguments).refused("links, line 1", "'4-4'")
    assert "y.source_tags: removed" in command(*arguments[:4], "--raw", "--pair", "en-de").err
    assert not (tmp_path / "y.source_tags").exists()


def test_the_aligner_links_a_copied_sentence_word_for_word(predictor_path, tmp_path):
    text = "one two three four"
    write_split(tmp_path / "x", src=[text, ""], mt=["one two drei four", "a"], pe=[text, "a"])
    assert command("label", tmp_path / "x", "--out", tmp_path / "y", "--aligner", predictor_path("xlmr")).code == 0
    assert lines_of(tmp_path / "y.source_tags") == ["OK OK BAD OK", ""]


def test_untokenised_text_without_raw_gets_a_message(tmp_path):
    write_split(tmp_path / "x", src=["Hello, world."], mt=["Hallo, Welt."])
    assert "--raw" in command("stats", tmp_path / "x").err
    assert command("stats", tmp_path / "x", "--raw", "--pair", "en-de", "--json").json["mt_tokens"] == 4


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    """Serves given bytes from loopback as wmt20's En-De dev archive, and fetches them."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (entry,) = fetch._entries("wmt20", "en-de", ["dev"])
    file = tmp_path / "served" / entry["commit"] / entry["path"]
    file.parent.mkdir(parents=True)
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()

        def serve(content, *more):
            file.write_bytes(content)
            url = f"http://127.0.0.1:{server.server_port}"
            return command("fetch", "wmt20", "en-de", "--out", tmp_path / "out", "--base-url", url, *more)

        yield serve
        server.shutdown()


@needs_shared
def test_fetch_gives_the_released_split(mirror, tmp_path):
    archive = (SHARED / "archives" / "wmt20-en-de-dev.tar.gz").read_bytes()
    assert mirror(archive).code == 1 and not (tmp_path / "out").exists()  # The mirror lacks the other splits.
    assert mirror(archive, "--split", "dev").code == 0
    for ending in ("src", "mt", "pe", "tags", "source_tags", "hter"):
        assert lines_of(tmp_path / "out" / f"dev.{ending}") == lines_of(SHARED / "wmt20" / "en-de" / f"dev.{ending}")


def test_fetch_writes_nothing_after_a_wrong_checksum(mirror, tmp_path):
    outcome = mirror(b"something else", "--split", "dev")
    assert outcome.code == 1 and "SHA-256" in outcome.err and not (tmp_path / "out").exists()


def test_fetch_follows_no_path_or_link_in_an_archive(mirror, tmp_path, monkeypatch):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        tar.addfile(tarfile.TarInfo("../dev.src"))
        link = tarfile.TarInfo("dev.mt")
        link.type, link.linkname = tarfile.SYMTYPE, "../dev.src"
        tar.addfile(link)
    entry = fetch._entries("wmt20", "en-de", ["dev"])[0] | {"sha256": hashlib.sha256(archive.getvalue()).hexdigest()}
    monkeypatch.setattr(fetch, "catalogue", lambda: [entry])
    assert mirror(archive.getvalue()).code == 0
    assert [str(file.relative_to(tmp_path)) for file in tmp_path.rglob("dev.*")] == ["out/dev.src"]


def test_text_that_the_terminal_cannot_encode_is_escaped(tmp_path):
    write_split(tmp_path / "one", mt=["桥"], pe=["河"])
    options = ["--hyp", tmp_path / "one.mt", "--ref", tmp_path / "one.pe", "--explain"]
    env = os.environ | {"PYTHONIOENCODING": "ascii"}
    shown = subprocess.run([sys.executable, "-m", "qe_ray", "mt-metrics", *options], env=env, capture_output=True)
    assert shown.returncode == 0 and b"\\u6865" in shown.stdout, shown.stderr
