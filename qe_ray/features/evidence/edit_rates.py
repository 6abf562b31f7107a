"""How often training saw each word, its bigrams and its gaps edited."""

import json
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from qe_ray.data.segment import Segment, fold_of
from qe_ray.features.evidence.counts import (
    EVERYTHING,
    EXACT_BUCKETS,
    FOLDS,
    Buckets,
    Counting,
    Counts,
    Observation,
    Sums,
    bucket_counts,
    digest,
    edit_odds,
)
from qe_ray.features.evidence.lexicon import USUAL, count_lexicon, lexicon_arrays, with_usual_translations
from qe_ray.metrics.edits import lowered
from qe_ray.metrics.layouts import Array, unfolded
from qe_ray.tasks import HTER

# Tokens are never empty, so this stands for no word.
_EDGE = ""
# By table: the side whose positions it describes, and the task whose labels it counts.
TABLES = {
    "word": ("mt", "words"),
    "word_after": ("mt", "words"),
    "word_before": ("mt", "words"),
    "ending": ("mt", "words"),
    "gap_before": ("mt", "gaps"),
    "gap_after": ("mt", "gaps"),
    "gap_between": ("mt", "gaps"),
    "word_hter": ("mt", HTER.name),
    "source": ("src", "source"),
    "source_after": ("src", "source"),
    "source_before": ("src", "source"),
    "source_hter": ("src", HTER.name),
}
RATE_COLUMNS = {side: 2 * sum(own == side for own, _ in TABLES.values()) for side in ("src", "mt")}
RATE_ARRAYS = [f"{side}_edit_rates" for side in RATE_COLUMNS]


def _keys(segment: Segment) -> dict[str, list[str]]:
    """By table, a key a position. The MT's last position is its end token."""
    mt, src = [*lowered(segment.mt_tokens), _EDGE], lowered(segment.src_tokens)

    def pairs(words: list[str]) -> list[str]:
        return [f"{left} {right}" for left, right in zip([_EDGE, *words], [*words, _EDGE], strict=True)]

    mt_pairs, src_pairs = pairs(mt), pairs(src)
    # Three letters tell about as much as one Chinese character.
    endings = [word[-1:] if word[-1:] >= "\u2e80" else word[-3:] for word in mt]
    columns = [mt, mt_pairs[:-1], mt_pairs[1:], endings, mt, [_EDGE, *mt[:-1]], mt_pairs[:-1], mt]
    return dict(zip(TABLES, [*columns, src, src_pairs[:-1], src_pairs[1:], src], strict=True))


def _observations(segment: Segment, tasks: Sequence[str]) -> Iterator[Observation]:
    known = unfolded(segment.labels)
    for table, keys in _keys(segment).items():
        if (task := TABLES[table][1]) in tasks and task in known:
            labels = [known[task]] * len(keys) if task == HTER.name else known[task]
            both = [(key, label) for key, label in zip(keys, labels, strict=False) if not math.isnan(label)]
            yield from ((table, key, (1, label)) for key, label in both)
            yield table, EVERYTHING, (len(both), sum(label for _, label in both))


def _rate_arrays(segment: Segment, counts: Counts) -> dict[str, Array]:
    sides: dict[str, list[Array]] = {"src": [], "mt": []}
    for table, keys in _keys(segment).items():
        found = counts.of(table, [EVERYTHING, *keys])
        sides[TABLES[table][0]] += edit_odds(found[1:], found[0])
    return {name: np.array(sides[side], np.float32).T for name, side in zip(RATE_ARRAYS, sides, strict=True)}


def _from_word_lists(sums: Sums) -> Buckets:
    """Up to format 2 the words themselves were stored. Only buckets that none of them share keep the answers."""
    sums = with_usual_translations(sums)
    return Buckets.of(sums, f"{digest(json.dumps(sums)):016x}", dict.fromkeys(sums, EXACT_BUCKETS), [USUAL])


class EditRates:
    """All that is counted over the training rows: these tables and, if asked for, the lexicon."""

    def __init__(self, stored: Mapping[str, Any]) -> None:
        if "corpora" in stored:
            self._corpora = [Buckets(**own) for own in stored["corpora"]]
        else:
            self._corpora = [_from_word_lists(dict(stored))]
        # What the rows of each fold see. Only the process that counted has it.
        self._by_fold: list[list[Buckets]] = []

    @property
    def stored(self) -> dict[str, Any]:
        return {"corpora": list(map(vars, self._corpora))}

    @property
    def confirms_words(self) -> bool:
        """Whether a guess at a training word can be checked for certain."""
        return any(EXACT_BUCKETS in own.sizes.values() for own in self._corpora)

    @classmethod
    def count(
        cls,
        train: Iterable[Segment],
        tasks: Sequence[str],
        earlier: Mapping[str, Any] | None = None,
        lexicon: bool = False,
    ) -> "EditRates":
        """Beside the `earlier` stored counts, if any, whose buckets would be too few for more words."""
        rates, counting = cls(earlier or {"corpora": []}), Counting()
        for segment in train:
            counting.add(segment, _observations(segment, tasks))
        if lexicon:
            count_lexicon(counting, train)
        views = map(with_usual_translations, counting.sums())
        if total := next(views):
            salt, sizes = counting.salt, bucket_counts(total)
            rates._by_fold = [[*rates._corpora, Buckets.of(sums, salt, sizes, [USUAL])] for sums in views]
            rates._corpora.append(Buckets.of(total, salt, sizes, [USUAL]))
        return rates

    def arrays(
        self, segment: Segment, out_of_fold: bool, rates: bool = True, lexicon: bool = False
    ) -> dict[str, Array]:
        """A training row must not see its own labels, and so reads the counts `out_of_fold`."""
        counts = Counts(self._by_fold[fold_of(segment, FOLDS)] if out_of_fold and self._by_fold else self._corpora)
        return (_rate_arrays(segment, counts) if rates else {}) | (lexicon_arrays(segment, counts) if lexicon else {})
