"""A segment of XLIFF or TMX as text and inline codes. In our texts, a code stands as a tag."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from lxml import etree

from qe_ray.formats.jobs.xml import Element, attribute, name_of

# These enclose text. What any other code holds is the original's markup.
_PAIRS = ("g", "pc", "hi")
_PHRASE_TAG = re.compile(r"(\{(?:\d{1,6}|[biu^_]{1,5})>|<(?:\d{1,6}|[biu^_]{1,5})\}|\{(?:\d{1,6}|j)\})")


@dataclass(frozen=True)
class Text:
    text: str
    protected: bool = False


@dataclass(frozen=True)
class Code:
    name: str
    # What ties it to its twin in the other language.
    id: str
    closing: bool = False
    copy_of: str | None = None

    @property
    def text(self) -> str:
        if self.closing:
            return f"</{self.name}>"
        number = ' id="{}"'.format(self.id.replace('"', "'")) if self.id else ""
        return f"<{self.name}{number}{'>' if self.name in _PAIRS else '/>'}"


Pieces = Sequence[Text | Code]


def _is_deletion(mark: Element) -> bool:
    """As Trados and memoQ track it."""
    return mark.get("mtype") in ("x-sdl-deleted", "x-sdl-feedback-deleted") or attribute(mark, "tctype") == "del"


def _protects(mark: Element) -> bool | None:
    """None if it does not say."""
    return True if mark.get("mtype") == "protected" else {"no": True, "yes": False}.get(mark.get("translate", ""))


def _code(element: Element, closing: bool = False) -> Code:
    number = element.get("x") or element.get("startRef") or element.get("id") or ""
    return Code(name_of(element), number, closing, element.get("copyOf"))


def pieces_of(segment: Element | None, protected: bool = False) -> list[Text | Code]:
    """`protected` holds for the text of which no marker says otherwise."""
    if segment is None:
        return []
    pieces: list[Text | Code] = [Text(segment.text or "", protected)]
    # The markers that are open, the innermost last.
    markers: dict[object, bool] = {}
    walk = etree.iterwalk(segment, events=("start", "end", "comment", "pi"))
    for event, element in walk:
        name, text = name_of(element), None
        if element is segment:
            continue
        if event != "start":
            pieces += [_code(element, closing=True)] if name in _PAIRS else []
            markers.pop(element.get("startRef") if name == "em" else element, None)
            text = element.tail
        elif name in _PAIRS:
            pieces.append(_code(element))
            text = element.text
        elif name in ("mrk", "sm", "em") and not _is_deletion(element):
            if (protects := _protects(element)) is not None:
                markers[element.get("id") if name == "sm" else element] = protects
            text = element.text
        else:
            # `cp` is a control character, which XML cannot hold.
            pieces += [] if name == "mrk" else [Text(" ") if name == "cp" else _code(element)]
            walk.skip_subtree()
        if text:
            pieces.append(Text(text, next(reversed(markers.values()), protected)))
    return pieces


def as_text(pieces: Pieces) -> str:
    return "".join(piece.text for piece in pieces)


def plain_text(pieces: Pieces) -> str:
    return "".join(piece.text for piece in pieces if isinstance(piece, Text))


def protected_text(pieces: Pieces) -> list[str]:
    runs = itertools.groupby(pieces, lambda piece: isinstance(piece, Text) and piece.protected)
    found = (as_text(list(run)).strip() for protected, run in runs if protected)
    return [text for text in found if text]


def has_open_text(pieces: Pieces) -> bool:
    """Whether there is anything to translate."""
    return any(isinstance(piece, Text) and not piece.protected and piece.text.strip() for piece in pieces)


def with_phrase_tags(pieces: Pieces) -> Iterator[Text | Code]:
    """Phrase writes its codes in the text: {b>bold<b}, {1>a link<1}, {2} alone, and {j} where segments were joined."""
    for piece in pieces:
        if isinstance(piece, Code):
            yield piece
            continue
        for at, part in enumerate(_PHRASE_TAG.split(piece.text)):
            if at % 2 == 0 or part == "{j}":
                yield replace(piece, text=" " if at % 2 else part)
            else:
                yield Code("x" if part[0] + part[-1] == "{}" else "g", part[1:-1], closing=part[0] == "<")


def _codes(sides: Sequence[Pieces]) -> list[Code]:
    return [piece for side in sides for piece in side if isinstance(piece, Code)]


def _spelt_like_source(sources: Sequence[Pieces], targets: Sequence[Pieces]) -> list[Pieces]:
    """A target may repeat a code under a new id, and write a `pc` as `sc` and `ec` or the other way round."""
    in_source = {(code.name, code.id) for code in _codes(sources)}
    originals = {
        code.id: code.copy_of for code in _codes(targets) if code.copy_of and (code.name, code.id) not in in_source
    }
    kept = {code.id for code in _codes(targets)}

    def respelt(piece: Text | Code) -> Text | Code:
        if isinstance(piece, Text):
            return piece
        if originals.get(piece.id) in kept:
            return Text("")
        number = originals.get(piece.id, piece.id)
        if piece.name in ("sc", "ec") and ("pc", number) in in_source:
            return Code("pc", number, closing=piece.name == "ec")
        if piece.name == "pc" and ("sc", number) in in_source:
            return Code("ec" if piece.closing else "sc", number)
        return replace(piece, id=number)

    return [list(map(respelt, side)) for side in targets]


def with_allowed_edits_undone(sources: Sequence[Pieces], targets: Sequence[Pieces]) -> list[tuple[Pieces, Pieces]]:
    """The segments of an XLIFF 2 unit, such that their codes differ only where the standard forbids it."""
    targets = _spelt_like_source(sources, targets)
    on_both_sides = set(_codes(sources)) & set(_codes(targets))
    segments: list[tuple[Pieces, Pieces]] = []
    for source, target in zip(sources, targets, strict=True):
        # A code may move to another segment of its unit. Its other half goes with it, or the rest would not nest.
        moved = {code.id for code in set(_codes([source])) ^ set(_codes([target])) if code in on_both_sides}
        left = [[p for p in side if isinstance(p, Text) or p.id not in moved] for side in (source, target)]
        segments.append((left[0], left[1]))
    return segments
