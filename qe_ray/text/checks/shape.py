"""A translation that loops, is far too short or too long, or is past the length that its file allows."""

import unicodedata
from collections.abc import Iterator

import regex

from qe_ray.text.checks.texts import Texts
from qe_ray.text.flags import Flag

_HAN, _SYLLABLES = regex.compile(r"\p{Han}"), regex.compile(r"[\p{Hiragana}\p{Katakana}\p{Hangul}]")
# A word or, where words have no spaces, a character.
_UNIT = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Khmer}\p{Lao}]|[^\W\p{Han}\p{Hiragana}\p{Katakana}]+"
)
_VARIANTS = regex.compile(r"\*\[\w+\]|\| ?(?::count|\{|\[\d)|:count[^|:]{1,80}\|")
_LONGEST_PHRASE, _LONG_PHRASE_SIZE = 40, 25
# Short texts vary most, so both sizes get this much added before they are compared.
_SLACK, _MOST_RATIO = 15, 2.2
# An abbreviation may be spelt out to this length.
_SPELT_OUT, _WORD_SIZE = 50, 8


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


def _has_variants(texts: Texts) -> bool:
    """Fluent and Laravel keep plural forms in one string, and a language may have more or fewer of them."""
    return any(_VARIANTS.search(side.text) for side in (texts.src, texts.mt))


def repetition(texts: Texts) -> Iterator[Flag]:
    if not _has_variants(texts) and (place := _loop(texts.mt.prose, False)) and not _loop(texts.src.prose, True):
        yield Flag("repetition", "the translation repeats itself, and the source does not", *place)


def length(texts: Texts) -> Iterator[Flag]:
    source, target = size(texts.src.prose), size(texts.mt.prose)
    # Each placeholder stands for a word, and gives a translator cause for another.
    slack = _SLACK + _WORD_SIZE * min(len(texts.src.placeholders), len(texts.mt.placeholders))
    ratio = (target + slack) / (source + slack)
    is_far = ratio < 1 / _MOST_RATIO or (ratio > _MOST_RATIO and target > _SPELT_OUT)
    if regex.search(r"\p{L}{3}|\p{Han}", texts.src.prose) and not any(map(str.isalnum, texts.mt.prose)):
        yield Flag("empty", "the translation has no words")
    elif source and is_far and not _has_variants(texts):
        yield Flag("length", f"the translation has {target / source:.0%} of the source's length")


def too_long(texts: Texts) -> Iterator[Flag]:
    """Tags take no room."""
    most, unit = texts.context.max_length, texts.context.length_unit
    if most is None or unit not in ("char", "byte"):
        return
    tags = "".join(own.text for own in texts.mt.markup if own.kind == "tag")
    composed = (unicodedata.normalize("NFC", text) for text in (texts.mt.text, tags))
    whole, unseen = (len(text.encode(errors="replace") if unit == "byte" else text) for text in composed)
    if whole - unseen > most:
        name = "bytes" if unit == "byte" else "characters"
        yield Flag("too_long", f"the translation has {whole - unseen} {name}, and the limit is {most}")
