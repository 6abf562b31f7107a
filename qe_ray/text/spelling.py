"""Numbers in words, by CLDR's rules."""

import re
from contextlib import suppress
from decimal import Decimal
from functools import cache, lru_cache
from typing import Any

from qe_ray.text.languages import language_of
from qe_ray.text.numerals import Numeral
from qe_ray.text.units import unit_after

# Up to here, a number has too many spellings to list: both, a dozen, May, the day after tomorrow.
SMALL = 12


@cache
def _speller(language: str) -> Any:
    from unicode_rbnf import RbnfEngine

    code = {"nb": "no", "tl": "fil"}.get(language, language)
    return RbnfEngine.for_language(code) if code in RbnfEngine.get_supported_languages() else None


@lru_cache(4096)
def spellings(value: int, language: str) -> frozenset[str]:
    """As a cardinal, an ordinal and a year, in lower case. Empty where we do not know the language's numerals."""
    from unicode_rbnf import FormatPurpose

    texts: set[str] = set()
    for purpose in FormatPurpose if _speller(language) else ():
        with suppress(Exception):  # It has no one error for a kind of numeral that a language lacks.
            texts |= set(_speller(language).format_number(value, purpose).text_by_ruleset.values())
    return frozenset(text.replace("\xad", "").casefold() for text in texts)


@lru_cache(256)
def _small_numbers(language: str) -> dict[str, Decimal]:
    return {word: Decimal(value) for value in range(1, SMALL + 1) for word in spellings(value, language)}


def small_numerals(text: str, tag: str) -> list[Numeral]:
    """Those that are one word, as five is in five miles."""
    known, found = _small_numbers(language_of(tag)), []
    for word in (word for word in re.finditer(r"\w+", text) if word[0].casefold() in known):
        units, end = unit_after(text, word.end(), tag)
        value = frozenset([known[word[0].casefold()]])
        found.append(Numeral(word[0], *word.span(), "", value, (), units=units, extent=(word.start(), end)))
    return found
