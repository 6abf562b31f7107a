import errno
import json
import shutil
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
from scipy.special import expit, logit
from support import tiny
from support.common import assert_same_scores, command, rows_of, segments_of
from support.runs import train

import qe_ray
from qe_ray.backbones import pinned
from qe_ray.data.segment import gold_labels
from qe_ray.formats.results import labels_of
from qe_ray.metrics.scores import Tally
from qe_ray.model.calibration import platt_line
from qe_ray.model.combination import greedy_weights
from qe_ray.storage import Location
from qe_ray.training.folder.records import Run
from qe_ray.training.selection import candidates


@pytest.fixture(scope="module")
def estimator(trained):
    return qe_ray.load(trained / "ensemble", precision="fp32")


@pytest.fixture(scope="module")
def rows(data):
    return rows_of(data / "dev")


def manifest_of(folder):
    return json.loads((folder / "ensemble.json").read_text())


def change_manifest(folder, **changes):
    (folder / "ensemble.json").write_text(json.dumps(manifest_of(folder) | changes))


def test_the_members_are_the_best_distinct_trials(trained):
    best = sorted(Run(str(trained)).records(), key=lambda record: -record.score)[:3]
    assert [member["trial"] for member in manifest_of(trained / "ensemble")["members"]] == [r.id for r in best]
    assert {file.suffix for file in (trained / "ensemble").iterdir()} == {".json", ".safetensors"}


def test_the_ensemble_is_the_mean_of_its_members_run_alone(own_run, rows):
    folder = own_run / "ensemble"
    manifest = manifest_of(folder)
    change_manifest(folder, calibration={task: [1, 0] for task in manifest["calibration"]})
    together, alone = qe_ray.load(folder).predict(rows), []
    for member in manifest["members"]:
        change_manifest(folder, members=[member], weights={task: [1] for task in manifest["weights"]})
        alone.append(qe_ray.load(folder).predict(rows))
    for row, *members in zip(together, *alone, strict=True):
        hter = [member.hter for member in members]
        assert (row.hter, row.hter_std) == pytest.approx((np.mean(hter), np.std(hter)), abs=1e-6)
        for name in ("mt_probs", "gap_probs", "src_probs"):
            mean = logit([getattr(member, name) for member in members]).mean(0)
            np.testing.assert_allclose(logit(getattr(row, name)), mean, atol=1e-5)


def test_results_depend_on_neither_batch_nor_order_nor_labels(estimator, rows):
    together = estimator.predict(rows)
    assert_same_scores(together, [estimator.predict([row])[0] for row in rows])
    assert_same_scores(together, estimator.predict(rows[::-1])[::-1])
    assert together == estimator.predict([row | {"pe": row["mt"], "hter": 0.0} for row in rows])


def test_a_copy_reproduces_its_dev_scores_after_the_run_is_deleted(own_run, data, rows, tmp_path):
    copy = shutil.copytree(own_run / "ensemble", tmp_path / "copy")
    shutil.rmtree(own_run)
    scores = Tally.of(labels_of(qe_ray.load(copy).predict(rows)), gold_labels(segments_of(data / "dev"))).scores()
    assert scores == pytest.approx({name: manifest_of(copy)["dev"][name] for name in scores}, abs=1e-6)


def test_selecting_one_member_at_a_time_gives_the_same_ensemble(own_run, estimator, rows, tmp_path, monkeypatch):
    monkeypatch.setattr(candidates, "MOST_BYTES_AT_ONCE", 1)
    with mock.patch.object(candidates, "estimate", side_effect=candidates.estimate) as estimate:
        assert command("select", own_run, "--out", tmp_path / "again").code == 0
    assert {len(call.args[0]) for call in estimate.call_args_list} == {1}
    assert qe_ray.load(tmp_path / "again").predict(rows) == estimator.predict(rows)


def test_all_members_share_one_predictor(trained, rows):
    pinned._network.cache_clear()
    qe_ray.load(trained / "ensemble").predict(rows)
    assert pinned._network.cache_info().misses == 1


@pytest.mark.parametrize(
    "odd",
    [{"ppe": ""}, {"ppe": "das " * 3000}, {"mt": "ein \u200b Haus"}, {"mt": "ein </s> Haus"}, {"src": ""}, {"mt": ""}],
    ids=["empty pseudo-PE", "runaway", "no subword", "end token", "empty source", "empty MT"],
)
def test_odd_text_gets_a_full_row_and_leaves_its_neighbour_alone(estimator, rows, odd, caplog):
    row, neighbour = estimator.predict([rows[0] | odd, rows[1]])
    assert_same_scores([row, neighbour], estimator.predict([rows[0] | odd]) + estimator.predict(rows[1:2]))
    words = len(row.mt.split())
    assert [len(row.mt_tags), len(row.gap_tags), len(row.src_tags)] == [words, words + 1, len(row.src.split())]
    assert all(0 <= p <= 1 for p in [row.hter, *row.mt_probs, *row.gap_probs, *row.src_probs])
    assert words or (row.hter, row.gap_tags, row.omissions) == (1, ["BAD"], [0])
    assert ("1 runaway pseudo-PE was truncated" in caplog.text) == (len(odd.get("ppe", "")) > 1000)


def test_a_long_sentence_is_refused_or_marked(estimator, rows):
    both = [rows[0], rows[1] | {"mt": "Brücke " * 1100}]
    with pytest.raises(qe_ray.InputError, match=r"rows\[1\]: too long"):
        estimator.predict(both)
    first, second = estimator.predict(both, skip_invalid=True)
    assert first.error is None and second.hter is None and "too long" in second.error


