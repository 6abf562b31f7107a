"""A segment as the pieces that a model reads, and their predictions put back on the user's own text."""

import math
from bisect import bisect_left
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from qe_ray.data.capitals import in_sentence_case
from qe_ray.data.prose import Prose, with_words
from qe_ray.data.segment import Segment
from qe_ray.formats.cells import tag_names
from qe_ray.formats.results import Prediction, Span
from qe_ray.model.calibration import Decisions
from qe_ray.scoring.answers import find_omissions, find_spans
from qe_ray.scoring.pairing import Group, Lattice, sentence_sizes
from qe_ray.scoring.pseudo_pes import SplitPseudoPe, as_prose
from qe_ray.scoring.risk import FLAGGED
from qe_ray.scoring.rows import unscored
from qe_ray.tasks import ERROR_TASKS, ERRORS, SENTENCE_TASKS, TAG_TASKS
from qe_ray.text.languages import languages_of
from qe_ray.text.sentences import sentence_ranges
from qe_ray.text.words import offsets

# For each piece that may be read, its prediction if it has been.
Found = Sequence[Prediction | None]


@dataclass(frozen=True)
class _Piece:
    """Words of each side's prose. A sentence without a partner has no prediction."""

    src: range
    mt: range
    prediction: Prediction | None


def _joined(sentences: Sequence[range], picked: range) -> range:
    starts = [*(sentence.start for sentence in sentences), sentences[-1].stop]
    return range(starts[picked.start], starts[picked.stop])


