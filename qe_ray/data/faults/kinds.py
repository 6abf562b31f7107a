"""Each kind of fault. All words come from real translations of the same pair, so that oddness alone tells little."""

import itertools
import random
from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from qe_ray.data.faults.negation import opposites
from qe_ray.data.segment import Segment
from qe_ray.text.languages import languages_of

_COMMAS = frozenset(",;:，、；：،")
_UNITS = [
    group.split()
    for group in ("mm cm m km", "mg g kg", "ml cl l", "KB MB GB TB", "€ $ £", "EUR USD GBP", "W kW V", "ms s min h")
]
_NEAR_DONORS = 8


@dataclass(frozen=True)
class Fault:
    """Tags are True where BAD. `source` is None where only an alignment could say which words the fault concerns."""

    mt: list[str]
    words: list[bool]
    gaps: list[bool]
    source: list[bool] | None


def _is_content(word: str) -> bool:
    return word.isalpha() and len(word) >= (2 if word[0] >= "\u2e80" else 4)


def _has_letters(word: str) -> bool:
    return any(map(str.isalnum, word))


def _names(good: Segment) -> list[int]:
    return [at for at, w in enumerate(good.mt_tokens) if at and w.istitle() and len(w) > 2 and w in good.src_tokens]


class Donors:
    """Good translations of one pair, from which faults take their wrong words."""

    def __init__(self, rows: Sequence[Segment]) -> None:
        self._rows = rows
        self.names = [row.mt_tokens[at] for row in rows for at in _names(row)]
        self._after: dict[tuple[str, bool], list[str]] = defaultdict(list)
        for row in rows:
            for before, word in itertools.pairwise(["", *row.mt_tokens]):
                if _is_content(word) and word not in row.src_tokens:
                    self._after[before, word[0].isupper()].append(word)

    def like(self, good: Segment, draw: random.Random) -> Segment | None:
        """Another sentence of about the same length."""
        drawn = draw.sample(self._rows, min(_NEAR_DONORS, len(self._rows)))
        others = [row for row in drawn if row.src_tokens != good.src_tokens and row.mt_tokens != good.mt_tokens]
        return min(others, key=lambda row: abs(len(row.mt_tokens) - len(good.mt_tokens)), default=None)

    def in_place_of(self, before: str, word: str) -> list[str]:
        """Other words that have followed the same word; with the same ending, where there are any."""
        others = [w for w in self._after.get((before, word[0].isupper()), ()) if w[:3].lower() != word[:3].lower()]
        return [other for other in others if other[-1] == word[-1]] or others


def _spliced(good: Segment, start: int, end: int, new: Sequence[str], concerns: Collection[str] | None = None) -> Fault:
    """`new` takes the place of the words from `start` to `end`. `concerns` holds the source's words that turn BAD."""
    old = good.mt_tokens
    mt = [*old[:start], *new, *old[end:]]
    words = [start <= at < start + len(new) for at in range(len(mt))]
    gaps = [at == start and not new for at in range(len(mt) + 1)]
    return Fault(mt, words, gaps, None if concerns is None else [word in concerns for word in good.src_tokens])


def _replaced(good: Segment, mt: Sequence[str], kept: Callable[[str], bool]) -> Fault:
    source = [not kept(word) for word in good.src_tokens]
    return Fault(list(mt), [not kept(word) for word in mt], [False] * (len(mt) + 1), source)


def _body(good: Segment) -> int:
    """How many words come before the closing punctuation."""
    return max((at + 1 for at, word in enumerate(good.mt_tokens) if _has_letters(word)), default=0)


def copy(good: Segment, donors: Donors, draw: random.Random) -> Fault | None:
    words = [word for word in good.src_tokens if _has_letters(word)]
    if 2 * sum(word in good.mt_tokens for word in words) >= len(words):
        return None
    return _replaced(good, good.src_tokens, good.mt_tokens.__contains__)


def partial_copy(good: Segment, donors: Donors, draw: random.Random) -> Fault | None:
    if min(len(good.src_tokens), _body(good)) < 6:
        return None
    share = draw.uniform(0.35, 0.7)
    rest, start = good.src_tokens[round(share * len(good.src_tokens)) :], round(share * _body(good))
    if sum(_has_letters(word) and word not in good.mt_tokens for word in rest) < 2:
        return None
    fault = _spliced(good, start, len(good.mt_tokens), rest)
    words = [bad and word not in good.mt_tokens[start:] for word, bad in zip(fault.mt, fault.words, strict=True)]
    return Fault(fault.mt, words, fault.gaps, None)


def unrelated(good: Segment, donors: Donors, draw: random.Random) -> Fault | None:
    other = donors.like(good, draw)
    return _replaced(good, other.mt_tokens, lambda word: not _has_letters(word)) if other else None


def truncation(good: Segment, donors: Donors, draw: random.Random) -> Fault | None:
    if (body := _body(good)) < 5:
        return None
    # With its full stop or without, so that the missing stop is not all that gives it away.
    return _spliced(good, round(draw.uniform(0.35, 0.7) * body), draw.choice([body, len(good.mt_tokens)]), [])


