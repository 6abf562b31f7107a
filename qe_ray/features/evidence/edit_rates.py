"""How often training saw each word, its bigrams and its gaps edited."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np

from qe_ray.data.segment import Segment
from qe_ray.features.evidence.counts import EVERYTHING, FoldCounts, Observation, Sums, Tables, edit_odds
from qe_ray.features.evidence.lexicon import Lexicon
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
            both = zip(keys, labels, strict=False)
            yield from ((table, key, (1, label)) for key, label in both if not math.isnan(label))


def _rate_arrays(segment: Segment, counts: FoldCounts) -> dict[str, Array]:
    sides: dict[str, list[Array]] = {"src": [], "mt": []}
    for table, keys in _keys(segment).items():
        found = counts.of(table, [EVERYTHING, *keys])
        sides[TABLES[table][0]] += edit_odds(found[1:], found[0])
    return {name: np.array(sides[side], np.float32).T for name, side in zip(RATE_ARRAYS, sides, strict=True)}


class EditRates(Tables):
    """All that is counted over the training rows: these tables and, if asked for, the lexicon."""

    @cached_property
    def _lexicon(self) -> Lexicon:
        return Lexicon(self)

    @classmethod
    def count(
        cls, train: Iterable[Segment], tasks: Sequence[str], earlier: Sums | None = None, lexicon: bool = False
    ) -> "EditRates":
        """Adds to the `earlier` totals, if any."""
        rates = cls({table: {} for table in TABLES})
        for table, entries in (earlier or {}).items():
            rates.totals[table] = {key: list(entry) for key, entry in entries.items()}
        for segment in train:
            rates.add(segment, _observations(segment, tasks))
        for sums in (rates.totals, *rates.folds):
            for entries in (sums[table] for table in TABLES if table in sums):
                entries.pop(EVERYTHING, None)
                entries[EVERYTHING] = [sum(entry[at] for entry in entries.values()) for at in (0, 1)]
        if lexicon:
            rates._lexicon.count(train)
        return rates

    def arrays(
        self, segment: Segment, out_of_fold: bool, rates: bool = True, lexicon: bool = False
    ) -> dict[str, Array]:
        counts = self.seen_by(segment, out_of_fold)
        return (_rate_arrays(segment, counts) if rates else {}) | (
            self._lexicon.arrays(segment, counts) if lexicon else {}
        )
