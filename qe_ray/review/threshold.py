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
class Cut:
    """Segments whose risk is below `threshold` are the share `skipped`; `miss_rate` of those needed more editing."""

    threshold: float
    skipped: float
    miss_rate: float
    miss_rate_high: float


def rows_needed(miss_rate: float, doubt: float = 1 - CONFIDENCE) -> int:
    """To show that rate even if none of them is a miss."""
    return math.ceil(math.log(doubt) / math.log(1 - miss_rate))


def _upper_bound(misses: int, rows: int, doubt: float) -> float:
    """Clopper and Pearson's."""
    return 1.0 if misses == rows else float(betaincinv(misses + 1, rows - misses, 1 - doubt))


def _steps(risks: Array, missed: Array) -> list[tuple[float, int, int]]:
    """Each cut that differs, with the rows below it and their misses."""
    order = np.argsort(risks, kind="stable")
    above, misses = np.append(risks[order][1:], np.nextafter(risks.max(), 2)), missed[order].cumsum()
    return [(float(above[at]), at + 1, int(misses[at])) for at in np.flatnonzero(above > risks[order]).tolist()]


def curve(risks: Array, missed: Array) -> list[Cut]:
    """Each bound holds for its cut alone, and so not for one picked by looking at them all."""
    steps = _steps(risks, missed)
    return [Cut(cut, n / len(risks), misses / n, _upper_bound(misses, n, 1 - CONFIDENCE)) for cut, n, misses in steps]


def safe_cut(risks: Array, missed: Array, miss_rate: float) -> Cut | None:
    """Cuts are tested from the lowest up, and the first to fail uses up the doubt that was allowed so far.

    An early miss would thus end the search, so the doubt is handed out in shares, at starts fixed beforehand.
    This is Wiens's fallback procedure: the chance that it passes any unsafe cut stays within the whole doubt.
    """

    def starts(count: int) -> list[int]:
        first = rows_needed(miss_rate, (1 - CONFIDENCE) / count)
        return (
            [round(first * (len(risks) / first) ** (at / count)) for at in range(count)] if first <= len(risks) else []
        )

    room = len(risks) / rows_needed(miss_rate)
    waiting = starts(max(1, min(_MOST_STARTS, int(math.log2(max(1, room))))))
    share, doubt, best = (1 - CONFIDENCE) / max(1, len(waiting)), 0.0, None
    for cut, rows, misses in _steps(risks, missed):
        while waiting and waiting[0] <= rows:
            doubt += share
            waiting.pop(0)
        if doubt and (high := _upper_bound(misses, rows, doubt)) <= miss_rate:
            best = Cut(cut, rows / len(risks), misses / rows, high)
        else:
            doubt = 0.0
    return best


def chart(points: list[Cut], chosen: Cut | None, miss_rate: float, ending: str) -> bytes:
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
