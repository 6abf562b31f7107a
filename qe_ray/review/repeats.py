"""Which segments of a job are one piece of evidence: repeats, and one template with other numbers, names or markup."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from qe_ray.data.segment import Segment
from qe_ray.metrics.layouts import Array
from qe_ray.text.languages import languages_of
from qe_ray.text.markup import find_markup

# Of the longer one's words. Translation memories offer a fuzzy match from about here.
_SHARED = 0.7
_CAPITALISES_NOUNS = ("de", "lb")


def _template(segment: Segment) -> frozenset[str]:
    """Its source's words, without markup, numbers and names."""
    markup = {found.text for found in find_markup(segment.src) if " " not in found.text or found.kind == "tag"}
    tokens = [word for token in segment.src_tokens if token not in markup for word in token.split()]
    words = [word for word in tokens if any(map(str.isalpha, word)) and not any(map(str.isdigit, word))]
    # A name is copied into the translation or, where that has another script, known by its capital.
    names = {*words} & {*segment.mt_tokens}
    if languages_of(segment.pair)[0] not in _CAPITALISES_NOUNS and any(map(str.islower, words)):
        names |= {*words[1:]}
    return frozenset(word.casefold() for word in words if word == word.lower() or word not in names)


def repeat_groups(segments: Sequence[Segment]) -> Array:
    """Each segment's group, numbered from 0. A template joins the first group whose founder it nearly equals."""
    # One source is one template, whatever its translations make of the names.
    by_source: dict[str, frozenset[str]] = {}
    for segment in sorted(segments, key=lambda segment: segment.mt):
        if segment.src not in by_source:
            by_source[segment.src] = _template(segment)
    counts = Counter(by_source.values())
    frequency = Counter(word for template in counts for word in template)
    founders: list[frozenset[str]] = []
    by_rare_word: dict[str, list[int]] = defaultdict(list)
    group_of: dict[frozenset[str], int] = {}
    for template in sorted(counts, key=lambda template: (-counts[template], sorted(template))):
        # Two templates that share enough words share one of the rarest, so no others need be compared.
        spare = len(template) - math.ceil(_SHARED * len(template) - 1e-9)
        rarest = sorted(template, key=lambda word: (frequency[word], word))[: spare + 1]
        candidates = sorted({group for word in rarest for group in by_rare_word[word]})
        group = next((group for group in candidates if _is_near(template, founders[group])), len(founders))
        if group == len(founders):
            founders.append(template)
            for word in rarest:
                by_rare_word[word].append(group)
        group_of[template] = group
    return np.array([group_of[by_source[segment.src]] for segment in segments])


def _is_near(one: frozenset[str], other: frozenset[str]) -> bool:
    return len(one & other) >= _SHARED * max(len(one), len(other)) - 1e-9