def omission(good: Segment, donors: Donors, draw: random.Random) -> Fault | None:
    """A clause where commas show one, and else a few words."""
    if (body := _body(good)) < 6:
        return None
    cuts = [0, *(at for at, word in enumerate(good.mt_tokens[:body]) if word in _COMMAS), body]
    if clauses := [(start, end) for start, end in itertools.pairwise(cuts) if 3 <= end - start <= body - 3]:
        start, end = draw.choice(clauses)
        return _spliced(good, start, end + (start == 0), [])
    size = max(2, round(draw.uniform(0.2, 0.4) * body))
    start = draw.randint(1, body - size)
    return _spliced(good, start, start + size, [])


def addition(good: Segment, donors: Donors, draw: random.Random) -> Fault | None:
    """Another sentence before or after, or the end of one as a further clause."""
    if not (other := donors.like(good, draw)):
        return None
    if draw.random() < 0.5 or (body := _body(other)) < 5:
        place = draw.choice([0, len(good.mt_tokens), len(good.mt_tokens)])
        return _spliced(good, place, place, other.mt_tokens, ())
    return _spliced(good, _body(good), _body(good), other.mt_tokens[body - draw.randint(3, min(8, body)) : body], ())


def loop(good: Segment, donors: Donors, draw: random.Random) -> Fault | None:
    if not (body := _body(good)):
        return None
    end = draw.randint(1, body)
    phrase = good.mt_tokens[max(0, end - draw.randint(1, 4)) : end]
    return _spliced(good, end, end, phrase * draw.randint(2, 4), ())


def number(good: Segment, donors: Donors, draw: random.Random) -> Fault | None:
    if not (places := [at for at, word in enumerate(good.mt_tokens) if word[0].isdecimal()]):
        return None
    word = good.mt_tokens[place := draw.choice(places)]
    at = draw.choice([at for at, character in enumerate(word) if character.isdecimal()])
    zero = ord(word[at]) - int(word[at])
    digits = [chr(zero + digit) for digit in range(at == 0, 10) if digit != int(word[at])]
    longer = [word[at] + chr(zero)] * 2 if at == 0 and int(word[at]) else []
    changed = word[:at] + draw.choice(digits + longer) + word[at + 1 :]
    return _spliced(good, place, place + 1, [changed], [word] if word in good.src_tokens else None)


def unit(good: Segment, donors: Donors, draw: random.Random) -> Fault | None:
    for at, (before, word) in enumerate(itertools.pairwise(good.mt_tokens), 1):
        for group in (group for group in _UNITS if word in group and before[-1].isdecimal()):
            other = draw.choice([other for other in group if other != word])
            return _spliced(good, at, at + 1, [other], [word] if word in good.src_tokens else None)
    return None


def negation(good: Segment, donors: Donors, draw: random.Random) -> Fault | None:
    lost, added = opposites(good.mt_tokens, languages_of(good.pair)[1])
    # Few sentences have a negation to lose, and most could gain one.
    if not lost and (not added or draw.random() < 0.5):
        return None
    start, end, new = draw.choice(lost or added)
    fault, old = _spliced(good, start, end, new, None if lost else ()), good.mt_tokens[start:end]
    words = [bad and word not in old for word, bad in zip(fault.mt, fault.words, strict=True)]
    gaps = fault.gaps if any(words) else [at in (start, start + len(new)) for at in range(len(fault.gaps))]
    return Fault(fault.mt, words, gaps, fault.source) if fault.mt else None


def word(good: Segment, donors: Donors, draw: random.Random) -> Fault | None:
    places = [at for at, own in enumerate(good.mt_tokens) if _is_content(own) and own not in good.src_tokens]
    # The longer words carry the meaning, and are the less likely to have a synonym drawn for them.
    for at in sorted(places, key=lambda at: -len(good.mt_tokens[at]) * draw.random()):
        if others := donors.in_place_of(good.mt_tokens[at - 1] if at else "", good.mt_tokens[at]):
            return _spliced(good, at, at + 1, [draw.choice(others)])
    return None


def name(good: Segment, donors: Donors, draw: random.Random) -> Fault | None:
    if not (places := _names(good)) or (other := draw.choice(donors.names)) in good.src_tokens:
        return None
    at = draw.choice(places)
    return _spliced(good, at, at + 1, [other], [good.mt_tokens[at]])


def order(good: Segment, donors: Donors, draw: random.Random) -> Fault | None:
    if (body := _body(good)) < 6:
        return None
    old = good.mt_tokens
    mt = [old[0], *draw.sample(old[1:body], body - 1), *old[body:]]
    return Fault(mt, [a != b for a, b in zip(mt, old, strict=True)], [False] * (len(mt) + 1), None)


Maker = Callable[[Segment, Donors, random.Random], Fault | None]
# How eagerly each is tried. Those that few sentences allow, or that are hard to see, come first more often.
KINDS: dict[str, tuple[Maker, float]] = {
    maker.__name__: (maker, weight)
    for maker, weight in (
        *((copy, 1), (partial_copy, 0.7), (unrelated, 1.2), (truncation, 1.2), (omission, 1.5), (addition, 1.2)),
        *((loop, 0.6), (number, 4), (unit, 8), (negation, 4), (word, 2.5), (name, 1.5), (order, 0.6)),
    )
}
