"""One word for another: from the tables, from their translations, and from XLM-R's embeddings."""

import random
import re
from collections import Counter
from collections.abc import Iterator

from scripts.builtin.made.bitext import Bitext, English, Sentence, Text, is_content, stem
from scripts.builtin.made.change import Change, both_ways, cased_like
from scripts.builtin.made.tables import NEGATION, SAME, table_of
from scripts.builtin.rows import UNSPACED

_UNINFLECTED = frozenset(["zh", "ja", "id", "ms", "vi", "th", "km", "my", "tl"])
_LONGEST_PHRASE = 5
_JAPANESE_NOUN = re.compile("[\u30a0-\u30ff\u4e00-\u9fff]{2,}")
# These need a word on the other side that shows the difference: many languages mark no gender or tense.
_GRAMMATICAL = ("gender", "modality", "tense")


def phrases(text: Text) -> Iterator[tuple[int, int, str]]:
    """The first word, the end and the text of each longest phrase that the language's table lists."""
    listed, start = table_of(text.language).exchanges, 0
    while listed and start < len(text.words):
        ends = range(min(start + _LONGEST_PHRASE, len(text.words)), start, -1)
        found = ((end, text.text[slice(*text.span(start, end))]) for end in ends)
        end, phrase = next(((end, phrase) for end, phrase in found if phrase.lower() in listed), (start + 1, ""))
        if phrase:
            yield start, end, phrase
        start = end


def _fit(bigrams: set[tuple[str, str]], text: Text, start: int, end: int, new: str) -> int:
    """With how many of its two neighbours `new` has been seen."""
    (before, after), words = text.around(start, end), new.lower().split()
    return ((before, words[0]) in bigrams) + ((words[-1], after) in bigrams)


def _is_part_of_name(text: Text, start: int, phrase: str) -> bool:
    return text.language == "en" and start > 0 and phrase[0].isupper() and len(text.words) > 4


def _shows_difference(sentence: Sentence, bitext: Bitext, text: Text, linked: list[int], old: str, new: str) -> bool:
    """Whether the other side could not just as well translate `new`."""
    theirs = [sentence.opposite(text).words[at] for at in linked]
    if text is sentence.english:
        added = [word for word in new.lower().split() if word not in old.lower().split()]
        return all(bitext.share(word, english) < 0.04 for word in theirs for english in added)
    return all(bitext.share(new, english) < 0.04 for english in theirs)


def from_tables(sentence: Sentence, bitext: Bitext, english: English, draw: random.Random) -> Iterator[Change]:
    for text, bigrams in ((sentence.english, english.bigrams), (sentence.other, bitext.bigrams)):
        for start, end, old in phrases(text):
            kind, new = draw.choice(table_of(text.language).exchanges[old.lower()])
            fit = _fit(bigrams, text, start, end, new)
            if kind == NEGATION or (old[0].islower() and new[0].isupper() and text.language != "de"):
                continue
            if kind != "name" and _is_part_of_name(text, start, old):
                continue
            edits = [(text.span(start, end), cased_like(new, old))]
            if kind == SAME:
                spelt_out = old.isdecimal() and not text.text.startswith(" ", text.spans[start][1])
                if fit >= (2 if text is sentence.english else 1) and not spelt_out:
                    yield Change(kind, text, edits)
                continue
            linked = sentence.linked(text, start, end + (kind == "tense"))
            if kind in _GRAMMATICAL and (not linked or (kind == "tense" and bitext.language in _UNINFLECTED)):
                continue
            fluent = fit >= 1 or kind == "name" or text is sentence.other
            if fluent and _shows_difference(sentence, bitext, text, linked, old, new):
                yield Change(kind, text, edits, [sentence.opposite(text).spans[at] for at in linked])


def _is_whole_word(word: str, language: str) -> bool:
    if language == "ja":
        return bool(_JAPANESE_NOUN.fullmatch(word))
    return len(word) >= (2 if language in UNSPACED else 3) and not (language in UNSPACED and word.isascii())


def _translation(sentence: Sentence, bitext: Bitext, at: int, english: str) -> tuple[str, bool] | None:
    """A word for `english` to put in the place of the other language's word `at`, and whether its grammar is sure."""
    text, found = sentence.other, []
    old, before = text.words[at], text.around(at, at + 1)[0]
    translations = bitext.translations.get(english.lower(), Counter())
    for new, count in translations.items():
        common = count >= max(2, 0.15 * translations.total())
        usable = common and _is_whole_word(new, text.language) and bitext.share(new, english) >= 0.6
        if not usable or stem(new) == stem(old) or (new[0].isupper() != old[0].isupper() and at > 0):
            continue
        ending = (new[-1] == old[-1]) + (new[-2:] == old[-2:])
        follows = (before, new.lower()) in bitext.bigrams
        if text.language in _UNINFLECTED:
            fit = _fit(bitext.bigrams, text, at, at + 1, new)
            found.append((fit > 0 and count > 2, fit, count, new))
        elif ending or follows:
            found.append((bool(ending and follows), ending + follows, count, new))
    if not found:
        return None
    sure, _, _, best = max(found)
    return cased_like(best, old), sure


