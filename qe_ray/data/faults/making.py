"""From rows that hold a good translation to error-free rows and faulty ones, each with exact labels."""

import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from qe_ray.data.faults.kinds import KINDS, Donors, Fault
from qe_ray.data.labelling import chunks
from qe_ray.data.segment import Segment
from qe_ray.metrics.edits import MAX_TER_WORDS
from qe_ray.metrics.labels import label
from qe_ray.tasks import EOS_TAGS, ERROR_TASKS, ERRORS, HTER, TAG_TASKS

# The rows among which a fault finds its wrong words.
_POOL_ROWS = 8000
# Of short rows, these shares are joined to another, whole or with one sentence left untranslated.
_JOINED, _HALF_DROPPED, _SHORT_WORDS = 0.08, 0.08, 40
DROPPED_SENTENCE = "dropped_sentence"


def _row(origin: Segment, fault: Fault, post_edit: list[str]) -> Segment:
    wrong = fault.mt != post_edit
    labels: dict[str, Any] = {"words": fault.words, "gaps": fault.gaps, "critical": float(wrong)}
    labels |= {HTER.name: label(fault.mt, post_edit).hter if wrong else 0.0}
    labels |= {} if fault.source is None else {"source": fault.source}
    # These described the MT that it replaces.
    stale: dict[str, Any] = {"links": None, "errors": None, "source_errors": None, "evidence": {}}
    return replace(origin, mt=" ".join(fault.mt), mt_tokens=fault.mt, post_edit=post_edit, labels=labels, **stale)


def as_good(segment: Segment, words: list[str]) -> Segment:
    tags = [False] * len(words), [False] * (len(words) + 1), [False] * len(segment.src_tokens)
    return _row(segment, Fault(words, *tags), words)


def good_translation(segment: Segment, unless_labelled: bool) -> list[str] | None:
    """Its post-edit, or an MT whose labels find no fault. With `unless_labelled`, also an MT that has no labels."""
    words, labels = segment.post_edit, segment.labels
    if words is None:
        tagged = any(any(labels.get(task, ())) for task in (*TAG_TASKS, EOS_TAGS, *ERROR_TASKS))
        presumed = unless_labelled or ERRORS in labels
        clean = not tagged and not labels.get("critical") and labels.get(HTER.name, not presumed) == 0
        words = segment.mt_tokens if clean else None
    return words if words and segment.src_tokens and not segment.error and len(words) <= MAX_TER_WORDS // 4 else None


def _joined(first: Segment, second: Segment) -> Segment:
    source = [*first.src_tokens, *second.src_tokens]
    pseudo_pes, adapted_pes = (
        [[*a, *b] for a, b in zip(*sides, strict=False)]
        for sides in ((first.pseudo_pes, second.pseudo_pes), (first.adapted_pes, second.adapted_pes))
    )
    both = replace(first, src=" ".join(source), src_tokens=source, pseudo_pes=pseudo_pes, adapted_pes=adapted_pes)
    return as_good(both, [*first.mt_tokens, *second.mt_tokens])


def _partner(good: Segment, donors: Donors, draw: random.Random, share: float) -> Segment | None:
    """Now and then, a second sentence for a short row that ends like a sentence."""
    other = donors.like(good, draw) if draw.random() < share else None
    if other is None or len(other.pseudo_pes) != len(good.pseudo_pes):
        return None
    fits = all(len(r.src_tokens) + len(r.mt_tokens) <= _SHORT_WORDS and not r.src[-1].isalnum() for r in (good, other))
    return other if fits else None


def _with_dropped_sentence(first: Segment, second: Segment, keep_first: bool) -> Segment:
    both, mt = _joined(first, second), (first if keep_first else second).mt_tokens
    gaps = [at == (len(mt) if keep_first else 0) for at in range(len(mt) + 1)]
    source = [not keep_first] * len(first.src_tokens) + [keep_first] * len(second.src_tokens)
    return _row(both, Fault(mt, [False] * len(mt), gaps, source), both.mt_tokens)


def _corrupted(good: Segment, donors: Donors, draw: random.Random, kinds: Sequence[str]) -> tuple[str, Segment] | None:
    if DROPPED_SENTENCE in kinds and (other := _partner(good, donors, draw, _HALF_DROPPED if kinds[1:] else 1)):
        return DROPPED_SENTENCE, _with_dropped_sentence(good, other, draw.random() < 0.6)
    for kind in sorted((kind for kind in kinds if kind in KINDS), key=lambda kind: draw.expovariate(KINDS[kind][1])):
        fault = KINDS[kind][0](good, donors, draw)
        if fault and fault.mt != good.mt_tokens and len(fault.mt) <= MAX_TER_WORDS:
            return kind, _row(good, fault, good.mt_tokens)
    return None


def _with_donors(rows: Iterable[Segment]) -> Iterator[tuple[Segment, Donors]]:
    for chunk in chunks(rows, _POOL_ROWS):
        pairs = {row.pair for row in chunk}
        donors = {pair: Donors([row for row in chunk if row.pair == pair]) for pair in pairs}
        yield from ((row, donors[row.pair]) for row in chunk)


def good_rows(segments: Iterable[Segment], unless_labelled: bool = False) -> Iterator[Segment]:
    return (as_good(segment, words) for segment in segments if (words := good_translation(segment, unless_labelled)))


ALL_KINDS = (*KINDS, DROPPED_SENTENCE)


def faults(
    good: Iterable[Segment], per_row: float, seed: int, kinds: Sequence[str] = ALL_KINDS
) -> Iterator[tuple[str, Segment]]:
    """Each with its kind. A row gets `per_row` on average, or fewer where none of the kinds applies to it."""
    for row, donors in _with_donors(good):
        draw = random.Random(f"{seed} {row.src} {row.mt}")
        for _ in range(int(per_row + draw.random())):
            if made := _corrupted(row, donors, draw, kinds):
                yield made


def post_edits_as_mt(segments: Iterable[Segment], share: float, seed: int) -> Iterator[Segment]:
    """Some are joined to another, or the length of two sentences would itself look like a fault."""
    edited = (segment for segment in segments if segment.post_edit not in (None, segment.mt_tokens))
    for row, donors in _with_donors(good_rows(edited)):
        draw = random.Random(f"{seed} good {row.src} {row.mt}")
        if draw.random() < share:
            yield row
            if other := _partner(row, donors, draw, _JOINED):
                yield _joined(row, other)
