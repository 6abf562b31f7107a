"""Interface strings that differ in one English word, with their translations exchanged."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache

from scripts.builtin.made.bitext import Bitext, English, Sentence, Text, is_content, stem
from scripts.builtin.made.change import Change, Edit, both_ways
from scripts.builtin.made.tables import SAME, table_of

CATALOGUES = ("django", "wagtail")
_MOST_WORDS_CHANGED, _TRIED = 3, 12
_UNRELATED_SHARE = 0.3


def _templates(text: Text) -> Iterator[tuple[int, str]]:
    """The text with each content word blanked in turn."""
    for at, (start, end) in enumerate(text.spans):
        if is_content(text.words[at]):
            yield at, f"{text.text[:start]}\0{text.text[end:]}".lower()


@cache
def _by_template(bitext: Bitext) -> dict[tuple[str, str], list[Sentence]]:
    found = defaultdict(list)
    for sentence in bitext.sentences:
        if sentence.origin in CATALOGUES:
            for _, template in _templates(sentence.english):
                found[sentence.side, template].append(sentence)
    return found


def _shared_length(old: Sequence[str], new: Sequence[str]) -> int:
    return next((at for at, (a, b) in enumerate(zip(old, new, strict=False)) if a != b), min(len(old), len(new)))


def differing(old: Sequence[str], new: Sequence[str]) -> tuple[int, int, int]:
    """Where the two start to differ, and where the difference ends in each."""
    start = _shared_length(old, new)
    tail = _shared_length(old[start:][::-1], new[start:][::-1])
    return start, len(old) - tail, len(new) - tail


def _edit(old: Text, new: Text) -> Edit | None:
    """Only where the two translations, too, differ in just one place."""
    start, old_end, new_end = differing(old.lower, new.lower)
    if not (0 < old_end - start <= _MOST_WORDS_CHANGED and 0 < new_end - start <= _MOST_WORDS_CHANGED):
        return None
    if set(map(stem, old.words[start:old_end])) == set(map(stem, new.words[start:new_end])):
        return None
    span, words = old.span(start, old_end), new.text[slice(*new.span(start, new_end))]
    return (span, words) if (old.text[: span[0]] + words + old.text[span[1] :]).lower() == new.text.lower() else None


def similar_strings(sentence: Sentence, bitext: Bitext, english: English, draw: random.Random) -> Iterator[Change]:
    if sentence.origin not in CATALOGUES:
        return
    for at, template in _templates(sentence.english):
        old, similar = sentence.english.lower[at], _by_template(bitext)[sentence.side, template]
        confusable = {new.lower(): kind != SAME for kind, new in table_of("en").exchanges.get(old, ())}
        listed = [other for other in similar if confusable.get(other.english.lower[at])]
        # Any two single words share a template, and most such pairs are too far apart to teach anything.
        if not listed and len(sentence.english.words) == 1 and draw.random() > _UNRELATED_SHARE:
            continue
        for other in draw.sample(listed or similar, min(_TRIED, len(listed or similar))):
            new = other.english.words[at]
            differs = confusable.get(new.lower(), not english.may_be_synonyms(old, new))
            if differs and (edit := _edit(sentence.other, other.other)):
                yield from both_ways("similar string", sentence, [(sentence.english.spans[at], new)], [edit])
                break
