"""ICU messages with plurals and selects, as pairs of plain branches.

ICU's own parser gives no tree and no offsets to Python. So it judges what compiles, and this one finds the branches.
"""

import bisect
import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

MOST_BRANCHES, _MOST_DEPTH = 40, 8
_CHOICE = re.compile(r"\{\s*+([\w.]++)\s*+,\s*+(plural|selectordinal|select)\s*+,\s*+(?:offset:\s*+\d++)?")
_KEY = re.compile(r"\s*+([^\s{}]++)\s*+\{")
_END = re.compile(r"\s*+\}")
# An apostrophe quotes only before syntax. Angular's {{name}}, an entity's # and an anchor's are not ICU's.
_TOKEN = re.compile(r"""''|'(?!\{\{)[{}#](?:[^']|'')*+'?|[{}]|(?<![&"])#""")
_SAME_NUMBER = {"one": "=1", "=1": "one", "zero": "=0"}
_EXAMPLES = {"zero": "0", "one": "1", "two": "2", "few": "3"} | {f"={digit}": str(digit) for digit in range(10)}


class Piece(NamedTuple):
    """What stands in a branch for a range of the message. For #, `counts` names its argument."""

    text: str
    start: int
    end: int
    counts: str = ""


class Choice(NamedTuple):
    name: str
    kind: str
    start: int
    end: int
    branches: dict[str, list["Piece | Choice"]]


Message = list[Piece | Choice]


class MessageError(ValueError):
    pass


@dataclass(frozen=True)
class Branch:
    pieces: tuple[Piece, ...]

    @cached_property
    def text(self) -> str:
        return "".join(piece.text for piece in self.pieces)

    @cached_property
    def _starts(self) -> list[int]:
        return list(itertools.accumulate((len(piece.text) for piece in self.pieces), initial=0))

    def origin(self, start: int, end: int) -> tuple[int, int]:
        """Where the characters from `start` to `end` of `text`, at least one, lie in the message."""
        first, last = (bisect.bisect_right(self._starts, at) - 1 for at in (start, end - 1))
        one, other = self.pieces[first], self.pieces[last]
        return (
            one.start if one.counts else one.start + start - self._starts[first],
            other.end if other.counts else other.start + end - self._starts[last],
        )


class BranchPair(NamedTuple):
    # By argument, the branch that is taken. Any other argument takes `other`.
    selection: dict[str, str]
    src: Branch
    mt: Branch


def _choice(text: str, head: re.Match[str], depth: int, count: str) -> Choice:
    if depth > _MOST_DEPTH:
        raise MessageError(f"it is nested more than {_MOST_DEPTH} deep")
    (name, kind), at, branches = head.groups(), head.end(), {}
    while key := _KEY.match(text, at):
        branches[key[1]], at = _message(text, key.end(), depth, count if kind == "select" else name)
    if not (end := _END.match(text, at)):
        raise MessageError(f"the {kind} of {name:.40} is not closed")
    return Choice(name, kind, head.start(), end.end(), branches)


def _message(text: str, at: int, depth: int, count: str) -> tuple[Message, int]:
    """Up to the brace that closes it, and where that ends."""
    parts: Message = []
    start, open_braces = at, 0

    def literal(end: int) -> Piece:
        return Piece(text[start:end], start, end)

    while token := _TOKEN.search(text, at):
        part: Piece | Choice | None = None
        if token[0] == "{" and (head := _CHOICE.match(text, token.start())):
            part = _choice(text, head, depth + 1, count)
        elif token[0] == "{":
            open_braces += 1
        elif token[0] == "}" and open_braces:
            open_braces -= 1
        elif token[0] == "}" and depth:
            return [*parts, literal(token.start())], token.end()
        elif token[0] == "#" and count and not open_braces:
            part = Piece(f"{{{count}}}", *token.span(), count)
        elif token[0].startswith("'") and token[0] != "''":
            part = Piece(re.sub("[{}]", " ", token[0]), *token.span())
        at = part.end if part else token.end()
        if part:
            parts += [literal(part.start), part]
            start = at
    if depth:
        raise MessageError("a branch is not closed")
    return [*parts, literal(len(text))], len(text)


def has_choice(text: str) -> bool:
    return "{" in text and bool(_CHOICE.search(text))


def parse(text: str) -> Message:
    return _message(text, 0, 0, "")[0]


def choices(message: Message) -> Iterator[Choice]:
    for part in message:
        if isinstance(part, Choice):
            yield part
            for branch in part.branches.values():
                yield from choices(branch)


def _selections(message: Message, taken: dict[str, str]) -> Iterator[dict[str, str]]:
    """Enough to reach each branch once."""
    for choice in (part for part in message if isinstance(part, Choice)):
        for key, inner in choice.branches.items():
            yield (own := taken | {choice.name: key})
            yield from _selections(inner, own)


def _pieces(message: Message, selection: Mapping[str, str], example: bool) -> Iterator[Piece]:
    for part in message:
        if isinstance(part, Choice):
            key = selection.get(part.name, "other")
            found = (part.branches.get(own) for own in (key, _SAME_NUMBER.get(key, key), "other"))
            yield from _pieces(next(filter(None, found), []), selection, example)
        elif part.counts and example:
            yield part._replace(text=_EXAMPLES.get(selection.get(part.counts, ""), "5"))
        elif part.text:
            yield part


def branch(message: Message, selection: Mapping[str, str], example: bool = False) -> Branch:
    """# becomes the argument that it counts or, with `example`, a digit that suits the branch."""
    return Branch(tuple(_pieces(message, selection, example)))


def paired(source: Message, target: Message, example: bool = False) -> list[BranchPair]:
    """Each of the translation's branches, with the source's of that name, or else with its `other`."""
    pairs: dict[Branch, BranchPair] = {}
    for selection in list(itertools.islice(_selections(target, {}), MOST_BRANCHES)) or [{}]:
        mt = branch(target, selection, example)
        pairs.setdefault(mt, BranchPair(selection, branch(source, selection, example), mt))
    return list(pairs.values())


def branch_pairs(src: str, mt: str) -> list[BranchPair]:
    """For a model to read. Empty if neither text has a plural or a select, or if either is broken."""
    if not (has_choice(src) or has_choice(mt)):
        return []
    try:
        # A side without plurals has {n} where the other has #.
        return paired(parse(src), parse(mt), example=has_choice(src) and has_choice(mt))
    except MessageError:
        return []
