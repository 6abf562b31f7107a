"""A segment of raw text as a model should read it: without tags, and with short stand-ins for other markup."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from qe_ray.data.capitals import in_sentence_case
from qe_ray.data.segment import Segment
from qe_ray.tasks import EOS_TAGS, TAG_TASKS, side_of
from qe_ray.text.markup import as_shown, find_markup
from qe_ray.text.words import offsets


@dataclass(frozen=True)
class Prose:
    """One side's words, with the number of the token that each stands for, and that token's offset."""

    words: list[str]
    tokens: list[int]
    starts: list[int]

    @classmethod
    def of(cls, text: str, tokens: Sequence[str], raw: bool) -> "Prose":
        stand_ins = {markup.start: as_shown(markup) for markup in find_markup(text)} if raw else {}
        starts = [start for start, _ in offsets(text, tokens)]
        words = [stand_ins.get(start, token) for start, token in zip(starts, tokens, strict=True)]
        kept = [at for at, word in enumerate(words) if word]
        return cls([words[at] for at in kept], kept, [starts[at] for at in kept])


def with_words(segment: Segment, src: list[str], mt: list[str], mt_places: Sequence[int]) -> Segment:
    """`mt_places` are the tokens that `mt` stands for. The user's numbers for each token go along with them."""
    evidence = {
        name: numbers if len(numbers) == 1 else [numbers[at] for at in mt_places]
        for name, numbers in segment.evidence.items()
    }
    return replace(
        segment, src=" ".join(src), mt=" ".join(mt), src_tokens=src, mt_tokens=mt, evidence=evidence, raw=False
    )


def _without_markup(segment: Segment) -> Segment:
    src, mt = Prose.of(segment.src, segment.src_tokens, True), Prose.of(segment.mt, segment.mt_tokens, True)
    post_edit = segment.post_edit and Prose.of(" ".join(segment.post_edit), segment.post_edit, True).words
    if (src.words, mt.words, post_edit) == (segment.src_tokens, segment.mt_tokens, segment.post_edit):
        return segment
    kept = {"src": src.tokens, "mt": mt.tokens}
    labels = {
        task: [label[at] for at in kept[side_of(task)]] if side_of(task) in kept else label
        for task, label in segment.labels.items()
    }
    return replace(with_words(segment, src.words, mt.words, mt.tokens), post_edit=post_edit, labels=labels)


def for_training(segment: Segment) -> Segment:
    """Tags and links refer to the tokens as they are, so a row that comes with any keeps its markup."""
    if not segment.raw or segment.links or not segment.labels.keys().isdisjoint([*TAG_TASKS, EOS_TAGS]):
        return segment
    shown = in_sentence_case(_without_markup(segment))
    # The spans' offsets were into the text as it was written.
    return segment if shown is segment else replace(shown, errors=None, source_errors=None)
