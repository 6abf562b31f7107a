"""What `predict` drops from a corpus, and its account of that."""

import json
import re
from unittest import mock

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.common import command, lines_of, write_table
from support.files import trans_unit, write, xliff_1
from support.processes import on_ray

from qe_ray.cluster.batch import duplicates

DOOR = {"src": "Please close the door.", "mt": "Bitte schließen Sie die Tür."}
WINDOW = {"src": "Please open the window.", "mt": "Bitte öffnen Sie das Fenster."}
NUMBER = {"src": "Wait for 15 minutes.", "mt": "Warten Sie 50 Minuten."}
TERM = {"src": "Clean the valve.", "mt": "Reinigen Sie die Klappe."}
FRENCH = {
    "src": "Nous avons décidé de fermer toutes les portes avant la fin de la journée.",
    "mt": "Wir haben beschlossen, vor dem Ende des Tages alle Türen zu schließen.",
}
LONG = {"src": "a", "mt": "Brücke" * 2000}
DROPPED = {
    "duplicate": 6,
    "flag: language": 1,
    "flag: number": 1,
    "flag: term": 1,
    "flag: too_long": 1,
    "left alone: not to be translated": 1,
    "too long": 1,
}


@pytest.fixture
def predicting(reviewer, tmp_path):
    """In shards of two rows, of which some hold only duplicates."""
    units = trans_unit("Save", "Speichern", 'id="1" maxwidth="4" size-unit="char"')
    units += trans_unit(*DOOR.values(), 'id="2"') + trans_unit("Acme", "Acme", 'id="3" translate="no"')
    write(tmp_path, {"corpus/c.xlf": xliff_1(units), "terms.csv": "en,de\nvalve,Ventil\n"})
    write_table(tmp_path / "corpus/a.jsonl", [DOOR, NUMBER, DOOR, DOOR, LONG, TERM, FRENCH])
    write_table(tmp_path / "corpus/b.jsonl", [NUMBER, LONG, DOOR, WINDOW])
    options = ["--dedupe", "--glossary", tmp_path / "terms.csv", "--keep-below", 0.9, "--skip-invalid"]
    return ["predict", reviewer, tmp_path / "corpus", "--raw", "--pair", "en-de", "--batch-size", 2, *options]


def printed(outcome):
    assert outcome.code == 0, outcome.err
    written, rows = map(int, re.search(r"Kept (\d+) of (\d+) rows", outcome.err).groups())
    dropped = {reason: int(count) for count, reason in re.findall(r"Dropped (\d+): (.+)", outcome.err)}
    assert rows == written + sum(dropped.values())
    return {"rows": rows, "written": written, "dropped": dropped}


@pytest.mark.slow
def test_parts_keep_the_first_of_each_pair_and_account_for_every_row(predicting, tmp_path):
    write_table(tmp_path / "corpus/d.jsonl", [{"src": "a", "mt": None}] * 2)
    out, arguments = tmp_path / "corpus" / "a", [*predicting, "--out", f"{tmp_path}/corpus/a/"]
    counts = {"rows": 16, "written": 2, "dropped": DROPPED | {"unreadable": 2}}
    assert printed(on_ray(*arguments)) == counts == printed(command(*arguments))
    assert json.loads((out / "_SUCCESS").read_text()) == counts | {"errors": 3}
    table = pq.read_table(out)
    assert [(row["file"][-7:], row["row"]) for row in table.to_pylist()] == [("a.jsonl", 0), ("b.jsonl", 3)]
    for part in ("00000-000001", "00001-000001"):
        (out / f"part-{part}.parquet").unlink()
    assert printed(on_ray(*arguments)) == counts and pq.read_table(out) == table
    command(*(one for one in arguments if one != "--dedupe")).refused("other options (dedupe)")
    write(tmp_path, {"terms.csv": "en,de\nvalve,Klappe\n"})
    command(*arguments).refused("other options (glossary)")


@pytest.mark.slow
def test_one_file_does_the_same(predicting, tmp_path):
    assert printed(on_ray(*predicting, "--out", tmp_path / "p.jsonl")) == {"rows": 14, "written": 2, "dropped": DROPPED}
    for name, ids in {"p.jsonl": [0, 10], "p.jsonl.skipped.jsonl": [4]}.items():
        assert [json.loads(line)["id"] for line in lines_of(tmp_path / name)] == ids


@pytest.mark.slow
def test_a_corpus_without_duplicates_loses_nothing(reviewer, tmp_path):
    write(tmp_path, {"in/c.en": f"{DOOR['src']}\n{WINDOW['src']}\n", "in/c.de": f"{DOOR['mt']}\n{WINDOW['mt']}\n"})
    outcome = on_ray("predict", reviewer, tmp_path / "in", "--dedupe", "--out", f"{tmp_path}/out/")
    assert printed(outcome) == {"rows": 2, "written": 2, "dropped": {}}


@given(st.lists(st.lists(st.sampled_from("abcdef"), min_size=1), min_size=1), st.integers(1, 4))
def test_a_row_is_a_duplicate_if_any_before_it_is_equal(shards, buckets):
    texts = [text for shard in shards for text in shard]
    keys = duplicates._keys(b"".join(duplicates.digest_of("en-de", "x", text) for text in texts), 0, buckets)
    groups = [keys.filter(np.equal(keys["bucket"], bucket)) for bucket in range(buckets)]
    positions = sorted(pa.concat_tables(map(duplicates._later_copies, groups))["position"].to_pylist())
    with mock.patch.object(duplicates, "_positions", return_value=positions):
        found = dict(duplicates._by_shard(None, list(map(len, shards))))
    kept = [text for at, own in enumerate(shards) for row, text in enumerate(own) if row not in found.get(at, ())]
    assert kept == list(dict.fromkeys(texts))
