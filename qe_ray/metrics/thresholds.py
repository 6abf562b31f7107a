"""The thresholds between OK and BAD logits, and the dev metric at them.

Weighted cross entropy shifts the logits, so 0 is a poor place.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from qe_ray.metrics.layouts import Array, Labels, fold_gaps, labelled_values, picked, rows_by_pair, unfolded_labels
from qe_ray.metrics.scores import Tally, constant_tasks, f1, mcc, mean_over_pairs
from qe_ray.tasks import EOS_TAGS, ERROR_TASKS, ERRORS, SENTENCE_TASKS, TAG_TASKS, is_logit, side_of

CANDIDATES = 200
# With fewer labelled dev sentences than this, a pair's own threshold or line would mostly fit noise.
ENOUGH_FOR_A_PAIR = 200
Fitted = TypeVar("Fitted")


def sigmoid(logits: Array) -> Array:
    return np.exp(-np.logaddexp(0, -logits))


def _candidates(logits: Array, labels: Array) -> tuple[Array, Array]:
    """Thresholds and the counts that each gives. They lie midway between logits, so rounding flips no dev tag."""
    values, order = np.unique(logits) if len(logits) else np.zeros(1), logits.argsort()
    grid = np.concatenate([[values[0] - 1], (values[:-1] + values[1:]) / 2, [values[-1] + 1]])
    # Good thresholds for a rare class crowd at the top, so the grid is finer there.
    grid = grid[np.unique((np.sqrt(np.linspace(0, 1, CANDIDATES)) * (len(grid) - 1)).round().astype(int))]
    below, bad = np.searchsorted(logits[order], grid, side="right"), np.append(0, labels[order].cumsum())
    return grid, np.stack(np.broadcast_arrays(bad[-1] - bad[below], len(logits) - below, bad[-1], len(logits)), -1)


def _folded_counts(outputs: Labels, gold: Labels, word_grid: Array, gap_grid: Array) -> Array:
    """[word thresholds, gap thresholds, counts] for WMT22's tags: OK only if the word and its gap both are."""
    absent = [None] * len(outputs["words"])
    rows = zip(*(gold.get(name, absent) for name in (EOS_TAGS, "words", "gaps")), strict=True)
    folded = [given if gaps is None else fold_gaps(words, gaps) for given, words, gaps in rows]
    words, bad = labelled_values([np.append(row, -np.inf) for row in outputs["words"]], folded)
    first_ok = np.searchsorted(word_grid, words), np.searchsorted(gap_grid, labelled_values(outputs["gaps"], folded)[0])

    def tagged_bad(weights: Array) -> Array:
        table = np.zeros((len(word_grid) + 1, len(gap_grid) + 1))
        np.add.at(table, first_ok, weights)
        return weights.sum() - table.cumsum(0).cumsum(1)[:-1, :-1]

    return np.stack(np.broadcast_arrays(tagged_bad(bad), tagged_bad(np.ones_like(bad)), bad.sum(), len(bad)), -1)


def _best(counts: Array, score: Callable[[Array], Array] = mcc) -> list[int]:
    """Searching from the top settles ties, and labels that never vary, on fewer BAD tags."""
    scores = np.flip(score(counts))
    from_top = np.unravel_index(scores.argmax(), scores.shape)
    return [int(size - 1 - at) for size, at in zip(scores.shape, from_top, strict=True)]


def severity(error_logits: Array, major_logits: Array) -> Array:
    """The logarithm of the chance that a word's error, if it has one, is major."""
    return np.logaddexp(0, -error_logits) - np.logaddexp(0, -major_logits)


def _span_thresholds(outputs: Labels, gold: Labels) -> dict[str, float]:
    """For the best F1. That of `major_words` is on `severity`, for the most severities right."""
    found = {}
    for task in (ERRORS, "omitted"):
        grid, counts = _candidates(*labelled_values(outputs[task], gold[task]))
        found[task] = float(grid[_best(counts, f1)[0]])
    (logits, wrong), (major_logits, major) = (labelled_values(outputs[t], gold[t]) for t in (ERRORS, "major_words"))
    marked = logits > found[ERRORS]
    # Calling a word major gains its share of major ratings, and loses its share of minor ones.
    grid, gains = _candidates(severity(logits, major_logits)[marked], (2 * major - wrong)[marked])
    return found | {"major_words": float(grid[_best(gains, lambda counts: counts[:, 0])[0]])}


