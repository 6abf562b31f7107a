"""Where to cut logits into OK and BAD. Weighted cross entropy shifts them, so 0 is a poor place."""

from collections.abc import Mapping, Sequence

import numpy as np

from qe_ray.config.settings import TAG_TASKS
from qe_ray.metrics.scores import Array, Labels, Tally, constant_tasks, mcc

CANDIDATES = 200
_TASK_OF = {"pearson": "hter", "spearman": "hter", "mcc_target": "words"} | {f"mcc_{t}": t for t in TAG_TASKS}


def _candidates(logits: Array, bad: Array) -> tuple[Array, Array]:
    """Cuts and the counts that each gives. Cuts lie midway between logits, so rounding flips no dev tag."""
    values = np.unique(logits).astype(np.float64) if len(logits) else np.zeros(1)
    cuts = np.concatenate([[values[0] - 1], (values[:-1] + values[1:]) / 2, [values[-1] + 1]])
    # Good cuts for a rare class crowd at the top, so the grid is finer there.
    cuts = cuts[np.unique((np.sqrt(np.linspace(0, 1, CANDIDATES)) * (len(cuts) - 1)).round().astype(int))]

    def above(these: Array) -> Array:
        return len(these) - np.searchsorted(np.sort(these), cuts, side="right")

    return cuts, np.stack(np.broadcast_arrays(above(logits[bad]), above(logits), bad.sum(), len(bad)), -1)


def tune(outputs: Labels, gold: Labels, metric: str) -> dict[str, float]:
    """Words and gaps are cut together for the pooled MCC, unless the metric scores one of them alone."""
    grids = {
        task: _candidates(np.concatenate(outputs[task]), np.concatenate(gold[task]).astype(bool))
        for task in TAG_TASKS
        if task in outputs
    }
    # Searching from the top settles ties, and labels that never vary, on fewer BAD tags.
    best = {task: len(cuts) - 1 - int(mcc(counts)[::-1].argmax()) for task, (cuts, counts) in grids.items()}
    if "words" in grids and metric not in ("mcc_words", "mcc_gaps"):
        pooled = mcc(grids["words"][1][:, None] + grids["gaps"][1][None, :])[::-1, ::-1]
        from_top = np.unravel_index(pooled.argmax(), pooled.shape)
        best["words"], best["gaps"] = (int(size - 1 - at) for size, at in zip(pooled.shape, from_top, strict=True))
    return {task: float(grids[task][0][index]) for task, index in best.items()}


def decide(outputs: Labels, thresholds: Mapping[str, float]) -> Labels:
    return {
        task: [row.astype(np.float64) > thresholds[task] for row in rows] if task in TAG_TASKS else rows
        for task, rows in outputs.items()
    }


def metric_parts(metric: str, gold: Labels) -> list[str]:
    """The scores that the dev metric averages, less those that these labels cannot give."""
    usable = gold.keys() - set(constant_tasks(gold))
    parts: Sequence[str] = ("pearson", "mcc_target", "mcc_source") if metric == "mean" else (metric,)
    return [part for part in parts if _TASK_OF[part] in usable]


def dev_scores(outputs: Labels, gold: Labels, metric: str) -> dict[str, float | None]:
    """All scores at tuned thresholds, with the dev metric under `score`."""
    scores = Tally.of(decide(outputs, tune(outputs, gold, metric)), gold).scores()
    return {"score": float(np.mean([scores[part] or 0.0 for part in metric_parts(metric, gold)]))} | scores