def test_raw_and_truecased_text_score_like_the_tokenised(estimator):
    tokenised = {"src": "Yes , the house .", "mt": "Ja , das Haus .", "ppe": "Ja , ein Haus ."}
    raw = {"source": "Yes,  the house.", "translation": "ja, das  Haus.", "ppe": "Ja, ein Haus."}
    (expected,), (found,) = estimator.predict([tokenised]), estimator.predict([raw], raw=True)
    assert (found.hter, found.mt_probs, found.mt) == (expected.hter, expected.mt_probs, raw["translation"])


def test_several_pseudo_pes_are_all_heard(estimator, rows):
    one, twice, two = estimator.predict([rows[0], rows[0] | {"ppe2": rows[0]["ppe"]}, rows[0] | {"ppe2": "Nein"}])
    assert one.hter == pytest.approx(twice.hter, abs=1e-6) and one.hter != pytest.approx(two.hter, abs=1e-4)


def test_pseudo_pes_unlike_those_of_dev_get_a_warning(estimator, rows, caplog):
    estimator.predict(rows)
    assert not caplog.text
    estimator.predict([row | {"ppe": "ganz anders"} for row in rows])
    assert "far further from the MT" in caplog.text


def test_without_a_pseudo_pe_the_named_model_translates(own_run):
    bare = [{"src": "The house is old .", "mt": "Das Haus ist alt ."}]
    with pytest.raises(qe_ray.InputError, match="pseudo-PE is missing"):
        qe_ray.load(own_run / "ensemble").predict(bare)
    change_manifest(own_run / "ensemble", pseudo_pe_model=str(tiny.FAIRSEQ))
    estimator = qe_ray.load(own_run / "ensemble")
    assert estimator.predict(bare)[0].hter != estimator.predict([bare[0] | {"ppe": ""}])[0].hter


@pytest.mark.slow
def test_python_predicts_without_importing_ray(trained):
    code = "import sys, qe_ray; qe_ray.load(sys.argv[1]).predict([dict(src='a', mt='b', ppe='c')]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code, trained / "ensemble"], text=True).split()
    assert "torch" in modules and "ray" not in modules


def test_predictors_and_inputs_mix_in_one_ensemble(data, rows, predictor_path, tmp_path):
    variants = [
        {"predictor": str(predictor_path("xlmr")), "input": "baseline", "adapters.sites": 2},
        {"predictor": str(tiny.FAIRSEQ), "input": "peaqe", "fine_tune": True},
        {"predictor": str(tiny.FAIRSEQ), "input": "forced", "loss.source": 0.0},
    ]
    (tmp_path / "space.yaml").write_text(json.dumps({"pair": "en-de", "train.epochs": 1, "variants": variants}))
    train(tmp_path / "space.yaml", [], data, tmp_path / "run", [{"variants": v} for v in variants])
    summary = command("select", tmp_path / "run", "--size", 3, "--json").json
    manifest = manifest_of(tmp_path / "run" / "ensemble")
    assert len(manifest["models"]) == 2 and "test" in summary["tests"]
    assert all(sum(shares) == pytest.approx(1) for shares in manifest["weights"].values())
    source = dict(zip((member["trial"] for member in manifest["members"]), manifest["weights"]["source"], strict=True))
    assert source.get(2, 0) == 0 and np.sum(list(manifest["weights"].values()), 0).all()
    assert len(qe_ray.load(tmp_path / "run" / "ensemble").predict(rows)) == len(rows)


def test_greedy_selection_leaves_out_a_member_that_only_adds_noise():
    gold, a, b, noise = np.random.default_rng(0).normal(size=(4, 2000))
    members = [{"hter": gold + a}, {"hter": 3 * noise}, {"hter": gold + b}]
    assert greedy_weights("hter", members, gold, [True] * 3, 4) == [0.5, 0, 0.5]


def test_calibration_recovers_the_true_rate():
    random = np.random.default_rng(0)
    logits = 2 * random.normal(size=20_000)
    assert platt_line(logits, random.random(20_000) < expit(0.7 * logits - 1)) == pytest.approx([0.7, -1], abs=0.05)


def test_truncated_weights_are_refused_by_name(own_run):
    file = next((own_run / "ensemble").glob("member-*"))
    file.write_bytes(file.read_bytes()[:-10])
    with pytest.raises(qe_ray.InputError, match=f"{file.name}.*truncated"):
        qe_ray.load(own_run / "ensemble")


def test_a_newer_format_is_refused(own_run):
    change_manifest(own_run / "ensemble", format_version=99)
    with pytest.raises(qe_ray.InputError, match="format version 99"):
        qe_ray.load(own_run / "ensemble")


def test_a_moved_predictor_is_taken_and_another_is_refused(trained, estimator, rows, tmp_path):
    moved = shutil.copytree(tiny.FAIRSEQ.parent, tmp_path / "moved") / tiny.FAIRSEQ.name
    assert qe_ray.load(trained / "ensemble", predictor=moved, precision="fp32").predict(rows) == estimator.predict(rows)
    with pytest.raises(qe_ray.InputError, match="differ from those trained on"):
        qe_ray.load(trained / "ensemble", predictor=tiny.CHECKPOINTS["thumt-pre-norm"])


@pytest.mark.parametrize("writes", range(6))
def test_a_full_disk_at_any_write_leaves_the_earlier_ensemble_whole(own_run, estimator, rows, writes, monkeypatch):
    allowed, write = iter(range(writes)), Location.write_bytes

    def filling(file, content):
        if next(allowed, None) is not None:
            return write(file, content)
        with file.writing() as stream:
            stream.write(content[:10])
            raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Location, "write_bytes", filling)
    outcome = command("select", own_run, "--size", 4)
    assert outcome.code == 1 and "No space left" in outcome.err and str(own_run / "ensemble") in outcome.err
    assert qe_ray.load(own_run / "ensemble", precision="fp32").predict(rows) == estimator.predict(rows)
