import numpy as np
import pytest
import sacrebleu
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import matthews_corrcoef, mean_absolute_error, root_mean_squared_error
from support.common import command, write_split

from qe_ray.metrics import reference
from qe_ray.metrics.edits import align, distance, distance_matrix
from qe_ray.metrics.labels import label
from qe_ray.metrics.scores import Tally, trivial_floor
from qe_ray.metrics.significance import confidence_intervals, paired_bootstrap, williams
from qe_ray.metrics.thresholds import decide, tune

WORDS = st.lists(st.sampled_from(["a", "A", "b", "c", "d", "e"]), max_size=14)
REFERENCE = "Israeli officials are responsible for airport security"
SYSTEM_A = "Israeli officials responsibility of airport safety"
SYSTEM_B = "airport security Israeli officials are responsible"
HALF = [dict.fromkeys(["words", "gaps", "source"], 0.5)] * 200


def system(seed, noise, sentences=200):
    """Logits and HTER that follow the same gold labels more or less closely."""
    truth, random = np.random.default_rng(0), np.random.default_rng(seed)
    lengths = truth.integers(1, 12, sentences)
    gold = {
        task: [truth.random(length + (task == "gaps")) < share for length in lengths]
        for task, share in (("words", 0.3), ("gaps", 0.05), ("source", 0.25))
    }
    outputs = {task: [tags + noise * random.normal(size=len(tags)) for tags in rows] for task, rows in gold.items()}
    gold["hter"] = truth.random(sentences).round(1)
    return outputs | {"hter": gold["hter"] + noise * random.normal(size=sentences) / 2}, gold


def folded(side):
    return np.hstack([np.append(words, False) | gaps for words, gaps in zip(side["words"], side["gaps"], strict=True)])


def tally(seed, noise):
    outputs, gold = system(seed, noise)
    return Tally.of(decide(outputs, HALF), gold)


def test_scores_equal_those_of_scikit_learn_and_scipy():
    outputs, gold = system(1, 0.6)
    tags = decide(outputs, HALF)

    def mcc(*tasks):
        return matthews_corrcoef(*(np.hstack([row for t in tasks for row in side[t]]) for side in (gold, tags)))

    hter = gold["hter"], outputs["hter"]
    assert Tally.of(tags, gold).scores() == pytest.approx(
        {
            "pearson": stats.pearsonr(*hter)[0],
            "spearman": stats.spearmanr(*hter)[0],
            "mae": mean_absolute_error(*hter),
            "rmse": root_mean_squared_error(*hter),
            "mcc_target": mcc("words", "gaps"),
            "mcc_words": mcc("words"),
            "mcc_gaps": mcc("gaps"),
            "mcc_source": mcc("source"),
            "mcc_eos": matthews_corrcoef(*map(folded, (gold, tags))),
        }
    )


def test_constant_labels_give_no_nan():
    scores = Tally.of({"hter": [0.1, 0.2], "source": [[True], [False]]}, {"hter": [0.5, 0.5], "source": [[False]] * 2})
    assert (scores.scores()["pearson"], scores.scores()["mcc_source"]) == (None, 0)


def test_the_trivial_floor_is_every_word_bad_and_every_gap_ok():
    gold = {"words": [[True, False]], "gaps": [[False, False, False]]}
    assert trivial_floor(gold) == pytest.approx(matthews_corrcoef([1, 0, 0, 0, 0], [1, 1, 0, 0, 0]))


def test_tuned_thresholds_follow_shifted_logits():
    outputs, gold = system(1, 0.5)
    shifted = outputs | {task: [row + 3 for row in outputs[task]] for task in ("words", "gaps", "source")}
    tuned = Tally.of(decide(shifted, [tune(shifted, gold, "mean")] * 200), gold).scores()
    untuned = tally(1, 0.5).scores()
    assert tuned["mcc_target"] > untuned["mcc_target"] and tuned["mcc_source"] >= untuned["mcc_source"]


def test_a_system_does_not_differ_from_itself_but_does_from_a_far_worse_one():
    good, bad = tally(1, 0.3), tally(2, 1.5)
    assert not any(result["significant"] for result in paired_bootstrap(good, good, 200, 0).values())
    assert all(result["significant"] for result in paired_bootstrap(good, bad, 200, 0).values())
    (first, gold), second = good.rows["hter"].T, bad.rows["hter"][:, 0]
    assert williams(first, first, gold) == {"t": 0, "p_value": 1, "significant": False}
    assert williams(first, second, gold)["significant"] and williams(first, second, gold)["t"] < 0


