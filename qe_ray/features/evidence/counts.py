"""Tables of counts over the training rows, which a training row reads without its own fold."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from qe_ray.data.segment import Segment, fold_of
from qe_ray.metrics.layouts import Array

FOLDS = 10
# No token begins with a space, so this key is no word. It has a table's overall counts.
EVERYTHING = " all "
# Every key counts as having been seen this often at the overall rate.
_SMOOTHING = 3
# A table, a key, and what to add to its sums.
Observation = tuple[str, str, Sequence[float]]
# By table and key, a few sums.
Sums = dict[str, dict[str, list[float]]]


def edit_odds(counts: Array, overall: Array) -> list[Array]:
    """From [keys, (seen, edited)]: the log odds against the overall rate, and the log count."""
    (seen, edited), bad = counts.T, _SMOOTHING * (overall[1] + 1) / (overall[0] + 2)
    good = _SMOOTHING - bad
    return [np.log((edited + bad) * good / ((seen - edited).clip(min=0) + good) / bad), np.log1p(seen) / 4]


@dataclass(frozen=True)
class FoldCounts:
    totals: Sums
    # The fold that is left out, if any, and its own sums.
    fold: int | None
    left_out: Sums

    def of(self, table: str, keys: Sequence[str], width: int = 2) -> Array:
        """[keys, width]"""
        zeros, tables = [0.0] * width, (self.totals.get(table, {}), self.left_out.get(table, {}))
        total, own = (
            np.array([entries.get(key, zeros) for key in keys], float).reshape(-1, width) for entries in tables
        )
        return total - own


@dataclass
class Tables:
    """Only `totals` is stored."""

    totals: Sums
    folds: list[Sums] = field(default_factory=lambda: [{} for _ in range(FOLDS)])

    def add(self, segment: Segment, observations: Iterable[Observation]) -> None:
        both = self.totals, self.folds[fold_of(segment, FOLDS)]
        for table, key, amounts in observations:
            for sums in both:
                entry = sums.setdefault(table, {}).setdefault(key, [0] * len(amounts))
                for at, amount in enumerate(amounts):
                    entry[at] += amount

    def seen_by(self, segment: Segment, out_of_fold: bool) -> FoldCounts:
        """A training row must not see its own labels."""
        fold = fold_of(segment, FOLDS) if out_of_fold else None
        return FoldCounts(self.totals, fold, {} if fold is None else self.folds[fold])
