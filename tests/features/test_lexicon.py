import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.common import segments_of
from support.runs import begin

from qe_ray.data.segment import Segment
from qe_ray.errors import InputError
from qe_ray.features.evidence import lexicon
from qe_ray.features.evidence.edit_rates import EditRates
from qe_ray.metrics.labels import word_tags

DICE_IN_MT, DICE_IN_POST_EDITS, SHORT_OF_THE_USUAL, EDIT_ODDS = 0, 1, 2, 6
WORDS = st.lists(st.sampled_from(["a", "B", "b", "c", '<a href="x">']), max_size=5)


def row(src, mt, post_edit=None):
    labels = {} if post_edit is None else {"words": word_tags(mt, post_edit).words}
    return Segment(line=1, src="", mt="", src_tokens=src, mt_tokens=mt, post_edit=post_edit, labels=labels)


def columns(rates, segment, out_of_fold=False):
    return rates.arrays(segment, out_of_fold, rates=False, lexicon=True)


def test_a_translation_that_editors_replace_stands_out_only_beside_its_source_word():
    train = [row(["bank", f"s{n}"], ["Bank", f"t{n}"], ["Ufer", f"t{n}"]) for n in range(4)]
    train += [row(["bench", f"s{n}"], ["Bank", f"t{n}"], ["Bank", f"t{n}"]) for n in range(4, 8)]
    rates = EditRates.count(train, ["words"], lexicon=True)
    wrong, right, usual = (
        columns(rates, row([src], [mt]))["mt_lexicon"][0]
        for src, mt in (("bank", "Bank"), ("bench", "Bank"), ("bank", "Ufer"))
    )
    assert wrong[[DICE_IN_MT, DICE_IN_POST_EDITS, SHORT_OF_THE_USUAL]] == pytest.approx([16 / 14, 0, -1.6])
    assert usual[[DICE_IN_MT, DICE_IN_POST_EDITS, SHORT_OF_THE_USUAL]] == pytest.approx([0, 1.6, 0])
    assert right[EDIT_ODDS] < 0 < wrong[EDIT_ODDS]


def test_a_training_row_does_not_see_its_own_post_edit(data):
    segments = segments_of(data / "train")
    for at in range(0, len(segments), 12):
        changed = [row(s.src_tokens, s.mt_tokens, ["die", "das"]) if s is segments[at] else s for s in segments]
        one, other = (EditRates.count(rows, ["words"], lexicon=True) for rows in (segments, changed))
        np.testing.assert_equal(columns(one, segments[at], True), columns(other, segments[at], True))
        assert (columns(one, segments[at])["mt_lexicon"] != columns(other, segments[at])["mt_lexicon"]).any()


@given(st.lists(st.tuples(WORDS, WORDS, st.none() | WORDS), max_size=6), WORDS, WORDS)
def test_any_sentence_gets_finite_columns_and_the_same_from_the_stored_lexicon(train, src, mt):
    rates = EditRates.count([row(*three) for three in train], ["words"], lexicon=True)
    found = columns(rates, row(src, mt))
    assert [array.shape for array in found.values()] == [(len(src), 9), (len(mt) + 1, 11)]
    assert all(np.isfinite(array).all() for array in found.values())
    np.testing.assert_equal(found, columns(EditRates(json.loads(json.dumps(rates.stored))), row(src, mt)))


def test_too_much_text_or_no_post_edits_is_refused_before_anything_is_written(space, own_data, tmp_path, monkeypatch):
    monkeypatch.setattr(lexicon, "MOST_WORD_PAIRS", 1000)
    with pytest.raises(InputError, match=r"train, line \d+: past the lexicon's limit of 1,000"):
        begin(space, ["evidence.lexicon=true"], own_data, tmp_path / "run")
    (own_data / "train.pe").unlink()
    with pytest.raises(InputError, match="no post-edits"):
        begin(space, ["evidence.lexicon=true"], own_data, tmp_path / "run")
    assert not (tmp_path / "run").exists()
