"""Where sentences end."""

import bisect
import itertools
from collections.abc import Sequence

from qe_ray.text.markup import blanked

# What ICU cuts off after an abbreviation, an ordinal or a list's number is no sentence.
_LONGEST_ABBREVIATION = 2


def _ends_early(sentence: str) -> bool:
    *before, last = sentence.split() or ["."]
    stem = last.removesuffix(".")
    short = len(stem) <= _LONGEST_ABBREVIATION and (not before or len(stem) == 1 or stem.istitle() or stem.isdigit())
    return last.endswith(".") and short and stem.isascii()


def sentence_ranges(text: str, word_starts: Sequence[int], language: str) -> list[range]:
    """The words of each sentence, given where in the text each word starts."""
    from icu4py.breakers import SentenceBreaker

    # A line may be wrapped anywhere, but ICU would end a sentence with it.
    pieces = list(SentenceBreaker(blanked(text).replace("\r", " ").replace("\n", " "), language))
    ends = itertools.accumulate(map(len, pieces))
    cuts = {
        bisect.bisect_left(word_starts, end) for end, piece in zip(ends, pieces, strict=True) if not _ends_early(piece)
    }
    return list(itertools.starmap(range, itertools.pairwise(sorted({0, *cuts, len(word_starts)}))))
