"""Units and currencies beside a number, by the names that CLDR has for them, and whether two amounts are the same."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Any, NamedTuple

from qe_ray.text import cldr
from qe_ray.text.languages import language_of, script_of

# Babel lacks CLDR's conversions. By dimension: CLDR's name, the size in the first unit, and common symbols.
_TABLE = {
    "length": "meter 1 m 公尺, kilometer 1e3 km 公里 千米 キロ, centimeter 1e-2 cm 公分 厘米 センチ, "
    "millimeter 1e-3 mm, micrometer 1e-6 μm µm, nanometer 1e-9 nm, mile 1609.344 mi, yard 0.9144 yd, "
    "foot 0.3048 ft, inch 0.0254, nautical-mile 1852, mile-scandinavian 1e4",
    "area": "square-meter 1 m² m2, square-kilometer 1e6 km² km2, square-centimeter 1e-4 cm² cm2, hectare 1e4, "
    "square-mile 2589988, square-foot 0.092903 ft², acre 4046.86",
    "mass": "gram 1 g, kilogram 1e3 kg kilo kilos Kilo 公斤 千克 キロ, milligram 1e-3 mg, microgram 1e-6 μg µg mcg, "
    "tonne 1e6, ton 907185, pound 453.592 lb lbs, ounce 28.3495 oz, stone 6350.29",
    "volume": "liter 1 l L, deciliter 0.1 dl dL, centiliter 1e-2 cl, milliliter 1e-3 ml mL, cubic-meter 1e3 m³ m3, "
    "cubic-centimeter 1e-3 cm³ cc, gallon 3.78541 gal, gallon-imperial 4.54609, pint 0.473176, quart 0.946353, "
    "fluid-ounce 0.0295735 oz, cup 0.236588, tablespoon 0.0147868, teaspoon 0.00492892",
    "speed": "meter-per-second 1 m/s, kilometer-per-hour 0.277778 km/h kph, mile-per-hour 0.44704 mph, knot 0.514444",
    "duration": "second 1, millisecond 1e-3 ms, minute 60 min, hour 3600, day 86400, week 604800, month 2629800, "
    "year 31557600",
    "temperature": "celsius 1 °C ºC ℃ ° 度, fahrenheit 1 °F ºF ℉ ° 度",
    "digital": "byte 1, kilobyte 1e3 kB KB, megabyte 1e6 MB, gigabyte 1e9 GB, terabyte 1e12 TB, bit 0.125, "
    "kilobit 125 kbit, megabit 125e3 Mbit, gigabit 125e6 Gbit",
    "power": "watt 1 W, milliwatt 1e-3 mW, kilowatt 1e3 kW, megawatt 1e6 MW, gigawatt 1e9 GW, horsepower 745.7 hp",
    "energy": "kilojoule 1 kJ, kilocalorie 4.184 kcal, kilowatt-hour 3600 kWh",
    "pressure": "kilopascal 1 kPa, hectopascal 0.1 hPa, megapascal 1e3 MPa, bar 100 bar, millibar 0.1 mbar, "
    "pound-force-per-square-inch 6.89476 psi",
    "frequency": "hertz 1 Hz, kilohertz 1e3 kHz, megahertz 1e6 MHz, gigahertz 1e9 GHz",
    "torque": "newton-meter 1 Nm N·m, pound-force-foot 1.35582 ft-lb ft·lb lb-ft",
    "electric": "ampere 1 A, milliampere 1e-3 mA",
    "electric voltage": "volt 1 V, millivolt 1e-3 mV, kilovolt 1e3 kV",
    "dose": "international-unit 1 IU IE UI МЕ",
    "concentr": "percent 1 % ％ ٪, permille 0.1 ‰",
}
# A name may be the start of one of these, which CLDR does not spell in every way: 60 miles an hour, 5 metri quadri.
_OR_ELSE = {
    **{f"square-{name}": name for name in ("meter", "kilometer", "centimeter", "mile", "foot")},
    **{"mile-per-hour": "mile", "kilometer-per-hour": "kilometer", "meter-per-second": "meter", "ton": "tonne"},
    **{"cubic-meter": "meter", "cubic-centimeter": "centimeter", "nautical-mile": "mile", "fluid-ounce": "ounce"},
    **{"gallon": "gallon-imperial", "kilowatt-hour": "kilowatt", "newton-meter": "meter"},
}
_CURRENCY_SIGNS = {
    "$": "USD CAD AUD NZD HKD SGD TWD MXN ARS CLP COP",
    "¥": "JPY CNY",
    "￥": "JPY CNY",
    "元": "CNY",
    "円": "JPY",
    "RMB": "CNY",
    "US$": "USD",
    "R$": "BRL",
    "TL": "TRY",
    "руб": "RUB",
    "грн": "UAH",
    "kr": "SEK NOK DKK",
    **{"€": "EUR", "£": "GBP EGP", "₹": "INR", "₽": "RUB", "₩": "KRW", "원": "KRW", "₺": "TRY", "₴": "UAH", "₪": "ILS"},
    **{"zł": "PLN", "Kč": "CZK", "Fr": "CHF", "฿": "THB", "₫": "VND", "ドル": "USD CAD AUD", "달러": "USD CAD AUD"},
}
CURRENCIES = frozenset(" ".join(_CURRENCY_SIGNS.values()).split())
_WORDS = re.compile(r"[^\s-]{3,}")
_LONGEST_NAME, _SHORTEST_INFLECTED, _LONGEST_ENDING = 32, 4, 3
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\ud7af]")


class Unit(NamedTuple):
    dimension: str
    size: float
    symbols: list[str]

    @property
    def is_metric(self) -> bool:
        return bool(re.fullmatch(r"1\.0+e.*|1\.250+e.*", f"{self.size:e}"))


_UNITS = {
    name: Unit(dimension, float(size), symbols)
    for dimension, units in _TABLE.items()
    for name, size, *symbols in map(str.split, units.split(","))
}
_DURATIONS = frozenset(name for name, unit in _UNITS.items() if unit.dimension == "duration")


def _spaced(text: str) -> str:
    return re.sub(r"\s", " ", text)


def _unit_names(locale: Any) -> Iterator[tuple[str, str, bool]]:
    """Each name, its unit, and whether it is a word and no symbol."""
    for name, unit in _UNITS.items():
        # Babel's public functions format an amount, but do not list the names.
        widths = locale._data["unit_patterns"].get(f"{unit.dimension.split()[0]}-{name}", {})
        for width in ("long", "short"):
            for pattern in (pattern for form, pattern in widths.get(width, {}).items() if form != "per"):
                text = _spaced(pattern).removeprefix("{0}").strip(" .")
                # The 10 in top 10 in town, and the t or d of an elided word, are no units.
                if "{0}" not in text and (width == "long" or not re.fullmatch("[a-z]{1,2}", text)):
                    yield text, name, width == "long"
    # Degrees, without more, are either kind.
    for pattern in locale._data["unit_patterns"].get("angle-degree", {}).get("long", {}).values():
        yield from ((_spaced(pattern).removeprefix("{0}").strip(), name, True) for name in ("celsius", "fahrenheit"))


def _currency_names(locale: Any) -> Iterator[tuple[str, str, bool]]:
    """People say dollars for US dollars, so a name's noun stands for all the currencies that have it."""
    canadian, australian = (_WORDS.findall(locale.currencies.get(code, code))[:1] for code in ("CAD", "AUD"))
    noun = slice(1) if canadian == australian else slice(-1, None)
    names = [
        (name.lower(), code)
        for code in CURRENCIES
        for name in (locale.currencies.get(code, code), *locale._data["currency_names_plural"].get(code, {}).values())
        if name != code
    ]
    nouns = {word for name, _ in names for word in _WORDS.findall(name)[noun]}
    for name, code in names:
        yield from ((text, code, True) for text in (_spaced(name), *nouns.intersection(_WORDS.findall(name))))


