"""Labels for segments that have post-edits."""

import itertools
import multiprocessing
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from typing import TypeVar

from qe_ray.data.lines import read_lines
from qe_ray.data.segment import CellError, Segment, interleaved, parse_links, tag_names
from qe_ray.data.split import Split
from qe_ray.errors import InputError
from qe_ray.metrics.edits import MAX_TER_WORDS
from qe_ray.metrics.labels import label, source_tags
from qe_ray.storage import Location

Item = TypeVar("Item")
Words = Sequence[str]
# Links between the words of each source and its post-edit.
Aligner = Callable[[Sequence[Segment]], list[list[tuple[int, int]]]]
_CHUNK = 2000
_WORTH_PROCESSES = 500
_MOST_PROCESSES = 8


def chunks(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    stream = iter(items)
    while chunk := list(itertools.islice(stream, size)):
        yield chunk


def check_ter_length(words: Words, where: str) -> None:
    if len(words) > MAX_TER_WORDS:
        raise InputError(f"{where}: {len(words)} words, past TER's limit of {MAX_TER_WORDS}; split it into sentences")


def _with_labels(segments: Iterable[Segment], aligner: Aligner | None) -> Iterator[Segment]:
    """Fills in the labels that each segment lacks. Source tags need the segment's own links or an aligner."""
    workers = min(_MOST_PROCESSES, os.cpu_count() or 1)
    with ExitStack() as stack:
        pool = None
        for chunk in chunks(segments, _CHUNK):
            if pool is None and workers > 1 and len(chunk) >= _WORTH_PROCESSES:
                # Spawned, because a fork of a process that has run torch can hang.
                pool = stack.enter_context(ProcessPoolExecutor(workers, multiprocessing.get_context("spawn")))
            pairs = [segment.mt_tokens for segment in chunk], [segment.post_edit or [] for segment in chunk]
            derived = pool.map(label, *pairs, chunksize=50) if pool else map(label, *pairs)
            links: Sequence[list[tuple[int, int]] | None] = [segment.links for segment in chunk]
            if aligner and chunk[0].links is None and "source" not in chunk[0].labels:
                links = aligner(chunk)
            for segment, labels, linked in zip(chunk, derived, links, strict=True):
                found = {"words": labels.words, "gaps": labels.gaps, "hter": labels.hter}
                if linked is not None:
                    found["source"] = source_tags(len(segment.src_tokens), linked, labels.post_edit_words)
                segment.labels = found | segment.labels
                yield segment


def _check_lengths(split: Split, segments: Sequence[Segment]) -> None:
    for segment in segments:
        check_ter_length(segment.mt_tokens, split.where(segment.line))
        check_ter_length(segment.post_edit or [], split.where(segment.line, "pe"))


def wants_aligner(split: Split) -> bool:
    return "pe" in split.fields and not {"source_tags", "alignments"} & set(split.fields)


def labelled(split: Split, segments: list[Segment], aligner: Aligner | None) -> list[Segment]:
    """The split's segments, with whatever labels it lacks derived from its post-edits."""
    derivable = {"tags", "hter", *(["source_tags"] if aligner or "alignments" in split.fields else [])}
    if "pe" not in split.fields or derivable <= set(split.fields):
        return segments
    _check_lengths(split, segments)
    return list(_with_labels(segments, aligner))


def _add_links(segments: Sequence[Segment], file: Location, encoding: str) -> None:
    lines = list(read_lines(file, encoding))
    if len(lines) < len(segments) or any(map(str.strip, lines[len(segments) :])):
        raise InputError(f"{file}: has {len(lines)} lines, but the split has {len(segments)} sentences")
    for number, (segment, line) in enumerate(zip(segments, lines, strict=False), 1):
        try:
            segment.links = parse_links(line, len(segment.src_tokens), len(segment.post_edit or []))
        except CellError as error:
            raise InputError(f"{file}, line {number}: {error}") from error


def write_labels(split: Split, out: Location, alignments: Location | None, aligner: Aligner | None) -> list[Location]:
    """Labels derived afresh. The words that they refer to go with them, so that `out` is a split itself."""
    ignored = ["tags", "source_tags", "hter", *(["alignments"] if alignments or aligner else [])]
    in_place = out == split.location
    if in_place and split.options.raw:
        raise InputError(f"--out {out}: the tokenised text would overwrite the raw text; choose another prefix")
    segments = list(split.segments(without=ignored))
    _check_lengths(split, segments)
    if alignments:
        _add_links(segments, alignments, split.options.encoding)
    files: dict[str, list[str]] = {}
    for segment in _with_labels(segments, aligner):
        labels = segment.labels
        words = {"tags": tag_names(interleaved(labels["words"], labels["gaps"])), "hter": [f"{labels['hter']:.6f}"]}
        if "source" in labels:
            words["source_tags"] = tag_names(labels["source"])
        if not in_place:
            words |= {"src": segment.src_tokens, "mt": segment.mt_tokens, "pe": segment.post_edit or []}
            words |= dict(zip(split.pseudo_pe_fields, segment.pseudo_pes, strict=True))
        for ending, line in words.items():
            files.setdefault(ending, []).append(" ".join(line) + "\n")
    for ending, lines in files.items():
        (out + f".{ending}").write_bytes("".join(lines).encode())
    return [out + f".{ending}" for ending in files]
