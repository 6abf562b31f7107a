"""The values of numbers in any locale's digits and separators."""

import re
import unicodedata
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import lru_cache

from qe_ray.text import cldr
from qe_ray.text.languages import language_of
from qe_ray.text.units import currency_before, unit_after, unit_per

# Their writers use either separator, by country or by habit.
_MIXED_CUSTOM = frozenset(["es", "es-419", "ar", "fa", "ps", "ur", "de-CH", "fr-CH", "it-CH", "en-ZA"])
_NUMERAL = re.compile(r"\d{1,3}(?:[ \u00a0\u202f\u2009'’]\d{3}(?!\d))+(?:[.,]\d+)?|(?:(?<!\S)\.)?\d+(?:[.,:٫٬．]\d+)*")
# By how many zeros, the start of a word that multiplies the number before it.
_SCALES = {
    3: r"k\b|thousand|tausend|tsd|mil\b|mille|mila|тыс|тис|tis[ií]c|tys|tuha|tusen|mii|हजार|हज़ार|千|천",
    4: "万|萬|만",
    5: "lakh|लाख",
    6: r"m\b|mio|mill?[ij][oóõô]|mill[oó]n|milh|mln|mil\.|млн|милли?он|мільйон|百万|百萬|백만",
    7: "crore|करोड|千万|千萬|천만",
    8: "亿|億|억",
    9: r"bn|billion|mrd|mld|mill?[ij]a+rd|bilh|млрд|миллиард|мільярд|十亿|十億",
    12: "trillion|万亿|萬億",
}
# A sign, not the dash of a range; or a word that may stand for one.
_MINUS = re.compile(
    r"(?:(?<!\d\s)(?<![A-Za-z\d%°.)\u00c0-\u2e7f-])[-−–][$€£¥]?"
    r"|(?P<word>m[ií]nus |moins |men?os? |negative |(?:fell|dropped) by |down |минус |零下|负|マイナス))$"
)
_BELOW_ZERO = re.compile(r"[^\d.;]{1,24}?(?:below|unter [Nn]ull|sous zéro|bajo cero|sotto ?zero|de zero|ниже нуля)")
# The rest of a telephone number such as 01 23 45 67 89.
_MORE_DIGITS = re.compile(r"(?:[ -]\d{2,4}){3}")
_RELATION = re.compile(r"(?<![-=<>])(<=|>=|\+/-|[<>≤≥±＜＞≦≧])\s?$")
_RELATIONS = {"<=": "≤", ">=": "≥", "+/-": "±", "＜": "<", "＞": ">", "≦": "≤", "≧": "≥"}
_MOST_DIGITS = 30


@dataclass(frozen=True)
class Numeral:
    # With its sign and scale word.
    text: str
    start: int
    end: int
    # Its digits, in ASCII, and separators.
    written: str
    # All that it could mean, and its runs of digits, by which dates, times and versions compare.
    values: frozenset[Decimal]
    groups: tuple[int, ...]
    # Its values, if a word such as million follows.
    scaled: frozenset[Decimal] = frozenset()
    # All that its unit or currency could be, and its place with that.
    units: frozenset[str] = frozenset()
    extent: tuple[int, int] = (0, 0)
    per: frozenset[str] = frozenset()
    # Whether it starts with a zero that matters, unlike that of a day or an hour.
    is_padded: bool = False
    # Such as < or ±.
    relation: str = ""


@lru_cache(256)
def _separators(tag: str) -> tuple[str, str]:
    """The decimal sign and the one that groups. Empty where the custom is mixed or unknown."""
    locale = cldr.locale(tag)
    if not locale or str(locale).replace("_", "-") in _MIXED_CUSTOM:
        return "", ""
    symbols = locale.number_symbols["latn"]
    return symbols["decimal"], symbols["group"]


def _readings(digits: str, tag: str) -> set[Decimal]:
    """1,200 is twelve hundred in English, 1.2 in German, and either where the custom is mixed or unknown to us."""
    if len(digits) > _MOST_DIGITS:
        return set()
    found, (own_point, own_group) = {}, _separators(tag)
    for group, point in ((",", "."), (".", ",")):
        if re.fullmatch(rf"(\d+|[1-9]\d{{0,2}}(\{group}\d{{2,3}})*\{group}\d{{3}})(\{point}\d+)?", digits):
            found[point] = Decimal(digits.replace(group, "").replace(point, "."))
    # French groups with spaces, so its 1.200 is foreign either way.
    is_native = own_point in found and set(re.sub(r"\d", "", digits)) <= {own_point, own_group}
    return {found[own_point]} if is_native else set(found.values())


