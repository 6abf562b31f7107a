"""Which numbers each plural form of a catalogue serves, and so which source it translates."""

import gettext
import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from qe_ray.errors import InputError
from qe_ray.text.markup import find_markup

_NUMBERS = (*range(1001), 10**6)
# As for msgfmt, a form that serves fewer numbers than this may leave the number out.
_MANY = 5


class Form(NamedTuple):
    serves_one: bool = False
    number_optional: bool = False


def _usual_rule(tag: str) -> str:
    from babel import UnknownLocaleError
    from babel.messages.plurals import get_plural

    try:
        return get_plural(tag.partition("-")[0]).plural_expr
    except (UnknownLocaleError, ValueError, TypeError):
        return "n != 1"


def forms_of(declared: str, tag: str, where: object) -> dict[int, Form]:
    """From the Plural-Forms header or, where that is missing or still a template's, from the language's usual rule."""
    rule = re.search(r"\bplural\s*=([^;]*)", declared)
    expression = rule[1] if rule and "EXPRESSION" not in rule[1] else _usual_rule(tag)
    try:
        # It takes gettext's operators and `n` alone, so the file can run nothing.
        form_for = gettext.c2py(expression.strip())
        served: dict[int, list[int]] = {}
        for number in _NUMBERS:
            served.setdefault(form_for(number), []).append(number)
    except (ValueError, ArithmeticError, SyntaxError) as error:
        raise InputError(
            f"{where}: its Plural-Forms rule {expression.strip()!r:.60} cannot be used ({error})"
        ) from error
    # A million stands for all its multiples, which some rules for French and Spanish give a form of their own.
    return {form: Form(1 in own, len(own) < _MANY and _NUMBERS[-1] not in own) for form, own in served.items()}


def _placeholders(text: str) -> Counter[str]:
    return Counter(markup.text for markup in find_markup(text) if markup.kind == "placeholder")


def source_order(form: Form, singular: str, plural: str, translation: str, only_form: bool) -> Sequence[str]:
    """The source that this form translates, and then the other one."""
    if not form.serves_one:
        return plural, singular
    in_singular, in_plural = _placeholders(singular), _placeholders(plural)
    # Russian's first form also serves 21, so it needs the number that "One file" spares itself.
    if not form.number_optional and in_singular < in_plural:
        return plural, singular
    usual = (plural, singular) if only_form else (singular, plural)
    return sorted(usual, key=lambda source: _placeholders(source) != _placeholders(translation))
