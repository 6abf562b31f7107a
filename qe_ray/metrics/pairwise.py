"""How often a score puts two translations of one source in the same order as the gold does."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

import numpy as np

from qe_ray.metrics.layouts import Array


def pairwise_counts(predicted: Array, gold: Array, sources: Sequence[Hashable]) -> Array:
    """[row, (comparisons won, comparisons)], for two scores of the same direction. NaN is no score.

    Ties in the gold are left out, and a predicted tie wins a half. A source's counts all stand in its first row, so
    that resampling rows resamples whole sources.
    """
    groups = defaultdict(list)
    for row in np.flatnonzero(~np.isnan(predicted + gold)).tolist():
        groups[sources[row]].append(row)
    counts = np.zeros((len(sources), 2))
    for rows in (rows for rows in groups.values() if len(rows) > 1):
        ours, theirs = predicted[rows], gold[rows]
        for our, their in zip(ours, theirs, strict=True):
            below = ours[theirs < their]
            counts[rows[0]] += (below < our).sum() + (below == our).sum() / 2, len(below)
    return counts


def pairwise_accuracy(counts: Array) -> float | None:
    """From summed counts. None where nothing could be compared."""
    return float(counts[0] / counts[1]) if counts[1] else None
