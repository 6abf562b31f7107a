"""Tokenised text as a user would have it, with its tags moved onto our own tokens."""

import itertools
import re
from collections.abc import Sequence
from functools import cache
from typing import Any

from qe_ray.text.words import capitalised, tokenise
from scripts.builtin.rows import UNSPACED

_BESIDE_WIDE = re.compile(r"(?<=[^\x00-\u024f]) | (?=[^\x00-\u024f])")
_LOOSE = re.compile(r"(?<=[„“(«]) | (?=[”»])|(?<=\w) (?=’ ?s\b)|(?<=\w ’) (?=s\b)")
_CLOSING_GERMAN_QUOTE = re.compile("(„[^„“]*?) ?“ ?(?=(.?))")


@cache
def _detokeniser(language: str) -> Any:
    from sacremoses import MosesDetokenizer

    return MosesDetokenizer(language)


def detokenised(tokens: Sequence[str], language: str) -> str:
    """Only spaces change."""
    if language in UNSPACED:
        return _BESIDE_WIDE.sub("", _detokeniser("en").detokenize(tokens, unescape=False))
    text = _LOOSE.sub("", _detokeniser(language).detokenize(tokens, unescape=False))
    return _CLOSING_GERMAN_QUOTE.sub(lambda found: found[1] + "“" + " " * found[2].isalnum(), text)


def as_sentence(tokens: Sequence[str], language: str) -> str:
    """From truecased tokens."""
    return detokenised(tokens if language in UNSPACED else capitalised(tokens), language)


def unspaced(text: str) -> str:
    return "".join(text.split())


def _bounds(tokens: Sequence[str]) -> list[int]:
    """Counted without spaces, which are all that two tokenisations of one text differ in."""
    return [0, *itertools.accumulate(len(unspaced(token)) for token in tokens)]


def moved_tags(
    tokens: Sequence[str], words: Sequence[bool], gaps: Sequence[bool], text: str, language: str
) -> tuple[list[bool], list[bool]] | None:
    """The word and gap tags of our tokens of `text`, or None if `tokens` spell another text.

    A token is BAD if any part of it was, or if something is missing inside it.
    """
    old, new = _bounds(tokens), _bounds(tokenise(text, language))
    if old[-1] != new[-1]:
        return None
    bad = {
        at for (start, end), tag in zip(itertools.pairwise(old), words, strict=True) if tag for at in range(start, end)
    }
    missing = {at for at, tag in zip(old, gaps, strict=False) if tag}
    moved = [
        not (bad.isdisjoint(range(start, end)) and missing.isdisjoint(range(start + 1, end)))
        for start, end in itertools.pairwise(new)
    ]
    return moved, [at in missing for at in new]