def test_williams_rejects_a_true_null_about_one_time_in_twenty():
    random = np.random.default_rng(0)
    draws = random.normal(size=(1000, 3, 60))
    assert 30 <= sum(williams(gold + a, gold + b, gold)["significant"] for gold, a, b in draws) <= 70


def test_the_interval_for_pearson_is_near_scipys():
    scored = tally(1, 0.6)
    expected = stats.pearsonr(*scored.rows["hter"].T).confidence_interval()
    assert confidence_intervals(scored, 500, 0)["pearson"] == pytest.approx(list(expected), abs=0.03)


@pytest.mark.parametrize(
    ("hyp", "rates", "bleu", "classroom"),
    [
        (SYSTEM_A, [4 / 7, 4 / 7, 4 / 7], 0, [0.4286, 0.0857, 0, 0]),
        (SYSTEM_B, [1 / 7, 5 / 7, 2 / 7], 0.5115, [0.8571, 0.6857, 0.3429, 0.1143]),
    ],
)
def test_the_exercise_sheet(hyp, rates, bleu, classroom, tmp_path):
    write_split(tmp_path / "x", hyp=[hyp], ref=[REFERENCE])
    found = command("mt-metrics", "--hyp", tmp_path / "x.hyp", "--ref", tmp_path / "x.ref", "--json").json
    assert [found["per"], found["wer"], found["ter"], found["bleu"]] == pytest.approx([*rates, bleu], abs=1e-4)
    assert found["classroom_bleu"] == pytest.approx(classroom, abs=1e-4)


def test_explain_and_per_sentence(tmp_path):
    write_split(tmp_path / "x", hyp=[SYSTEM_A, SYSTEM_B], ref=[REFERENCE] * 2)
    files = ["mt-metrics", "--hyp", tmp_path / "x.hyp", "--ref", tmp_path / "x.ref"]
    assert "6/6 4/5 2/4 1/3" in command(*files, "--explain", "--line", 2).out
    found = command(*files, "--per-sentence", "--json").json
    assert [row["wer"] for row in [*found["sentences"], found]] == pytest.approx([4 / 7, 5 / 7, 9 / 14])


@given(WORDS, WORDS.filter(bool))
def test_ter_and_bleu_equal_sacrebleus(hyp, ref):
    texts, found = (" ".join(hyp), [" ".join(ref)]), reference.scores(reference.count(hyp, ref))
    ter = sacrebleu.sentence_ter(*texts).score / 100
    assert found["ter"] == pytest.approx(ter) and label(hyp, ref).hter == pytest.approx(min(1, ter))
    bleu = sacrebleu.BLEU(tokenize="none", smooth_method="none").corpus_score([texts[0]], [texts[1]])
    assert found["bleu"] == pytest.approx(bleu.score / 100)


@given(WORDS, WORDS)
def test_the_edits_turn_the_hypothesis_into_the_reference_at_least_cost(hyp, ref):
    edits = align(hyp, ref)
    assert [hyp[i] if kind == "match" else ref[j] for kind, i, j in edits if kind != "extra"] == ref
    assert [i for kind, i, _ in edits if kind != "missing"] == list(range(len(hyp)))
    assert distance(edits) == distance_matrix(ref, hyp)[-1][-1]


@pytest.mark.parametrize(
    ("mt", "post_edit", "words", "gaps", "hter"),
    [
        ("a b c", "a x c", "010", "0000", 1 / 3),
        ("a c", "a b c", "00", "010", 1 / 3),
        ("a b c", "a c", "010", "0000", 1 / 2),
        ("a b", "A b", "10", "000", 0),
        ("a a", "a", "10", "000", 1),
        ("", "a", "", "1", 1),
        ("a", "", "1", "00", 1),
        ("", "", "", "0", 0),
    ],
)
def test_labels(mt, post_edit, words, gaps, hter):
    found = label(mt.split(), post_edit.split())
    assert (found.words, found.gaps, found.hter) == ([t == "1" for t in words], [t == "1" for t in gaps], hter)
