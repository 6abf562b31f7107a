"""The values of numbers in any locale's digits and separators, and how each language spells them."""

import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from functools import cache, lru_cache
from typing import Any

_DECIMAL_POINT = frozenset(["en", "zh", "ja", "ko", "hi", "mr", "ne", "th", "he"])
_DECIMAL_COMMA = frozenset(["de", "fr", "it", "nl", "pt", "ro", "ru", "pl", "cs", "tr", "sv", "da", "fi", "uk"])
_NUMERAL = re.compile(r"\d{1,3}(?:[ \u00a0\u202f\u2009'’]\d{3}(?!\d))+(?:[.,]\d+)?|(?:(?<!\S)\.)?\d+(?:[.,:٫٬．]\d+)*")
# By how many zeros, the start of a word that multiplies the number before it.
_SCALES = {
    3: r"k\b|thousand|tausend|tsd|mil\b|mille|mila|тыс|тис|tis[ií]c|tys|tuha|tusen|mii|हजार|हज़ार|千|천",
    4: "万|萬|만",
    5: "lakh|लाख",
    6: r"m\b|mio|mill?[ij][oóõôa]|mill[oó]n|milh|mln|mil\.|млн|милли?он|мільйон|百万",
    7: "crore|करोड|千万",
    8: "亿|億|억",
    9: r"bn|billion|mrd|mld|mill?[ij]ard|bilh|млрд|миллиард|мільярд",
}
_SCALE = re.compile(
    r"\s?(?:de |[多余餘])?(?:" + "|".join(f"(?P<e{n}>{w})" for n, w in reversed(_SCALES.items())) + ")", re.I
)
# A sign, not the dash of a range; or a word that may stand for one.
_MINUS = re.compile(
    r"(?:(?<!\d\s)(?<![A-Za-z\d%°.)\u00c0-\u2e7f-])[-−–]|(?P<word>m[ií]nus |moins |men?os? |минус |零下|负|マイナス))$"
)
_MOST_DIGITS = 30


@dataclass(frozen=True)
class Numeral:
    text: str
    start: int
    end: int
    # All that it could mean, and its runs of digits, by which dates, times and versions compare.
    values: frozenset[Decimal]
    groups: tuple[int, ...]
    # Its values, if a word such as million follows.
    scaled: frozenset[Decimal] = frozenset()


def _readings(digits: str, language: str) -> set[Decimal]:
    """1,200 is twelve hundred in English, 1.2 in German, and either where the custom is mixed or unknown to us."""
    found = set()
    for group, point in ((",", "."), (".", ","))[:: -1 if language in _DECIMAL_COMMA else 1]:
        if re.fullmatch(rf"(\d+|[1-9]\d{{0,2}}(\{group}\d{{2,3}})*\{group}\d{{3}})(\{point}\d+)?", digits):
            found.add(Decimal(digits.replace(group, "").replace(point, ".")))
            if language in _DECIMAL_POINT | _DECIMAL_COMMA:
                break
    return found


def find_numerals(text: str, language: str) -> list[Numeral]:
    found: list[Numeral] = []
    scaled_to = -1
    for match in _NUMERAL.finditer(text):
        plain = "".join(str(unicodedata.decimal(c, c)) for c in match[0]).translate(str.maketrans("٫٬．", ".,."))
        plain = f"0{plain}" if plain.startswith(".") else plain
        values = _readings(re.sub(r"[\s'’]", "", plain), language)
        if sign := _MINUS.search(text, max(0, match.start() - 12), match.start()):
            values = {-value for value in values} | (values if sign["word"] else set())
        scale = _SCALE.match(text, match.end())
        scaled = frozenset(value.scaleb(int(str(scale.lastgroup)[1:])) for value in values) if scale else frozenset()
        values |= scaled
        groups = tuple(int(run[:_MOST_DIGITS]) for run in re.findall(r"\d+", plain))
        if match.start() == scaled_to and values and found[-1].values:
            # 1万2000 is one number.
            first = found.pop()
            whole = frozenset([max(first.values) + max(values)])
            found.append(Numeral(text[first.start : match.end()], first.start, match.end(), whole, ()))
        else:
            start = match.start() - bool(sign and not sign["word"])
            found.append(Numeral(text[start : match.end()], start, match.end(), frozenset(values), groups, scaled))
        scaled_to = scale.end() if scale else -1
    return found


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
