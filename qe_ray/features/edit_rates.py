"""How often training saw each word, its bigrams and its gaps edited."""

import math
import zlib
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from qe_ray.data.segment import Segment
from qe_ray.metrics.edits import lowered
from qe_ray.metrics.layouts import Array, unfolded
from qe_ray.tasks import HTER

FOLDS = 10
# Every key counts as having been seen this often at the overall rate.
_SMOOTHING = 3
# Tokens never hold a space, so these stand for no word.
_EDGE, _EVERYTHING = "", " all "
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
# By table and key: how often it was seen, and how often edited.
Counts = dict[str, dict[str, list[float]]]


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


def _fold(segment: Segment) -> int:
    """By source, so that several translations of one sentence cannot give away each other's labels."""
    return zlib.crc32(" ".join(segment.src_tokens).lower().encode()) % FOLDS


def _observations(segment: Segment, tasks: Sequence[str]) -> Iterator[tuple[str, str, float]]:
    known = unfolded(segment.labels)
    for table, keys in _keys(segment).items():
        if (task := TABLES[table][1]) in tasks and task in known:
            labels = [known[task]] * len(keys) if task == HTER.name else known[task]
            yield from ((table, key, label) for key, label in zip(keys, labels, strict=False) if not math.isnan(label))


def _add(counts: Counts, table: str, key: str, label: float) -> None:
    entry = counts[table].setdefault(key, [0, 0])
    entry[0] += 1
    entry[1] += label


class EditRates:
    def __init__(self, totals: Counts, folds: Sequence[Counts] = ()) -> None:
        self.totals, self._folds = totals, folds

    @classmethod
    def count(cls, train: Iterable[Segment], tasks: Sequence[str], earlier: Counts | None = None) -> "EditRates":
        """Adds to the `earlier` totals, if any."""
        totals, *folds = ({table: dict[str, list[float]]() for table in TABLES} for _ in range(FOLDS + 1))
        for table, entries in (earlier or {}).items():
            totals[table] = {key: list(entry) for key, entry in entries.items() if key != _EVERYTHING}
        for segment in train:
            fold = folds[_fold(segment)]
            for table, key, label in _observations(segment, tasks):
                _add(totals, table, key, label)
                _add(fold, table, key, label)
        for counts in (totals, *folds):
            for entries in counts.values():
                entries[_EVERYTHING] = [sum(entry[at] for entry in entries.values()) for at in (0, 1)]
        return cls(totals, folds)

    def arrays(self, segment: Segment, out_of_fold: bool) -> dict[str, Array]:
        """For each side, two columns a table: log odds against the overall rate, and log count.

        A training row must not see its own labels, so its fold is left out.
        """
        left_out = self._folds[_fold(segment)] if out_of_fold else {}
        sides: dict[str, list[list[float]]] = {"src": [], "mt": []}
        for table, keys in _keys(segment).items():
            total, own, pairs = self.totals[table], left_out.get(table, {}), []
            for key in (_EVERYTHING, *keys):
                (seen, edited), (own_seen, own_edited) = total.get(key, (0, 0)), own.get(key, (0, 0))
                pairs.append((seen - own_seen, edited - own_edited))
            (seen, edited), *pairs = pairs
            bad = _SMOOTHING * (edited + 1) / (seen + 2)
            good = _SMOOTHING - bad
            odds = [math.log((edited + bad) * good / (max(0, seen - edited) + good) / bad) for seen, edited in pairs]
            sides[TABLES[table][0]] += [odds, [math.log1p(seen) / 4 for seen, _ in pairs]]
        return {name: np.array(sides[side], np.float32).T for name, side in zip(RATE_ARRAYS, sides, strict=True)}
