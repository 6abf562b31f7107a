"""What the ensemble says about a sentence."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from qe_ray.tasks import ERRORS, SENTENCE_TASKS, TAG_TASKS
from qe_ray.text.flags import Flag
from qe_ray.text.words import offsets


@dataclass(frozen=True)
class Span:
    """A run of BAD words: `mt[start:end] == text`. `probability` is the mean of its words'.

    `severity` is "minor" or "major" from a model that learnt error spans, and else None.
    """

    start: int
    end: int
    text: str
    probability: float
    severity: str | None = None


@dataclass(frozen=True, kw_only=True)
class Prediction:
    """Tags are "OK" or "BAD", and probabilities are of BAD.

    A score is None where the ensemble was trained without that task's labels, or where `error` says why.
    """

    src: str
    mt: str
    hter: float | None = None
    hter_std: float | None = None
    src_tokens: list[str]
    mt_tokens: list[str]
    mt_tags: list[str] | None = None
    gap_tags: list[str] | None = None
    src_tags: list[str] | None = None
    mt_probs: list[float] | None = None
    gap_probs: list[float] | None = None
    src_probs: list[float] | None = None
    spans: list[Span] | None = None
    # From a model that learnt error spans: what the MT leaves out, as characters of `src`.
    source_spans: list[Span] | None = None
    omissions: list[int] | None = None
    error: str | None = None
    lp: str | None = None
    da: float | None = None
    da_std: float | None = None
    mqm: float | None = None
    mqm_std: float | None = None
    critical: float | None = None
    critical_std: float | None = None
    risk: float | None = None
    # None unless the checks were asked for.
    flags: list[Flag] | None = None
    # A service's translation, if one was asked for and accepted.
    ppe: str | None = None
    # A pseudo-PE that scores clearly better than the MT, and passes the checks.
    suggestion: str | None = None


def _words_in_spans(row: Prediction) -> list[bool]:
    return [
        any(span.start <= start < span.end for span in row.spans or ()) for start, _ in offsets(row.mt, row.mt_tokens)
    ]


def labels_of(predictions: Sequence[Prediction]) -> dict[str, list[Any]]:
    """For the tasks that every prediction covers."""
    found: dict[str, list[Any]] = {task: [getattr(row, task) for row in predictions] for task in SENTENCE_TASKS}
    for task in TAG_TASKS.values():
        rows = (getattr(prediction, f"{task.prefix}_tags") for prediction in predictions)
        found[task.name] = [None if tags is None else [tag == "BAD" for tag in tags] for tags in rows]
    if all(row.source_spans is not None and row.spans is not None for row in predictions):
        found |= {ERRORS: list(map(_words_in_spans, predictions)), "major": [[row.risk] for row in predictions]}
    return {task: rows for task, rows in found.items() if None not in rows}
