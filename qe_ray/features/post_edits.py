"""What a model reads as a sentence's post-edit, and making a pseudo-PE where there is none."""

from collections.abc import Sequence

from qe_ray.backbones.nn.transformer import Transformer
from qe_ray.backbones.pinned import PinnedModels
from qe_ray.backbones.translate.greedy import translate
from qe_ray.data.segment import Segment
from qe_ray.metrics.edits import align, distance, lowered, rate
from qe_ray.metrics.layouts import rows_by_pair
from qe_ray.text.languages import languages_of
from qe_ray.text.words import tokenise

# What a translator is given: a pair and the source's words.
Source = tuple[str | None, Sequence[str]]


def longest_pseudo_pe(segment: Segment) -> int:
    """Past this many words it is a repetition loop, not a translation."""
    return 2 * max(len(segment.src_tokens), len(segment.mt_tokens)) + 10


def post_edits(segment: Segment, kind: str) -> list[list[str]]:
    """`mix` alternates between rows, so that a trunk serves every epoch. A row without one has its pseudo-PEs."""
    if segment.post_edit is not None and (kind == "human" or (kind == "mix" and segment.line % 2)):
        return [segment.post_edit]
    return [words[: longest_pseudo_pe(segment)] for words in segment.pseudo_pes]


def pseudo_pe_distance(segment: Segment) -> float:
    """The edit rate between the MT and its pseudo-PEs."""
    hyp, refs = lowered(segment.mt_tokens), [lowered(words) for words in post_edits(segment, "pseudo")]
    return sum(min(1.0, rate(distance(align(hyp, ref)), len(ref))) for ref in refs) / len(refs)


def translate_sources(
    models: PinnedModels, name: str, sources: Sequence[Source], tuned: Transformer | None = None
) -> list[str]:
    texts = [""] * len(sources)
    for pair, rows in rows_by_pair([models.pair or pair for pair, _ in sources]).items():
        for at, text in zip(rows, translate(models, name, [sources[at][1] for at in rows], pair, tuned), strict=True):
            texts[at] = text
    return texts


def as_pseudo_pe(text: str, segment: Segment) -> list[str]:
    """Tokenised like the MT."""
    return tokenise(text, languages_of(segment.pair)[1], segment.mt_tokens)
