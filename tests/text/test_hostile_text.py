"""No text makes the checks crash or take more than linear time."""

import itertools
import subprocess
import sys
import time
from decimal import Decimal

import pytest
from babel.numbers import format_decimal
from hypothesis import given, settings
from hypothesis import strategies as st

from qe_ray.text import icu
from qe_ray.text.checks import check
from qe_ray.text.context import RowContext
from qe_ray.text.flags import KINDS
from qe_ray.text.glossary import Concept, Glossary, Wording
from qe_ray.text.markup import blanked, find_markup
from qe_ray.text.numerals import find_numerals
from qe_ray.text.running import running_text

GLOSSARY = Glossary([Concept((Wording("en", "a"), Wording("de", "Wort"), Wording("de", "b", True)))])
# Each is repeated. $ counts up, and from another start in the translation.
REPEATED = [
    *("<a ", "<x$>", '<a b="', '<a x="<a y=\'" z="\' " ', "<b>$", "</b>", "{a,", "{", "{{", "{x$}", "{%", "{ $a "),
    *("%(", "%s", "%d%", "%$s ", ":a$ ", "&amp", "&#$;", "a@", "www.", "http://a/$ ", "http://%", "](", "[a](", "**a "),
    *(
        "`a$` ",
        "1.1.$ ",
        "$.",
        "$",
        "$ ",
        "1,",
        "1万",
        "$ km ",
        "$ p.m. ",
        "A-$B ",
        "A-",
        "a ",
        "A ",
        "a",
        " ",
        "’ ",
        "Ã",
    ),
    *("{n,plural,other{", "{n$,plural,other{#}}", "{n,select,a$ {'", "{n,select,other{a}}", ":count", "密$", "a$ "),
]


def texts(unit, length):
    sides = ((unit.replace("$", str(number)) for number in itertools.count(start)) for start in (100, 500_000))
    return ["".join(itertools.islice(side, length // (len(unit) + 3 * unit.count("$")))) + "x" for side in sides]


def cpu_seconds(work, *given):
    start = time.process_time()
    work(*given)
    return time.process_time() - start


def everything(src, mt):
    check(src, mt, "en-de", RowContext(max_length=5), GLOSSARY)
    find_markup(src)
    running_text(src.split())


@pytest.mark.parametrize("unit", REPEATED)
def test_ten_times_the_text_takes_about_ten_times_as_long(unit):
    """Regular expressions count no steps. CPU time ignores other processes, and quadratic time is 100 times."""
    short, long = texts(unit, 1500), texts(unit, 15_000)
    everything(*short)
    ratios = (cpu_seconds(everything, *long) / (cpu_seconds(everything, *short) + 0.001) for _ in range(3))
    assert any(ratio < 25 for ratio in ratios)


FRAGMENTS = [
    *"<>{}%$:#'`*[]()&;,.-+ \n0159０٣万€°",
    *("%s", "%1$d", "%%", "%*d", "%(a)s", "%1", "{a}", "{}", "{ $a }", "$t(", ":name", "<b>", "</b>", "&amp;", "]("),
    *("{n, plural, ", "{g, select, ", "one {", "other {", "=0 {", "}}", " km", " million", "°F", "Wort", "AB-123"),
    *("https://a.b/", "Ã¶", "密码", "\ud800", "e999"),
]
TEXTS = st.lists(st.sampled_from(FRAGMENTS) | st.characters(), max_size=14).map("".join)
FORMATS = st.frozensets(st.sampled_from(["c-format", "no-c-format", "qt-format", "java-format", "csharp-format"]))
PAIRS = st.sampled_from(["en-de", "zh-ja", "tr-ar", "en-zh-Hant", "en-sr-Qaaa", "xx-yy", None])


@settings(max_examples=400, derandomize=True, deadline=None)
@given(TEXTS, TEXTS, PAIRS, FORMATS, st.booleans())
def test_any_text_gets_known_flags_that_lie_within_it(src, mt, pair, formats, is_plural):
    context = RowContext(formats=formats, number_optional=is_plural, other_source=mt[1:] * is_plural, max_length=9)
    for flag in check(src, mt, pair, context, GLOSSARY):
        assert flag.kind in KINDS and (flag.start is None or 0 <= flag.start < flag.end <= len(mt))
    assert len(blanked(mt)) == len(mt)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(TEXTS, FORMATS)
def test_a_copy_into_the_same_language_is_never_flagged(text, formats):
    assert check(text, text, "en-en", RowContext(formats=formats)) == []


@settings(derandomize=True, deadline=None)
@given(st.integers(-(10**12), 10**12), st.integers(0, 3), st.sampled_from(["en", "de", "fr", "hi", "pt-BR", "sv"]))
def test_a_number_as_cldr_writes_it_is_read_back(digits, places, tag):
    value = Decimal(digits).scaleb(-places)
    (numeral,) = find_numerals(f"= {format_decimal(value, locale=tag.replace('-', '_'))};", tag)
    assert numeral.values == {value}


WORDS = st.sampled_from(["", "a ", "{x} ", "it''s ", "# "])
MESSAGES = st.recursive(
    WORDS,
    lambda inner: st.builds(
        "{}{{{}, plural, one {{{}}} other {{{}}}}}".format, WORDS, st.sampled_from("nm"), inner, inner
    ),
    max_leaves=5,
)


@settings(derandomize=True, deadline=None)
@given(MESSAGES)
def test_our_branches_of_a_message_are_icus(message):
    from icu4py.messageformat import MessageFormat

    for pair in icu.branch_pairs(message, message):
        numbers = {name: 1 if pair.selection.get(name) == "one" else 5 for name in "nm"}
        assert pair.mt.text.replace("''", "'") == MessageFormat(message, "en").format(numbers | {"x": "{x}"})
        for at, character in enumerate(pair.mt.text):
            assert message[slice(*pair.mt.origin(at, at + 1))] == ("#" if character.isdigit() else character)


@pytest.mark.slow
def test_the_checks_import_no_torch():
    code = """import sys, qe_ray.formats.glossary
from qe_ray.text.checks import check
assert check("It is 35 miles to the **nearest** town.", "La ville la plus proche se trouve à 35 km.", "en-de")
assert not {"torch", "transformers"} & sys.modules.keys()"""
    subprocess.run([sys.executable, "-c", code], check=True)
