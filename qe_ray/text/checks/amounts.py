"""An amount keeps its unit or currency, unless it is converted correctly. A part number keeps its letters."""

import itertools
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from decimal import Decimal

from qe_ray.text.checks.texts import Texts
from qe_ray.text.flags import Flag, shortened
from qe_ray.text.numerals import Numeral
from qe_ray.text.units import CURRENCIES, converted, described, differ

# 350 °F is 177 °C, and any cook says 180.
_TOLERANCE, _MOST_ROUNDED = 0.035, 0.12
# Conversions are looked for among this many amounts of each side, and a range's two ends are this close.
_MOST_CONVERTED, _LONGEST_GAP = 50, 5
_PART_NUMBER = re.compile(r"(?<![A-Za-z0-9-])(?:0x)?[A-Z0-9]++(?:[-/][A-Z0-9]++)*+(?![a-zß-ž])")
# Amounts, and years such as FY2024, are translated; so are names with a small number, such as ACE2 or COVID-19.
_NO_PART_NUMBER = re.compile(r"(?!\d{3,}-[A-Z]$)\d+-?[A-Z]+|[A-Z]+-?(?:19|20)\d\d.*|[^A-Z]*|\D*\d?|.*[A-Z]{4}-?\d\d")
_LONGEST_PART_NUMBER = 40
_PLUS_MINUS = re.compile(r"±|\+ ?/? ?[-−–]|plus|más|mais|più|artı|плюс|正[负負]|プラス|플러스|[Tt]oler|[Tt]olér")

# What a numeral, or several together, may amount to.
_Amount = tuple[Sequence[Numeral], float, str]


def _together(first: Numeral, second: Numeral, value: float, unit: str) -> Iterator[_Amount]:
    """1/2 inch, or 5 feet 10 inches."""
    for other, more in itertools.product(second.units, map(float, second.values)):
        if not first.units and second.start - first.end == 1 and 0 < value < more:
            yield [first, second], value / more, unit
        elif first.units and (added := converted(more, other, unit)) and added[0] < 1:
            yield [first, second], value + added[0], unit


def _amounts(numerals: Sequence[Numeral]) -> list[_Amount]:
    found: list[_Amount] = []
    for own, after in itertools.zip_longest(numerals, numerals[1:]):
        close = after if after and after.start - own.extent[1] <= _LONGEST_GAP else None
        # In 10 to 20 miles, the 10 are miles too.
        for unit, value in itertools.product(own.units or (close.units if close else ()), map(float, own.values)):
            found.append(([own], value, unit))
            found += _together(own, close, value, unit) if close else []
    return [amount for amount in found if amount[2] not in CURRENCIES][: 4 * _MOST_CONVERTED]


def _is_conversion(one: _Amount, other: _Amount) -> bool:
    if not (result := converted(one[1], one[2], other[2])):
        return one[2] == other[2] and len(one[0]) != len(other[0]) and abs(one[1] - other[1]) < 1e-6
    (exact, is_rounded), given = result, other[1]
    last_digit = 10.0 ** int(Decimal(f"{given:.12g}").normalize().as_tuple().exponent)
    rounding = min(last_digit / 2, max(_MOST_ROUNDED * abs(exact), 0.5 * ("celsius" in (one[2], other[2]))))
    return abs(exact - given) <= (max(_TOLERANCE * abs(exact), rounding) if is_rounded else 1e-9 * abs(exact))


def conversions(source: Sequence[Numeral], target: Sequence[Numeral]) -> set[Numeral]:
    """Those of either side that say in one unit what the other side says in another."""
    pairs = itertools.product(_amounts(source), _amounts(target))
    found = {numeral for one, other in pairs if _is_conversion(one, other) for numeral in (*one[0], *other[0])}
    # A price may be given in a second currency too, at a rate that we cannot know.
    currencies = {unit for numeral in source for unit in numeral.units & CURRENCIES}
    for before, own in itertools.pairwise(target):
        if before.units & currencies and own.units & CURRENCIES and not own.units & currencies:
            found |= {own} if own.extent[0] - before.extent[1] <= 3 * _LONGEST_GAP else set()
    return found


def changed_units(texts: Texts, source: Sequence[Numeral], target: Sequence[Numeral]) -> Iterator[Flag]:
    """Of numbers that kept their value, where the source gives each of that value a unit, or a sign such as <."""
    twins: dict[Decimal, dict[Hashable, Numeral]] = defaultdict(dict)
    for numeral in source:
        for value in numeral.scaled or numeral.values:
            twins[value].setdefault((numeral.units, numeral.per, numeral.relation), numeral)
    for numeral in (numeral for numeral in target if numeral.units or numeral.relation):
        if not (own := [twin for value in numeral.scaled or numeral.values for twin in twins[value].values()]):
            continue
        was, now = shortened(texts.src.text[slice(*own[0].extent)]), shortened(texts.mt.text[slice(*numeral.extent)])
        is_changed = all(differ(twin.units, numeral.units) for twin in own)
        # -40 is the same in Celsius and Fahrenheit.
        if is_changed and numeral.values != {Decimal(-40)}:
            yield Flag("number", f"{was} became {now}", *numeral.extent)
            yield Flag("unit", f"{described(own[0].units)} became {described(numeral.units)}", *numeral.extent)
        elif all(twin.per and numeral.per and twin.per.isdisjoint(numeral.per) for twin in own):
            yield Flag("number", f"{was} became {now}", *numeral.extent)
            yield Flag("unit", f"per {described(own[0].per)} became per {described(numeral.per)}", *numeral.extent)
        elif numeral.relation and all(twin.relation not in ("", numeral.relation) for twin in own):
            yield Flag("number", f"{own[0].relation}{was} became {numeral.relation}{now}", *numeral.extent)


def tolerances(texts: Texts) -> Iterator[Flag]:
    if "±" in texts.src.prose and not _PLUS_MINUS.search(texts.mt.prose):
        yield Flag("number", "± is missing")


def _part_numbers(text: str) -> dict[str, re.Match[str]]:
    found = (own for own in _PART_NUMBER.finditer(text) if len(own[0]) <= _LONGEST_PART_NUMBER)
    return {own[0].replace("-", ""): own for own in found if not _NO_PART_NUMBER.fullmatch(own[0])}


def part_numbers(texts: Texts) -> Iterator[Flag]:
    """Those that kept their digits. Any other change is one of a number."""
    source, target = _part_numbers(texts.src.prose), _part_numbers(texts.mt.prose)

    def digits(found: re.Match[str]) -> str:
        return " ".join(sorted(re.findall(r"\d+", found[0])))

    lost = {digits(own): own[0] for key, own in source.items() if key not in target}
    for new in (own for key, own in target.items() if key not in source and digits(own) in lost):
        yield Flag("number", f"the part number {lost[digits(new)]} became {new[0]}", *new.span())
