"""The pseudo-PEs of a model that can do without them, made fit for the pieces that it reads."""

from collections.abc import Sequence
from dataclasses import replace

from qe_ray.data.prose import Prose
from qe_ray.data.segment import Segment
from qe_ray.scoring.pairing import Group, Lattice, sentence_sizes
from qe_ray.text.running import running_text
from qe_ray.text.sentences import sentence_ranges


def as_prose(segment: Segment) -> Segment:
    """Its pseudo-PEs lose their markup, as its MT will. An empty one is none."""
    shown = (Prose.of(" ".join(words), words, segment.raw).words for words in segment.pseudo_pes)
    return replace(segment, pseudo_pes=list(filter(None, shown))) if segment.pseudo_pes else segment


class SplitPseudoPe:
    """It is divided only where its sentences pair off one to one with the source's, or else with the MT's.

    Anything else would be a guess, and a piece that is shown another sentence looks mistranslated.
    """

    def __init__(self, words: list[str], language: str, lattice: Lattice) -> None:
        text, places = running_text(words)
        self._words, self._sizes = words, lattice.sizes
        self._sentences = sentence_ranges(text, [start for start, _ in places], language)
        sizes = sentence_sizes(words, self._sentences)
        self._follows = [len(own) == len(sizes) and Lattice(own, sizes).is_one_to_one for own in lattice.sizes]

    def part(self, group: Group) -> list[str]:
        """Empty if it has none for these sentences."""
        if len(group.src) == len(self._sizes[0]):
            return self._words
        sides: Sequence[range] = (group.src, group.mt)
        sentences = next((side for side, follows in zip(sides, self._follows, strict=True) if follows), ())
        return [self._words[at] for sentence in sentences for at in self._sentences[sentence]]
