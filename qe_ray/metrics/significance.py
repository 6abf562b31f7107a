"""Confidence intervals and tests of whether one system beats another."""

import math
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from qe_ray.metrics.layouts import Array
from qe_ray.metrics.scores import Tally, mean_over_pairs, pearson
from qe_ray.tasks import SENTENCE_TASKS, is_logit

LEVEL = 0.05


def resamples(groups: Collection[Array], samples: int, seed: int) -> Iterator[list[Array]]:
    """Bootstrap samples of each group's rows. Equal seeds draw equal samples, which pairs two systems."""
    random = np.random.default_rng(seed)
    return ([rows[random.integers(len(rows), size=len(rows))] for rows in groups] for _ in range(samples))


def two_sided_p(differences: Array) -> float:
    """From the difference between two systems in each sample."""
    against = min((differences <= 0).sum(), (differences >= 0).sum())
    return min(1.0, float(2 * (against + 1) / (np.isfinite(differences).sum() + 1)))


def _resampled(tally: Tally, samples: int, seed: int) -> dict[str, Array]:
    scores = [mean_over_pairs(map(tally.scores_of, draw)) for draw in resamples(tally.pairs.values(), samples, seed)]
    return {name: np.array([row.get(name) for row in scores], dtype=np.float64) for name in tally.scores()}


def interval(values: Array) -> list[float] | None:
    defined = values[~np.isnan(values)]
    return np.quantile(defined, [LEVEL / 2, 1 - LEVEL / 2]).tolist() if len(defined) else None


def confidence_intervals(tally: Tally, samples: int, seed: int) -> dict[str, list[float] | None]:
    return {name: interval(values) for name, values in _resampled(tally, samples, seed).items()}


def paired_bootstrap(
    a: Tally, b: Tally, samples: int, seed: int, averaged: Sequence[str] = ()
) -> dict[str, dict[str, Any]]:
    """For each score defined for both systems: b minus a, its interval and a two-sided p-value.

    The mean of the scores that `averaged` names is compared too, as `score`.
    """
    drawn_a, drawn_b = _resampled(a, samples, seed), _resampled(b, samples, seed)
    scores_a, scores_b = a.scores(), b.scores()
    for scores, drawn in ((scores_a, drawn_a), (scores_b, drawn_b)) if averaged else ():
        scores["score"] = float(np.mean([scores.get(name) or 0.0 for name in averaged]))
        drawn["score"] = np.nan_to_num([drawn.get(name, np.zeros(samples)) for name in averaged]).mean(0)
    results = {}
    for name, first in scores_a.items():
        second = scores_b.get(name)
        if first is None or second is None:
            continue
        differences = drawn_b[name] - drawn_a[name]
        p_value = two_sided_p(differences)
        results[name] = {
            "a": first,
            "b": second,
            "difference": second - first,
            "interval": interval(differences),
            "p_value": p_value,
            "significant": p_value < LEVEL,
        }
    return results


def williams(a: Array, b: Array, gold: Array) -> dict[str, Any] | None:
    """Williams' two-sided test that `a` and `b` correlate equally with `gold`; None where it is undefined."""
    from scipy import stats

    n, with_a, with_b, between = len(gold), pearson(a, gold), pearson(b, gold), pearson(a, b)
    if n < 4 or with_a is None or with_b is None or between is None:
        return None
    determinant = 1 - with_a**2 - with_b**2 - between**2 + 2 * with_a * with_b * between
    variance = 2 * max(determinant, 0) * (n - 1) / (n - 3) + (with_a + with_b) ** 2 / 4 * (1 - between) ** 3
    same = between > 1 - 1e-12 or variance <= 0
    t = 0.0 if same else (with_b - with_a) * math.sqrt((n - 1) * (1 + between) / variance)
    p_value = float(2 * stats.t.sf(abs(t), n - 3))
    return {"t": t, "p_value": p_value, "significant": p_value < LEVEL}


def williams_between(a: Tally, b: Tally) -> dict[str, Any] | None:
    """On the first sentence score that both have. It tests one correlation, and so is not for a mean over pairs."""
    shared = [name for name in SENTENCE_TASKS if name in a.rows and name in b.rows and not is_logit(name)]
    if not shared or len(a.pairs) > 1:
        return None
    (first, gold), second = a.rows[shared[0]].T, b.rows[shared[0]][:, 0]
    known = ~np.isnan(first + second)
    return williams(first[known], second[known], gold[known])
