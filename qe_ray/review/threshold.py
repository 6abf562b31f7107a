"""The highest risk below which segments can go unreviewed, with a stated confidence."""

import io
import math
from dataclasses import dataclass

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


def _steps(risks: Array, missed: Array) -> list[tuple[float, int, int]]:
    """Each threshold that differs, with the rows below it and their misses."""
    order = np.argsort(risks, kind="stable")
    above, misses = np.append(risks[order][1:], np.nextafter(risks.max(), 2)), missed[order].cumsum()
    return [(float(above[at]), at + 1, int(misses[at])) for at in np.flatnonzero(above > risks[order]).tolist()]


def curve(risks: Array, missed: Array) -> list[OperatingPoint]:
    """Each bound holds for its threshold alone, and so not for one picked by looking at them all."""
    steps = _steps(risks, missed)
    return [
        OperatingPoint(threshold, n / len(risks), misses / n, _upper_bound(misses, n, 1 - CONFIDENCE))
        for threshold, n, misses in steps
    ]


def safe_threshold(risks: Array, missed: Array, miss_rate: float) -> OperatingPoint | None:
    """Thresholds are tested in ascending order, with a total error rate of 5%: Wiens's fallback procedure.

    The first to fail uses up the error rate that was allowed so far. So that an early miss does not end the search,
    the rate is handed out in shares, at starts fixed beforehand.
    """

    def starts(count: int) -> list[int]:
        first = rows_needed(miss_rate, (1 - CONFIDENCE) / count)
        return (
            [round(first * (len(risks) / first) ** (at / count)) for at in range(count)] if first <= len(risks) else []
        )

    room = len(risks) / rows_needed(miss_rate)
    waiting = starts(max(1, min(_MOST_STARTS, int(math.log2(max(1, room))))))
    share, alpha, best = (1 - CONFIDENCE) / max(1, len(waiting)), 0.0, None
    for threshold, rows, misses in _steps(risks, missed):
        while waiting and waiting[0] <= rows:
            alpha += share
            waiting.pop(0)
        if alpha and (high := _upper_bound(misses, rows, alpha)) <= miss_rate:
            best = OperatingPoint(threshold, rows / len(risks), misses / rows, high)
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
