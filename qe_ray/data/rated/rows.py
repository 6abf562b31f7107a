"""A translation with its ratings, and the splits that such rows fall into."""

import hashlib
import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from qe_ray.data.dataset import DEV_SHARE

_PENALTIES = {"minor": 1.0, "major": 5.0, "critical": 10.0}
_MINOR_PUNCTUATION, _NON_TRANSLATION = 0.1, 25.0
SHARED_SOURCE = "translations left out, since a held-out split has their source too"


@dataclass(frozen=True, kw_only=True)
class Error:
    start: int
    end: int
    severity: str
    category: str
    in_source: bool = False

    @property
    def penalty(self) -> float:
        if is_non_translation(self.category):
            return _NON_TRANSLATION
        if self.severity == "minor" and self.category.endswith("Punctuation"):
            return _MINOR_PUNCTUATION
        return _PENALTIES[self.severity]


@dataclass(kw_only=True)
class Translation:
    lp: str
    doc: str
    system: str
    src: str
    mt: str
    human: bool
    # By rater. Text that nobody rated counts as free of errors.
    ratings: dict[str, list[Error]] = field(default_factory=dict)
    # None until its document is given to train or dev.
    split: str | None = None


@dataclass
class Reading:
    """What a data set's files hold, and how often each kind of fault was met, by pair."""

    translations: list[Translation] = field(default_factory=list)
    faults: Counter[tuple[str, str]] = field(default_factory=Counter)


def is_error(severity: str) -> bool:
    """Neutral marks a preference, and no-error a clean translation."""
    return severity.lower() in _PENALTIES


def is_non_translation(category: str) -> bool:
    return category.replace("_", "-").startswith("Non-translation")


def _span(error: Error, rater: str, text: str) -> dict[str, object]:
    """Raters often select the space beside a word too."""
    marked, start, end = text[error.start : error.end], error.start, error.end
    if marked.strip():
        start += len(marked) - len(marked.lstrip())
        end = start + len(marked.strip())
    severity = "minor" if error.severity == "minor" else "major"
    return {"start": start, "end": end, "severity": severity, "category": error.category, "rater": rater}


def _json_line(row: Translation) -> str:
    errors = [(error, rater) for rater, own in sorted(row.ratings.items()) for error in own]
    cells = {
        "lp": row.lp,
        "doc": row.doc,
        "system": row.system,
        "human": row.human,
        "src": row.src,
        "mt": row.mt,
        "errors": [_span(error, rater, row.mt) for error, rater in errors if not error.in_source],
        "source_errors": [_span(error, rater, row.src) for error, rater in errors if error.in_source],
    }
    if row.ratings:
        penalty = sum(error.penalty for error, _ in errors) / len(row.ratings)
        cells |= {"raters": len(row.ratings), "mqm": round(0.0 - penalty, 4)}
    return json.dumps(cells, ensure_ascii=False) + "\n"


def json_lines(rows: Iterable[Translation]) -> bytes:
    return "".join(map(_json_line, rows)).encode()


def _dev_documents(rows: Sequence[Translation]) -> set[tuple[str, str]]:
    """By a hash of the name, so that a document which several pairs have falls on the same side in each."""
    documents: dict[str, set[str]] = defaultdict(set)
    for row in rows:
        documents[row.lp].add(row.doc)
    chosen = set()
    for pair, names in documents.items():
        ordered = sorted(names, key=lambda name: hashlib.sha256(name.encode()).digest())
        chosen |= {(pair, name) for name in ordered[: math.ceil(DEV_SHARE * len(ordered))]}
    return chosen


def by_split(reading: Reading) -> dict[tuple[str, str], list[Translation]]:
    """By pair and split. A source that documents of several splits have stays in the most held-out of them."""
    rows = reading.translations
    undecided = [row for row in rows if row.split is None]
    dev = _dev_documents(undecided)
    for row in undecided:
        row.split = "dev" if (row.lp, row.doc) in dev else "train"
    rank = {"train": 0, "dev": 1}
    highest: Counter[str] = Counter()
    keyed = [(row, " ".join(row.src.lower().split()), rank.get(str(row.split), 2)) for row in rows]
    for _, source, own_rank in keyed:
        highest[source] = max(highest[source], own_rank)
    splits = defaultdict(list)
    for row, source, own_rank in sorted(keyed, key=lambda entry: (entry[0].doc, entry[1], entry[0].system)):
        if own_rank < highest[source]:
            reading.faults[row.lp, SHARED_SOURCE] += 1
        else:
            splits[row.lp, str(row.split)].append(row)
    return splits
