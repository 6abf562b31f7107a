"""Engines compared on the same sources."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from qe_ray.data.segment import Segment
from qe_ray.errors import InputError
from qe_ray.metrics.layouts import Array
from qe_ray.metrics.significance import interval, resamples, two_sided_p

_RESAMPLES = 2000


def same_order(files: Sequence[str], engines: Sequence[Sequence[Segment]]) -> list[list[int]]:
    """For each engine, its segments in an order in which all agree on the source."""
    keys = [[(str(segment.pair), " ".join(segment.src.split())) for segment in own] for own in engines]
    for file, own in zip(files[1:], keys[1:], strict=True):
        if sorted(own) != sorted(keys[0]):
            lone = next((f", such as {src!r:.60} ({pair})" for pair, src in sorted({*own} ^ {*keys[0]})), "")
            counts = f"{len(own):,} segments against {len(keys[0]):,}"
            raise InputError(f"{file}: its sources differ from those of {files[0]} ({counts}){lone}")
    return [sorted(range(len(own)), key=own.__getitem__) for own in keys]


def ranked(files: Sequence[str], risks: Array, words: Array, groups: Array) -> list[dict[str, Any]]:
    """`risks` is [engines, segments]. Each resample draws the same groups of repeats for all engines."""
    members, words = np.unique(groups, return_inverse=True)[1], words.clip(min=1)
    weights = np.bincount(members, words)
    risks = np.stack([np.bincount(members, own * words) / weights for own in risks])
    draws = resamples([np.arange(len(weights))], _RESAMPLES, seed=0)
    resampled = np.stack([np.average(risks[:, rows], 1, weights[rows]) for (rows,) in draws], 1)
    means = np.average(risks, 1, weights)
    best, *_ = order = np.argsort(means, kind="stable").tolist()
    # One group gives the same sample every time, and so shows nothing.
    p_values = [two_sided_p(own - resampled[best]) if len(weights) > 1 else 1.0 for own in resampled]
    return [
        {
            "file": files[engine],
            "risk": float(means[engine]),
            "interval": interval(resampled[engine]),
            "p_against_best": None if engine == best else p_values[engine],
        }
        for engine in order
    ]
