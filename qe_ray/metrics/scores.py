"""The scores of quality estimation, from per-sentence counts, so that resampling sentences is cheap."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qe_ray.config.settings import TAG_TASKS

Array = NDArray[Any]
# Per task, a value a sentence: its tags (True is BAD) or its HTER.
Labels = Mapping[str, Sequence[Any]]
LOWER_IS_BETTER = ("mae", "rmse")


def mcc(counts: Array) -> Array:
    """Matthews correlation of [..., (hits, predicted BAD, truly BAD, all)]; 0 where either side is constant."""
    hits, predicted, true, total = np.moveaxis(counts.astype(np.float64), -1, 0)
    spread = np.sqrt(predicted * true * (total - predicted) * (total - true))
    return (hits * total - predicted * true) / np.where(spread > 0, spread, np.inf)


def pearson(x: Array, y: Array) -> float | None:
    """None where either side is constant, since the correlation is then undefined."""
    if len(x) == 0 or np.ptp(x) == 0 or np.ptp(y) == 0:
        return None
    return float(np.corrcoef(x, y)[0, 1])


def _ranks(values: Array) -> Array:
    _, group, sizes = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(sizes) - (sizes - 1) / 2)[group]


@dataclass(frozen=True)
class Tally:
    """Per task, a row a sentence: the counts that `mcc` takes, or predicted and true HTER."""

    rows: dict[str, Array]

    @classmethod
    def of(cls, predicted: Labels, gold: Labels) -> "Tally":
        """Covers the tasks that both sides have."""
        rows = {}
        for task in predicted.keys() & gold.keys():
            pairs = list(zip(predicted[task], gold[task], strict=True))
            if task in TAG_TASKS:
                counts = [(np.logical_and(p, g).sum(), np.sum(p), np.sum(g), len(g)) for p, g in pairs]
                rows[task] = np.array(counts, dtype=np.int64)
            else:
                rows[task] = np.array(pairs, dtype=np.float64)
        return cls(rows)

    def __len__(self) -> int:
        return len(next(iter(self.rows.values())))

    def scores(self, sentences: Array | slice = slice(None)) -> dict[str, float | None]:
        found: dict[str, float | None] = {}
        if "hter" in self.rows:
            predicted, true = self.rows["hter"][sentences].T
            found["pearson"] = pearson(predicted, true)
            found["spearman"] = pearson(_ranks(predicted), _ranks(true))
            found["mae"] = float(np.abs(predicted - true).mean())
            found["rmse"] = float(np.sqrt(np.square(predicted - true).mean()))
        counts = {task: self.rows[task][sentences].sum(0) for task in TAG_TASKS if task in self.rows}
        if "words" in counts and "gaps" in counts:
            found["mcc_target"] = float(mcc(counts["words"] + counts["gaps"]))
        return found | {f"mcc_{task}": float(mcc(total)) for task, total in counts.items()}


def trivial_floor(gold: Labels) -> float | None:
    """Target MCC of "every word BAD, every gap OK". Pooling words with gaps rewards this without any learning."""
    if "words" not in gold:
        return None
    guess = {task: [[task == "words"] * len(tags) for tags in gold[task]] for task in ("words", "gaps")}
    return Tally.of(guess, gold).scores()["mcc_target"]


def constant_tasks(gold: Labels) -> list[str]:
    """Tasks whose labels never vary, so that no correlation with them exists."""
    values = {task: {v for row in rows for v in row} if task in TAG_TASKS else set(rows) for task, rows in gold.items()}
    return [task for task, seen in values.items() if len(seen) < 2]
