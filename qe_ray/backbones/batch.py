"""Encoded sentences as the tensors that a network takes. A batch is made on the host and uploaded whole."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from qe_ray.backbones.nn.packing import Packing, WordPicker, starts_of
from qe_ray.backbones.plan import TrunkPlan
from qe_ray.data.arrays import Arrays, Ragged, numbered
from qe_ray.metrics.layouts import Array

TRUNK_PARTS = ("stream", "memory", "src", "log_probs", "attention")


def _tensor(values: Array) -> Tensor:
    return torch.from_numpy(values.astype(np.int64))


@dataclass
class Subwords:
    """What one stack reads. `token_types` is 1 from the MT on, for a model that tells two texts apart."""

    ids: Tensor
    packing: Packing
    token_types: Tensor | None = None
    # In place of the packing's, where each text counts its own.
    positions: Tensor | None = None

    @classmethod
    def of(cls, ids: Ragged) -> "Subwords":
        return cls(_tensor(ids.values), Packing.of(ids.lengths))


@dataclass
class ForcedIndices:
    mt_subwords: WordPicker
    # [source words, (start, end)] within each sentence.
    src_spans: Tensor
    # Where the pairs of an MT position and a source word lie in the flattened [sentences, MT, source].
    pair_slots: Tensor


@dataclass
class DistinctTexts:
    """A batch's texts for the layers that read them apart. A source stands once, however many rows have it."""

    packing: Packing
    # For each of their positions its place among the rows' positions, and the other way round.
    from_rows: Tensor
    to_rows: Tensor

    @classmethod
    def of(cls, texts: Ragged) -> "DistinctTexts":
        which = numbered(ids.tobytes() for ids in texts.rows())
        kept = np.unique(which, return_index=True)[1]
        every, distinct = Packing.of(texts.lengths), Packing.of(texts.lengths[kept])
        from_rows = distinct.positions + _tensor(np.repeat(starts_of(texts.lengths)[kept], distinct.lengths))
        to_rows = every.positions + _tensor(np.repeat(starts_of(distinct.lengths)[which], texts.lengths))
        return cls(distinct, from_rows, to_rows)


def _packed_spans(spans: Ragged, stack: Ragged) -> Array:
    return spans.values + np.repeat(starts_of(stack.lengths), spans.lengths)[:, None]


@dataclass(kw_only=True)
class SubwordBatch:
    plan: TrunkPlan
    top: Subwords
    # The encoder's input, if a decoder is on top.
    lower: Subwords | None
    # The words of each side. The MT has one more position a sentence than it has words: the end token.
    src: Packing
    mt: Packing
    top_words: WordPicker
    # Where the source lies on top, which of `top_words` are its and which the MT's; else its words in `lower`.
    sides: tuple[Tensor, Tensor] | WordPicker
    forced: ForcedIndices | None
    distinct: DistinctTexts | None

    @classmethod
    def of(cls, encoded: Arrays, plan: TrunkPlan, two_token_types: bool) -> "SubwordBatch":
        encoder, src, mt = encoded["encoder"], encoded["src_spans"], encoded["mt_spans"]
        top_ids = encoded["decoder"] if plan.translates else encoder
        top, mt_spans = Subwords.of(top_ids), _packed_spans(mt, top_ids)
        distinct = None
        if plan.apart:
            distinct = DistinctTexts.of(Ragged(top_ids.values, encoded["texts"].values))
            top.positions = distinct.packing.positions[distinct.to_rows]
        elif two_token_types:
            mt_starts = np.repeat(mt.values[starts_of(mt.lengths), 0], top_ids.lengths)
            top.token_types = _tensor(top.packing.positions.numpy() >= mt_starts)
        sides: tuple[Tensor, Tensor] | WordPicker
        if plan.source_on_top:
            spans = np.concatenate([_packed_spans(src, top_ids), mt_spans])
            # Words of running text can start in one subword, and must keep their order in whichever batch they are.
            order = spans[:, 0].argsort(kind="stable")
            top_words, places = WordPicker.of(spans[order], src.lengths + mt.lengths, plan.pooling), order.argsort()
            sides = _tensor(places[: len(src.values)]), _tensor(places[len(src.values) :])
        else:
            top_words = WordPicker.of(mt_spans, mt.lengths, plan.pooling)
            sides = WordPicker.of(_packed_spans(src, encoder), src.lengths, plan.pooling)
        src_words, mt_words, forced = Packing.of(src.lengths), Packing.of(mt.lengths), None
        if plan.forced:
            pair_slots = _tensor(np.flatnonzero(mt_words.pairs_with(src_words).numpy()))
            forced = ForcedIndices(WordPicker.of(mt_spans, mt.lengths, "mean"), _tensor(src.values), pair_slots)
        lower = Subwords.of(encoder) if plan.translates else None
        return cls(
            plan=plan,
            top=top,
            lower=lower,
            src=src_words,
            mt=mt_words,
            top_words=top_words,
            sides=sides,
            forced=forced,
            distinct=distinct,
        )

    @property
    def part_lengths(self) -> dict[str, Array]:
        """The parts of this batch's trunk, and how many rows of each belong to each sentence."""
        plan, lengths = self.plan, dict[str, Array]()
        if plan.forced:
            lengths |= {"log_probs": self.mt.lengths, "attention": self.mt.lengths * self.src.lengths}
        if plan.trunk_end is None:
            return lengths
        # After the last self-attention no position sees another, so only those that the heads read go on.
        words = self.mt.lengths + self.src.lengths * plan.source_on_top
        narrowed = {plan.last: words, plan.last - 1: self.top_words.packing.lengths}
        lengths["stream"] = narrowed.get(plan.trunk_end, self.top.packing.lengths)
        if self.lower and plan.trunk_end < plan.last:
            lengths["memory"] = self.lower.packing.lengths
        return lengths if plan.source_on_top else lengths | {"src": self.src.lengths}

    def split_sides(self, words: Tensor) -> tuple[Tensor, Tensor]:
        assert isinstance(self.sides, tuple)
        return words.index_select(0, self.sides[0]), words.index_select(0, self.sides[1])
