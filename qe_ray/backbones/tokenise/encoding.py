"""What each stack reads, and where each word lies in it."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from qe_ray.backbones.tokenise.vocabulary import Vocabulary
from qe_ray.metrics.layouts import Array
from qe_ray.text.running import running_text
from qe_ray.text.words import capitalised, unescaped

Spans = list[tuple[int, int]]
ENCODED_ARRAYS = ("encoder", "decoder", "src_spans", "mt_spans", "texts")


@dataclass(slots=True)
class Encoded:
    """`mt_spans` has one more entry than the MT has words: the end token, where the last gap is read."""

    encoder: list[int]
    decoder: list[int]
    src_spans: Spans
    mt_spans: Spans
    post_edit_truncated: bool = False
    # The length of each text in `encoder`, if they are read apart.
    texts: list[int] = field(default_factory=list)

    def __len__(self) -> int:
        return max(len(self.encoder), len(self.decoder))

    def arrays(self) -> dict[str, Array]:
        found = {name: np.array(getattr(self, name), np.int32) for name in ENCODED_ARRAYS}
        return found | {"src_spans": found["src_spans"].reshape(-1, 2)}


def _append_words(ids: list[int], words: Sequence[str], vocabulary: Vocabulary) -> Spans:
    spans = []
    for word in capitalised(list(map(unescaped, words))):
        start = len(ids)
        ids += vocabulary.ids(word)
        spans.append((start, len(ids)))
    return spans


def _append_text(ids: list[int], words: Sequence[str], vocabulary: Vocabulary) -> Spans:
    """Words share a subword that spans them, and one that the tokeniser drops is read at its neighbour."""
    if not words:
        return []
    text, places = running_text(capitalised(list(map(unescaped, words))))
    pieces, covered = vocabulary.located(text)
    starts, ends = zip(*covered, strict=True)
    spans = []
    for start, end in places:
        first = min(bisect_right(ends, start), len(pieces) - 1)
        spans.append((len(ids) + first, len(ids) + max(first + 1, bisect_left(starts, end))))
    ids += pieces
    return spans


@dataclass(frozen=True, kw_only=True)
class Tokeniser:
    """A predictor's vocabularies for one pair, and the special tokens that go around a sentence."""

    source: Vocabulary
    target: Vocabulary
    encoder_start: list[int]
    source_end: list[int]
    target_end: int
    max_length: int
    # Empty for an encoder-only model.
    decoder_start: list[int] = field(default_factory=list)
    two_token_types: bool = False

    def source_ids(self, words: Sequence[str]) -> list[int]:
        ids = list(self.encoder_start)
        _append_words(ids, words, self.source)
        return ids + self.source_end

    def encode(
        self,
        layout: str,
        src: Sequence[str],
        mt: Sequence[str],
        post_edit: Sequence[str] = (),
        running: bool = False,
        apart: bool = False,
    ) -> Encoded:
        """
        | layout           | encoder           | decoder    | encoder-only                          |
        | baseline, forced | source            | MT         | source; MT                            |
        | peaqe            | source; post-edit | source; MT | source; MT; post-edit                 |
        | optional_pe      |                   |            | source; MT; post-edit if there is one |

        Texts that are read `apart` each start and end as a text on its own does.
        """
        encoder, decoder = list(self.encoder_start), list(self.decoder_start)
        append, restart = _append_text if running else _append_words, self.encoder_start if apart else []
        src_spans = append(encoder, src, self.source)
        encoder += self.source_end[:1] if apart else self.source_end
        ends = [0, len(encoder)]
        if decoder and layout == "peaqe":
            src_spans = append(decoder, src, self.source)
            decoder += self.source_end
        top = decoder or encoder
        top += restart
        mt_spans = [*append(top, mt, self.target), (len(top), len(top) + 1)]
        top.append(self.target_end)
        encoded, room = (
            Encoded(encoder, decoder, src_spans, mt_spans),
            self.max_length - len(encoder) - len(restart) - 1,
        )
        ends.append(len(encoder))
        if layout == "peaqe" or (layout == "optional_pe" and post_edit and room > 0):
            extra: list[int] = []
            append(extra, post_edit, self.target)
            encoded.post_edit_truncated = len(extra) > max(0, room)
            encoder += [*restart, *extra[: max(0, room)], self.target_end]
            ends.append(len(encoder))
        encoded.texts = np.diff(ends).tolist() if apart else []
        return encoded
