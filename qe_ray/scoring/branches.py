"""An ICU message with plurals or selects, scored as the sentences that its readers will see."""

from bisect import bisect_right
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from qe_ray.data.labelling import split_like
from qe_ray.data.segment import Segment
from qe_ray.formats.cells import tag_names
from qe_ray.formats.results import Prediction, Span
from qe_ray.model.calibration import Decisions
from qe_ray.scoring.pieces import Found, Pieces
from qe_ray.scoring.rows import unscored
from qe_ray.tasks import SENTENCE_TASKS, TAG_TASKS
from qe_ray.text import icu
from qe_ray.text.languages import languages_of
from qe_ray.text.words import offsets, tokenise

FindProblem = Callable[[Segment], str | None]


def _outer_tokens(branch: icu.Branch, words: Sequence[str], text: str, tokens: Sequence[str]) -> list[int]:
    """For each of a branch's words, the token of the whole message in which it lies."""
    starts = [start for start, _ in offsets(text, tokens)]
    return [bisect_right(starts, branch.origin(*place)[0]) - 1 for place in offsets(branch.text, words)]


def _pseudo_pe(words: list[str], selection: dict[str, str], language: str) -> list[str]:
    try:
        return tokenise(icu.branch(icu.parse(" ".join(words)), selection, example=True).text, language)
    except icu.MessageError:
        return words


def _as_segment(whole: Segment, pair: icu.BranchPair) -> Segment:
    source, target = languages_of(whole.pair)
    words = tokenise(pair.mt.text, target)
    places = _outer_tokens(pair.mt, words, whole.mt, whole.mt_tokens)
    return Segment(
        line=whole.line,
        pair=whole.pair,
        src=pair.src.text,
        mt=pair.mt.text,
        src_tokens=tokenise(pair.src.text, source),
        mt_tokens=words,
        pseudo_pes=[_pseudo_pe(own, pair.selection, target) for own in whole.pseudo_pes],
        evidence={name: own if len(own) == 1 else [own[at] for at in places] for name, own in whole.evidence.items()},
        raw=True,
    )


def _spans(text: str, found: Iterable[tuple[icu.Branch, list[Span] | None]]) -> list[Span]:
    """What lies outside the choices is in every branch. Of spans that overlap, the worst stays."""
    placed = []
    for branch, spans in found:
        for span in spans or ():
            # A span that runs into a choice is divided, so that it covers neither syntax nor the other branches.
            for start, end in _stretches(branch, span):
                placed.append(replace(span, start=start, end=end, text=text[start:end]))
    kept, taken = [], np.zeros(len(text), bool)
    for span in sorted(placed, key=lambda span: (span.severity != "major", -span.probability)):
        if not taken[span.start : span.end].any():
            taken[span.start : span.end] = True
            kept.append(span)
    return sorted(kept, key=lambda span: span.start)


def _stretches(branch: icu.Branch, span: Span) -> list[tuple[int, int]]:
    """Where the span lies in the message, without spaces at the ends."""
    stretches: list[tuple[int, int]] = []
    previous_end, joins = None, False
    for at in range(span.start, span.end):
        start, end = branch.origin(at, at + 1)
        joins = joins and previous_end in (start, end)
        previous_end = end
        if not branch.text[at].isspace():
            stretches.append((stretches.pop()[0] if joins else start, end))
            joins = True
    return stretches


def _omission(branch: icu.Branch, offset: int) -> int:
    if offset < len(branch.text):
        return branch.origin(offset, offset + 1)[0]
    return branch.origin(offset - 1, offset)[1] if offset else 0


class Branches:
    """Stands in for `Pieces`. The message is as bad as its worst branch, and so is the token that holds a choice."""

    def __init__(self, segment: Segment, pairs: Sequence[icu.BranchPair], split: Callable[[Segment], Pieces]) -> None:
        self._segment, self._pairs = segment, pairs
        self._pieces = [split(_as_segment(segment, pair)) for pair in pairs]
        self.problem = next((own.problem for own in self._pieces if own.problem), None)

    @property
    def to_read(self) -> list[Segment]:
        return [piece for own in self._pieces for piece in own.to_read]

    def _by_branch(self, found: Found) -> Iterable[tuple[Pieces, Found]]:
        return zip(self._pieces, split_like(found, [own.to_read for own in self._pieces]), strict=True)

    def wanted(self, found: Found) -> list[bool]:
        return [is_wanted for pieces, own in self._by_branch(found) for is_wanted in pieces.wanted(own)]

    def prediction(self, found: Found, decisions: Decisions, tasks: Collection[str]) -> Prediction:
        rows = [pieces.prediction(own, decisions, tasks) for pieces, own in self._by_branch(found)]
        whole = self._segment
        worst, judged = max(rows, key=lambda row: row.risk or 0.0), list(zip(self._pairs, rows, strict=True))
        columns = unscored(whole) | {n: getattr(worst, n) for task in SENTENCE_TASKS.values() for n in task.columns}
        for task in (task for task in tasks if task in TAG_TASKS):
            columns |= self._tags(task, rows)
        if worst.spans is not None:
            columns["spans"] = _spans(whole.mt, ((pair.mt, row.spans) for pair, row in judged))
        if worst.source_spans is not None:
            columns["source_spans"] = _spans(whole.src, ((pair.src, row.source_spans) for pair, row in judged))
        if worst.omissions is not None:
            columns["omissions"] = sorted(
                {_omission(pair.mt, at) for pair, row in judged for at in row.omissions or ()}
            )
        return Prediction(**columns, risk=worst.risk)

    def _tags(self, task: str, rows: Sequence[Prediction]) -> dict[str, Any]:
        side, prefix = "src" if task == "source" else "mt", TAG_TASKS[task].prefix
        text, tokens = getattr(self._segment, side), getattr(self._segment, f"{side}_tokens")
        count = len(tokens) + (task == "gaps")
        probabilities, bad = np.zeros(count), np.zeros(count, bool)
        for pair, row in zip(self._pairs, rows, strict=True):
            places = _outer_tokens(getattr(pair, side), getattr(row, f"{side}_tokens"), text, tokens)
            places += [len(tokens)] * (task == "gaps")
            np.maximum.at(probabilities, np.array(places, int), getattr(row, f"{prefix}_probs"))
            bad[[at for at, tag in zip(places, getattr(row, f"{prefix}_tags"), strict=True) if tag == "BAD"]] = True
        return {f"{prefix}_tags": tag_names(bad.tolist()), f"{prefix}_probs": probabilities.tolist()}


def divided(
    segment: Segment, paragraphs: bool, find_problem: FindProblem, needs_pseudo_pe: bool = False
) -> Pieces | Branches:
    split = partial(Pieces, paragraphs=paragraphs, find_problem=find_problem, needs_pseudo_pe=needs_pseudo_pe)
    pairs = icu.branch_pairs(segment.src, segment.mt) if segment.raw and segment.mt_tokens else []
    # A branch may be empty on both sides, as for an optional phrase, and then holds nothing to judge.
    if pairs := [pair for pair in pairs if pair.src.text.strip() or pair.mt.text.strip()]:
        return Branches(segment, pairs, split)
    return split(segment)
