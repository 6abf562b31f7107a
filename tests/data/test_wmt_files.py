"""The shared tasks' files as they come: fetching them, scoring official submissions, and writing new ones."""

import json
import threading
import zipfile
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import matthews_corrcoef
from support.common import SHARED, command, lines_of, needs_shared, write_split

from qe_ray import Prediction
from qe_ray.data.fetch import catalogue
from qe_ray.formats.predictions import as_table, read_predictions, schema_for, write_predictions
from qe_ray.storage import Location

UPSTREAM = SHARED / "upstream"
SEVEN = ["en-de", "en-zh", "et-en", "ne-en", "ro-en", "ru-en", "si-en"]


@pytest.fixture(scope="module")
def fetched(tmp_path_factory):
    """Fetches from a loopback mirror of the real archives, and gives the folder and the outcome."""
    served = tmp_path_factory.mktemp("mirror")
    for repository, commit in {
        (entry["repository"], entry["commit"]) for entry in catalogue() if entry["release"] != "wmt20"
    }:
        (served / commit).symlink_to(UPSTREAM / repository.partition("/")[2].removesuffix(".github.io"))
    handler = type("Quiet", (SimpleHTTPRequestHandler,), {"log_message": lambda *_: None})
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), partial(handler, directory=served)) as server,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, daemon=True).start()

        def fetch(*arguments):
            out = tmp_path_factory.mktemp("fetched")
            outcome = command("fetch", *arguments, "--out", out, "--base-url", f"http://127.0.0.1:{server.server_port}")
            assert outcome.code == 0, outcome.err
            return out, outcome

        yield fetch
        server.shutdown()


def figures(split, *names):
    outcome = command("stats", split, "--json")
    assert "untokenised" not in outcome.err
    return [outcome.json[name] for name in names]


@needs_shared
def test_all_of_wmt21_gives_a_folder_a_pair_with_its_da_scores(fetched):
    out, _ = fetched("wmt21", "all", "--split=train", "--split=dev")
    assert sorted(folder.name for folder in out.iterdir()) == SEVEN
    assert {len(lines_of(out / pair / "train.da")) for pair in SEVEN} == {7000}
    for pair in SEVEN:
        da, hter = (np.array(lines_of(out / pair / f"dev.{name}"), float) for name in ("da", "hter"))
        # Scores that had slipped by a row would not correlate.
        assert stats.spearmanr(da, hter)[0] < -0.1


@needs_shared
def test_test21_comes_with_its_gold_tags_which_are_wmt22s_dev_tags_before_folding(fetched, tmp_path):
    (old, _), (new, outcome) = fetched("wmt21", "en-cs"), fetched("wmt22", "en-cs")
    assert "dev sets are WMT21's test21" in outcome.err and "include test20" in outcome.err
    assert figures(old / "test21", "mt_tokens") == figures(old / "test21.tok", "mt_tokens") == [17407]
    assert figures(new / "dev", "mt_tokens", "da_mean") == pytest.approx(
        figures(old / "test21", "mt_tokens", "da_mean")
    )
    write_split(tmp_path / "predictions_mt", txt=lines_of(old / "test21.tags"))
    assert command("evaluate", tmp_path, "--gold", new / "dev", "--samples=1", "--json").json["mcc_eos"] > 0.99


@needs_shared
def test_all_of_wmt22_and_of_the_critical_errors_read_as_they_are_fetched(fetched):
    out, _ = fetched("wmt22", "all")
    assert figures(out / "dev", "sentences") == [3990 + 1005]
    assert len(lines_of(out / "en-de" / "train.tags")) == 9909 + 7406
    assert sum(map(bool, lines_of(out / "en-de" / "train.mqm"))) > 6000
    assert float(lines_of(out / "en-de" / "dev.mqm")[1]) == pytest.approx(-2.17, abs=1e-2)
    original = UPSTREAM / "mlqe-pe" / "data" / "catastrophic_errors" / "ende_majority_dev.tsv"
    expected = original.read_text("utf-8").count("\tERR") / 1000
    assert figures(fetched("critical", "all", "--split=dev")[0] / "en-de" / "dev", "critical_mean") == [expected]
    assert command("stats", original, "--raw", "--pair=en-de", "--json").json["critical_mean"] == expected


@needs_shared
@pytest.mark.parametrize(
    ("file", "rows"), [("dev/en-de/en-de-mqm.2022_dev.csv", 1005), ("train/en-de/en-de-mqm.2021.csv", 6851)]
)
def test_wmt22s_mqm_tables_read_as_they_are(file, rows):
    found = command("stats", UPSTREAM / "wmt-qe-2022-data" / "train-dev_data" / "task1_mqm" / file, "--json").json
    assert found["sentences"] == rows and abs(found["mqm_mean"]) < 0.5


