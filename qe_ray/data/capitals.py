"""Text in capitals, as the sentence case that models know. They take capitals for rare words, and so for errors."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace

from qe_ray.data.segment import Segment
from qe_ray.text.languages import languages_of
from qe_ray.text.words import sentence_starts

# Not a placeholder, an address or a part number.
_WORD = re.compile(r"[^\d%{}$@/_.]+\.?")
_ACRONYM_LETTERS = range(3, 5)
_DOTTED_I = str.maketrans("Iİ", "ıi")


def _cased(words: Sequence[str]) -> list[str]:
    return [word for word in words if _WORD.fullmatch(word) and word.lower() != word.upper()]


def _is_upper(word: str) -> bool:
    return word.replace("ß", "").isupper()


def _in_capitals(words: Sequence[str]) -> bool:
    """A unit or a brand may keep its small letters."""
    return 4 * sum(len(word) for word in words if not _is_upper(word)) <= sum(map(len, words))


def _more_than_acronyms(words: Sequence[str]) -> bool:
    return len(words) > 2 or any(len(word) >= _ACRONYM_LETTERS.stop for word in words)


def _sentence_case(words: Sequence[str], language: str, keep: Collection[str]) -> list[str]:
    starts, changed = set(sentence_starts(words)), {word for word in _cased(words) if _is_upper(word)} - {*keep}
    table = _DOTTED_I if language in ("tr", "az") else {}
    found = list(words)
    for at, word in enumerate(words):
        if word in changed and (word, language) != ("I", "en"):
            first = int(at in starts)
            # Lowered as a whole, so that a Greek word gets its final sigma.
            found[at] = word[:first] + word.translate(table).lower()[len(word[:first].translate(table).lower()) :]
    return found


def in_sentence_case(segment: Segment) -> Segment:
    """The same segment unless its source is in capitals, or has no case. Capitals in the MT alone may be its fault."""
    src, mt = _cased(segment.src_tokens), _cased(segment.mt_tokens)
    if not (_in_capitals(src) and any(_in_capitals(own) and _more_than_acronyms(own) for own in (src, mt))):
        return segment
    source, target = languages_of(segment.pair)
    acronyms = {word for word in {*src} & {*segment.mt_tokens} if len(word) in _ACRONYM_LETTERS}

    def translation(words: list[str]) -> list[str]:
        return _sentence_case(words, target, acronyms) if _in_capitals(_cased(words)) else words

    src, mt = _sentence_case(segment.src_tokens, source, acronyms), translation(segment.mt_tokens)
    return replace(
        segment,
        src=" ".join(src),
        mt=" ".join(mt),
        src_tokens=src,
        mt_tokens=mt,
        post_edit=segment.post_edit and translation(segment.post_edit),
        pseudo_pes=list(map(translation, segment.pseudo_pes)),
        raw=False,
    )
