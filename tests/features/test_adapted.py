"""Translators adapted to the training post-edits, and the pseudo-PEs that they make."""

import json
import shutil

import pytest
from support import tiny
from support.common import assert_same_scores, command, lines_of, models_of, rows_of, segments_of, write_split
from support.runs import begin, train

import qe_ray
from qe_ray.backbones.translate.greedy import translate
from qe_ray.backbones.translate.tuning import tuned_weights
from qe_ray.config.settings import AdaptedPe
from qe_ray.data.segment import fold_of
from qe_ray.errors import InputError
from qe_ray.training.folder.records import Run

ADAPTING = [f"adapted_pe.model={tiny.FAIRSEQ}", "adapted_pe.learning_rate=0.02", "evidence.adapted_hints=true"]


@pytest.fixture(scope="module")
def run(space, data, draws, tmp_path_factory):
    run = train(space, [*ADAPTING, "augment.post_edits=0.2"], data, tmp_path_factory.mktemp("adapted"), draws[:1])
    assert "can repeat parts of them" in command("select", run.folder).err
    return run


@pytest.mark.parametrize("family", ["t5", "fairseq-pre-norm-separate", "thumt-pre-norm"])
def test_a_tuned_translator_writes_the_post_edits_and_the_pretrained_one_is_untouched(family, predictor_path):
    models, sources = models_of(predictor_path(family)), [["the", "house"], ["a", "bridge", "is", "old"]]
    before, post_edits = translate(models, "tiny", sources), [["Das", "Haus"], ["Die", "ist"]]
    examples = [("en-de", *both) for both in zip(sources, post_edits, strict=True)]
    weights = tuned_weights(models, "tiny", examples, AdaptedPe(epochs=120, learning_rate=0.02))
    tuned = models.translator("tiny").network(models.compute, weights)
    assert translate(models, "tiny", sources, tuned=tuned) == ["Das Haus", "Die ist"] != before
    assert translate(models, "tiny", sources) == before and not any("embedding" in key for key in weights)


def test_no_training_row_is_translated_by_a_copy_that_saw_its_post_edit(run, space, own_data, tmp_path):
    segments = segments_of(own_data / "train")
    folds = [fold_of(segment, 2) for segment in segments]
    edits = zip(folds, lines_of(own_data / "train.pe"), strict=True)
    write_split(own_data / "train", pe=["das das das" if fold == 0 else line for fold, line in edits])
    changed = begin(space, ADAPTING, own_data, tmp_path / "run")
    same = [a.adapted_pes == b.adapted_pes for a, b in zip(run.corpus("train"), changed.corpus("train"), strict=False)]
    assert all(kept for kept, fold in zip(same, folds, strict=False) if fold == 0) and not all(same)
    assert [
        a.read_bytes() == b.read_bytes() for a, b in zip(run.translator_files, changed.translator_files, strict=True)
    ] == [True, False]
    assert [{len(s.adapted_pes) for s in run.corpus(split)} for split in ("train", "dev")] == [{1}, {2}]


def test_a_copy_of_the_ensemble_translates_for_itself_and_scores_as_the_run_did(run, data, tmp_path):
    estimator, rows = qe_ray.load(shutil.copytree(str(run.ensemble), tmp_path / "copy")), rows_of(data / "dev")
    scores = command("evaluate", run.predictions("dev"), "--gold", data / "dev", "--samples=2", "--json").json
    found = estimator.predict(rows)
    errors = [
        abs(row.hter - segment.labels["hter"]) for row, segment in zip(found, segments_of(data / "dev"), strict=True)
    ]
    assert sum(errors) / len(errors) == pytest.approx(scores["mae"], abs=1e-5)
    assert_same_scores(found[:2], estimator.predict([*rows[:2], rows[0] | {"src": ""}])[:2])
    file = next((tmp_path / "copy").glob("translator-1-*"))
    file.write_bytes(file.read_bytes()[:-4])
    with pytest.raises(InputError, match=f"{file.name}.*truncated"):
        qe_ray.load(tmp_path / "copy")


def test_a_resumed_run_adapts_only_the_copy_that_is_missing(run, space, data, tmp_path):
    again = Run(str(shutil.copytree(str(run.folder), tmp_path / "run")))
    kept, lost = (tmp_path / "run" / "translators" / f"{fold}.safetensors" for fold in (0, 1))
    written, content = kept.stat().st_mtime_ns, lost.read_bytes()
    lost.unlink()
    begin(space, [*ADAPTING, "augment.post_edits=0.2"], data, again.folder)
    assert (kept.stat().st_mtime_ns, lost.read_bytes()) == (written, content)


def test_adapt_keeps_the_translators_that_the_members_know(run, data, tmp_path):
    assert command("adapt", run.ensemble, "--data", data, "--out", tmp_path, "--set=train.epochs=1").code == 0
    old, new = (json.loads((own / "ensemble.json").read_bytes()) for own in (run.ensemble, tmp_path / "ensemble"))
    assert new["translator_files"] == old["translator_files"] != [] and not (tmp_path / "translators").exists()


def test_what_cannot_be_adapted_is_refused_before_anything_is_written(space, own_data, predictor_path, tmp_path):
    def refused(cause, *settings):
        with pytest.raises(InputError, match=cause):
            begin(space, [*ADAPTING, *settings], own_data, tmp_path / "run")

    refused("name one as adapted_pe.model", "adapted_pe.model=null")
    refused("has no decoder", f"adapted_pe.model={predictor_path('xlmr')}")
    write_split(own_data / "train", pe=["Brücke " * 1100, *lines_of(own_data / "train.pe")[1:]])
    refused(r"line 1: the post-edit makes \d+ subwords")
    (own_data / "train.pe").unlink()
    refused("too few post-edits")
    assert not (tmp_path / "run").exists()
