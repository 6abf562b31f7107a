"""Amazon's Bio-MQM: a JSON file for each engine, with an entry for each rating."""

import json
from collections.abc import Mapping
from typing import Any

from qe_ray.data.rated.rows import Error, Reading, Translation, is_error

# Where a rater began or ended on a space or a punctuation mark, the offsets are this far from the term at most.
_SLIP = 2


def read_test_documents(content: bytes) -> set[tuple[str, str]]:
    """By pair and name. The file calls Brazilian Portuguese `br`."""
    splits = json.loads(content.decode("utf-8-sig"))
    return {(pair.replace("br", "pt"), name) for pair, own in splits.items() for name in own["test"]}


def _place(span: Mapping[str, Any], text: str) -> tuple[int, int] | None:
    """None unless the term is at its offsets. Many entries have another segment's text, in which it may also occur."""
    term, start, end = span["term"], span["startIndex"], span["endIndex"] + 1
    if term and text[start:end].strip() == term.strip() and end <= len(text):
        return start, end
    start = max(0, start - _SLIP)
    window = text[start : end + _SLIP]
    if not term or window.count(term) != 1:
        return None
    return start + window.index(term), start + window.index(term) + len(term)


def _errors(entry: Mapping[str, Any]) -> list[Error] | None:
    """None if one of its spans is not of this text."""
    errors = []
    for side in ("target", "source"):
        for span in entry[f"{side}_errors"]:
            if (placed := _place(span, entry[side])) is None:
                return None
            if is_error(span["severity"]) and span["error_category"] != "Source":
                category = f"{span['error_category']}/{span['error_subcategory']}".removesuffix("/")
                severity, in_source = span["severity"].lower(), side == "source"
                errors.append(
                    Error(start=placed[0], end=placed[1], severity=severity, category=category, in_source=in_source)
                )
    return errors


def read(reading: Reading, content: bytes, pair: str, test_documents: set[tuple[str, str]]) -> None:
    rows: dict[tuple[str, str, str], Translation] = {}
    entries = sorted(json.loads(content.decode("utf-8-sig")), key=lambda entry: int(entry["SEG_ID"]))
    for entry in entries:
        doc, system, source, target = (entry[key] for key in ("DOC_ID", "MT_Engine", "source", "target"))
        if (errors := _errors(entry)) is None:
            reading.faults[pair, "ratings left out, since a span does not match its term"] += 1
            continue
        new = Translation(
            lp=pair,
            doc=f"{pair}/{doc}",
            system=system,
            src=source,
            mt=target,
            human=system.startswith("reference"),
            split="test" if (pair, doc) in test_documents else None,
        )
        ratings = rows.setdefault((doc, source, target), new).ratings
        if entry["Annotator_ID"] in ratings:
            reading.faults[pair, "ratings left out, since they repeat the text of an earlier segment"] += 1
        else:
            ratings[entry["Annotator_ID"]] = errors
    reading.translations += rows.values()