def _reliable_links(sentence: Sentence, bitext: Bitext) -> Iterator[tuple[int, int]]:
    for i, j in sentence.links.items():
        english, word = sentence.english.words[i], sentence.other.words[j]
        whole = _is_whole_word(word, bitext.language) and not _is_part_of_name(sentence.english, i, english)
        if whole and is_content(english) and word != english and bitext.share(word, english) >= 0.6:
            yield i, j


def _exchanged(kind: str, sentence: Sentence, bitext: Bitext, link: tuple[int, int], new: str) -> list[Change]:
    (i, j), english, other = link, sentence.english, sentence.other
    found = _translation(sentence, bitext, j, new)
    if not found or bitext.share(found[0], english.words[i]) or bitext.share(other.words[j], new):
        return []
    edits = [(english.spans[i], cased_like(new, english.words[i]))], [(other.spans[j], found[0])]
    return both_ways(kind, sentence, *edits, fluent=found[1])


def from_translations(sentence: Sentence, bitext: Bitext, english: English, draw: random.Random) -> Iterator[Change]:
    """The English table, carried into the other language by the word links."""
    text = sentence.english
    for i, j in _reliable_links(sentence, bitext):
        listed = table_of("en").exchanges.get(text.lower[i], [])
        for kind, new in draw.sample(listed, min(3, len(listed))):
            if kind not in (SAME, "modality", "tense") and _fit(english.bigrams, text, i, i + 1, new):
                yield from _exchanged(kind, sentence, bitext, (i, j), new)
        found = _translation(sentence, bitext, j, text.lower[i])
        # Chinese has no ending to tell one sense of a word from another, and has its own table.
        if (
            found
            and found[1]
            and bitext.language != "zh"
            and _fit(bitext.bigrams, sentence.other, j, j + 1, found[0]) == 2
        ):
            yield Change(SAME, sentence.other, [(sentence.other.spans[j], found[0])])


def from_neighbours(sentence: Sentence, bitext: Bitext, english: English, draw: random.Random) -> Iterator[Change]:
    """A word that XLM-R holds to be close, that suits the place, and that no language translates alike."""
    text = sentence.english
    for i, j in _reliable_links(sentence, bitext):
        old = text.lower[i]
        others = [
            new
            for new in english.neighbours.get(old, ())
            if _ending(new) == _ending(old) and _fit(english.bigrams, text, i, i + 1, new) == 2
            if not english.may_be_synonyms(old, new) and not table_of("en").are_synonyms(old, new)
        ]
        if others:
            new = draw.choice(others[:3])
            alone = Change(
                "neighbour", text, [(text.spans[i], cased_like(new, text.words[i]))], [sentence.other.spans[j]]
            )
            yield from _exchanged("neighbour", sentence, bitext, (i, j), new) or [alone]


def _ending(word: str) -> str:
    return next((ending for ending in ("ing", "ed", "ly", "al", "ss", "s") if word.endswith(ending)), "")


def _dropped(text: Text, at: int) -> tuple[tuple[int, int], str] | None:
    """The edit that takes out one word from inside a sentence."""
    start, end = text.spans[at]
    if text.language == "zh":
        return (start, end + text.text.startswith(("的", "地"), end)), ""
    if text.language in UNSPACED or at == 0 or text.text[start - 1] != " ":
        return None
    return ((start, end + 1), "") if text.text.startswith(" ", end) else ((start - 1, end), "")


def modifiers(sentence: Sentence, bitext: Bitext, english: English, draw: random.Random) -> Iterator[Change]:
    text, listed = sentence.english, table_of("en").modifiers
    for i, j in sentence.links.items():
        before, after = text.around(i, i + 1)
        if before in ("and", "or", "very", "more", "most", "not", "too", "as", "at", "so"):
            continue
        if (
            text.words[i] in listed
            and is_content(after)
            and bitext.share(sentence.other.words[j], text.words[i]) >= 0.6
        ):
            own, theirs = _dropped(text, i), _dropped(sentence.other, j)
            if own and theirs and text.text[text.spans[i][1]] == " ":
                yield Change("modifier", text, [own], [sentence.other.spans[j]], [theirs])
                yield Change("modifier", sentence.other, [theirs], [text.spans[i]], [own])
        elif before in ("the", "a", "an", "of", "your") and text.words[i].islower() and not is_content(after):
            fitting = [new for new in sorted(listed) if {(before, new), (new, text.words[i])} <= english.bigrams]
            if fitting and (new := draw.choice(fitting)) not in text.lower and draw.random() < 0.3:
                yield Change("modifier", text, [((text.spans[i][0],) * 2, f"{new} ")])
