"""Names and numbers: one for another, or two in each other's roles."""

import random
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from babel import Locale

from scripts.builtin.made.bitext import Bitext, English, Sentence, Text
from scripts.builtin.made.change import Change, both_ways
from scripts.builtin.rows import UNSPACED, Span

_COUNTRIES = """
AR AT AU BE BR CA CH CL CN CZ DE DK EG ES FI FR GB GR HU ID IE IL IN IQ IR IT JP KE KR MX MY NG NO NZ PE PK PL PT RO RU
SE SG SK SI SY TH TR UA US VN ZA
"""
_LANGUAGES = "ar cs da de el en es fi fr he hi hu it ja ko nl pl pt ro ru sk sl sv th tr uk"
_LISTED = re.compile(r"\b(and|or|versus|vs)\b|[,;/(]")
Place = tuple[Span, Span]


@cache
def _cldr_names(language: str) -> list[list[tuple[str, str]]]:
    """Groups of countries, languages, months and days, each in English and in `language`."""

    def groups(locale: Locale) -> list[list[str]]:
        return [
            [locale.territories.get(code, "") for code in _COUNTRIES.split()],
            [locale.languages.get(code, "") for code in _LANGUAGES.split()],
            *([name for _, name in sorted(names["format"]["wide"].items())] for names in (locale.months, locale.days)),
        ]

    both = zip(groups(Locale("en")), groups(Locale.parse(language)), strict=True)
    return [[names for names in zip(*group, strict=True) if all(names)] for group in both]


def _only_place(text: Text, phrase: str) -> Span | None:
    if text.text.count(phrase) != 1:
        return None
    start = text.text.index(phrase)
    end, (starts, ends) = start + len(phrase), zip(*text.spans, strict=True)
    return (start, end) if start in starts and end in ends else None


def known_names(sentence: Sentence, bitext: Bitext, english: English, draw: random.Random) -> Iterator[Change]:
    for group in _cldr_names(bitext.language):
        for name, translation in (names for names in group if names[0] in sentence.english.text):
            own, theirs = _only_place(sentence.english, name), _only_place(sentence.other, translation)
            new, new_translation = draw.choice(group)
            if own and theirs and new not in sentence.english.text:
                yield from both_ways("name", sentence, [(own, new)], [(theirs, new_translation)])


def _is_name(word: str, english: English) -> bool:
    return word.istitle() and word.isalpha() and len(word) > 2 and not english.counts[word.lower()]


def _name_places(sentence: Sentence, english: English) -> list[Place]:
    """Names that are copied, or that a link leads to."""
    text, other, places = sentence.english, sentence.other, []
    for at, word in enumerate(text.words):
        if _is_name(word, english) and text.words.count(word) == 1:
            j = other.words.index(word) if word in other.words else sentence.links.get(at)
            if j is not None and len(other.words[j]) > 1 and not other.words[j][0].islower():
                places.append((text.spans[at], other.spans[j]))
    return places


def _written(sentence: Sentence, place: Place) -> tuple[str, str]:
    return sentence.english.text[slice(*place[0])], sentence.other.text[slice(*place[1])]


def _exchanged_roles(sentence: Sentence, places: list[Place], draw: random.Random) -> list[Change]:
    if len(places) < 2:
        return []
    first, second = sorted(draw.sample(places, 2))
    between = sentence.english.text[first[0][1] : second[0][0]]
    # The order of a list does not matter, and the parts of one name have no roles.
    if _LISTED.search(between) or not any(word.islower() for word in between.split()) or first[1] == second[1]:
        return []
    one, two = _written(sentence, first), _written(sentence, second)
    edits = ([(first[side], two[side]), (second[side], one[side])] for side in (0, 1))
    return both_ways("roles", sentence, next(edits), next(edits))


def _word_before(sentence: Sentence, place: Place) -> str:
    """It tells a town from a surname well enough. All first names count as one."""
    word = "".join(sentence.english.text[: place[0][0]].split()[-1:])
    return "Name" if word.istitle() else word


@cache
def _donors(bitext: Bitext, english: English) -> dict[str, list[tuple[str, str]]]:
    found = defaultdict(list)
    for sentence in bitext.sentences:
        for place in _name_places(sentence, english):
            found[_word_before(sentence, place)].append(_written(sentence, place))
    return found


def names(sentence: Sentence, bitext: Bitext, english: English, draw: random.Random) -> Iterator[Change]:
    if not (places := _name_places(sentence, english)):
        return
    text = sentence.english.text
    whole = [own for own in places if _word_before(sentence, own) != "Name" and not text[own[0][1] :][:2].istitle()]
    yield from _exchanged_roles(sentence, whole, draw)
    place = draw.choice(places)
    old, old_translation = _written(sentence, place)
    for new, translation in draw.choices(_donors(bitext, english)[_word_before(sentence, place)], k=8):
        copied = new == translation
        unlike = new[:3] != old[:3] and new not in text and translation != old_translation
        if unlike and copied == (old == old_translation) and _is_adjective(new) == _is_adjective(old):
            sure = copied or bitext.language in UNSPACED
            yield from both_ways("name", sentence, [(place[0], new)], [(place[1], translation)], sure)
            return


def _is_adjective(name: str) -> bool:
    return name.endswith(("ian", "ican", "ish", "ese"))


def _other_number(number: str, draw: random.Random) -> str:
    # It may be a day of the month, and an impossible one would be too easy to see.
    if int(number) <= 31:
        return str(
            draw.choice([other for other in range(2, max(10, min(29, 2 * int(number)))) if other != int(number)])
        )
    if len(number) == 2 and "0" not in number and number[0] != number[1] and draw.random() < 0.3:
        return number[::-1]
    if len(number) < 4 and draw.random() < 0.2:
        return number + "0"
    at = draw.randrange(2 if len(number) == 4 else 0, len(number))
    return number[:at] + draw.choice([digit for digit in "23456789" if digit != number[at]]) + number[at + 1 :]


def numbers(sentence: Sentence, bitext: Bitext, english: English, draw: random.Random) -> Iterator[Change]:
    found = [word for word in sentence.english.words if word.isascii() and word.isdecimal() and int(word) > 1]
    both = [(_only_place(sentence.english, number), _only_place(sentence.other, number)) for number in found]
    if places := [(own, theirs) for own, theirs in both if own and theirs]:
        yield from _exchanged_roles(sentence, places, draw)
        place = draw.choice(places)
        new = _other_number(_written(sentence, place)[0], draw)
        yield from both_ways("number", sentence, [(place[0], new)], [(place[1], new)])
