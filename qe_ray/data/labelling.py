"""Labels for segments that have post-edits."""

import itertools
import logging
import multiprocessing
from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from typing import TypeVar

from qe_ray.cpus import local_cpus
from qe_ray.data.guard import Reads, write_files
from qe_ray.data.segment import Segment, parse_links
from qe_ray.data.split import Split
from qe_ray.data.written import Written
from qe_ray.errors import CellError, InputError
from qe_ray.formats.cells import PAIR_FIELDS, label_text, tag_names
from qe_ray.formats.lines import read_lines
from qe_ray.metrics.edits import MAX_TER_WORDS
from qe_ray.metrics.labels import label, source_tags, word_tags
from qe_ray.metrics.layouts import interleaved
from qe_ray.storage import Location
from qe_ray.tasks import EOS_TAGS, HTER, SENTENCE_TASKS
from qe_ray.text.words import on_one_line

Item = TypeVar("Item")
Words = Sequence[str]
Links = list[tuple[int, int]]
# From each source and its post-edit to the links between their words.
Aligner = Callable[[Sequence[tuple[Words, Words]]], list[Links]]
_DERIVED = ("tags", "source_tags", HTER.name)
_CHUNK = 2000
_WORTH_PROCESSES = 500
_MOST_PROCESSES = 8
log = logging.getLogger(__name__)


