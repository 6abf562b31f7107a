"""Numbers must keep their value, in whatever digits, separators or words the target locale writes them."""

import re
from collections.abc import Iterator, Sequence
from decimal import Decimal

from qe_ray.text.flags import Flag, Texts
from qe_ray.text.numerals import Numeral, find_numerals, spellings

_AFTERNOON = re.compile(r"\d\s?p\.?\s?m\b|下午|晚上|午後|오후|odpoledne|вечера|de la tarde", re.IGNORECASE)
# 3月 is March, and the 1990s are in 20世纪.
_CALENDAR = re.compile(r"\s?(?:[月월]|世[纪紀])")
# Up to here, a number has too many spellings to list: both, a dozen, May, the day after tomorrow.
_SMALL = 12
# These are often inflected, or change their unit: a fortnight, a day, a century.
_OFTEN_REWORDED = frozenset([*range(_SMALL + 1, 21), 24, 100, 1000])


def _same(one: Numeral, other: Numeral) -> bool:
    if one.scaled and other.scaled:
        return bool(one.scaled & other.scaled)
    return one.text == other.text or bool(one.values & other.values)


def _without_twins(source: list[Numeral], target: list[Numeral]) -> tuple[list[Numeral], list[Numeral]]:
    lost, new = [], list(target)
    for numeral in source:
        if twin := next((other for other in new if _same(numeral, other)), None):
            new.remove(twin)
        else:
            lost.append(numeral)
    return lost, new


def _decimals(one: Numeral, other: Numeral, clock: bool) -> bool:
    """4.5 and 5.4 have the same groups."""
    return not clock and all(numeral.values and len(numeral.groups) > 1 for numeral in (one, other))


def _regrouped(own: Sequence[Numeral], others: Sequence[Numeral], clock: bool) -> set[Numeral]:
    """Those of either side that are one date, time or year, cut up differently."""
    found = set()
    for numeral in own:
        # A time may lose its :00, and a date may spell out its month.
        least = 0 if numeral.values and not clock else _SMALL + 1 if len(numeral.groups) > 2 else 1
        partners = {}
        for group in numeral.groups:
            forms = {group} if len(numeral.groups) > 1 else set()
            forms |= {group - 12, group + 12} if clock and group <= 24 else set()
            forms |= {group % 100} if 1000 < group < 2200 and group % 100 > _SMALL else set()
            partners[group] = [
                other for other in others if forms & set(other.groups) and not _decimals(numeral, other, clock)
            ]
        if (len(numeral.groups) > 1 or any(partners.values())) and all(partners[g] for g in partners if g >= least):
            found |= {numeral, *(other for own_partners in partners.values() for other in own_partners)}
    return found


def _is_spelt(value: int, text: str, language: str) -> bool:
    """In any inflection."""
    words = ([w for w in re.split(r"[\s-]+", one) if w not in ("one", "and")] for one in spellings(value, language))
    return any(own and all(word[: max(3, len(word) - 2)] in text for word in own) for own in words)


def _small_words(text: str, language: str) -> set[Decimal]:
    words = set(re.findall(r"\w+", text.casefold()))
    return {Decimal(value) for value in range(2, _SMALL + 1) if words & spellings(value, language)}


def _may_be_in_words(numeral: Numeral, text: str, language: str, other_digits: bool, other_word: bool) -> bool:
    """Doubt excuses a number, unless the text has one of its own that matches nothing, in digits or in words."""
    for value in (int(abs(value)) for value in numeral.values if abs(value) < 10**12 and value == int(value)):
        doubtful = value <= _SMALL or value in _OFTEN_REWORDED or not spellings(value, language)
        if doubtful and not (other_digits or (other_word and 1 < value <= _SMALL)):
            return True
        if value > 1 and _is_spelt(value, text.casefold(), language):
            return True
    return False


def numbers(texts: Texts) -> Iterator[Flag]:
    src, mt, languages = texts.src_prose, texts.mt_prose, (texts.source_language, texts.target_language)
    source, target = find_numerals(src, languages[0]), find_numerals(mt, languages[1])
    (lost, new), clock = _without_twins(source, target), bool(_AFTERNOON.search(f"{src} {mt}"))
    explained = _regrouped(lost, new, clock) | _regrouped(new, lost, clock)
    lost = [n for n in lost if n not in explained and not _CALENDAR.match(src, n.end)]
    new = [n for n in new if n not in explained and not _CALENDAR.match(mt, n.end)]
    if not (lost and new):
        # One side may say a number twice where the other says it once.
        lost = [n for n in lost if not any(_same(n, other) for other in target)]
        new = [n for n in new if not any(_same(n, other) for other in source)]
    if not (lost or new):
        return
    said = [
        _small_words(text, language) | {value for numeral in own for value in numeral.values}
        for text, language, own in zip((src, mt), languages, (source, target), strict=True)
    ]
    lost, new = (
        [n for n in lost if not _may_be_in_words(n, mt, languages[1], bool(new), bool(said[1] - said[0]))],
        [n for n in new if not _may_be_in_words(n, src, languages[0], bool(lost), bool(said[0] - said[1]))],
    )
    for numeral in new:
        message = f"{lost.pop(0).text} became {numeral.text}" if lost else f"{numeral.text} is not in the source"
        yield Flag("number", message, numeral.start, numeral.end)
    yield from (Flag("number", f"{numeral.text} is missing") for numeral in lost)