def rows_in(file):
    return [json.loads(line) for line in lines_of(file)]


@needs_shared
def test_mqm_keeps_ted_apart_and_splits_by_document(fetched):
    out, outcome = fetched("mqm", "en-de")
    assert "non-commercial" in outcome.err and "357 ratings left out" in outcome.err
    train, dev, ted = (rows_in(out / f"{name}.jsonl") for name in ("train", "dev", "test-ted"))
    assert [len(train), len(dev), len(ted)] == [21778, 2306, 7406]
    assert not any(row["doc"].startswith("talk") for row in train + dev)
    assert not any({row[key] for row in train} & {row[key] for row in dev} for key in ("doc", "src"))
    assert figures(out / "dev.jsonl", "span_sentences") == [2306]


@needs_shared
def test_bio_mqm_comes_from_a_packed_mirror_without_the_sources_that_other_pairs_test_on(fetched):
    (spanish, _), (portuguese, outcome) = fetched("bio-mqm", "en-es"), fetched("bio-mqm", "en-pt")
    assert sorted(file.name for file in portuguese.iterdir()) == ["dev.jsonl", "train.jsonl"]
    assert "171 translations left out" in outcome.err
    tested = {row["src"] for row in rows_in(spanish / "test.jsonl")}
    assert not tested & {row["src"] for row in rows_in(portuguese / "train.jsonl")}


@needs_shared
def test_tico_19_gives_good_translations(fetched):
    out, _ = fetched("tico-19", "en-fr", "--split=dev")
    assert [file.name for file in out.iterdir()] == ["dev.jsonl"]
    assert figures(out / "dev.jsonl", "sentences", "error_free") == [255, 1]


class TestOfficialSubmissions:
    """Two pairs of other sizes, scored as the organisers do: each by scipy or scikit-learn, and then their mean."""

    @pytest.fixture(autouse=True)
    def files(self, tmp_path):
        random, self.gold, self.expected = np.random.default_rng(0), tmp_path / "data", {}
        scores, words = [], []
        for pair, rows in {"km-en": 40, "en-cs": 25}.items():
            da, bad = random.normal(size=rows), random.random((rows, 4)) < 0.3
            guess, tagged = da + random.normal(size=rows), bad ^ (random.random((rows, 4)) < 0.2)
            (self.gold / pair).mkdir(parents=True)
            tags = [" ".join(np.where(row, "BAD", "OK")) for row in bad]
            write_split(self.gold / pair / "dev", src=["s"] * rows, mt=["a b c <EOS>"] * rows, da=da, tags=tags)
            scores += [f"{pair}\tM\t{at}\t{value}" for at, value in enumerate(guess)]
            words += [
                f"{pair}\tM\tMT\t{at}\t{index}\t{word}\t{'BAD' if tagged[at, index] else 'OK'}"
                for at in range(rows)
                for index, word in enumerate(["a", "b", "c", "<EOS>"])
            ]
            self.expected[pair] = [stats.spearmanr(guess, da)[0], matthews_corrcoef(bad.ravel(), tagged.ravel())]
        self.folder = tmp_path / "submission"
        for name, lines in {"sentence": scores, "word": words}.items():
            (self.folder / name).mkdir(parents=True)
            write_split(
                self.folder / name / "predictions", txt=["2.26e9", "564527011", "1", *random.permutation(lines)]
            )

    def scored(self, answers, gold, *options):
        return command("evaluate", answers, "--gold", gold, "--samples=5", "--json", *options)

    def test_a_multilingual_folder_is_scored_by_pair_and_as_their_mean(self):
        for gold in (self.gold / "dev", self.gold):
            found = self.scored(self.folder, gold).json
            assert [found["spearman_da"], found["mcc_eos"]] == pytest.approx(np.mean(list(self.expected.values()), 0))
            for pair, own in found["by_pair"].items():
                assert [own["spearman_da"], own["mcc_eos"]] == pytest.approx(self.expected[pair])
        assert "km-en" in command("evaluate", self.folder, "--gold", self.gold, "--samples=5").out

    def test_pair_picks_one_and_a_single_file_will_do(self):
        file = self.folder / "word" / "predictions.txt"
        for gold in (self.gold / "dev", self.gold / "en-cs" / "dev"):
            found = self.scored(file, gold, "--pair=en-cs").json
            assert (found["mcc_eos"], found["sentences"]) == (pytest.approx(self.expected["en-cs"][1]), 25)
        self.scored(file, self.gold / "en-cs" / "dev").refused("en-cs, km-en", "--pair")
        self.scored(file, self.gold / "en-cs" / "dev", "--pair=km-en").refused("has segment 39")

    def test_with_several_sentence_labels_it_asks_and_hints_at_a_wrong_direction(self):
        for pair in self.expected:
            ranks = stats.rankdata(np.array(lines_of(self.gold / pair / "dev.da"), float))
            write_split(self.gold / pair / "dev", hter=1 - ranks / 40)
        self.scored(self.folder, self.gold).refused("--task hter or --task da")
        assert "run against" not in self.scored(self.folder, self.gold, "--task=da").err
        outcome = self.scored(self.folder, self.gold, "--task=hter")
        assert outcome.json["pearson"] < 0 and "run against the gold's HTER, in which higher is worse" in outcome.err

    def test_a_missing_segment_is_named(self):
        file = self.folder / "sentence" / "predictions.txt"
        write_split(file.with_suffix(""), txt=[line for line in lines_of(file) if not line.startswith("en-cs\tM\t7\t")])
        self.scored(self.folder, self.gold).refused("no score for segment 7", "of en-cs")


