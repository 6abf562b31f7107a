"""The paper's Table 1 for any split."""

import statistics
from collections.abc import Sequence
from typing import Any

from qe_ray.data.segment import Segment, gold_labels
from qe_ray.formats.spans import SEVERITIES
from qe_ray.metrics.edits import lowered, rate
from qe_ray.metrics.reference import corpus_bleu
from qe_ray.tasks import EOS_TAGS, HTER, SENTENCE_TASKS, TAG_TASKS


def _span_figures(segments: Sequence[Segment]) -> dict[str, Any]:
    """Over the rows that have `errors`. Counts are for one rater: the mean of all."""
    rated = [segment for segment in segments if segment.errors is not None]
    if not rated:
        return {}
    figures: dict[str, Any] = {"span_sentences": len(rated)}
    for severity in SEVERITIES:
        counts = (sum(span["severity"] == severity for span in s.errors or ()) / s.raters for s in rated)
        figures[f"{severity}_errors_mean"] = statistics.fmean(counts)
    return figures | {"error_free": statistics.fmean(not (s.errors or s.source_errors) for s in rated)}


def describe(segments: Sequence[Segment], pseudo_pe_names: Sequence[str]) -> dict[str, Any]:
    """A figure is None where the split lacks what it needs."""
    labels = {task: [row for row in rows if row is not None] for task, rows in gold_labels(segments).items()}
    figures: dict[str, Any] = {
        "sentences": len(segments),
        "src_tokens": sum(len(segment.src_tokens) for segment in segments),
        "mt_tokens": sum(len(segment.mt_tokens) for segment in segments),
    }
    for name in (*TAG_TASKS, *(name for name in [EOS_TAGS] if name in labels)):
        tags = labels.get(name)
        figures[f"bad_{name}"] = rate(sum(map(sum, tags)), sum(map(len, tags))) if tags else None
    for task in (task for task in SENTENCE_TASKS.values() if task is HTER or task.name in labels):
        values = labels.get(task.name)
        figures[f"{task.name}_mean"] = values and statistics.fmean(values)
        figures[f"{task.name}_std"] = values and statistics.pstdev(values)
    figures |= _span_figures(segments)
    segments = [segment for segment in segments if segment.post_edit is not None]
    figures["bleu"] = corpus_bleu((s.mt_tokens, s.post_edit or []) for s in segments) if segments else None
    if pseudo_pe_names and segments:
        # Lower-cased, since a pseudo-PE is seldom truecased like the post-edit.
        references = [lowered(segment.post_edit or []) for segment in segments]
        systems = {"mt": [segment.mt_tokens for segment in segments]}
        systems |= {name: [segment.pseudo_pes[at] for segment in segments] for at, name in enumerate(pseudo_pe_names)}
        for name, sentences in systems.items():
            figures[f"bleu_{name}_lowercased"] = corpus_bleu(zip(map(lowered, sentences), references, strict=True))
    return figures
