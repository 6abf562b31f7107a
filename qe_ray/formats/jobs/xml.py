"""XML that is read without entities or network, and written back as it came."""

import codecs
from collections.abc import Callable, Collection
from typing import TypeAlias

from lxml import etree

from qe_ray.errors import InputError
from qe_ray.formats.jobs.units import content_of
from qe_ray.storage import Location

Element: TypeAlias = etree._Element
LANG = "{http://www.w3.org/XML/1998/namespace}lang"


def name_of(element: Element) -> str:
    """Without its namespace. Empty for a comment."""
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""


def sibling_of(element: Element, name: str, **attributes: str) -> Element:
    """A new element in the same namespace."""
    return element.makeelement(etree.QName(etree.QName(element).namespace, name), attributes)


def remove(element: Element) -> None:
    """lxml would take the white space after it too."""
    parent, before = element.getparent(), element.getprevious()
    if element.tail and before is not None:
        before.tail = (before.tail or "") + element.tail
    elif element.tail:
        parent.text = (parent.text or "") + element.tail
    parent.remove(element)


class Document:
    def __init__(self, file: Location, root_name: str) -> None:
        content = content_of(file)
        # An SDLXLIFF holds its whole original as one text, which libxml2 takes only as a huge tree.
        parser = etree.XMLParser(resolve_entities=False, no_network=True, huge_tree=True, strip_cdata=False)
        try:
            self.root = etree.fromstring(content, parser)
        except etree.XMLSyntaxError as error:
            raise InputError(f"{file}, line {error.lineno}: not well-formed XML ({error.msg})") from error
        self._marked, self._tree = content.startswith(codecs.BOM_UTF8), self.root.getroottree()
        declared = self._tree.docinfo.internalDTD
        if (declared is not None and declared.entities()) or next(self.root.iter(etree.Entity), None) is not None:
            raise InputError(f"{file}: uses XML entities of its own, which are refused; write them out")
        if name_of(self.root) != root_name:
            raise InputError(f"{file}: its root element is <{name_of(self.root)}>, not <{root_name}>")

    def content(self) -> bytes:
        written = etree.tostring(self._tree, encoding=self._tree.docinfo.encoding, xml_declaration=True)
        return codecs.BOM_UTF8 * self._marked + written


def flattened(segment: Element | None, pairs: Collection[str], code: Callable[[Element], str | None]) -> str:
    """Its text, with inline elements as tags.

    Elements named in `pairs` enclose text. For any other, `code` gives what stands for it and all that it holds, or
    None if it only annotates its text.
    """
    if segment is None:
        return ""
    parts, walk = [segment.text or ""], etree.iterwalk(segment, events=("start", "end", "comment", "pi"))
    for event, element in walk:
        name = name_of(element)
        if element is segment:
            continue
        if event != "start":
            parts += [f"</{name}>" if name in pairs else "", element.tail or ""]
        elif name in pairs:
            parts += [tag_for(element, ">"), element.text or ""]
        elif (standing := code(element)) is None:
            parts.append(element.text or "")
        else:
            parts.append(standing)
            walk.skip_subtree()
    return "".join(parts)


def tag_for(element: Element, end: str = "/>") -> str:
    """With the one attribute that ties it to its twin in the other language."""
    number = element.get("x") or element.get("id") or element.get("startRef")
    return f"<{name_of(element)}" + (' id="{}"'.format(number.replace('"', "'")) if number else "") + end