@lru_cache(64)
def _names(tag: str) -> tuple[dict[str, set[str]], dict[str, set[str]]]:
    """The units that each symbol may mean, and each word in lower case."""
    symbols: dict[str, set[str]] = defaultdict(set)
    words: dict[str, set[str]] = defaultdict(set)
    for name, unit in _UNITS.items():
        for symbol in unit.symbols:
            symbols[symbol].add(name)
    for sign, codes in (*_CURRENCY_SIGNS.items(), *((code, code) for code in CURRENCIES)):
        symbols[sign].update(codes.split())
    # In Taiwan and Hong Kong, it is the local dollar.
    if script_of(tag) == "Hant":
        symbols["元"].update(["TWD", "HKD"])
    locale = cldr.locale(tag)
    for text, name, is_word in (*_unit_names(locale), *_currency_names(locale)) if locale else ():
        (words[text.lower()] if is_word else symbols[text]).add(name)
        if is_word and language_of(tag) == "en":
            words[text.lower().replace("meter", "metre").replace("liter", "litre")].add(name)
        if is_word and name == "pound":
            words[text.lower()].add("GBP")
    return dict(symbols), dict(words)


@lru_cache(4096)
def _leading(text: str, tag: str) -> tuple[frozenset[str], int]:
    symbols, words = _names(tag)
    for length in range(len(text), 0, -1):
        name = text[:length]
        # Without spaces, a Thai or Khmer abbreviation cannot be told from the start of a word.
        if (name not in symbols and name.lower() not in words) or re.fullmatch("[\u0e00-\u17ff]{1,2}", name):
            continue
        ending = 0 if _UNSPACED.match(name[-1]) else len(re.split(r"[^a-zA-Zß-\u0dff]", text[length:])[0])
        found = set() if ending and unicodedata.category(name[-1])[0] in "LM" else set(symbols.get(name, ()))
        if ending <= (_LONGEST_ENDING if length >= _SHORTEST_INFLECTED else 0):
            found |= words.get(name.lower(), set())
        if found:
            return frozenset(found | {_OR_ELSE[own] for own in found if own in _OR_ELSE}), length + ending
    return frozenset(), 0


