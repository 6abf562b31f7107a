"""The scores of quality estimation, from per-sentence counts, so that resampling sentences is cheap."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from qe_ray.metrics.layouts import Array, Labels, fold_gaps, rows_by_pair
from qe_ray.tasks import EOS_TAGS, ERRORS, SENTENCE_TASKS, TAG_TASKS, SentenceTask, side_of

Scores = dict[str, float | None]


def mcc(counts: Array) -> Array:
    """Matthews correlation of [..., (hits, predicted BAD, truly BAD, all)]; 0 where either side is constant."""
    hits, predicted, true, total = np.moveaxis(counts.astype(np.float64), -1, 0)
    spread = np.sqrt(predicted * true * (total - predicted) * (total - true))
    return (hits * total - predicted * true) / np.where(spread > 0, spread, np.inf)


def f1(counts: Array) -> Array:
    """Of the same counts."""
    hits, predicted, true, _ = np.moveaxis(counts.astype(np.float64), -1, 0)
    return 2 * hits / np.maximum(predicted + true, 1e-12)


def pearson(x: Array, y: Array) -> float | None:
    """None where either side is constant, since the correlation is then undefined."""
    if len(x) == 0 or np.ptp(x) == 0 or np.ptp(y) == 0:
        return None
    return float(np.corrcoef(x, y)[0, 1])


def _ranks(values: Array) -> Array:
    _, group, sizes = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(sizes) - (sizes - 1) / 2)[group]


def auc(values: Array, positive: Array) -> float | None:
    """The chance that a positive has a higher value than a negative, with ties as a half."""
    found, others = int(positive.sum()), int((~positive).sum())
    return (
        float((_ranks(values)[positive].sum() - found * (found + 1) / 2) / found / others) if found * others else None
    )


def _counts(predicted: Any, true: Any) -> tuple[float, float, float, int]:
    """A true label may be a share of the raters."""
    return np.multiply(predicted, true).sum(), np.sum(predicted), np.sum(true), len(true)


def _sentence_scores(task: SentenceTask, predicted: Array, true: Array) -> Scores:
    if task.kind == "class":
        found = {"mcc": float(mcc(np.array(_counts(predicted > 0.5, true > 0)))), "auc": auc(predicted, true > 0)}
    else:
        found = {
            "pearson": pearson(predicted, true),
            "spearman": pearson(_ranks(predicted), _ranks(true)),
            "mae": float(np.abs(predicted - true).mean()),
            "rmse": float(np.sqrt(np.square(predicted - true).mean())),
        }
    return {task.metric(measure): value for measure, value in found.items()}


def _with_eos_tags(labels: Labels, needs_gaps: bool) -> Labels:
    """Gold tags without gaps say nothing of omissions, whereas a prediction without gaps claims that there are none."""
    if "words" not in labels:
        return labels
    absent = [None] * len(labels["words"])
    rows = zip(labels.get(EOS_TAGS, absent), labels["words"], labels.get("gaps", absent), strict=True)
    folded = [
        given if words is None or (needs_gaps and gaps is None) else fold_gaps(words, gaps)
        for given, words, gaps in rows
    ]
    return {**labels, EOS_TAGS: folded}


def mean_over_pairs(by_pair: Iterable[Mapping[str, float | None]]) -> Scores:
    """Each score's mean over the pairs for which it is defined, as the shared tasks rank multilingual systems."""
    found: dict[str, list[float]] = {}
    for scores in by_pair:
        for name, value in scores.items():
            found.setdefault(name, []).extend([] if value is None else [value])
    return {name: float(np.mean(values)) if values else None for name, values in found.items()}


@dataclass(frozen=True)
class Tally:
    """Per task, a row a sentence: the counts that `mcc` takes, or the predicted and true score. NaN if unlabelled."""

    rows: dict[str, Array]
    # The numbers of each pair's sentences.
    pairs: dict[str, Array]

    @classmethod
    def of(cls, predicted: Labels, gold: Labels, pairs: Sequence[str | None] = ()) -> "Tally":
        """Covers the tasks that both sides have."""
        pairs = pairs or [None] * len(next(iter(predicted.values())))
        predicted, gold, rows = _with_eos_tags(predicted, False), _with_eos_tags(gold, True), {}
        # The one sentence task that comes as a list.
        predicted, gold = (
            {**own, "major": [row and row[0] for row in own["major"]]} if "major" in own else own
            for own in (predicted, gold)
        )
        for task in predicted.keys() & gold.keys():
            table = np.full((len(pairs), 2 if side_of(task) == "sentence" else 4), np.nan)
            for at, both in enumerate(zip(predicted[task], gold[task], strict=True)):
                if both[0] is not None and both[1] is not None:
                    table[at] = both if table.shape[1] == 2 else _counts(*both)
            if not np.isnan(table).all():
                rows[task] = table
        return cls(rows, {pair: np.array(numbers) for pair, numbers in rows_by_pair(pairs).items()})

    def __len__(self) -> int:
        return sum(map(len, self.pairs.values()))

    def scores_of(self, sentences: Array) -> Scores:
        """Of these sentences taken together."""
        taken = {task: table[sentences] for task, table in self.rows.items()}
        if "words" in taken and "gaps" in taken:
            taken["target"] = taken["words"] + taken["gaps"]
        known = {task: rows for task, table in taken.items() if len(rows := table[~np.isnan(table[:, 1])])}
        found: Scores = {}
        for task in (task for task in SENTENCE_TASKS.values() if task.name in known):
            found |= _sentence_scores(task, *known[task.name].T)
        if ERRORS in known:
            found["f1_errors"] = float(f1(known[ERRORS].sum(0)))
        if "major" in known:
            found["auc_major"] = auc(known["major"][:, 0], known["major"][:, 1] >= 0.5)
        tags = (name for name in ("target", *TAG_TASKS, EOS_TAGS) if name in known)
        return found | {f"mcc_{name}": float(mcc(known[name].sum(0))) for name in tags}

    def by_pair(self) -> dict[str, Scores]:
        return {pair: self.scores_of(sentences) for pair, sentences in self.pairs.items()}

    def scores(self) -> Scores:
        return mean_over_pairs(self.by_pair().values())

    def summary(self) -> dict[str, Any]:
        """The scores, and under `by_pair` each pair's if there are several."""
        return self.scores() | ({"by_pair": self.by_pair()} if len(self.pairs) > 1 else {})


def trivial_floor(gold: Labels, pairs: Sequence[str | None] = ()) -> float | None:
    """Target MCC of "every word BAD, every gap OK". Pooling words with gaps rewards this without any learning."""
    if not {"words", "gaps"} <= gold.keys():
        return None
    guess = {
        task: [None if tags is None else [task == "words"] * len(tags) for tags in gold[task]]
        for task in ("words", "gaps")
    }
    return Tally.of(guess, gold, pairs).scores()["mcc_target"]


def constant_tasks(gold: Labels) -> list[str]:
    """Tasks whose labels never vary, so that no correlation with them exists."""
    known = {task: [row for row in rows if row is not None] for task, rows in gold.items()}
    seen = {task: set(rows) if task in SENTENCE_TASKS else set().union(*rows) for task, rows in known.items()}
    return [task for task, values in seen.items() if len(values) < 2]
