"""What in a string is not language: tags, placeholders, addresses and entities."""

import html
import re
from collections.abc import Collection, Iterable
from typing import Literal, NamedTuple

Kind = Literal["tag", "placeholder", "url", "entity"]
VOID_ELEMENTS = frozenset(["area", "br", "col", "hr", "img", "input", "link", "meta", "wbr"])
_HTML = re.compile(
    "a|abbr|b|big|blockquote|button|code|del|div|em|font|h[1-6]|i|ins|kbd|label|li|mark|ol|p|pre|s|small|span|strong|"
    f"sub|sup|table|td|th|tr|tt|u|ul|var|{'|'.join(VOID_ELEMENTS)}"
)
_ATTRIBUTE = r"""\s++[\w:.-]++(?:\s*+=\s*+(?:"[^"]*+"|'[^']*+'|[^\s<>"'/]++))?"""
_TAG = rf"</?(?P<element>[A-Za-z0-9][A-Za-z0-9_:.-]*+)(?:{_ATTRIBUTE}){{0,100}}+\s*+/?>"
# After a digit, as in 5%ig, the sign means per cent.
_PRINTF = r"(?<![\d%])%(?:\(\w+\)|\d+\$)?[-+#0]?(?:\d{1,2}|\*)?(?:\.\d+)?(?:ll?|h|z)?[sdifgxXucr@]"
_NAMED_PRINTF = r"%\(\w+\)[-+#0]?\d*(?:\.\d+)?[a-z]"
_MESSAGE = r"\{[^{}]*+\}"
for _ in range(4):
    _MESSAGE = rf"\{{(?:[^{{}}]++|{_MESSAGE})*+\}}"
_ICU = rf"(?=\{{\s*+\w++\s*+,){_MESSAGE}"
_BRACES = r"\{\{[^{}]*+\}\}|\{%[^{}]*%\}|[$%#]?\{[\w.\[\]-]*+(?:[:!][^{}]*+)?\}"
# Text without spaces may follow an address directly.
_URL_CHARACTER = r"[^\s<>\"“”„«»\u0e00-\u0eff\u2e80-\ud7af\uff00-\uffef]"
_URL = rf"(?:https?://|ftp://|\bwww\.){_URL_CHARACTER}*(?![.,;:!?)\]'’]){_URL_CHARACTER}"
_EMAIL = r"(?<![A-Za-z0-9._+-])[A-Za-z0-9._+-]++@[A-Za-z0-9-]++(?:\.[A-Za-z0-9-]++)+"
_MARKUP = re.compile(
    rf"(?P<tag>{_TAG})|(?P<url>{_URL}|{_EMAIL})|(?P<entity>&(?:[a-zA-Z]{{2,8}}|#\d+|#x[0-9a-fA-F]+);)"
    rf"|(?P<placeholder>{_ICU}|{_BRACES}|{_NAMED_PRINTF}|{_PRINTF}|(?<![\d%])%[1-9](?![\d.,]?\d))"
)
_CLOSED = re.compile(r"</([\w:.-]++)>")
_SIGNS = re.compile(r"[<{%&@]|://|www\.")
_LONGEST_SHOWN = 24


class Markup(NamedTuple):
    kind: Kind
    start: int
    end: int
    text: str


def _is_tag(found: re.Match[str], closed: Collection[str]) -> bool:
    """<your name> and <filename> are words to translate."""
    tag, element = found[0], found["element"]
    marked = tag.startswith("</") or tag.endswith("/>") or "=" in tag or element.isdigit()
    return marked or element in closed or (bool(_HTML.fullmatch(element.lower())) and " " not in tag)


def find_markup(text: str) -> list[Markup]:
    if not _SIGNS.search(text):
        return []
    kinds: tuple[Kind, ...] = ("tag", "url", "entity", "placeholder")
    closed = set(_CLOSED.findall(text))
    return [
        Markup(next(kind for kind in kinds if found[kind]), *found.span(), found[0])
        for found in _MARKUP.finditer(text)
        if not found["tag"] or _is_tag(found, closed)
    ]


def without(text: str, places: Iterable[tuple[int, int]]) -> str:
    """With spaces in those places, so that offsets still hold. They may overlap."""
    pieces, done = [], 0
    for start, end in sorted(places):
        if end > done:
            pieces += [text[done:start], " " * (end - max(start, done))]
            done = end
    return "".join(pieces) + text[done:]


def blanked(text: str) -> str:
    """With spaces in place of its markup."""
    return without(text, [(markup.start, markup.end) for markup in find_markup(text)])


def as_shown(markup: Markup) -> str:
    """What a model reads in its place: nothing for a tag, and no more than a short word for the rest."""
    if markup.kind == "entity":
        return html.unescape(markup.text).strip()
    if markup.kind == "url":
        return markup.text.split("://")[-1].partition("/")[0][: 2 * _LONGEST_SHOWN]
    if markup.kind == "tag":
        return ""
    if markup.text.startswith("%(") or len(markup.text) > _LONGEST_SHOWN or " " in markup.text:
        name = re.search(r"\w+", markup.text)
        return f"{{{name[0][:_LONGEST_SHOWN] if name else ''}}}"
    return markup.text
