"""Each placeholder must still get the argument that it got in the source."""

import itertools
import re
from collections.abc import Collection, Iterator, Sequence
from string import digits

from qe_ray.text.checks.texts import Code, Texts, differences
from qe_ray.text.flags import Flag, shortened
from qe_ray.text.placeholders import Placeholder

_PRINTF = re.compile(r"%(?:(?P<position>\d+)\$|\[(?P<index>\d+)\])?[-+#0'I,]*[\d*$]*(?P<precision>\.[\d*$]+)?")
_BRACES = re.compile(r"\{\s*(?P<name>[^:!,\s}]*)\s*(?P<rest>.*)\}", re.DOTALL)
_IS_NUMBER = re.compile(r"^%.*[diu]$|^%L?n$|(?<![a-z])(?:count|num|n\b)", re.IGNORECASE)
_NO_ARGUMENTS = ("escape", "stray", "date", "brace escape")
_MOST_TRIED, _LONGEST_NAME = 5, 40


def _printf_type(text: str, head: re.Match[str]) -> str:
    """Padding suits a language's own words, but a number's precision is part of its meaning."""
    conversion = text[head.end() :]
    precision = head["precision"] if head["precision"] and conversion[-1] in "feg" else ""
    return "*" * text.count("*") + precision + re.sub("i$", "d", conversion)


def _brace_key(text: str, positions: Iterator[int]) -> str:
    if not (found := _BRACES.fullmatch(text)):
        return text
    # Dates are laid out in each locale's way, and {n, number} is {n}.
    rest = re.sub(r"^,number.*|^:.*(?:%|yy|MM|dd|[Hh]:m).*|(?<=\w),.*", "", "".join(found["rest"].split())[:100])
    return f"{{{found['name'] or next(positions)}{rest}}}"


def _laravel_key(text: str, known: Collection[str]) -> str:
    """:Name capitalises the value of :name, and an ending may follow it directly."""
    name = text.lower()
    return next((name[:end] for end in range(min(len(name), _LONGEST_NAME), 2, -1) if name[:end] in known), name)


def _codes(placeholders: Sequence[Placeholder], known: Collection[str] = ()) -> list[Code]:
    """The key of one without a name holds the position of its argument, whether that is written or not."""
    codes, printf_positions, brace_positions = [], itertools.count(1), itertools.count()
    for syntax, start, end, text in (own for own in placeholders if own.syntax not in _NO_ARGUMENTS):
        key = "".join(text.split())
        if syntax == "printf" and (head := _PRINTF.match(text)):
            # A width of * takes an argument of its own.
            taken = [] if head["position"] else list(itertools.islice(printf_positions, 1 + text.count("*")))
            key = f"{head['position'] or head['index'] or taken[-1]}%{_printf_type(text, head)}"
        elif syntax == "braces":
            key = _brace_key(text, brace_positions)
        elif syntax == "laravel":
            key = _laravel_key(text, known)
        elif syntax == "fluent":
            key = re.findall(r"[$-][\w.]+(?:-\w+)*", text)[0]
        elif syntax in ("qt", "i18next"):
            key = key.replace("%L", "%").partition(",")[0]
        codes.append(Code(key, start, end, text))
    return codes


def _is_unnumbered(code: Code) -> bool:
    return code.key[0].isdigit() and not re.match(r"%(?:\d+\$|\[)", code.text)


def _may_be_prose(code: Code) -> bool:
    """%5 is five per cent in Turkish, and a colon may lack its space."""
    return code.key.startswith(":") or bool(re.fullmatch(r"%[1-9]\d?[a-z]?", code.text))


def _faults(source: Sequence[Code], target: Sequence[Code]) -> list[Flag]:
    if {code.key for code in source} == {code.key for code in target}:
        return []
    by_position = list(differences("placeholder", source, target, lambda _: True, _may_be_prose))
    printf = [code for code in (*source, *target) if code.key[0].isdigit()]
    if not by_position or not all(map(_is_unnumbered, printf)):
        return by_position
    # One that is lost shifts all later positions, so it is named by its type.
    own, other = ([code._replace(key=code.key.lstrip(digits)) for code in side] for side in (source, target))
    unnamed = {code.key.lstrip(digits) for code in printf}
    if by_type := list(differences("placeholder", own, other, lambda key: key not in unnamed, _may_be_prose)):
        return by_type
    keys = {code.key for code in source}
    moved = next(code for code in target if _is_unnumbered(code) and code.key not in keys)
    advice = "to reorder arguments, number them, as in %2$s"
    return [Flag("placeholder", f"{moved.text} now gets another argument; {advice}", moved.start, moved.end)]


def _numbers(texts: Texts, source: Sequence[Code]) -> list[str]:
    """The keys that may stand for a plural's number."""
    likely = [code.key for code in source if _IS_NUMBER.search(shortened(code.text))]
    return [texts.number] if texts.number else (likely or [code.key for code in source])[:_MOST_TRIED]


def placeholders(texts: Texts) -> Iterator[Flag]:
    source = _codes(texts.src.placeholders)
    keys = {code.key for code in source}
    # A plural may always show its number.
    target = [code for code in _codes(texts.mt.placeholders, keys) if code.key != texts.number or code.key in keys]
    flags = _faults(source, target)
    if flags and texts.context.number_optional:
        shorter = ([code for code in source if code.key != key] for key in _numbers(texts, source))
        flags = flags if all(_faults(own, target) for own in shorter) else []
    yield from flags
    if not flags and (stray := next((own for own in texts.mt.placeholders if own.syntax == "stray"), None)):
        yield Flag("placeholder", "a per cent sign must be written %% here", stray.start, stray.end)
    elif not flags and texts.context.formats & {"c-format", "objc-format"} and _mixes(target) and not _mixes(source):
        yield Flag("placeholder", "numbered and unnumbered arguments are mixed, which printf does not allow")


def _mixes(codes: Sequence[Code]) -> bool:
    return len({_is_unnumbered(code) for code in codes if code.key[0].isdigit()}) > 1
