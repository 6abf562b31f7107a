import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from qe_ray.scoring.answers import find_omissions, find_spans
from qe_ray.text.words import Casing, capitalised, in_normal_case, offsets, tokenise

PIECES = [
    "Haus",
    "don't",
    " ",
    "  ",
    "\xa0",
    "\t",
    ".",
    "...",
    ",",
    '"',
    "&",
    "<",
    "👩‍👩‍👧",
    "e\u0301",
    "中国",
    "，",
    "\x07",
    "DOTMULTI",
]
TEXTS = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=12).map("".join)


@given(TEXTS, st.sampled_from(["en", "de", "zh", "ja", "th"]), st.randoms())
def test_spans_are_slices_of_the_text_that_cover_just_the_bad_words(text, language, random):
    tokens = tokenise(text, language)
    assert "".join(tokens) == "".join(text.split()) and all(tokens)
    bad = [random.random() < 0.5 for _ in tokens]
    spans = find_spans(text, tokens, bad, [0.5] * len(tokens))
    assert all(text[span.start : span.end] == span.text for span in spans)
    assert "".join("".join(span.text for span in spans).split()) == "".join(itertools.compress(tokens, bad))
    assert all(first.end < second.start for first, second in itertools.pairwise(spans))
    assert [text[start:end] for start, end in offsets(text, tokens)] == tokens


@pytest.mark.parametrize(
    ("text", "language", "tokens"),
    [
        ('He said: "Don\'t go, Mr. Lee."', "en", 'He said : " Don \'t go , Mr. Lee . "'),
        ("Cafe\u0301  👩‍👩‍👧, R&D!", "de", "Cafe\u0301 👩‍👩‍👧 , R & D !"),
        ("私は大阪で友達と、iPhone", "ja", "私 は 大阪 で 友達 と 、 iPhone"),
        ("ฉันกินข้าว", "th", "ฉัน กิน ข้าว"),
        ("我们在北京。", "zh", "我们 在 北京 。"),
    ],
)
def test_tokens(text, language, tokens):
    assert tokenise(text, language) == tokens.split()


def test_a_gap_lies_at_the_word_after_it():
    assert find_omissions(" ab  cd ", ["ab", "cd"], [True, True, True]) == [1, 5, 7]
    assert find_omissions("", [], [True]) == [0]


def test_truecased_and_natural_text_reach_the_model_alike():
    truecased, natural = ['"', "the", "end", ".", "so", "be", "it"], ['"', "The", "end", ".", "So", "be", "it"]
    assert capitalised(truecased) == capitalised(natural) == natural
    assert Casing([truecased]).apply(natural) == truecased
    assert Casing([natural]).apply(natural) == natural


@pytest.mark.parametrize(
    ("language", "given", "shown"),
    [
        ("en", "DO NOT OPEN {name} OR XR-200 . IT IS HOT", "Do not open {name} or XR-200 . It is hot"),
        ("tr", "KAPIYI KİLİTLEYİN", "Kapıyı kilitleyin"),
        ("de", "TÜR SCHLIEßEN", "Tür schließen"),
        *(("en", text, text) for text in ("Open the PDF", "HTML", "%s OK")),
        ("zh", "打开 README 文件", "打开 README 文件"),
    ],
)
def test_only_text_in_capitals_is_put_in_normal_case(language, given, shown):
    assert in_normal_case(given.split(), language) == shown.split()
