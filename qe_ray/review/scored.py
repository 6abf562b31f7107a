"""A job's segments with their predictions, and the figures that sum them up."""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from qe_ray.data.labelling import check_ter_length, split_like
from qe_ray.data.segment import Segment
from qe_ray.data.split import Split
from qe_ray.errors import InputError
from qe_ray.formats.columns import LABEL_FIELDS
from qe_ray.formats.jobs.units import NO_TEXT
from qe_ray.formats.results import Prediction
from qe_ray.metrics.labels import label
from qe_ray.scoring.risk import risk_tasks
from qe_ray.tasks import HTER
from qe_ray.text.markup import find_markup

if TYPE_CHECKING:
    from qe_ray.scoring.scorer import PredictOptions, Progress, Scorer

NO_POST_EDIT = "without a post-edit"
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
class JobInput:
    """The segments to score and, by reason, those left alone."""

    splits: Sequence[Split]
    entries: list[Entry]
    left_alone: Counter[str]


def read_job(splits: Sequence[Split], labels: Collection[str] = ()) -> JobInput:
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
    return JobInput(splits, entries, left_alone)


def read_post_edited(splits: Sequence[Split]) -> JobInput:
    """The segments whose HTER is given, or follows from a post-edit."""
    job = read_job(splits, ("pe", HTER.name))
    for split, segment, _ in job.entries:
        if HTER.name not in segment.labels and segment.post_edit is not None:
            for words in (segment.mt_tokens, segment.post_edit):
                check_ter_length(words, split.where(segment.line))
            segment.labels[HTER.name] = label(segment.mt_tokens, segment.post_edit).hter
    if not (known := [entry for entry in job.entries if HTER.name in entry.segment.labels]):
        cure = "add a post_edit or hter column, or name the edited version with --post-edited"
        raise InputError(f"{splits[0].location}: has no post-edits; {cure}")
    return JobInput(splits, known, job.left_alone + Counter({NO_POST_EDIT: len(job.entries) - len(known)}))


def reasons(left_alone: Counter[str]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in left_alone.most_common())


def _scored(entry: Entry, prediction: Prediction) -> Scored:
    split, segment, row = entry
    own_id = next((str(value) for name, value in row.items() if name.strip().lower() == "id" and value), None)
    name = own_id or split.where(segment.line).rpartition(", ")[2]
    return Scored(file=split.part_of(row), name=name, row=row, segment=segment, prediction=prediction)


def score_jobs(
    scorer: "Scorer", jobs: Sequence[JobInput], options: "PredictOptions", skip_invalid: bool, progress: "Progress"
) -> list[ScoredJob]:
    """Together, so that a translation which several engines share is scored once."""
    if not risk_tasks(scorer.manifest.weights):
        raise InputError(f"{scorer.folder}: predicts neither HTER, word tags nor critical errors, so it has no risk")
    entries = [entry for job in jobs for entry in job.entries]
    predictions = scorer.score(
        [entry.segment for entry in entries],
        options,
        name=", ".join(job.splits[0].name for job in jobs),
        where=lambda at: entries[at].split.where_too_long(entries[at].segment),
        skip_invalid=skip_invalid,
        progress=progress,
    )
    if errors := sum(bool(prediction.error) for prediction in predictions):
        log.warning(f"{errors:,} segments got an error instead of scores, and count with a risk of 1")
    rows = split_like(map(_scored, entries, predictions), [job.entries for job in jobs])
    return [ScoredJob(job.splits, own, job.left_alone) for job, own in zip(jobs, rows, strict=True)]


def _mean(values: Iterable[tuple[float | None, int]]) -> float | None:
    known = [(value, max(1, words)) for value, words in values if value is not None]
    return sum(value * words for value, words in known) / sum(words for _, words in known) if known else None


def figures(rows: Sequence[Scored], threshold: float | None) -> dict[str, Any]:
    words = [row.words for row in rows]
    return {
        "segments": len(rows),
        "words": sum(words),
        "flagged": sum(bool(row.prediction.flags) for row in rows),
        "skipped": sum(row.risk < (threshold or 0) for row in rows),
        "hter": _mean(zip((row.prediction.hter for row in rows), words, strict=True)),
        "risk": _mean(zip((row.risk for row in rows), words, strict=True)),
    }


def summary(job: ScoredJob, threshold: float | None) -> dict[str, Any]:
    """In total, `skipped` counts all that needs no review: what was left alone, and what lies below the threshold."""

    def grouped(key: Callable[[Scored], str]) -> dict[str, Any]:
        groups: dict[str, list[Scored]] = {}
        for row in job.rows:
            groups.setdefault(key(row), []).append(row)
        return {name: figures(rows, threshold) for name, rows in groups.items()}

    total = figures(job.rows, threshold)
    return total | {
        "skipped": total["skipped"] + job.left_alone.total(),
        "below_cut": total["skipped"],
        "left_alone": dict(job.left_alone),
        "flags": dict(Counter(kind for row in job.rows for kind in {f.kind for f in row.prediction.flags or ()})),
        "by_pair": grouped(lambda row: str(row.segment.pair)),
        "by_file": grouped(lambda row: row.file),
    }
