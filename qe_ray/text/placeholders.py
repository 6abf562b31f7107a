"""Placeholders in each syntax that the checks know.

A source, or its file, settles which syntaxes apply. So `%ige` or `:Attribut` is prose unless the source says otherwise.
"""

import re
from collections.abc import Collection
from functools import cache, lru_cache
from typing import NamedTuple

from qe_ray.text import cldr
from qe_ray.text.markup import without

_PRINTF_FORMATS = "c objc python php perl ruby javascript java-printf lua awk tcl go d gcc-internal"
# By gettext's name for a format, the syntaxes that it has.
_FORMATS = {
    **{f"{name}-format": {"printf"} for name in _PRINTF_FORMATS.split()},
    **{f"{name}-format": {"qt"} for name in ("qt", "qt-plural", "kde", "kde-kuit")},
    **{f"{name}-format": {"braces"} for name in ("python-brace", "perl-brace", "java", "csharp", "rust", "c++")},
    "ruby-format": {"printf", "ruby"},
    "sh-format": {"variable", "dollar"},
}
_WIDTH = r"(?:\d{1,3}|\*(?:\d+\$)?)?(?:\.(?:\d{1,4}|\*(?:\d+\$)?))?"
_LENGTH = r"(?:ll?|hh?|[zjtL])?"
_NAME = r"[A-Za-z_][A-Za-z0-9_]*+"
_ARGUMENT = r"\{(?!\.)[\w.\[\]-]*+(?:[:!][^{}]*+)?\}"
# Where two could match, the first wins.
_PATTERNS = {
    "escape": "%%",
    "named": r"%\([\w.-]++\)[-+#0]?\d*+(?:\.\d+)?[a-z]",
    "delimited": r"(?<![\d%])%[A-Za-z_][A-Za-z0-9_]{2,40}%(?![A-Za-z(\d])",
    "ruby": r"%\{\w++\}|%<\w++>[-+#0]?[\d.]*+[a-z]",
    "qt": r"%L?(?:[1-9](?![.,]?\d|\$)|n(?![a-z]))",
    "printf": rf"%(?:\d+\$|\[\d+\])?[-+#0'I,]{{0,3}}{_WIDTH}(?:<PRI\w+>|{_LENGTH}[sdiouxXfFeEgGcCpSraqvwtTb@])",
    # In prose, the sign means per cent after a digit (5%ig), and before a number or an ending (%20de, %-kal).
    "likely printf": rf"(?<!\d)%(?:\d+\$)?(?:(?<!\}}%)(?:0\d)?(?:\.\d+)?l?l?[sdfu@]"
    rf"|[-+#0']?{_WIDTH}{_LENGTH}[sdifgxXucrv](?![a-zß-ž]))",
    "stray": "%",
    "date": r"%[-_0EO]?[A-Za-z]",
    "i18next": r"\$t\([^()]{1,200}+\)",
    "dollar": rf"\${_ARGUMENT}",
    "variable": rf"(?<![A-Za-z$])\$(?=\w\w\w){_NAME}",
    "laravel": rf"(?<![A-Za-z0-9:/\[]):(?=\w\w){_NAME}",
    "swift": r"\\\([\w.]++\)",
    "fluent": r"\{\s*+(?:[A-Z]++\(\s*+)?[$-][A-Za-z][\w.-]*+(?:[^{}\n]{0,100}?(?:\}|->))",
    "brace escape": r"\{\{",
    "template": r"\{\{[^{}]*+\}\}|\{%[^{}]*%\}",
    "braces": rf"{_ARGUMENT}|\{{\s*+\w++\s*+,\s*+-?\w++\s*+(?:,[^{{}}]*+)?\}}",
}
# These count only if the source has one. For most, that is what their own pattern finds.
_IF_IN_SOURCE = {
    **{name: re.compile(_PATTERNS[name]) for name in ("delimited", "i18next", "variable", "swift", "fluent")},
    "laravel": re.compile(r"""(?<![^\s("'“‘>]):(?:[a-z]\w|[A-Z][a-z]|[A-Z]{4})"""),
    "qt": re.compile(r"(?<![\d%])%L?(?:1(?![.,]?\d|\$)|[2-9n](?![\w$]|[.,]\d))"),
    "ruby": re.compile(_PATTERNS["ruby"]),
    "dollar": re.compile(_PATTERNS["dollar"]),
}
_DATE_FORMAT = re.compile(r"(?<![\d%])%[-_0]?[YyHMBbAaIZ](?![A-Za-z])")
_MONEY = re.compile(r"\}\s?(?:\$|US|[Dd][oó]l|долл|美元|ドル|달러)|(?:US\s?\$|\$US|USD)\s\{")
_ADDRESS = re.compile(r"://[^\s<>\"]++")
_SIGNS = re.compile(r"[%{$:\\]")


