"""A prediction in words, as a reviewer reads it."""

from collections.abc import Sequence
from typing import Any

from qe_ray.formats.carried import CarriedColumns
from qe_ray.formats.columns import plain_name
from qe_ray.formats.results import Prediction
from qe_ray.review.marks import MARKS, has_error_spans, marked_gaps, marked_mt, marked_source, marked_suggestion
from qe_ray.review.scored import Scored
from qe_ray.tasks import SENTENCE_TASKS

_REVIEW_COLUMNS = ("risk", "decision", "flags", "suspect")
OWN_COLUMNS = (*_REVIEW_COLUMNS, "suggestion", *dict.fromkeys(["hter", "critical", *SENTENCE_TASKS]))
_MEANINGS = {
    "minor": "a likely minor error",
    "suspect": "a suspect word",
    "major": "a likely major error",
    "omitted": "source words that the translation seems to omit",
    "flagged": "what an exact check flagged",
    "changed": "where a suggestion differs from the translation",
}


def legend(rows: Sequence[Scored]) -> dict[str, str]:
    """What each mark in these rows means."""
    markings = (marked_source, marked_mt, marked_suggestion)
    used = {mark for row in rows for marking in markings for _, mark in marking(row.prediction)}
    return {mark: _MEANINGS[mark] for mark in reversed(MARKS) if mark in used}


def flags_in_words(prediction: Prediction) -> str:
    return prediction.error or "; ".join(f"{flag.kind}: {flag.message}" for flag in prediction.flags or ())


def suspects_in_words(prediction: Prediction) -> str:
    spans = prediction.spans or []
    named = {severity: [span for span in spans if span.severity == severity] for severity in ("major", "minor")}
    named["omitted"] = prediction.source_spans or []
    parts = [f"{name}: " + ", ".join(f'"{span.text}"' for span in own) for name, own in named.items() if own]
    found = [f'"{span.text}"' for span in spans if not span.severity]
    for offset in marked_gaps(prediction) if prediction.mt_tokens else ():
        before = " ".join(prediction.mt[:offset].split()[-2:])[-20:]
        found.append(f'something missing after "{before}"' if before else "something missing at the start")
    return "; ".join(parts) or ", ".join(found)


def decision(row: Scored, threshold: float | None) -> str | None:
    return None if threshold is None else "skip" if row.risk < threshold else "review"


def note(row: Scored, threshold: float | None) -> str:
    """One line."""
    verdict, suspects = decision(row, threshold), suspects_in_words(row.prediction)
    risk = f"risk {row.risk:.2f}" + (f" ({verdict})" if verdict else "") if row.has_risk else ""
    if suspects and not has_error_spans(row.prediction):
        suspects = f"suspect: {suspects}"
    suggestion = row.prediction.suggestion and f"suggestion: {row.prediction.suggestion}"
    parts = filter(None, [risk, flags_in_words(row.prediction), suspects, suggestion])
    return " ".join("; ".join(parts).split()) or "no flags"


def has_suggestion_column(rows: Sequence[Scored]) -> bool:
    """Where a service answered, an empty column says that it had nothing better."""
    return any(row.prediction.ppe or row.prediction.suggestion for row in rows)


def review_table(rows: Sequence[Scored], threshold: float | None) -> list[dict[str, Any]]:
    """The user's columns, the id first, and then ours. All rows have the same keys."""
    ours = [
        {
            "risk": row.risk if row.has_risk else None,
            "decision": decision(row, threshold),
            "flags": flags_in_words(row.prediction),
            "suspect": suspects_in_words(row.prediction),
            "suggestion": row.prediction.suggestion,
        }
        | {name: getattr(row.prediction, name) for name in SENTENCE_TASKS}
        for row in rows
    ]
    always = ["risk", *["suggestion"] * has_suggestion_column(rows)]
    used = [name for name in OWN_COLUMNS if name in always or any(own[name] is not None for own in ours)]
    theirs = sorted(dict.fromkeys(name for row in rows for name in row.row), key=lambda name: plain_name(name) != "id")
    titles = CarriedColumns(theirs, None).titles([*_REVIEW_COLUMNS, "hter", *used])
    return [
        {titles[name]: row.row.get(name) for name in theirs} | {name: own[name] for name in used}
        for row, own in zip(rows, ours, strict=True)
    ]