def chunks(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    stream = iter(items)
    while chunk := list(itertools.islice(stream, size)):
        yield chunk


def split_like(items: Iterable[Item], groups: Sequence[Sized]) -> list[list[Item]]:
    stream = iter(items)
    return [list(itertools.islice(stream, len(group))) for group in groups]


def check_ter_length(words: Words, where: str) -> None:
    if len(words) > MAX_TER_WORDS:
        raise InputError(f"{where}: {len(words)} words, past TER's limit of {MAX_TER_WORDS}; split it into sentences")


def _has_word_tags(segment: Segment) -> bool:
    return "words" in segment.labels or EOS_TAGS in segment.labels


def needs_links(segment: Segment) -> bool:
    return segment.post_edit is not None and "source" not in segment.labels and not segment.error


def add_source_tags(segment: Segment, links: Links) -> None:
    changed = word_tags(segment.mt_tokens, segment.post_edit or []).post_edit_words
    segment.labels["source"] = source_tags(len(segment.src_tokens), links, changed)


def labelled(split: Split, segments: Iterable[Segment]) -> Iterator[Segment]:
    """The split's segments, with the labels that each lacks derived from its post-edit, and from its links if any."""
    with ExitStack() as stack:
        pool = None
        for chunk in chunks(segments, _CHUNK):
            edited = [segment for segment in chunk if segment.post_edit is not None and not segment.error]
            lacking = [segment for segment in edited if HTER.name not in segment.labels or not _has_word_tags(segment)]
            for segment in lacking:
                check_ter_length(segment.mt_tokens, split.where(segment.line))
                check_ter_length(segment.post_edit or [], split.where(segment.line, "pe"))
            workers = min(_MOST_PROCESSES, local_cpus()) if len(lacking) >= _WORTH_PROCESSES else 1
            if pool is None and workers > 1:
                # Spawned, because a fork of a process that has run torch can hang.
                pool = stack.enter_context(ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")))
            texts = [segment.mt_tokens for segment in lacking], [segment.post_edit or [] for segment in lacking]
            derived = pool.map(label, *texts, chunksize=50) if pool else map(label, *texts)
            for segment, labels in zip(lacking, derived, strict=True):
                tags = {} if _has_word_tags(segment) else {"words": labels.words, "gaps": labels.gaps}
                segment.labels = tags | {HTER.name: labels.hter} | segment.labels
            for segment in filter(needs_links, edited):
                if segment.links is not None:
                    add_source_tags(segment, segment.links)
            yield from chunk


def _add_links(segments: Sequence[Segment], file: Location, encoding: str) -> None:
    lines = list(read_lines(file, encoding))
    if len(lines) < len(segments) or any(map(str.strip, lines[len(segments) :])):
        raise InputError(f"{file}: has {len(lines)} lines, but the split has {len(segments)} sentences")
    for number, (segment, line) in enumerate(zip(segments, lines, strict=False), 1):
        try:
            segment.links = parse_links(line, len(segment.src_tokens), len(segment.post_edit or []))
        except CellError as error:
            raise InputError(f"{file}, line {number}: {error}") from error


def _lines(split: Split, segment: Segment, with_text: bool) -> dict[str, Sequence[str]]:
    """By file ending, the words on this segment's line. A label that it lacks leaves a blank."""
    labels = segment.labels
    lines: dict[str, Sequence[str]] = {
        "tags": tag_names(interleaved(labels["words"], labels["gaps"])),
        "source_tags": tag_names(labels.get("source", [])),
    }
    for task in SENTENCE_TASKS.values():
        if task is HTER or (with_text and task.name in split.fields):
            lines[task.name] = [label_text(task, labels[task.name])] if task.name in labels else []
    if with_text:
        lines |= {"src": segment.src_tokens, "mt": segment.mt_tokens, "pe": segment.post_edit or []}
        lines |= dict(zip(split.pseudo_pe_fields, segment.pseudo_pes, strict=False))
        if set(PAIR_FIELDS) & set(split.fields):
            lines["lp"] = [segment.pair or ""]
    return lines


def _write_split(out: Location, contents: dict[Location, bytes], stale: Sequence[Location], reads: Reads) -> None:
    """A `stale` file would no longer fit. One that the user has added stays, as long as the others do not change."""
    written = Written(out)
    unchanged = all(file.is_file() and file.read_bytes() == content for file, content in contents.items())
    removed = [file for file in stale if file.is_file() and (written.has(file) or not unchanged)]
    members = [out.parent / name for name in out.parent.names() if name.startswith(f"{out.name}.")]
    note = written.updated(members, contents.values())
    write_files(out, {written.file: note, **dict.fromkeys(removed), **contents}, reads, written.has)
    for file in removed:
        log.warning(f"{file}: removed, since it was made for the files that are now replaced")


def write_labels(split: Split, out: Location, alignments: Location | None, aligner: Aligner | None) -> list[Location]:
    """Labels derived afresh. The words that they refer to go with them, so that `out` is a split itself."""
    ignored = [*_DERIVED, *(["alignments"] if alignments or aligner else [])]
    in_place = out == split.location
    if in_place and split.options.raw:
        raise InputError(f"--out {out}: the tokenised text would overwrite the raw text; choose another prefix")
    segments = list(split.segments(without=ignored))
    if alignments:
        _add_links(segments, alignments, split.options.encoding)
    # In line-aligned files, a row without a post-edit would look like one whose MT was deleted.
    if not (edited := [segment for segment in segments if segment.post_edit is not None]):
        raise InputError(f"{split.location}: no row has a post-edit")
    if len(edited) < len(segments):
        log.warning(f"{split.location}: leaving out the {len(segments) - len(edited)} rows that have no post-edit")
    for chunk in chunks(edited, _CHUNK) if aligner else ():
        assert aligner is not None
        for segment, links in zip(chunk, aligner([(s.src_tokens, s.post_edit or []) for s in chunk]), strict=True):
            segment.links = links
    files: dict[str, list[str]] = {}
    for segment in labelled(split, edited):
        for ending, line in _lines(split, segment, with_text=not in_place).items():
            files.setdefault(ending, []).append(on_one_line(line) + "\n")
    # A blank line would be an empty translation.
    left_out = [name for name in split.pseudo_pe_fields if not in_place and len(files.get(name, ())) < len(edited)]
    if left_out:
        log.warning(f"{split.location}: leaving out {', '.join(left_out)}, which some rows lack")
    stale = [*left_out, *(["source_tags"] if edited[0].links is None else [])]
    encoding = split.options.encoding if in_place else "utf-8"
    contents = {out + f".{name}": "".join(lines).encode(encoding) for name, lines in files.items() if name not in stale}
    # In place, the labels that it ignores are no input.
    reads = [file for file in split.all_files if not (in_place and file in map(split.files.get, _DERIVED))]
    _write_split(out, contents, [] if in_place else [out + f".{name}" for name in stale], [*reads, alignments])
    return list(contents)
