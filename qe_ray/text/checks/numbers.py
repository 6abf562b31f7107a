"""Numbers must keep their value, in whatever digits, separators or words the target locale writes them."""

import itertools
import re
from collections import defaultdict, deque
from collections.abc import Hashable, Iterator, Sequence
from decimal import Decimal

from qe_ray.text.checks.amounts import changed_units, conversions
from qe_ray.text.checks.texts import Side, Texts
from qe_ray.text.flags import Flag, shortened
from qe_ray.text.numerals import Numeral, find_numerals
from qe_ray.text.spelling import SMALL, small_numerals, spellings

_AFTERNOON = re.compile(r"\d\s?p\.?\s?m\b|下午|晚上|午後|오후|odpoledne|вечера|de la tarde", re.IGNORECASE)
# 3月 is March, and the 1990s are in 20世纪.
_CALENDAR = re.compile(r"\s?(?:[月월]|世[纪紀])")
# These are often inflected, or change their unit: a fortnight, a day, a century.
_OFTEN_REWORDED = frozenset([*range(SMALL + 1, 21), 24, 100, 1000])
# Each search for a number in words reads the whole text.
_MOST_UNMATCHED = 100
_FEWEST_PHONE_DIGITS = 7
_ROMAN_UNITS = ("", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix")


def _keys(numeral: Numeral, is_source: bool) -> list[Hashable]:
    """Two numerals are the same if they share one. One may lack a scale word, since we do not know all."""
    if numeral.is_padded or not numeral.values:
        return [numeral.written]
    has, lacks = ("source", "target") if is_source else ("target", "source")
    if numeral.scaled:
        return [*(("scaled", value) for value in numeral.scaled), *((has, value) for value in numeral.values)]
    keys: list[Hashable] = [(kind, value) for kind in ("plain", lacks) for value in numeral.values]
    # English section 2.100 stays as it is in any language. 1.500 mg does not, nor do German 1.500 visitors.
    is_label = not numeral.units and re.fullmatch(r"\d+\.\d+", numeral.written) and numeral.text[0].isdigit()
    is_label = is_label and (not is_source or Decimal(numeral.written) in numeral.values)
    return [*keys, numeral.written] if is_label else keys


def _without_twins(source: list[Numeral], target: list[Numeral]) -> tuple[list[Numeral], list[Numeral]]:
    waiting: dict[Hashable, deque[Numeral]] = defaultdict(deque)
    for numeral in target:
        for key in _keys(numeral, False):
            waiting[key].append(numeral)
    lost, taken = [], set()
    for numeral in source:
        queues = [waiting[key] for key in _keys(numeral, True)]
        for queue in queues:
            while queue and queue[0].start in taken:
                queue.popleft()
        if starts := [queue[0].start for queue in queues if queue]:
            taken.add(min(starts))
        else:
            lost.append(numeral)
    return lost, [numeral for numeral in target if numeral.start not in taken]


def _not_among(own: Sequence[Numeral], others: Sequence[Numeral], is_source: bool) -> list[Numeral]:
    keys = {key for other in others for key in _keys(other, not is_source)}
    return [numeral for numeral in own if keys.isdisjoint(_keys(numeral, is_source))]


def _is_decimal(numeral: Numeral) -> bool:
    """Or a version. 4.5 and 5.4 have the same groups, as have 1.2.3 and 1.3.2."""
    is_version = re.fullmatch(r"\d(?:\.(?:0|[1-9]\d?)){2,3}", numeral.written)
    return len(numeral.groups) > 1 and bool(numeral.values or is_version)


def _regrouped(own: Sequence[Numeral], others: Sequence[Numeral], clock: bool) -> set[Numeral]:
    """Those of either side that are one date, time or year, split up differently."""
    # By whether it is a decimal that asks, the groups on offer, and those that were taken.
    offered = {
        decimal: {group for other in others if not (decimal and _is_decimal(other)) for group in other.groups}
        for decimal in (False, True)
    }
    taken: dict[bool, set[int]] = {False: set(), True: set()}
    found = set()
    for numeral in own:
        # A time may lose its :00, and a date may spell out its month.
        decimal, partners = not clock and _is_decimal(numeral), {}
        least = 0 if decimal or (numeral.values and not clock) else SMALL + 1 if len(numeral.groups) > 2 else 1
        for group in numeral.groups:
            forms = {group} if len(numeral.groups) > 1 else set()
            forms |= {group - 12, group + 12} if clock and group <= 24 else set()
            forms |= {group % 100} if 1000 < group < 2200 and group % 100 > SMALL else set()
            partners[group] = forms & offered[decimal]
        if (len(numeral.groups) > 1 or any(partners.values())) and all(partners[g] for g in partners if g >= least):
            found.add(numeral)
            taken[decimal].update(*partners.values())
    for other in others:
        if any(taken[decimal].intersection(other.groups) for decimal in {False, not _is_decimal(other)}):
            found.add(other)
    return found


def _same_digits(lost: Sequence[Numeral], new: Sequence[Numeral], src: str, mt: str) -> bool:
    """A telephone number is spaced in each country's way, with + for 00. And 0800 hours is 08:00."""
    sides = ((lost, src), (new, mt))
    one, other = ("".join("00" * text.endswith("+", 0, n.start) + n.written for n in own) for own, text in sides)
    if one.isdigit() and one == other:
        return len(one) >= _FEWEST_PHONE_DIGITS or one.startswith("00")
    return ":" in one + other and one.replace(":", "").zfill(4) == other.replace(":", "").zfill(4)


def _is_spelt(value: int, text: str, language: str) -> bool:
    """In any inflection."""
    words = ([w for w in re.split(r"[\s-]+", one) if w not in ("one", "and")] for one in spellings(value, language))
    return any(own and all(word[: max(3, len(word) - 2)] in text for word in own) for own in words)


def _is_roman(value: int, text: str) -> bool:
    """As many languages write centuries: siglo XXI."""
    numeral = "x" * (value // 10) + _ROMAN_UNITS[value % 10] if SMALL < value < 40 else None
    return bool(numeral and re.search(rf"\b{numeral}(?:e|ème)?\b", text))


def _may_be_in_words(numeral: Numeral, text: str, language: str, other_digits: bool, other_word: bool) -> bool:
    """Doubt excuses a number, unless the text has one of its own that matches nothing, in digits or in words."""
    for value in (int(abs(value)) for value in numeral.values if abs(value) < 10**12 and value == int(value)):
        doubtful = value <= SMALL or value in _OFTEN_REWORDED or not spellings(value, language)
        if doubtful and not (other_digits or (other_word and 1 < value <= SMALL)):
            return True
        if value > 1 and (_is_spelt(value, text, language) or _is_roman(value, text)):
            return True
    return False


def _with_words(side: Side, numerals: list[Numeral]) -> list[Numeral]:
    return sorted([*numerals, *small_numerals(side.prose, side.tag)], key=lambda numeral: numeral.start)


def _unexplained(texts: Texts, source: list[Numeral], target: list[Numeral]) -> tuple[list[Numeral], list[Numeral]]:
    src, mt = texts.src.prose, texts.mt.prose
    lost, new = _without_twins(source, target)
    if not (lost or new) or _same_digits(lost, new, src, mt):
        return [], []
    clock = bool(_AFTERNOON.search(f"{src} {mt}"))
    explained = _regrouped(lost, new, clock) | _regrouped(new, lost, clock)
    explained |= conversions(*(_with_words(side, own) for side, own in ((texts.src, source), (texts.mt, target))))
    lost = [n for n in lost if n not in explained and not _CALENDAR.match(src, n.end)]
    new = [n for n in new if n not in explained and not _CALENDAR.match(mt, n.end)]
    # One side may say a number twice where the other says it once.
    return (lost, new) if lost and new else (_not_among(lost, target, True), _not_among(new, source, False))


def _change(lost: Numeral, new: Numeral, texts: Texts) -> str:
    if lost.text != new.text or lost.values == new.values or not (lost.values and new.values):
        return f"{shortened(lost.text)} became {shortened(new.text)}"
    was, now = (f"{max(numeral.values).normalize():f}" for numeral in (lost, new))
    return f"{new.text} means {was} in the source, but {now} in {texts.mt.tag}"


def numbers(texts: Texts) -> Iterator[Flag]:
    source, target = (find_numerals(side.prose, side.tag) for side in (texts.src, texts.mt))
    yield from changed_units(texts, source, target)
    lost, new = (own[:_MOST_UNMATCHED] for own in _unexplained(texts, source, target))
    if not (lost or new):
        return
    # One is an article in many languages.
    said = [
        {value for n in _with_words(side, own) for value in n.values if n.written or value != 1}
        for side, own in ((texts.src, source), (texts.mt, target))
    ]
    src, mt = texts.src.prose.casefold(), texts.mt.prose.casefold()
    lost, new = (
        [n for n in lost if not _may_be_in_words(n, mt, texts.mt.language, bool(new), bool(said[1] - said[0]))],
        [n for n in new if not _may_be_in_words(n, src, texts.src.language, bool(lost), bool(said[0] - said[1]))],
    )
    for was, now in itertools.zip_longest(lost, new):
        if not now:
            yield Flag("number", f"{shortened(was.text)} is missing")
        else:
            message = _change(was, now, texts) if was else f"{shortened(now.text)} is not in the source"
            yield Flag("number", message, now.start, now.end)
