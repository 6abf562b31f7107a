"""A job's segments with their predictions, and the figures that sum them up."""

import logging
import os
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

from qe_ray.data.labelling import check_ter_length, split_like
from qe_ray.data.segment import Segment
from qe_ray.data.split import Split
from qe_ray.errors import InputError
from qe_ray.formats.columns import LABEL_FIELDS
from qe_ray.formats.jobs.units import NO_TEXT
from qe_ray.formats.results import Prediction
from qe_ray.metrics.labels import label
from qe_ray.scoring.flagging import warn_of_missing_terms, with_checks, with_inconsistencies
from qe_ray.scoring.risk import risk_tasks
from qe_ray.scoring.rows import notes_in, unscored
from qe_ray.storage import Location
from qe_ray.tasks import HTER
from qe_ray.text.markup import find_markup

if TYPE_CHECKING:
    from qe_ray.scoring.asking import Asking
    from qe_ray.scoring.scorer import PredictOptions, Progress, Scorer
    from qe_ray.text.glossary import Glossary

NO_POST_EDIT, TOO_LONG = "without a post-edit", "too long"
log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Scored:
    file: str
    # Its id or, lacking one, its place in the file.
    name: str
    # The file that holds its translation, as a terminal or an editor would open it from here.
    path: str
    # The user's own columns, with the source and the translation among them.
    row: dict[str, Any]
    segment: Segment
    prediction: Prediction

    @cached_property
    def words(self) -> int:
        """In the source, as translation is paid."""
        tags = {markup.text for markup in find_markup(self.segment.src) if markup.kind == "tag"}
        return sum(any(map(str.isalnum, word)) and word not in tags for word in self.segment.src_tokens)

    @property
    def risk(self) -> float:
        """What could not be scored needs a look."""
        return 1.0 if self.prediction.error else self.prediction.risk or 0.0

    @property
    def has_risk(self) -> bool:
        """Without a model, only a flagged segment has one."""
        return bool(self.prediction.error) or self.prediction.risk is not None

    @property
    def part(self) -> str:
        """What finds it where its line does not: a workbook has several sheets, and an XLIFF may be one long line."""
        own_id = _own_id(self.row)
        return ", ".join(filter(None, [str(self.row.get("sheet") or ""), own_id and f"id {own_id}"]))


@dataclass(frozen=True)
class ScoredJob:
    splits: Sequence[Split]
    rows: list[Scored]
    left_alone: Counter[str]


class Entry(NamedTuple):
    split: Split
    segment: Segment
    row: dict[str, Any]

    @property
    def pseudo_pes(self) -> list[str]:
        """As they are written in its table or job file."""
        cells = (self.row.get(self.split.columns.get(name, name)) for name in self.split.pseudo_pe_fields)
        return [cell for cell in cells if isinstance(cell, str)]


@dataclass(frozen=True)
class JobInput:
    """The segments to score and, by reason, those left alone."""

    splits: Sequence[Split]
    entries: list[Entry]
    left_alone: Counter[str]

    @property
    def segments(self) -> list[Segment]:
        return [entry.segment for entry in self.entries]


def _own_id(row: Mapping[str, Any]) -> str | None:
    return next((str(value) for name, value in row.items() if name.strip().lower() == "id" and value), None)


def _entry(split: Split, segment: Segment, row: dict[str, Any], among_others: bool) -> Entry:
    row = row or {"src": segment.src, "mt": segment.mt}
    # A job file names itself in each row, and has told the checks of its notes.
    if row.get("file") != split.name:
        if notes := notes_in(row):
            segment.context_fields.setdefault("note", "; ".join(notes))
        if among_others:
            row = {"input_file" if name == "file" else name: value for name, value in row.items()} | {
                "file": split.name
            }
    return Entry(split, segment, row)


def read_job(splits: Sequence[Split], labels: Collection[str] = ()) -> JobInput:
    """Of the label fields, only `labels` are read."""
    entries, left_alone = [], Counter[str]()
    for split in splits:
        for segment, row in split.rows(without=set(LABEL_FIELDS) - set(labels)):
            if segment.src.strip() or segment.mt.strip():
                entries.append(_entry(split, segment, row, len(splits) > 1))
            else:
                left_alone[NO_TEXT] += 1
        left_alone += split.table.left_alone if split.table else Counter()
    if not entries:
        raise InputError(f"{splits[0].location}: has nothing to score ({reasons(left_alone)})")
    return JobInput(splits, entries, left_alone)