ROW = Prediction(src="s", mt="x", src_tokens=["s"], mt_tokens=["x"], hter=0.25, da=1.5, critical=0.75, mt_tags=["BAD"])
ABOUT = {"pair": None, "tasks": ["words", "hter", "da", "critical"], "model_bytes": 9, "parameters": 7, "members": 3}


def predictions(file, rows, about=ABOUT, **carried):
    table = as_table(rows, 0, schema_for(about["tasks"], with_pair=not about["pair"]))
    for name, values in carried.items():
        table = table.append_column(name, [values])
    write_predictions(Location.of(file), [table], about)
    return file


def test_a_multilingual_wmt23_submission_counts_within_each_pair_and_leads_with_da(tmp_path):
    file = predictions(tmp_path / "p.csv", [replace(ROW, lp=pair) for pair in ("km-en", "en-cs", "km-en")])
    assert command("submit", file, "--format=wmt23", "--out", tmp_path, "--method=M", "--team=A\nteam").code == 0
    for folder, value in {"sentence": "1.500000", "sentence-hter": "-0.250000", "sentence-critical": "ERR"}.items():
        rows = [f"{pair}\tM\t{segment}\t{value}" for pair, segment in (("en-cs", 0), ("km-en", 0), ("km-en", 1))]
        assert lines_of(tmp_path / folder / "predictions.txt") == ["9", "7", "3", *rows]
    with zipfile.ZipFile(tmp_path / "word.zip") as archive:
        assert archive.namelist() == ["predictions.txt", "metadata.txt"]
        assert archive.read("metadata.txt").decode().splitlines()[0] == "A team"
    assert command("submit", file, "--format=wmt22", "--out", tmp_path, "--task=hter").code == 0
    assert {str(path.relative_to(tmp_path)) for path in tmp_path.glob("*/*")} == {
        "sentence/predictions.txt",
        "word/predictions.txt",
    }
    assert lines_of(tmp_path / "sentence" / "predictions.txt")[-1].endswith("\t-0.250000")
    command("submit", file, "--format=wmt22", "--out", tmp_path, "--task=mqm").refused("has hter and da and critical")


@pytest.mark.parametrize("keeps_metadata", [True, False])
def test_a_carried_gold_label_is_not_taken_for_a_prediction_but_a_carried_pair_counts(keeps_metadata, tmp_path):
    about = ABOUT | {"pair": "en-de", "tasks": ["hter"]}
    file = predictions(tmp_path / "p.jsonl", [ROW], about, da=[0.5], lp=["en_cs"])
    if not keeps_metadata:
        (tmp_path / "p.jsonl.meta.json").unlink()
    (row,) = read_predictions(Location.of(file)).rows
    assert (row.hter, row.da, row.lp) == (0.25, None, "en-cs")


def test_predictions_that_took_eos_for_a_word_submit_it_once(tmp_path):
    row = replace(ROW, lp="en-cs", mt="x <EOS>", mt_tokens=["x", "<EOS>"], mt_tags=["OK", "BAD"], gap_tags=["OK"] * 3)
    assert command("submit", predictions(tmp_path / "p.csv", [row]), "--format=wmt22", "--out", tmp_path).code == 0
    assert [line.split("\t")[-2:] for line in lines_of(tmp_path / "word" / "predictions.txt")[3:]] == [
        ["x", "OK"],
        ["<EOS>", "BAD"],
    ]
