"""A lost or an added negation."""

import random
import re
from collections.abc import Iterator

from qe_ray.data.faults.negation import opposites
from scripts.builtin.made.bitext import Bitext, English, Sentence, Text, is_content
from scripts.builtin.made.change import Change, cased_like
from scripts.builtin.made.tables import NEGATION, table_of, verb_forms
from scripts.builtin.made.words import phrases
from scripts.builtin.rows import UNSPACED, Span

NEGATOR = re.compile(r"\b(not|no|never|cannot|\w+n['’]t)\b", re.I)
# With these, a negation that is lost or added leaves a sentence that nobody would write, or one that means the same.
_UNSUITED = re.compile(
    r"\b(any\w*|yet|n?either|nor|none|nothing|without|not only|or not|whether|un\w+able|fail\w*)\b|\?"
)
_AUXILIARIES = {"is", "are", "was", "were", "will", "would", "should", "could", "must", "can", "has", "have", "had"}
_CONTRACTED = {"can't": "can", "cannot": "can", "won't": "will"} | {f"{verb}n't": verb for verb in _AUXILIARIES}
# Where in its forms a verb has the one that stands for do, does or did with it.
_DO = {"do": 0, "does": 1, "did": 2}
Negation = tuple[int, int, str]


def _negates(verb: str, word: str, following: str) -> bool:
    return word in ("not", "never") or (word == "no" and verb in ("is", "are", "was", "were") and following != "longer")


def _english_losses(text: Text, english: English) -> Iterator[Negation]:
    words = [word.replace("’", "'") for word in text.lower] + ["", ""]
    for at, word in enumerate(words[:-2]):
        if word in _CONTRACTED:
            yield at, at + 1, _CONTRACTED[word]
        elif word in _AUXILIARIES and _negates(word, words[at + 1], words[at + 2]):
            yield at, at + 2, word
        elif word.removesuffix("n't") in _DO and (word not in _DO or words[at + 1] == "not"):
            verb = at + 1 + (word in _DO)
            if words[verb] and english.counts[verb_forms(words[verb])[2]]:
                yield at, verb + 1, verb_forms(words[verb])[_DO[word.removesuffix("n't")]]


def _english_additions(text: Text) -> Iterator[Negation]:
    for at, word in enumerate(text.words[:-1]):
        perfect = text.words[at + 1] == "been" or text.words[at + 1].endswith("ed")
        if word in _AUXILIARIES and text.lower[at + 1] != "also" and (perfect or not word.startswith("ha")):
            yield at, at + 1, "cannot" if word == "can" else f"{word} not"
    if text.lower[0] == "please" and len(text.words) > 1 and is_content(text.words[1]):
        yield 0, 1, "please do not"


def _other_changes(text: Text, lost: bool) -> Iterator[Negation]:
    table = table_of(text.language)
    for start, end, old in phrases(text):
        if (old.lower() in table.negated) == lost:
            yield from ((start, end, new) for kind, new in table.exchanges[old.lower()] if kind == NEGATION)
    space = "" if text.language in UNSPACED else " "
    losses, additions = opposites(text.words, text.language)
    # German puts its negation where these rules cannot, and Chinese has its table.
    for start, end, new in losses if lost else additions if text.language not in ("de", "zh") else ():
        if new:
            yield start, end, space.join(new)
        elif end < len(text.words) and text.text[text.spans[start][1] : text.spans[end][0]] == space:
            # The word that was negated bears the error.
            yield start, end + 1, text.words[end]


def _counterparts(sentence: Sentence, text: Text, start: int, end: int, lost: bool) -> list[Span]:
    if lost and text is sentence.other:
        return [found.span() for found in NEGATOR.finditer(sentence.english.text)]
    linked = sentence.linked(text, start, end) or sentence.linked(text, end, end + 1)
    return [sentence.opposite(text).spans[at] for at in linked]


def negations(sentence: Sentence, bitext: Bitext, english: English, draw: random.Random) -> Iterator[Change]:
    own, count = sentence.english, len(NEGATOR.findall(sentence.english.text))
    if count > 1 or _UNSUITED.search(own.text):
        return
    lost = count == 1
    in_english = _english_losses(own, english) if lost else _english_additions(own)
    for text, found in ((own, list(in_english)), (sentence.other, list(_other_changes(sentence.other, lost)))):
        if found:
            start, end, new = draw.choice(found)
            edit = text.span(start, end), cased_like(new, text.words[start])
            kind = "lost negation" if lost else "added negation"
            yield Change(kind, text, [edit], _counterparts(sentence, text, start, end, lost))