def unit_after(text: str, at: int, tag: str) -> tuple[frozenset[str], int]:
    """All that the name after a number could mean, as pounds are money or weight, and where that name ends."""
    ahead = _spaced(text[at : at + _LONGEST_NAME])
    gap = re.match(r"(?: (?:de |d['’])?|-)?", ahead)
    skipped = gap.end() if gap else 0
    units, length = _leading(re.sub("(?<=[°º]) ", "", ahead[skipped:], count=1), tag)
    return units, min(len(text), at + skipped + length + bool(re.match("[°º] ", ahead[skipped:]))) if units else at


def unit_per(text: str, at: int, tag: str) -> tuple[frozenset[str], int]:
    """As `unit_after`, for the kg of mg/kg. Here h, s and d can be nothing else."""
    if not text.startswith("/", at):
        return frozenset(), at
    if short := re.compile(r"[hsd]\b").match(text, at + 1):
        return frozenset([{"h": "hour", "s": "second", "d": "day"}[short[0]]]), short.end()
    units, end = unit_after(text, at + 1, tag)
    return units, end if units else at


@cache
def _sign_before() -> re.Pattern[str]:
    signs = sorted((sign for sign in (*_CURRENCY_SIGNS, *CURRENCIES) if not _UNSPACED.match(sign)), key=len)
    return re.compile(
        rf"(?<!\d\s)(?<!\d)(?!(?<=[A-Za-z])[A-Za-z])({'|'.join(map(re.escape, reversed(signs)))})\s?[-−]?$"
    )


def currency_before(text: str, at: int) -> tuple[frozenset[str], int]:
    """As `unit_after`, and where the sign starts."""
    if not (sign := _sign_before().search(text, max(0, at - 5), at)):
        return frozenset(), at
    return frozenset(_CURRENCY_SIGNS.get(sign[1], sign[1]).split()), sign.start()


def converted(value: float, unit: str, other: str) -> tuple[float, bool] | None:
    """The value in the other unit, and whether people would round it. None if the units measure different things."""
    if unit == other or unit not in _UNITS or other not in _UNITS or _UNITS[unit].dimension != _UNITS[other].dimension:
        return None
    if _UNITS[unit].dimension == "temperature":
        return (value - 32) / 1.8 if unit == "fahrenheit" else value * 1.8 + 32, True
    is_exact = _UNITS[unit].is_metric and _UNITS[other].is_metric
    return value * _UNITS[unit].size / _UNITS[other].size, not is_exact


def differ(units: frozenset[str], others: frozenset[str]) -> bool:
    """A year or an hour may follow any number, as in 2012年, so a duration is compared with durations only."""
    comparable = units.isdisjoint(_DURATIONS) == others.isdisjoint(_DURATIONS)
    return bool(units and others) and comparable and units.isdisjoint(others)


def described(units: frozenset[str]) -> str:
    """In English, and vaguely if there are many."""
    names = sorted(units - {_OR_ELSE.get(name) for name in units})
    if "USD" in names and len(names) > 1:
        return "dollars"
    return " or ".join(name.replace("-", " ") for name in names[:3])
