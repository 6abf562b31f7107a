"""What each stack reads, and where each word lies in it."""

from collections.abc import Sequence
from dataclasses import dataclass

from qe_ray.data.segment import Segment
from qe_ray.data.text import capitalised
from qe_ray.model.predictors.base import Predictor
from qe_ray.model.predictors.vocabulary import Vocabulary

Spans = list[tuple[int, int]]


@dataclass(slots=True)
class Encoded:
    """`mt_spans` has one more entry than the MT has words: the end token, where the last gap is read."""

    encoder: list[int]
    decoder: list[int]
    src_spans: Spans
    mt_spans: Spans
    post_edit_cut: bool = False

    @property
    def top(self) -> list[int]:
        return self.decoder or self.encoder


def post_edits(segment: Segment, kind: str) -> list[list[str]]:
    """What stands in for the post-edit. `mix` alternates between rows, so that a trunk serves every epoch."""
    if kind == "human" or (kind == "mix" and segment.line % 2):
        return [segment.post_edit or []]
    return [words[: longest_pseudo_pe(segment)] for words in segment.pseudo_pes]


def longest_pseudo_pe(segment: Segment) -> int:
    """Past this many words it is a repetition loop, not a translation."""
    return 2 * max(len(segment.src_tokens), len(segment.mt_tokens)) + 10


def append_words(ids: list[int], words: Sequence[str], vocabulary: Vocabulary) -> Spans:
    spans = []
    for word in capitalised(words):
        start = len(ids)
        ids += vocabulary.ids(word)
        spans.append((start, len(ids)))
    return spans


def encode(
    predictor: Predictor, layout: str, src: Sequence[str], mt: Sequence[str], post_edit: Sequence[str]
) -> Encoded:
    """
    | layout           | encoder           | decoder    | encoder-only            |
    | baseline, forced | source            | MT         | source; MT              |
    | peaqe            | source; post-edit | source; MT | source; MT; post-edit   |
    """
    encoder, decoder = list(predictor.encoder_start), list(predictor.decoder_start)
    src_spans = append_words(encoder, src, predictor.source)
    encoder += predictor.source_end
    if predictor.translates and layout == "peaqe":
        src_spans = append_words(decoder, src, predictor.source)
        decoder += predictor.source_end
    top = decoder if predictor.translates else encoder
    mt_spans = [*append_words(top, mt, predictor.target), (len(top), len(top) + 1)]
    top.append(predictor.target_end)
    encoded = Encoded(encoder, decoder, src_spans, mt_spans)
    if layout == "peaqe":
        extra: list[int] = []
        append_words(extra, post_edit, predictor.target)
        room = max(0, predictor.max_length - len(encoder) - 1)
        encoded.post_edit_cut = len(extra) > room
        encoder += [*extra[:room], predictor.target_end]
    return encoded
