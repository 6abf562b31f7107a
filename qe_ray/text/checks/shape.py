"""A translation that loops, or is far too short or too long."""

import math
from collections.abc import Iterator

import regex

from qe_ray.text.flags import Flag, Texts

_HAN, _SYLLABLES = regex.compile(r"\p{Han}"), regex.compile(r"[\p{Hiragana}\p{Katakana}\p{Hangul}]")
# A word or, where words have no spaces, a character.
_UNIT = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Khmer}\p{Lao}]|[^\W\p{Han}\p{Hiragana}\p{Katakana}]+"
)
_LONGEST_PHRASE, _LONG_PHRASE_SIZE = 40, 25
# Short texts vary most, so both sizes get this much added before they are compared.
_SLACK, _MOST_RATIO = 15, 2.2


def size(text: str) -> float:
    """About as many letters as English would need."""
    return len(" ".join(text.split())) + 2.0 * len(_HAN.findall(text)) + 0.7 * len(_SYLLABLES.findall(text))


def _loop(text: str, short_too: bool) -> tuple[int, int] | None:
    """Where a phrase is said three times running, or a long one twice. A short word needs four, or `short_too`."""
    found = list(_UNIT.finditer(text))
    units = [unit[0].casefold() for unit in found]
    for period in range(1, min(_LONGEST_PHRASE, len(units) // 2) + 1):
        run = 0
        for at in range(period, len(units) + 1):
            if at < len(units) and units[at] == units[at - period]:
                run += 1
                continue
            if run >= period:
                phrase = "".join(units[at - period : at])
                long = period >= 4 and size(phrase) >= _LONG_PHRASE_SIZE
                if not phrase.isdigit() and (long or run >= (2 if short_too or size(phrase) > 3 else 3) * period):
                    return found[at - run].start(), found[at - 1].end()
            run = 0
    return None


def repetition(texts: Texts) -> Iterator[Flag]:
    if (place := _loop(texts.mt_prose, False)) and not _loop(texts.src_prose, True):
        yield Flag("repetition", "the translation repeats itself, and the source does not", *place)


def length(texts: Texts) -> Iterator[Flag]:
    source, target = size(texts.src_prose), size(texts.mt_prose)
    if regex.search(r"\p{L}{3}|\p{Han}", texts.src_prose) and not any(map(str.isalnum, texts.mt_prose)):
        yield Flag("empty", "the translation has no words")
    elif source and abs(math.log((target + _SLACK) / (source + _SLACK))) > math.log(_MOST_RATIO):
        yield Flag("length", f"the translation has {target / source:.0%} of the source's length")
