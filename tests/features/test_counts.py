"""What the stored counts give away."""

import json
from pathlib import Path

import numpy as np

from qe_ray.data.segment import Segment, fold_of
from qe_ray.features.evidence.counts import FOLDS, Buckets
from qe_ray.features.evidence.edit_rates import EditRates

RELEASED = Path(__file__).parents[1] / "fixtures" / "released" / "format-2" / "run" / "edit_rates.json"


def row(source, mt):
    labels = {"words": [True] * len(mt)}
    return Segment(line=1, src="", mt="", src_tokens=[source], mt_tokens=mt, post_edit=mt, labels=labels)


def seen(rates, words):
    return Buckets(**rates.stored["corpora"][0]).find("word", words, 2)[:, 0]


def test_a_word_is_counted_only_from_several_sources_and_never_listed():
    rows = [row(f"s{at}", ["often"]) for at in range(3)] + [row(f"s{at % 2}", ["quuxington"]) for at in range(50)]
    rates = EditRates.count(rows, ["words"], lexicon=True)
    assert seen(rates, ["often", "quuxington"]).tolist() == [3, 0] and "often" not in json.dumps(rates.stored)


def test_many_words_that_were_never_seen_find_counts_too():
    rates = EditRates.count([row(f"s{at}", [f"w{n}" for n in range(500)]) for at in range(3)], ["words"])
    assert 0.02 < (seen(rates, [f"guess{n}" for n in range(2000)]) > 0).mean() < 0.15 and not rates.confirms_words


def test_a_training_row_finds_a_word_missing_if_only_its_own_fold_makes_it_frequent():
    rows = list({fold_of(own := row(f"s{at}", ["word"]), FOLDS): own for at in range(30)}.values())
    for count, expected in ((3, 0), (4, np.log1p(3) / 4)):
        rates = EditRates.count(rows[:count], ["words"])
        assert rates.arrays(rows[0], True)["mt_edit_rates"][0, 1] == np.float32(expected)


def test_an_old_list_of_words_is_stored_again_with_the_same_counts_and_no_words():
    old = json.loads(RELEASED.read_bytes())
    rates, words = EditRates(json.loads(stored := json.dumps(EditRates(old).stored))), list(old["word"])
    assert seen(rates, words).tolist() == [old["word"][word][0] for word in words] and rates.confirms_words
    assert not any(word in stored for word in words if len(word) > 6)
