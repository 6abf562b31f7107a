"""A job's segments with their predictions, and the figures that sum them up."""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from qe_ray.data.labelling import check_ter_length, chunks
from qe_ray.data.segment import Segment
from qe_ray.data.split import Split
from qe_ray.errors import InputError
from qe_ray.formats.columns import LABEL_FIELDS
from qe_ray.formats.jobs.units import NO_TEXT
from qe_ray.formats.results import Prediction
from qe_ray.metrics.labels import label
from qe_ray.scoring.drift import Drift
from qe_ray.scoring.risk import risk_tasks
from qe_ray.scoring.scorer import PredictOptions, Scorer
from qe_ray.tasks import HTER
from qe_ray.text.markup import find_markup

_CHUNK_ROWS = 256
log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Scored:
    file: str
    # Its id or, lacking one, its place in the file.
    name: str
    # The user's own columns, with the source and the translation among them.
    row: dict[str, Any]
    segment: Segment
    prediction: Prediction

    @property
    def words(self) -> int:
        """In the source, as translation is paid."""
        tags = {markup.text for markup in find_markup(self.segment.src) if markup.kind == "tag"}
        return sum(any(map(str.isalnum, word)) and word not in tags for word in self.segment.src_tokens)

    @property
    def risk(self) -> float:
        """What could not be scored needs a look."""
        return 1.0 if self.prediction.risk is None else self.prediction.risk


@dataclass(frozen=True)
class ScoredJob:
    splits: Sequence[Split]
    rows: list[Scored]
    left_alone: Counter[str]


class Entry(NamedTuple):
    split: Split
    segment: Segment
    row: dict[str, Any]


@dataclass(frozen=True)
class Reading:
    """The segments to score and, by reason, those left alone."""

    splits: Sequence[Split]
    entries: list[Entry]
    left_alone: Counter[str]


def read_job(splits: Sequence[Split], labels: Collection[str] = ()) -> Reading:
    """Of the label fields, only `labels` are read."""
    entries, left_alone = [], Counter[str]()
    for split in splits:
        for segment, row in split.rows(without=set(LABEL_FIELDS) - set(labels)):
            if segment.src.strip() or segment.mt.strip():
                entries.append(Entry(split, segment, row or {"src": segment.src, "mt": segment.mt}))
            else:
                left_alone[NO_TEXT] += 1
        left_alone += split.table.left_alone if split.table else Counter()
    if not entries:
        raise InputError(f"{splits[0].location}: has nothing to score ({reasons(left_alone)})")
    return Reading(splits, entries, left_alone)


def read_post_edited(splits: Sequence[Split]) -> Reading:
    """The segments whose HTER is given, or follows from a post-edit."""
    reading = read_job(splits, ("pe", HTER.name))
    for split, segment, _ in reading.entries:
        if HTER.name not in segment.labels and segment.post_edit is not None:
            for words in (segment.mt_tokens, segment.post_edit):
                check_ter_length(words, split.where(segment.line))
            segment.labels[HTER.name] = label(segment.mt_tokens, segment.post_edit).hter
    if not (known := [entry for entry in reading.entries if HTER.name in entry.segment.labels]):
        cure = "add a post_edit or hter column, or name the edited version with --post-edited"
        raise InputError(f"{splits[0].location}: has no post-edits; {cure}")
    return replace(reading, entries=known)


def reasons(left_alone: Counter[str]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in left_alone.most_common())


def score_job(
    ensemble: Scorer,
    reading: Reading,
    asked: PredictOptions,
    skip_invalid: bool,
    reached: Callable[[int, int], None],
) -> ScoredJob:
    splits, found = reading.splits, reading.entries
    if not risk_tasks(ensemble.manifest.weights):
        raise InputError(f"{ensemble.folder}: predicts neither HTER, word tags nor critical errors, so it has no risk")
    limits = ensemble.limits(next((split.where(s.line) for split, s, _ in found if not s.pseudo_pes), None))
    for split, segment, _ in found:
        ensemble.mark(limits, segment, split.where_too_long(segment), skip_invalid, asked)
    # A job repeats itself, and the same text must get the same score.
    keys = [repr((s.pair, s.src, s.mt, s.pseudo_pes)) for _, s, _ in found]
    distinct = {key: segment for key, (_, segment, _) in zip(keys, found, strict=True)}
    predictions, drift = list[Prediction](), Drift()
    for chunk in chunks(distinct.values(), _CHUNK_ROWS):
        own, own_drift = ensemble.predict(chunk, asked)
        predictions += own
        drift.add(own_drift)
        reached(len(predictions), len(distinct))
    drift.warn(ensemble.manifest, splits[0].location.name)
    by_key, rows = dict(zip(distinct, predictions, strict=True)), []
    for key, (split, segment, row) in zip(keys, found, strict=True):
        own_id = next((str(value) for name, value in row.items() if name.strip().lower() == "id" and value), None)
        part = row.get("file") if split.table and split.table.annotated else row.get("sheet")
        file = split.location.name if part in (None, split.location.name) else f"{split.location.name}: {part}"
        name = own_id or split.where(segment.line).rpartition(", ")[2]
        rows.append(Scored(file=file, name=name, row=row, segment=segment, prediction=by_key[key]))
    if errors := sum(bool(row.prediction.error) for row in rows):
        log.warning(f"{errors:,} segments got an error instead of scores, and count with a risk of 1")
    return ScoredJob(splits, rows, reading.left_alone)


def _mean(values: Iterable[tuple[float | None, int]]) -> float | None:
    known = [(value, max(1, words)) for value, words in values if value is not None]
    return sum(value * words for value, words in known) / sum(words for _, words in known) if known else None


def figures(rows: Sequence[Scored], cut: float | None) -> dict[str, Any]:
    words = [row.words for row in rows]
    return {
        "segments": len(rows),
        "words": sum(words),
        "flagged": sum(bool(row.prediction.flags) for row in rows),
        "skipped": sum(row.risk < (cut or 0) for row in rows),
        "hter": _mean(zip((row.prediction.hter for row in rows), words, strict=True)),
        "risk": _mean(zip((row.risk for row in rows), words, strict=True)),
    }


def summary(job: ScoredJob, cut: float | None) -> dict[str, Any]:
    """In total, `skipped` counts all that needs no review: what was left alone, and what lies below the cut."""

    def grouped(key: Callable[[Scored], str]) -> dict[str, Any]:
        groups: dict[str, list[Scored]] = {}
        for row in job.rows:
            groups.setdefault(key(row), []).append(row)
        return {name: figures(rows, cut) for name, rows in groups.items()}

    total = figures(job.rows, cut)
    return total | {
        "skipped": total["skipped"] + job.left_alone.total(),
        "below_cut": total["skipped"],
        "left_alone": dict(job.left_alone),
        "flags": dict(Counter(kind for row in job.rows for kind in {f.kind for f in row.prediction.flags or ()})),
        "by_pair": grouped(lambda row: str(row.segment.pair)),
        "by_file": grouped(lambda row: row.file),
    }
