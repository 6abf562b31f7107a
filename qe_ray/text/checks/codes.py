"""Tags, Markdown and addresses must come through as they are."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

from qe_ray.text.checks.texts import Code, Side, Texts, differences
from qe_ray.text.flags import MOST_FLAGS, Flag, shortened
from qe_ray.text.markup import VOID_ELEMENTS, Markup

# Their values are for readers, and so get translated.
_PROSE_ATTRIBUTE = re.compile(r"""\s(title|alt|placeholder|aria-label|lang|dir)\s*=\s*("[^"]*"|'[^']*')""")
_ELEMENT = re.compile(r"<(/?)([^\s/>]+)")
# A translation may number printf's arguments.
_POSITION = re.compile(r"(?<=%)\d+\$")
# What a language's typography may call for: 1<sup>er</sup>.
_TYPOGRAPHY = re.compile("</?(?:sup|bdi|wbr)/?>")
# If never closed, these are what a command's help asks for.
_ALSO_WORDS = re.compile("<(area|button|code|font|input|label|link|mark|table|var)>", re.IGNORECASE)
_QUOTES = "`\"'“”„‘’‚«»‹›「」『』"
# Punctuation or an ending that follows an address directly: example.org'a, example.org-on.
_AFTER_ADDRESS = re.compile(r"(?:[)\]*`،؛؟।۔…].{0,20}|['’:-][^\W\d]{1,8})$")
_REFERENCE = re.compile(r"(?<![\w\]])\[[^\W\d][^\[\]=]{1,200}+\]\[([a-z0-9][a-z0-9 -]{0,40}+)\]")
_MARKDOWN = {"link_open": "link", "image": "image", "strong_open": "bold text", "em_open": "emphasis"}
_LONGEST_MARKDOWN = 5000


def _comparable(code: str, texts: Texts) -> str:
    """A link may lead to the page in the reader's language: /de/ for /en/."""
    languages = "|".join(side.language for side in (texts.src, texts.mt) if side.language) or "en"
    return re.sub(rf"(?<=/)(?:{languages})(?:[-_][A-Za-z]{{2,4}})?(?=/)", "", _POSITION.sub("", code))


def _tag_key(tag: str) -> str:
    plain = _PROSE_ATTRIBUTE.sub("", tag)
    element, *attributes = plain.replace("'", '"')[1:-1].rstrip("/ ").split()
    return " ".join([element.lower(), *sorted(attributes)])


def _tags(side: Side, texts: Texts) -> list[Code]:
    found = [Code(_tag_key(_comparable(own.text, texts)), *own[1:]) for own in side.markup if own.kind == "tag"]
    keys = {tag.key for tag in found}
    return [tag for tag in found if not _ALSO_WORDS.fullmatch(tag.text) or f"/{tag.key}" in keys]


def _misnested(tags: list[Code]) -> Code | None:
    """The first closing tag that does not close the element opened last."""
    opened: list[str] = []
    for tag in tags:
        closing, element = _ELEMENT.findall(tag.text.lower())[0]
        if closing and (not opened or opened.pop() != element):
            return tag
        if not (closing or tag.text.endswith("/>") or element in VOID_ELEMENTS):
            opened.append(element)
    return None


def tags(texts: Texts) -> Iterator[Flag]:
    source, target = _tags(texts.src, texts), _tags(texts.mt, texts)
    flags = list(differences("tag", source, target, lambda _: False, lambda tag: bool(_TYPOGRAPHY.fullmatch(tag.text))))
    yield from flags
    if not flags and (tag := _misnested(target)) and not _misnested(source):
        yield Flag("tag", f"{shortened(tag.text)} is out of order", tag.start, tag.end)


@cache
def _parser() -> Any:
    from markdown_it import MarkdownIt

    return MarkdownIt()


def _rendered(text: str) -> Counter[str]:
    tokens = _parser().parseInline(text)[0].children
    # __init__ is a name, and an autolink is checked as an address.
    return Counter(own.type for own in tokens if own.type in _MARKDOWN and own.markup not in ("_", "__", "autolink"))


def markdown(texts: Texts) -> Iterator[Flag]:
    """CommonMark's parser says whether a link or bold text would still be one."""
    src, mt = texts.src.text, texts.mt.text
    if ("](" in src or src.count("*") > 1) and max(len(src), len(mt)) <= _LONGEST_MARKDOWN:
        for name in _rendered(src) - _rendered(mt):
            # Plain text has *emphasis* too, which a translator may leave out.
            if name == "em_open" and mt.count("*") != src.count("*"):
                continue
            gap = re.search(r"\]\s+\(", mt) if name in ("link_open", "image") else None
            yield Flag("tag", f"Markdown's {_MARKDOWN[name]} is lost or broken", *(gap.span() if gap else ()))


def link_labels(texts: Texts) -> Iterator[Flag]:
    """Markdown's [text][label] finds its address by the label."""
    labels = (found[1] for found in _REFERENCE.finditer(texts.src.text))
    for label in itertools.islice(labels, MOST_FLAGS):
        if f"][{label}]" not in texts.mt.text.lower():
            yield Flag("url", f"the link to [{label}] is lost or broken")


def _content(span: Markup) -> str:
    return _POSITION.sub("", span.text.strip("` \u200e\u200f"))


def code_spans(texts: Texts) -> Iterator[Flag]:
    """Code stays as it is, though a translation may set it in its own quote marks."""
    source, target = ({_content(span): span for span in side.code_spans} for side in (texts.src, texts.mt))
    new = (span for content, span in target.items() if content not in source)
    for content in itertools.islice((content for content in source if content not in target), MOST_FLAGS):
        if re.search(rf"[{_QUOTES}]\s?{re.escape(content)}\s?[{_QUOTES}]", _POSITION.sub("", texts.mt.text)):
            continue
        if span := next(new, None):
            yield Flag("tag", f"{shortened(source[content].text)} became {shortened(span.text)}", span.start, span.end)
        else:
            yield Flag("tag", f"{shortened(source[content].text)} is missing")


def _addresses(side: Side, texts: Texts) -> list[Code]:
    return [Code(_comparable(own.text, texts).rstrip("/"), *own[1:]) for own in side.markup if own.kind == "url"]


def _trimmed(addresses: Sequence[Code], others: Sequence[Code]) -> list[Code]:
    """Without what follows each, where that makes it one of the others."""
    known = {other.key for other in others}
    shorter = (own._replace(key=_AFTER_ADDRESS.sub("", own.key).rstrip("/")) for own in addresses)
    pairs = zip(addresses, shorter, strict=True)
    return [short if own.key not in known and short.key in known else own for own, short in pairs]


def urls(texts: Texts) -> Iterator[Flag]:
    source, target = _addresses(texts.src, texts), _addresses(texts.mt, texts)
    source = _trimmed(source, target)
    return differences("url", source, _trimmed(target, source), lambda _: True)
