"""Word tags, gap tags and HTER from a post-edit, by the rules behind the WMT20 labels. True means BAD."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from qe_ray.metrics.edits import align, distance, lowered, rate, ter_edits


class WordTags(NamedTuple):
    words: list[bool]
    gaps: list[bool]
    post_edit_words: list[bool]
    # The edit distance behind them, which knows no shifts.
    distance: int


class Labels(NamedTuple):
    words: list[bool]
    gaps: list[bool]
    hter: float


def word_tags(mt: Sequence[str], post_edit: Sequence[str]) -> WordTags:
    edits = align(lowered(mt), lowered(post_edit))
    words, gaps, changed = [True] * len(mt), [False] * (len(mt) + 1), [True] * len(post_edit)
    for kind, i, j in edits:
        # Case is ignored in aligning and in HTER, yet a change of case makes the word BAD.
        if kind == "match" and mt[i] == post_edit[j]:
            words[i] = changed[j] = False
        elif kind == "missing":
            gaps[i] = True
    return WordTags(words, gaps, changed, distance(edits))


def label(mt: Sequence[str], post_edit: Sequence[str]) -> Labels:
    tags = word_tags(mt, post_edit)
    edits = ter_edits(lowered(mt), lowered(post_edit), tags.distance)
    return Labels(tags.words, tags.gaps, min(1.0, rate(edits, len(post_edit))))


def source_tags(length: int, links: Iterable[tuple[int, int]], post_edit_words: Sequence[bool]) -> list[bool]:
    """`links` pairs a source position with a post-edit position."""
    bad = {source for source, target in links if post_edit_words[target]}
    return [position in bad for position in range(length)]