def tune(outputs: Labels, gold: Labels, metric: str) -> dict[str, float]:
    """Words and gaps are tuned together for the pooled MCC, unless the metric scores one of them alone."""
    known = unfolded_labels(gold)
    grids = {
        task: _candidates(*labelled_values(outputs[task], known[task]))
        for task in TAG_TASKS
        if task in outputs and task in known
    }
    best = {task: _best(counts)[0] for task, (_, counts) in grids.items()}
    if "words" in grids and "gaps" in grids and metric not in ("mcc_words", "mcc_gaps"):
        (word_grid, word_counts), (gap_grid, gap_counts) = grids["words"], grids["gaps"]
        if metric == "mcc_eos" or "gaps" not in gold:
            best["words"], best["gaps"] = _best(_folded_counts(outputs, gold, word_grid, gap_grid))
        else:
            best["words"], best["gaps"] = _best(word_counts[:, None] + gap_counts[None, :])
    spans = _span_thresholds(outputs, gold) if all(ERROR_TASKS.keys() <= own.keys() for own in (outputs, gold)) else {}
    return {task: float(grids[task][0][index]) for task, index in best.items()} | spans


def fit_by_pair(
    fit: Callable[[Labels, Labels], dict[str, Fitted]], outputs: Labels, gold: Labels, pairs: Sequence[str | None]
) -> tuple[dict[str, Fitted], dict[str, dict[str, Fitted]]]:
    """What `fit` finds for each task: over all sentences, and for each of several pairs that has enough labels.

    Error spans get nothing by pair: its rate of errors says more of its raters and engines than of its languages.
    """
    groups, own = rows_by_pair(pairs), {}
    for pair, rows in groups.items() if len(groups) > 1 else ():
        labels = picked(gold, rows)
        counts = {task: sum(row is not None for row in values) for task, values in unfolded_labels(labels).items()}
        if enough := {task for task, count in counts.items() if count >= ENOUGH_FOR_A_PAIR} - ERROR_TASKS.keys():
            own[pair] = {task: value for task, value in fit(picked(outputs, rows), labels).items() if task in enough}
    return fit(outputs, gold), own


def tuned_for(
    wanted: Sequence[str | None], outputs: Labels, gold: Labels, pairs: Sequence[str | None], metric: str
) -> list[dict[str, float]]:
    """The thresholds for a sentence of each `wanted` pair, tuned on these outputs."""
    pooled, own = fit_by_pair(partial(tune, metric=metric), outputs, gold, pairs)
    return [pooled | own.get(pair or "", {}) for pair in wanted]


def decide(outputs: Labels, thresholds: Sequence[Mapping[str, float]]) -> Labels:
    """Tags from logits, at each sentence's thresholds. A class's logit becomes a probability."""
    decided = dict(outputs)
    for task in filter(is_logit, outputs):
        if side_of(task) != "sentence":
            rows = zip(outputs[task], thresholds, strict=True)
            decided[task] = [logits.astype(np.float64) > own.get(task, 0.0) for logits, own in rows]
        else:
            decided[task] = sigmoid(np.array(outputs[task])).tolist()
    return decided


def metric_parts(metric: str, gold: Labels, tasks: Collection[str]) -> list[str]:
    """The scores that the dev metric averages, less those that these labels and tasks cannot give."""
    usable = gold.keys() - set(constant_tasks(gold))
    learnt = usable & set(tasks)
    possible = [name for task in SENTENCE_TASKS.values() if task.name in learnt for name in task.ranking_metrics]
    word_metrics = {
        "mcc_target": "words" in learnt and "gaps" in gold and "gaps" in tasks,
        "mcc_eos": "words" in tasks and (EOS_TAGS in usable or ("words" in usable and "gaps" in gold)),
        "mcc_words": "words" in learnt,
    }
    for_words = [name for name, defined in word_metrics.items() if defined]
    possible += for_words + [f"mcc_{task}" for task in ("gaps", "source") if task in learnt]
    for_spans = [name for name, task in (("f1_errors", ERRORS), ("auc_major", "major")) if task in learnt]
    possible += for_spans
    wanted = [*(task.headline for task in SENTENCE_TASKS.values()), *for_words[:1], "mcc_source", *for_spans]
    return [part for part in (wanted if metric == "mean" else [metric]) if part in possible]


def with_dev_metric(tally: Tally, gold: Labels, metric: str, tasks: Collection[str]) -> dict[str, Any]:
    """The tally's summary, with the mean over pairs of the dev metric under `score`."""
    by_pair = tally.by_pair()
    for pair, scores in by_pair.items():
        parts = metric_parts(metric, picked(gold, tally.pairs[pair].tolist()), tasks)
        by_pair[pair] = {"score": float(np.mean([scores.get(p) or 0.0 for p in parts])) if parts else None} | scores
    means = mean_over_pairs(by_pair.values())
    return means | {"score": means["score"] or 0.0} | ({"by_pair": by_pair} if len(by_pair) > 1 else {})


def dev_scores(
    outputs: Labels, gold: Labels, metric: str, pairs: Sequence[str | None] = (), tasks: Collection[str] = ()
) -> dict[str, Any]:
    """All scores at tuned thresholds. Any of `tasks` that the outputs lack counts as 0 in the dev metric."""
    pairs = pairs or [None] * len(next(iter(outputs.values())))
    decided = decide(outputs, tuned_for(pairs, outputs, gold, pairs, metric))
    return with_dev_metric(Tally.of(decided, gold, pairs), gold, metric, tasks or outputs.keys())
