"""The highest risk below which segments can go unreviewed, with a stated confidence."""

import io
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import betaincinv

from qe_ray.metrics.layouts import Array

CONFIDENCE = 0.95
_MOST_STARTS = 4


@dataclass(frozen=True)
class OperatingPoint:
    """Segments whose risk is below `threshold` are the share `skipped`; `miss_rate` of those needed more editing."""

    threshold: float
    skipped: float
    miss_rate: float
    miss_rate_high: float


def rows_needed(miss_rate: float, alpha: float = 1 - CONFIDENCE) -> int:
    """To show that rate even if none of them is a miss."""
    return math.ceil(math.log(alpha) / math.log(1 - miss_rate))


def _upper_bound(misses: int, rows: int, alpha: float) -> float:
    """Clopper and Pearson's."""
    return 1.0 if misses == rows else float(betaincinv(misses + 1, rows - misses, 1 - alpha))


class _Step(NamedTuple):
    """What lies below one threshold."""

    threshold: float
    rows: int
    misses: int
    groups: int
    # The sum over those groups of each one's share of misses.
    group_misses: float

    def point(self, all_rows: int, alpha: float) -> OperatingPoint:
        """A group of repeats is one observation. But a miss that is often repeated counts at its full weight."""
        misses = math.ceil(max(self.group_misses, self.groups * self.misses / self.rows) - 1e-6)
        high = _upper_bound(misses, self.groups, alpha)
        return OperatingPoint(self.threshold, self.rows / all_rows, self.misses / self.rows, high)


def _steps(risks: Array, missed: Array, groups: Array) -> Iterator[_Step]:
    """Each threshold that differs."""
    order = np.argsort(risks, kind="stable")
    above = np.append(risks[order][1:], np.nextafter(risks.max(), 2))
    seen: dict[int, tuple[int, int]] = {}
    misses, group_misses = 0, 0.0
    each = zip(risks[order].tolist(), above.tolist(), missed[order].tolist(), groups[order].tolist(), strict=True)
    for rows, (risk, threshold, miss, group) in enumerate(each, 1):
        own_rows, own_misses = seen.get(group, (0, 0))
        seen[group] = own_rows + 1, own_misses + miss
        group_misses += (own_misses + miss) / (own_rows + 1) - own_misses / max(1, own_rows)
        misses += miss
        if threshold > risk:
            yield _Step(threshold, rows, misses, len(seen), group_misses)


def curve(risks: Array, missed: Array, groups: Array) -> list[OperatingPoint]:
    """Each bound holds for its threshold alone, and so not for one picked by looking at them all."""
    return [step.point(len(risks), 1 - CONFIDENCE) for step in _steps(risks, missed, groups)]


def safe_threshold(risks: Array, missed: Array, groups: Array, miss_rate: float) -> OperatingPoint | None:
    """Thresholds are tested in ascending order, with a total error rate of 5%: Wiens's fallback procedure.

    The first to fail uses up the error rate that was allowed so far. So that an early miss does not end the search,
    the rate is handed out in shares, at starts fixed beforehand. `groups` says which segments repeat each other.
    """
    distinct = len(np.unique(groups))

    def starts(count: int) -> list[int]:
        first = rows_needed(miss_rate, (1 - CONFIDENCE) / count)
        return [round(first * (distinct / first) ** (at / count)) for at in range(count)] if first <= distinct else []

    room = distinct / rows_needed(miss_rate)
    waiting = starts(max(1, min(_MOST_STARTS, int(math.log2(max(1, room))))))
    share, alpha, best = (1 - CONFIDENCE) / max(1, len(waiting)), 0.0, None
    for step in _steps(risks, missed, groups):
        while waiting and waiting[0] <= step.groups:
            alpha += share
            waiting.pop(0)
        if alpha and (point := step.point(len(risks), alpha)).miss_rate_high <= miss_rate:
            best = point
        else:
            alpha = 0.0
    return best


def chart(points: list[OperatingPoint], chosen: OperatingPoint | None, miss_rate: float, ending: str) -> bytes:
    from matplotlib.figure import Figure
    from matplotlib.ticker import PercentFormatter

    figure, content = Figure(figsize=(6.4, 3.6), layout="constrained"), io.BytesIO()
    axes, saved = figure.subplots(), [point.skipped for point in points]
    axes.plot(saved, [point.miss_rate for point in points], color="#0b6e99", label="measured")
    axes.plot(saved, [point.miss_rate_high for point in points], color="#aab4bd", label="95% upper bound")
    axes.axhline(miss_rate, color="#8c1d12", linestyle=":", label="allowed")
    if chosen:
        axes.plot(chosen.skipped, chosen.miss_rate, "o", color="#1c2730", label=f"risk below {chosen.threshold:.3f}")
    top = min(1.0, 1.3 * max(miss_rate, points[-1].miss_rate_high))
    axes.set(xlabel="segments skipped", ylabel="misses among them", xlim=(0, 1), ylim=(0, top))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    axes.legend(frameon=False)
    figure.savefig(content, format=ending.removeprefix("."), dpi=150)
    return content.getvalue()
