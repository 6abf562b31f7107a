"""XML that is read without entities or network, and edited in place, so that all else stays byte for byte."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias
from xml.sax.saxutils import escape

from lxml import etree

from qe_ray.errors import InputError
from qe_ray.formats.jobs.units import content_of, printable
from qe_ray.storage import Location

Element: TypeAlias = etree._Element
LANG = "{http://www.w3.org/XML/1998/namespace}lang"
# All that starts with "<" in XML that is known to be well-formed. No parser tells where in the file an element lies.
_MARKUP = re.compile(
    r"""<!--.*?-->|<!\[CDATA\[.*?\]\]>|<\?.*?\?>|<!(?:[^>\["']++|"[^"]*+"|'[^']*+')*+"""
    r"""|<(?P<closing>/)?(?P<name>[^\s/>]++)(?:[^>"']++|"[^"]*+"|'[^']*+')*+>""",
    re.DOTALL | re.ASCII,
)
_LINE_END = re.compile(r"\r\n?|\n")


@dataclass(slots=True)
class Place:
    """An element's offsets in the file: where it starts and where it ends."""

    line: int
    start: int
    end: int


def name_of(element: Element) -> str:
    """Without its namespace. Empty for a comment."""
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""


def attribute(element: Element, name: str) -> str:
    """In whatever namespace."""
    return next((value for own, value in element.items() if own.rpartition("}")[2] == name), "")


def text_of(element: Element) -> str:
    return "".join(element.itertext())


def markup_like(element: Element, name: str, text: str, attributes: str = "") -> str:
    """A new element in the same namespace, to stand within `element`."""
    tag = f"{element.prefix}:{name}" if element.prefix else name
    return f"<{tag}{attributes and ' '}{attributes}>{text}</{tag}>"


def note_like(element: Element, text: str, attributes: str = "") -> str:
    return markup_like(element, "note", escape(printable(text)), attributes)


def _places(text: str) -> Iterator[Place]:
    """In document order. An element's end is filled in when it is reached."""
    opened: list[Place] = []
    line, counted = 1, 0
    for tag in _MARKUP.finditer(text):
        if tag["closing"] and opened:
            opened.pop().end = tag.end()
        elif tag["name"]:
            line += len(_LINE_END.findall(text, counted, tag.start()))
            counted = tag.start()
            place = Place(line, tag.start(), tag.end())
            if not tag[0].endswith("/>"):
                opened.append(place)
            yield place


class Document:
    def __init__(self, file: Location, root_name: str) -> None:
        self._file, self._content = file, content_of(file)
        # An SDLXLIFF holds its whole original as one text, which libxml2 takes only as a huge tree.
        parser = etree.XMLParser(resolve_entities=False, no_network=True, huge_tree=True)
        try:
            self.root = etree.fromstring(self._content, parser)
        except etree.XMLSyntaxError as error:
            raise InputError(f"{file}, line {error.lineno}: not well-formed XML ({error.msg})") from error
        about = self.root.getroottree().docinfo
        declared = about.internalDTD
        if (declared is not None and declared.entities()) or next(self.root.iter(etree.Entity), None) is not None:
            raise InputError(f"{file}: uses XML entities of its own, which are refused; write them out")
        if name_of(self.root) != root_name:
            raise InputError(f"{file}: its root element is <{name_of(self.root)}>, not <{root_name}>")
        # Past any byte-order mark, so that the name says the byte order.
        width = json.detect_encoding(self._content[4:8])
        # Where markup is ASCII, Latin-1 stands for the bytes themselves, whatever they mean.
        self._view = "latin-1" if width == "utf-8" else width
        # In any encoding but Unicode's, our notes use character references.
        self._note_encoding = width if str(about.encoding).upper().startswith("UTF-") or width != "utf-8" else "ascii"

    @cached_property
    def _text(self) -> str:
        return self._content.decode(self._view)

    @cached_property
    def places(self) -> dict[Element, Place]:
        try:
            return dict(zip(self.root.iter(etree.Element), _places(self._text), strict=True))
        except ValueError as error:
            raise InputError(f"{self._file}: its tags cannot be found in this encoding; save it as UTF-8") from error

    def after(self, element: Element) -> int:
        """The offset of the next tag, past the white space that follows it."""
        return self._text.index("<", self.places[element].end)

    def edited(self, removed: Iterable[Element], added: Iterable[tuple[int, str]]) -> bytes:
        """The file without some elements, and with markup added at some offsets."""
        edits = [(self.places[element].start, self.places[element].end, b"") for element in removed]
        edits += [(at, at, markup.encode(self._note_encoding, "xmlcharrefreplace")) for at, markup in added]
        pieces, kept_from = [], 0
        for start, end, new in sorted(edits, key=lambda edit: edit[:2]):
            pieces += [self._text[kept_from:start].encode(self._view), new]
            kept_from = max(kept_from, end)
        return b"".join(pieces) + self._text[kept_from:].encode(self._view)