class Placeholder(NamedTuple):
    syntax: str
    start: int
    end: int
    text: str


@cache
def writes_percent_first(language: str) -> bool:
    """As Turkish does: %5."""
    locale = cldr.locale(language)
    return bool(locale and locale.percent_formats[None].pattern.startswith("%"))


@lru_cache(256)
def _pattern(syntaxes: frozenset[str]) -> tuple[re.Pattern[str], list[str]]:
    names = [name for name in _PATTERNS if name in syntaxes]
    return re.compile("|".join(f"({_PATTERNS[name]})" for name in names)), names


def _without_percent_encoding(text: str) -> str:
    addresses = (address.span() for address in _ADDRESS.finditer(text))
    encoded = re.compile("%[0-9A-F]{2}|%[2-3][a-f]")
    return without(text, [found.span() for place in addresses for found in encoded.finditer(text, *place)])


def find_placeholders(text: str, syntaxes: frozenset[str]) -> list[Placeholder]:
    """With `escape` for %%, and `stray` for a per cent sign that printf would choke on."""
    if not syntaxes or not _SIGNS.search(text):
        return []
    pattern, names = _pattern(syntaxes)
    return [
        Placeholder(names[(found.lastindex or 1) - 1].removeprefix("likely "), *found.span(), found[0])
        for found in pattern.finditer(_without_percent_encoding(text))
    ]


def _with_printf(src: str, others: set[str], declared: bool) -> set[str]:
    """In a source that printf would take as it is, every per cent sign counts, and so it does in the translation."""
    if _DATE_FORMAT.search(src):
        return others | {"named", "date"}
    loose = others | {"named", "likely printf"} | ({"escape"} if "%%" in src and "qt" not in others else set())
    strict = others | {"named", "printf", "escape", "stray"}
    found = find_placeholders(src, frozenset(strict))
    syntaxes = {placeholder.syntax for placeholder in found}
    if "stray" in syntaxes or "qt" in others:
        return loose
    is_printf = syntaxes & {"printf", "named", "escape"} and found == find_placeholders(src, frozenset(loose))
    return strict if declared or is_printf else loose


def syntaxes_of(src: str, mt: str, formats: Collection[str], source_language: str) -> frozenset[str]:
    """What a file declares is believed. Otherwise, those that the source shows, less those that the file denies."""
    declared = set().union(*(_FORMATS.get(name, ()) for name in formats))
    denied = set().union(*(_FORMATS.get(name[3:], ()) for name in formats if name.startswith("no-")))
    if declared:
        found = declared | ({"brace escape"} if "braces" in declared and "java-format" not in formats else set())
    else:
        found = {name for name, sign in _IF_IN_SOURCE.items() if sign.search(src)} | {"printf", "braces", "template"}
        # ${price} and %{rate} may be a sign and an argument, which a translation puts in another order.
        if "dollar" in found and _MONEY.search(mt):
            found.remove("dollar")
        if found & {"qt", "ruby"} and writes_percent_first(source_language):
            found -= {"qt", "ruby"}
        found -= denied
    return frozenset(_with_printf(src, found - {"printf"}, bool(declared)) if "printf" in found else found)
