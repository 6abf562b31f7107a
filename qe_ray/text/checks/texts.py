"""What a check is given: each side with its codes found, and its prose without them."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from qe_ray.text.context import RowContext
from qe_ray.text.flags import Flag, shortened
from qe_ray.text.languages import language_of
from qe_ray.text.markup import Markup, find_markup, without
from qe_ray.text.placeholders import Placeholder, find_placeholders, syntaxes_of

# Markdown's [text](target), whose target may hold one pair of brackets.
_LINK_TARGET = re.compile(r"(?<=\]\()(?:[^\s()]|\([^\s()]*+\)){1,2000}+(?=\)|\s[\"'])")
# Not reStructuredText's :role:`text` or `text`_.
_CODE_SPAN = re.compile(r"(?<![`:])(``?)([^`\n]{1,200}+)\1(?![`_])")
# Fluent's [one] and *[other].
_VARIANT_KEY = re.compile(r"\*?\[\w++\]")


class Side(NamedTuple):
    text: str
    # With spaces in place of all that follows.
    prose: str
    # Tags, addresses and entities.
    markup: list[Markup]
    placeholders: list[Placeholder]
    code_spans: list[Markup]
    tag: str

    @property
    def language(self) -> str:
        return language_of(self.tag)


def _code_spans(text: str) -> list[Markup]:
    # GNU's messages quote `like this'.
    spans = (span for span in _CODE_SPAN.finditer(text) if not span[2].count("'") % 2)
    return [Markup("tag", *span.span(), span[0]) for span in spans]


def _side(text: str, tag: str, syntaxes: frozenset[str]) -> Side:
    links = [Markup("url", *found.span(), found[0]) for found in _LINK_TARGET.finditer(text)]
    others = find_markup(without(text, [(link.start, link.end) for link in links]))
    markup = sorted([*links, *(own for own in others if own.kind != "placeholder")], key=lambda own: own.start)
    placeholders, code_spans = find_placeholders(text, syntaxes), _code_spans(text)
    coded = [own for own in placeholders if own.syntax not in ("escape", "stray")]
    places = [(own.start, own.end) for codes in (markup, coded, code_spans) for own in codes]
    if "fluent" in syntaxes:
        places += [key.span() for key in _VARIANT_KEY.finditer(text)]
    return Side(text, without(text, places), markup, placeholders, code_spans, tag)


class Texts(NamedTuple):
    src: Side
    mt: Side
    context: RowContext
    # The placeholder that holds a plural's number, where that is known.
    number: str = ""

    @classmethod
    def of(cls, src: str, mt: str, context: RowContext, number: str = "") -> "Texts":
        sources = f"{src} {context.other_source}"
        syntaxes = syntaxes_of(sources, mt, context.formats, language_of(context.source_tag))
        return cls(_side(src, context.source_tag, syntaxes), _side(mt, context.target_tag, syntaxes), context, number)


class Code(NamedTuple):
    """Two are the same if their keys are."""

    key: str
    start: int
    end: int
    text: str


def _unmatched(side: Sequence[Code], other: Sequence[Code], repeats: Callable[[str], bool]) -> Iterator[Code]:
    seen: Counter[str] = Counter()
    available = Counter(code.key for code in other)
    for code in side:
        seen[code.key] += 1
        if seen[code.key] > available[code.key] and not (available[code.key] and repeats(code.key)):
            yield code


def differences(
    kind: str,
    source: Sequence[Code],
    target: Sequence[Code],
    repeats: Callable[[str], bool],
    may_be_added: Callable[[Code], bool] = lambda _: False,
) -> Iterator[Flag]:
    """`repeats` says of a key whether it may come more often on one side than on the other."""
    missing = _unmatched(source, target, repeats)
    for extra in _unmatched(target, source, repeats):
        if lost := next(missing, None):
            yield Flag(kind, f"{shortened(lost.text)} became {shortened(extra.text)}", extra.start, extra.end)
        elif not may_be_added(extra):
            yield Flag(kind, f"{shortened(extra.text)} is not in the source", extra.start, extra.end)
    yield from (Flag(kind, f"{shortened(lost.text)} is missing") for lost in missing)