@lru_cache(256)
def _scale_words(language: str) -> re.Pattern[str]:
    """A German Billion is an English trillion."""
    locale, zeros = cldr.locale(language), {}
    for forms in locale.compact_decimal_formats.get("long", {}).values() if locale else ():
        for size, form in forms.items():
            if word := re.fullmatch(r"(0+)\s?([^\d;']+)", form.pattern):
                zeros[word[2].lower()] = len(size) - len(word[1])
    own = [
        (re.sub(r"\\\s", r"\\s", re.escape(word)) + "(?![a-z])", zeros[word])
        for word in sorted(zeros, key=len, reverse=True)
    ]
    common = [(words, count) for count, words in reversed(_SCALES.items())]
    # In Asia's scripts, our table has compounds that CLDR lacks, such as 千万.
    ranked = common + own if any(word >= "\u0900" for word in zeros) else own + common
    words = "|".join(f"(?P<e{n}_{at}>{word})" for at, (word, n) in enumerate(ranked))
    return re.compile(rf"\s?(?:de |[多余餘])?(?:{words})(?:(?<=[a-zß-ӿ])[a-zß-ӿ]{{0,8}})?", re.IGNORECASE)


def _numeral(text: str, match: re.Match[str], tag: str) -> Numeral:
    language, (start, end) = language_of(tag), match.span()
    plain = "".join(str(unicodedata.decimal(c, c)) for c in match[0]).translate(str.maketrans("٫٬．", ".,."))
    plain = f"0{plain}" if plain.startswith(".") else plain
    written = re.sub(r"[\s'’]", "", plain)
    # Arabic's own separators leave no doubt.
    values = _readings(written, "en" if re.search("[٫٬]", match[0]) else tag)
    currency, first = currency_before(text, start)
    if sign := _MINUS.search(text, max(0, start - 12), start):
        values = {-value for value in values} | (values if sign["word"] else set())
        start = start if sign["word"] else sign.start()
    elif text.endswith("-", 0, start) or _BELOW_ZERO.match(text, end):
        # 5 below zero is -5. And the hyphen of COVID-19 may get a space before it, and then looks like a sign.
        values |= {-value for value in values}
    units, last = unit_after(text, end, tag)
    scaled: frozenset[Decimal] = frozenset()
    if (scale := _scale_words(language).match(text, end)) and scale.end() >= last:
        scaled = frozenset(value.scaleb(int(str(scale.lastgroup)[1:].partition("_")[0])) for value in values)
        after, beyond = unit_after(text, scale.end(), tag)
        # In 5 m, the m is a million or a metre.
        units, end, last = after | (units if scale.end() == last else set()), scale.end(), beyond
    per, last = unit_per(text, last, tag) if units else (frozenset(), last)
    relation = _RELATION.search(text, max(0, min(first, start) - 4), min(first, start))
    return Numeral(
        text=text[start:end],
        start=start,
        end=end,
        written=written,
        values=frozenset(values | scaled),
        groups=tuple(int(run[:_MOST_DIGITS]) for run in re.findall(r"\d+", plain)),
        scaled=scaled,
        units=currency or units,
        extent=(min(first, start), end if currency else last),
        per=per,
        is_padded=bool(re.fullmatch(r"0\d+", written) and (len(written) > 2 or _MORE_DIGITS.match(text, end))),
        relation=_RELATIONS.get(relation[1], relation[1]) if relation else "",
    )


def _continues(first: Numeral, second: Numeral) -> bool:
    """1万2000 is one number, and so is 2 lakh 44 thousand."""
    is_next = second.start - first.end <= bool(second.scaled) and len(first.text) < _MOST_DIGITS
    return is_next and bool(first.scaled and second.values) and max(second.values) < min(first.scaled)


def _joined(first: Numeral, second: Numeral, text: str) -> Numeral:
    whole = frozenset([max(first.values) + max(second.values)])
    return replace(
        first,
        text=text[first.start : second.end],
        end=second.end,
        values=whole,
        groups=(),
        scaled=whole if second.scaled else frozenset(),
        units=first.units or second.units,
        extent=(first.extent[0], second.extent[1]),
    )


def find_numerals(text: str, tag: str) -> list[Numeral]:
    found: list[Numeral] = []
    for match in _NUMERAL.finditer(text):
        numeral = _numeral(text, match, tag)
        found.append(_joined(found.pop(), numeral, text) if found and _continues(found[-1], numeral) else numeral)
    return found
