"""The paper's Table 1 for any split."""

import statistics
from collections.abc import Sequence
from typing import Any

from qe_ray.config.settings import TAG_TASKS
from qe_ray.data.segment import Segment, gold_labels
from qe_ray.metrics.edits import lowered, rate
from qe_ray.metrics.reference import corpus_bleu


def describe(segments: Sequence[Segment], pseudo_pe_names: Sequence[str]) -> dict[str, Any]:
    """A figure is None where the split lacks what it needs."""
    labels = gold_labels(segments)
    figures: dict[str, Any] = {
        "sentences": len(segments),
        "src_tokens": sum(len(segment.src_tokens) for segment in segments),
        "mt_tokens": sum(len(segment.mt_tokens) for segment in segments),
    }
    for task in TAG_TASKS:
        tags = labels.get(task)
        figures[f"bad_{task}"] = rate(sum(map(sum, tags)), sum(map(len, tags))) if tags else None
    hter = labels.get("hter")
    figures |= {
        "hter_mean": hter and statistics.fmean(hter),
        "hter_std": hter and statistics.pstdev(hter),
        "bleu": None,
    }
    if segments[0].post_edit is None:
        return figures
    figures["bleu"] = corpus_bleu((s.mt_tokens, s.post_edit or []) for s in segments)
    if pseudo_pe_names:
        # Lower-cased, since a pseudo-PE is seldom truecased like the post-edit.
        references = [lowered(segment.post_edit or []) for segment in segments]
        systems = {"mt": [segment.mt_tokens for segment in segments]}
        systems |= {name: [segment.pseudo_pes[at] for segment in segments] for at, name in enumerate(pseudo_pe_names)}
        for name, sentences in systems.items():
            figures[f"bleu_{name}_lowercased"] = corpus_bleu(zip(map(lowered, sentences), references, strict=True))
    return figures
