import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from qe_ray.data.segment import parse_segment
from qe_ray.text.words import tokenise
from scripts.builtin.made import bitext
from scripts.builtin.made.alignment import align
from scripts.builtin.made.change import Change, both_ways, changed_row, edited, mirrored_row
from scripts.builtin.made.gross import in_paragraph, without_sentence
from scripts.builtin.made.maker import Maker
from scripts.builtin.made.negations import negations
from scripts.builtin.made.tables import SAME, WORDS, table_of, verb_forms
from scripts.builtin.raw_text import as_sentence, moved_tags
from scripts.builtin.rows import key_of, major_share, side_of, span_row
from scripts.builtin.stages import with_second_opinions
from scripts.builtin.twins import TEXT, changed_spans, read_text


def marked(row, spans="errors", text="mt"):
    return [row[text][span["start"] : span["end"]] for span in row[spans]]


def sentence(english, other, language="de", links=None):
    return bitext.Sentence(bitext.Text(english, "en"), bitext.Text(other, language), "test", "train", links or {})


@pytest.fixture(scope="module")
def maker():
    """From the model-written German and Chinese, without XLM-R's neighbours."""
    entries = [entry for name in ("german", "chinese-korean") for entry in read_text(TEXT / f"train-{name}.tsv")]
    rows = [
        {"language": entry["lp"][3:], "english": entry["src"].replace("⟦", "").replace("⟧", ""), "other": entry["good"]}
        | {"origin": "django", "side": "train"}
        for entry in entries
        if entry["lp"] in ("en-de", "en-zh")
    ]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bitext, "nearest_words", lambda words, count: {})
        return Maker(rows)


def test_tags_move_onto_our_tokens_of_the_raw_text():
    tokens = ["我", "喜", "欢", "猫", "。"]
    text = as_sentence(tokens, "zh")
    assert tokenise(text, "zh") == ["我", "喜欢", "猫", "。"]
    words, gaps = moved_tags(tokens, [False, False, True, False, False], [False] * 4 + [True, False], text, "zh")
    assert words == [False, True, False, False]
    assert gaps == [False, False, False, True, False]


def test_tags_do_not_move_onto_another_text():
    assert moved_tags(["a", "cat"], [False, True], [], "a mouse", "en") is None


def test_one_sentence_is_on_one_side_however_it_is_written():
    assert key_of("Don't stop , please .") == key_of("don’t stop, please.")
    assert {side_of(f"sentence {number}") for number in range(300)} == {"train", "dev", "test"}


def test_alignment_finds_the_words_that_go_together():
    draw = random.Random(0)
    left = [draw.sample("abcdefghijkl", 4) for _ in range(200)]
    links = align(left, [[word.upper() for word in reversed(words)] for words in left])
    assert links == [{0: 3, 1: 2, 2: 1, 3: 0}] * 200


@pytest.mark.parametrize(
    "forms",
    ["stop stops stopped stopped stopping", "deny denies denied denied denying", "rise rises rose risen rising"],
)
def test_verbs_inflect(forms):
    assert verb_forms(forms.split()[0]) == forms.split()


@pytest.mark.parametrize("language", [file.stem for file in sorted(WORDS.glob("*.txt"))])
def test_no_table_calls_one_change_both_harmless_and_wrong(language):
    for word, exchanges in table_of(language).exchanges.items():
        same, wrong = ({new for kind, new in exchanges if (kind == SAME) == wanted} for wanted in (True, False))
        assert not same & wrong, word


def test_an_edit_mends_the_english_article():
    text = bitext.Text("It is a new rule.", "en")
    assert edited(text, [(text.spans[3], "old")]) == ("It is an old rule.", [(9, 12)])


def test_a_change_to_the_source_marks_its_translation_and_has_a_good_mirror():
    pair = sentence("Open the door", "Öffne die Tür")
    change, _ = both_ways("word", pair, [(pair.english.spans[2], "box")], [(pair.other.spans[2], "Kiste")])
    faulty, mirrored = changed_row(pair, pair.english, change), mirrored_row(pair, pair.english, change)
    assert (faulty["src"], marked(faulty), faulty["mqm"]) == ("Open the box", ["Tür"], -5)
    assert (mirrored["src"], mirrored["mt"], mirrored["mqm"]) == ("Open the box", "Öffne die Kiste", 0)
    backwards = changed_row(pair, pair.other, change)
    assert (backwards["lp"], marked(backwards)) == ("de-en", ["box"])


def test_a_change_to_the_source_whose_place_is_unknown_gives_no_row():
    pair = sentence("Open the door", "Öffne die Tür")
    assert changed_row(pair, pair.english, Change("word", pair.english, [(pair.english.spans[2], "box")])) is None


def test_a_negation_is_lost_on_either_side(maker):
    pair = sentence("You cannot edit this page.", "您无法编辑此页面。", "zh")
    changes = list(negations(pair, maker.bitexts["zh"], maker.english, random.Random(0)))
    english, chinese = (edited(change.text, change.edits)[0] for change in changes)
    assert english == "You can edit this page."
    assert chinese in ("您可以编辑此页面。", "您能够编辑此页面。")


def test_a_paragraph_keeps_its_error_in_place():
    faulty, other = span_row("en-de", "Two cats.", "Drei Katzen.", [(0, 4)]), span_row("en-de", "Yes.", "Ja.")
    assert marked(in_paragraph(faulty, [other], [other])) == ["Drei"]
    dropped = without_sentence(faulty, [other], [])
    assert (dropped["mt"], marked(dropped, "source_errors", "src")) == ("Ja.", ["Two cats."])


@settings(max_examples=5, derandomize=True, deadline=None)
@given(st.integers(0, 1000))
def test_made_groups_are_valid_and_repeatable(maker, seed):
    groups, again = (
        list(maker.groups(["django"], "train", slice(seed % 20, None, 20), random.Random(seed))) for _ in "ab"
    )
    assert groups == again
    assert any(row["mqm"] for group in groups for row in group)
    for good, *others in groups:
        assert (good["kind"], good["mqm"]) == ("good", 0)
        for row in others:
            segment = parse_segment(row, 1, None, True)
            assert (row["src"], row["mt"]) != (good["src"], good["mt"])
            assert bool(segment.errors or segment.source_errors) == (row["mqm"] < 0)


def test_a_twin_marks_its_wrong_word_or_the_place_of_a_lost_one():
    assert changed_spans("Das rote Auto", "Das blaue Auto", "de") == [(4, 9)]
    assert changed_spans("Das rote Auto", "Das Auto", "de") == [(3, 3)]


def test_the_subtle_test_set_shares_no_source_with_the_other_text():
    sources = {file.stem: {key_of(entry["src"]) for entry in read_text(file)} for file in TEXT.glob("*.tsv")}
    subtle = sources.pop("test-subtle")
    assert subtle
    assert not subtle & set().union(*sources.values())


def test_second_opinions_translate_the_same_source_and_are_sometimes_bad():
    rows = [{"src": src, "mt": f"{src} {mqm}", "mqm": mqm} for src in "ab" for mqm in (0, -1, -5)]
    given_one = [row for row in with_second_opinions(rows * 400, rows, random.Random(0)) if "ppe" in row]
    assert 0.1 < len(given_one) / 2400 < 0.15
    assert {(row["src"], row["ppe"]) for row in given_one} == {(row["src"], row["mt"]) for row in rows}


def test_major_share_counts_raters_and_not_spans():
    spans = [{"severity": severity, "rater": rater} for severity, rater in [("major", "a")] * 2 + [("minor", "b")]]
    assert major_share({"errors": spans, "source_errors": [], "raters": 4}) == 0.25