def read_post_edited(splits: Sequence[Split]) -> JobInput:
    """The segments whose HTER is given, or follows from a post-edit."""
    job = read_job(splits, ("pe", HTER.name))
    for split, segment, row in job.entries:
        # In a review sheet that has come back with post-edits, that column is our own guess.
        if {"risk", "flags"} <= row.keys() and split.columns.get(HTER.name) == HTER.name:
            segment.labels.pop(HTER.name, None)
        if HTER.name not in segment.labels and segment.post_edit is not None:
            for words in (segment.mt_tokens, segment.post_edit):
                check_ter_length(words, split.where(segment.line))
            segment.labels[HTER.name] = label(segment.mt_tokens, segment.post_edit).hter
    if not (known := [entry for entry in job.entries if HTER.name in entry.segment.labels]):
        cure = "add a post_edit or hter column, or name the edited version with --post-edited"
        raise InputError(f"{splits[0].location}: has no post-edits; {cure}")
    others = Counter(TOO_LONG if own.error else NO_POST_EDIT for own in job.segments if HTER.name not in own.labels)
    return JobInput(splits, known, job.left_alone + others)


def reasons(left_alone: Counter[str]) -> str:
    return ", ".join(f"{count:,} {reason}" for reason, count in left_alone.most_common())


def _path(split: Split) -> str:
    return str(split.files.get("mt", split.location)).removeprefix(f"{Location.of(os.curdir)}/")


def _scored(job: JobInput, predictions: Sequence[Prediction]) -> ScoredJob:
    if errors := sum(bool(prediction.error) for prediction in predictions):
        log.warning(f"{errors:,} segments got an error instead of scores, and count with a risk of 1")
    paths, rows = {split: _path(split) for split in job.splits}, []
    for (split, segment, row), found in zip(job.entries, with_inconsistencies(job.segments, predictions), strict=True):
        name = _own_id(row) or split.where(segment.line).rpartition(", ")[2]
        if found.ppe:
            row = row | {split.columns.get("ppe", "ppe"): found.ppe}
        rows.append(
            Scored(file=split.part_of(row), name=name, path=paths[split], row=row, segment=segment, prediction=found)
        )
    return ScoredJob(job.splits, rows, job.left_alone)


def check_job(job: JobInput, glossary: "Glossary | None", skip_invalid: bool) -> ScoredJob:
    """With the exact checks alone."""
    warn_of_missing_terms(glossary, job.segments)
    predictions = []
    known: dict[Hashable, Prediction] = {}
    for split, segment, _ in job.entries:
        if segment.error and not skip_invalid:
            raise InputError(f"{split.where_too_long(segment)}: {segment.error}; split it, or pass --skip-invalid")
        context = segment.context
        if (key := (segment.src, segment.mt, segment.pair, segment.error, context)) not in known:
            bare = Prediction(**unscored(segment))
            known[key] = bare if segment.error else with_checks(bare, context, glossary)
        predictions.append(known[key])
    return _scored(job, predictions)


def score_jobs(
    scorer: "Scorer",
    jobs: Sequence[JobInput],
    options: "PredictOptions",
    skip_invalid: bool,
    progress: "Progress",
    asking: "Asking | None" = None,
    suggest: bool = False,
) -> list[ScoredJob]:
    """Together, so that a translation which several engines share is scored once."""
    if not risk_tasks(scorer.manifest.weights):
        raise InputError(f"{scorer.folder}: predicts neither HTER, word tags nor critical errors, so it has no risk")
    entries = [entry for job in jobs for entry in job.entries]
    segments = [entry.segment for entry in entries]
    warn_of_missing_terms(options.glossary, segments)
    score = partial(asking.score, scorer) if asking else scorer.score
    predictions = score(
        segments,
        options,
        name=", ".join(job.splits[0].name for job in jobs),
        where=lambda at: entries[at].split.where_too_long(entries[at].segment),
        skip_invalid=skip_invalid,
        progress=progress,
    )
    if suggest:
        from qe_ray.scoring.suggestions import with_suggestions

        texts = [[row.ppe] if row.ppe else entry.pseudo_pes for entry, row in zip(entries, predictions, strict=True)]
        predictions = with_suggestions(scorer, segments, predictions, texts, options, progress)
    return list(map(_scored, jobs, split_like(predictions, [job.entries for job in jobs])))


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
        "risk": _mean(zip((row.risk for row in rows), words, strict=True)) if all(r.has_risk for r in rows) else None,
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
        "suggestions": sum(bool(row.prediction.suggestion) for row in job.rows),
        "flags": dict(Counter(kind for row in job.rows for kind in {f.kind for f in row.prediction.flags or ()})),
        "by_pair": grouped(lambda row: str(row.segment.pair)),
        "by_file": grouped(lambda row: row.file),
    }
