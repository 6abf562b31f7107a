"""Tags, placeholders and addresses must come through as they are."""

import re
from collections import Counter
from collections.abc import Callable, Iterator

from qe_ray.text.flags import Flag, Texts
from qe_ray.text.markup import VOID_ELEMENTS, Kind, Markup, find_markup

# Their values are for readers, and so get translated.
_PROSE_ATTRIBUTE = re.compile(r"""\s(title|alt|placeholder|aria-label|lang|dir)\s*=\s*("[^"]*"|'[^']*')""")
_ELEMENT = re.compile(r"<(/?)([^\s/>]+)")
_ICU_START = re.compile(r"\{\s*(\w+)\s*,\s*(\w+)")
_POSITION = re.compile(r"(?<=%)\d+\$")


def _of(text: str, kind: Kind) -> list[Markup]:
    return [markup for markup in find_markup(text) if markup.kind == kind]


def _differences(kind: Kind, texts: Texts, key: Callable[[str], str], repeats: Callable[[str], bool]) -> Iterator[Flag]:
    """`repeats` says of a key whether it may come more often on one side than on the other."""
    source, target = _of(texts.src, kind), _of(texts.mt, kind)
    wanted, given = (Counter(key(markup.text) for markup in side) for side in (source, target))

    def unmatched(side: list[Markup], other: Counter[str]) -> Iterator[Markup]:
        seen: Counter[str] = Counter()
        for markup in side:
            seen[own := key(markup.text)] += 1
            if seen[own] > other[own] and not (other[own] and repeats(own)):
                yield markup

    missing = list(unmatched(source, given))
    for extra in unmatched(target, wanted):
        if missing:
            yield Flag(kind, f"{missing.pop(0).text} became {extra.text}", extra.start, extra.end)
        # %5 is five per cent in Turkish.
        elif not re.fullmatch(r"%\d", extra.text):
            yield Flag(kind, f"{extra.text} is not in the source", extra.start, extra.end)
    yield from (Flag(kind, f"{markup.text} is missing") for markup in missing)


def _tag_key(tag: str) -> str:
    element, *attributes = _PROSE_ATTRIBUTE.sub("", tag).replace("'", '"')[1:-1].rstrip("/ ").split()
    return " ".join([element.lower(), *sorted(attributes)])


def _misnested(text: str) -> Markup | None:
    """The first closing tag that does not close the element opened last."""
    opened: list[str] = []
    for tag in _of(text, "tag"):
        closing, element = _ELEMENT.findall(tag.text.lower())[0]
        if closing and (not opened or opened.pop() != element):
            return tag
        if not (closing or tag.text.endswith("/>") or element in VOID_ELEMENTS):
            opened.append(element)
    return None


def tags(texts: Texts) -> Iterator[Flag]:
    yield from (flags := list(_differences("tag", texts, _tag_key, lambda _: False)))
    if not flags and (tag := _misnested(texts.mt)) and not _misnested(texts.src):
        yield Flag("tag", f"{tag.text} is out of order", tag.start, tag.end)


def _icu_arguments(message: str) -> set[str]:
    """Braces hold an argument and a branch's text by turns."""
    names, depth = set(), 0
    for brace, name in re.findall(r"([{}])\s*(\w*)", message):
        depth += 1 if brace == "{" else -1
        if brace == "{" and depth % 2:
            names.add(name)
    return names


def _placeholder_key(text: str) -> str:
    """A translation may number its arguments to reorder them, and has its own plural forms."""
    if message := _ICU_START.match(text):
        return " ".join([*message.groups(), *sorted(_icu_arguments(text) - {message[1]})])
    return "".join(_POSITION.sub("", text).split())


def placeholders(texts: Texts) -> Iterator[Flag]:
    # One with a name can be used twice, but %s takes the next argument.
    return _differences("placeholder", texts, _placeholder_key, lambda key: not re.fullmatch(r"%[^({]*|\{\}", key))


def urls(texts: Texts) -> Iterator[Flag]:
    return _differences("url", texts, lambda address: address.rstrip("/"), lambda _: True)
