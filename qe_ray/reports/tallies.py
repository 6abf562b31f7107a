"""A tally with the scores that need more than a sentence's labels: spans, and the order of a source's translations."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qe_ray.data.segment import Segment
from qe_ray.formats.submissions.keyed_reader import ERROR_FREE
from qe_ray.formats.submissions.reader import SPANS
from qe_ray.metrics.layouts import Array, Labels
from qe_ray.metrics.pairwise import pairwise_accuracy, pairwise_counts
from qe_ray.metrics.scores import Scores, Tally, mcc
from qe_ray.metrics.spans import span_scores
from qe_ray.reports.answers import RISK
from qe_ray.tasks import SENTENCE_TASKS

_PAIRWISE = "pairwise_accuracy"


@dataclass(frozen=True)
class FullTally(Tally):
    # For spans, error-free and each pairwise accuracy, a row of counts a sentence. NaN if unlabelled.
    counts: dict[str, Array]

    def scores_of(self, sentences: Array) -> Scores:
        found = super().scores_of(sentences)
        for name, table in sorted(self.counts.items(), reverse=True):
            if np.isnan(taken := table[sentences]).all():
                continue
            total = np.nansum(taken, 0)
            if name == SPANS:
                found |= span_scores(total)
            elif name == ERROR_FREE:
                found["mcc_error_free"] = float(mcc(total))
            else:
                found[name] = pairwise_accuracy(total)
        return found


def pairwise_tables(predicted: Labels, segments: Sequence[Segment]) -> dict[str, Array]:
    """By metric: each sentence score against its own label, and risk against MQM or else DA, where any rows compare."""
    gold = {task: np.array([segment.labels.get(task) for segment in segments], float) for task in SENTENCE_TASKS}
    compared = {
        task.metric(_PAIRWISE): (np.array(predicted[name], float), gold[name])
        for name, task in SENTENCE_TASKS.items()
        if name in predicted
    }
    human = next((gold[task] for task in ("mqm", "da") if not np.isnan(gold[task]).all()), None)
    if RISK in predicted and human is not None:
        compared[f"{_PAIRWISE}_{RISK}"] = -np.array(predicted[RISK], float), human
    sources = [(segment.pair, *segment.src_tokens) for segment in segments]
    tables = {name: pairwise_counts(*scores, sources) for name, scores in compared.items()}
    return {name: table for name, table in tables.items() if table.any()}