class Pieces:
    """The model reads some of `to_read`, unless there is a `problem`: `find_problem` says why it cannot."""

    def __init__(
        self,
        segment: Segment,
        paragraphs: bool,
        find_problem: Callable[[Segment], str | None],
        needs_pseudo_pe: bool = False,
    ) -> None:
        self._segment = segment if needs_pseudo_pe else as_prose(segment)
        self._src = Prose.of(segment.src, segment.src_tokens, segment.raw)
        self._mt = Prose.of(segment.mt, segment.mt_tokens, segment.raw)
        self._sentences = [range(len(self._src.words))], [range(len(self._mt.words))]
        only_tags = segment.mt_tokens and not (self._src.words or self._mt.words)
        self._lattice, groups = None, [] if only_tags else [Group((0, 0), (1, 1))]
        self._pseudo_pes: list[SplitPseudoPe] = []
        # A pseudo-PE cannot always be split along with its row, so the row stays whole if no piece may lack one.
        if paragraphs and self._src.words and self._mt.words and not (needs_pseudo_pe and segment.pseudo_pes):
            source, target = languages_of(segment.pair)
            self._sentences = (
                sentence_ranges(segment.src, self._src.starts, source),
                sentence_ranges(segment.mt, self._mt.starts, target),
            )
        if max(map(len, self._sentences)) > 1:
            self._lattice = Lattice(*map(sentence_sizes, (self._src.words, self._mt.words), self._sentences))
            self._pseudo_pes = [SplitPseudoPe(words, target, self._lattice) for words in self._segment.pseudo_pes]
            groups = self._lattice.shortlist()
        self._read: dict[Group, Segment] = {}
        self.problem: str | None = None
        for group in groups:
            if not (problem := find_problem(piece := self._as_segment(group))):
                self._read[group] = piece
            elif len(group.src) == len(group.mt) == 1:
                # Left out like a larger group, it would be taken for an omission.
                self.problem = self.problem or problem

    def _words(self, group: Group) -> tuple[range, range]:
        return _joined(self._sentences[0], group.src), _joined(self._sentences[1], group.mt)

    def _as_segment(self, group: Group) -> Segment:
        src, mt = self._words(group)
        words = self._src.words[src.start : src.stop], self._mt.words[mt.start : mt.stop]
        unchanged = words == (self._segment.src_tokens, self._segment.mt_tokens)
        piece = self._segment if unchanged else with_words(self._segment, *words, self._mt.tokens[mt.start : mt.stop])
        if self._pseudo_pes:
            piece = replace(piece, pseudo_pes=[part for own in self._pseudo_pes if (part := own.part(group))])
        return in_sentence_case(piece) if self._segment.raw else piece

    @property
    def to_read(self) -> list[Segment]:
        return list(self._read.values())

    def _path(self, judged: Mapping[Group, Prediction]) -> list[Group]:
        if self._lattice is None:
            return list(self._read)
        return self._lattice.best(list(self._read), {group: _wrongness(own) for group, own in judged.items()})

    def _judged(self, found: Found) -> dict[Group, Prediction]:
        return {group: own for group, own in zip(self._read, found, strict=True) if own}

    def wanted(self, found: Found) -> list[bool]:
        """Which of `to_read` to predict next. Most never are, since a pairing that proves good ends the search."""
        unread = set(self._path(judged := self._judged(found))) - judged.keys()
        return [group in unread for group in self._read]

    def prediction(self, found: Found, decisions: Decisions, tasks: Collection[str]) -> Prediction:
        """Once none is wanted."""
        if not self._lattice and found and found[0] and self.to_read[0] is self._segment:
            return found[0]
        path = self._path(judged := self._judged(found))
        pieces, columns = [_Piece(*self._words(g), judged.get(g)) for g in path], unscored(self._segment)
        for task in (task for task in tasks if task not in ERROR_TASKS):
            columns |= self._tags(task, pieces) if task in TAG_TASKS else _scores(task, pieces, decisions)
        risks = [piece.prediction.risk if piece.prediction else FLAGGED for piece in pieces]
        risk = max((risk for risk in risks if risk is not None), default=None if risks else 0.0)
        if ERRORS in tasks:
            columns |= {"spans": self._error_spans("mt", pieces), "source_spans": self._error_spans("src", pieces)}
            # The chance of a major error in any of its sentences.
            risk = 1 - math.prod(1 - (own or 0.0) for own in risks)
        return Prediction(**columns, risk=risk)

    def _error_spans(self, side: str, pieces: Sequence[_Piece]) -> list[Span]:
        """A sentence without a partner is one major error."""
        text, prose = getattr(self._segment, side), self._mt if side == "mt" else self._src
        places, spans = offsets(text, getattr(self._segment, f"{side}_tokens")), []
        for piece in pieces:
            tokens = [prose.tokens[at] for at in getattr(piece, side)]
            marked = [(tokens, Span(0, 0, "", FLAGGED, "major"))] if tokens else []
            if row := piece.prediction:
                starts = [start for start, _ in offsets(getattr(row, side), getattr(row, f"{side}_tokens"))]
                own = (row.spans if side == "mt" else row.source_spans) or []
                marked = [
                    (tokens[bisect_left(starts, span.start) : bisect_left(starts, span.end)], span) for span in own
                ]
            for covered, span in marked:
                start, end = places[covered[0]][0], places[covered[-1]][1]
                spans.append(replace(span, start=start, end=end, text=text[start:end]))
        return spans

    def _places(self, task: str, piece: _Piece) -> list[int]:
        if task == "source":
            return self._src.tokens[piece.src.start : piece.src.stop]
        places = self._mt.tokens[piece.mt.start : piece.mt.stop]
        return places if task == "words" else [*places, self._mt.tokens[piece.mt.stop - 1] + 1 if piece.mt.stop else 0]

    def _tags(self, task: str, pieces: Sequence[_Piece]) -> dict[str, Any]:
        segment, prefix = self._segment, TAG_TASKS[task].prefix
        count = len(segment.src_tokens) if task == "source" else len(segment.mt_tokens) + (task == "gaps")
        probabilities, bad = np.zeros(count), np.zeros(count, bool)
        for piece in pieces:
            places = self._places(task, piece)
            if piece.prediction:
                bad[places] |= np.array(getattr(piece.prediction, f"{prefix}_tags"), str) == "BAD"
                probabilities[places] = np.maximum(probabilities[places], getattr(piece.prediction, f"{prefix}_probs"))
            elif task != "gaps" or not piece.mt:
                bad[places], probabilities[places] = True, FLAGGED
        columns: dict[str, Any] = {f"{prefix}_tags": tag_names(bad.tolist()), f"{prefix}_probs": probabilities.tolist()}
        if task == "words":
            columns["spans"] = find_spans(segment.mt, segment.mt_tokens, bad.tolist(), probabilities.tolist())
        elif task == "gaps":
            columns["omissions"] = find_omissions(segment.mt, segment.mt_tokens, bad.tolist())
        return columns


def _wrongness(prediction: Prediction) -> float:
    return next((value for value in (prediction.hter, prediction.risk) if value is not None), 0.0)


def _scores(name: str, pieces: Sequence[_Piece], decisions: Decisions) -> dict[str, float]:
    """A mean weighted by words; but one critical error is enough."""
    task = SENTENCE_TASKS[name]
    alone = FLAGGED if task.kind == "class" else decisions.worst.get(name, float(not task.higher_is_better))
    each = [
        [getattr(p.prediction, column) for column in task.columns] if p.prediction else [alone, 0.0] for p in pieces
    ]
    if not each:
        return dict.fromkeys(task.columns, 0.0)
    weights = [max(1, len(piece.src), len(piece.mt)) for piece in pieces]
    return dict(
        zip(task.columns, max(each) if task.kind == "class" else np.average(each, 0, weights).tolist(), strict=True)
    )
