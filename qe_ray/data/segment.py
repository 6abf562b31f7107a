"""One source sentence with its translation and whatever else is known about them."""

import re
import zlib
from bisect import bisect_right
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from qe_ray.data.span_labels import span_labels
from qe_ray.errors import CellError
from qe_ray.formats.cells import is_blank, parse_label, parse_number, parse_numbers, parse_tags, row_context, row_pair
from qe_ray.formats.columns import EVIDENCE, pseudo_pe_fields
from qe_ray.formats.spans import ErrorSpan, parse_spans
from qe_ray.metrics.layouts import by_task
from qe_ray.tasks import EOS, EOS_TAGS, SENTENCE_TASKS
from qe_ray.text.context import RowContext
from qe_ray.text.languages import languages_of
from qe_ray.text.words import offsets, tokenise

MAX_CHARACTERS = 10_000
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(slots=True, kw_only=True)
class Segment:
    line: int
    src: str
    mt: str
    src_tokens: list[str]
    mt_tokens: list[str]
    pair: str | None = None
    post_edit: list[str] | None = None
    pseudo_pes: list[list[str]] = field(default_factory=list)
    # Those of the translators that were adapted to the training post-edits.
    adapted_pes: list[list[str]] = field(default_factory=list)
    # The labels that it has, by task: tags (True is BAD) or a number. WMT22's tags go under EOS_TAGS.
    labels: dict[str, Any] = field(default_factory=dict)
    # What its raters marked in the MT and, for omissions, in the source. None is no label.
    errors: list[ErrorSpan] | None = None
    source_errors: list[ErrorSpan] | None = None
    raters: int = 1
    # The user's own numeric columns: one number, or one for each of `mt_tokens`.
    evidence: dict[str, list[float]] = field(default_factory=dict)
    links: list[tuple[int, int]] | None = None
    # Why this segment cannot be scored.
    error: str | None = None
    # Whether we tokenised it, so that its markup is whole.
    raw: bool = False
    # Fields of `context`, in JSON's types, since run folders store segments as JSON.
    context_fields: dict[str, Any] = field(default_factory=dict)

    @property
    def context(self) -> RowContext:
        """What its file says about it."""
        given, (source, target) = self.context_fields, languages_of(self.pair)
        sets = {"formats": frozenset(given.get("formats", ())), "protected": tuple(given.get("protected", ()))}
        values: dict[str, Any] = {"source_tag": source, "target_tag": target} | given | sets
        return RowContext(**values)


def gold_labels(segments: Sequence[Segment], tasks: Collection[str] | None = None) -> dict[str, list[Any]]:
    found = by_task([segment.labels for segment in segments])
    wanted = found if tasks is None else {*tasks, *([EOS_TAGS] if "words" in tasks else [])}
    return {task: rows for task, rows in found.items() if task in wanted}


def fold_of(segment: Segment, folds: int) -> int:
    """By source, so that several translations of one sentence cannot give away each other's labels."""
    return zlib.crc32(" ".join(segment.src_tokens).lower().encode()) % folds


def pairs_of(segments: Sequence[Segment]) -> list[str | None]:
    return [segment.pair for segment in segments]


def parse_links(value: Any, source_words: int, post_edit_words: int) -> list[tuple[int, int]]:
    links = []
    for link in str(value or "").split():
        match = re.fullmatch(r"(\d+)-(\d+)", link)
        if not match or int(match[1]) >= source_words or int(match[2]) >= post_edit_words:
            sizes = f"{source_words} source and {post_edit_words} post-edit words, counted from 0"
            raise CellError("alignments", f"{link!r} is not a SOURCE-POSTEDIT link between {sizes}")
        links.append((int(match[1]), int(match[2])))
    return links


def _text(cells: Mapping[str, Any], name: str) -> str:
    value = cells.get(name, "")
    if value is None:
        raise CellError(name, f'{name} is missing or null; write an empty text as ""')
    if not isinstance(value, str) or _SURROGATE.search(value):
        raise CellError(name, f"{name} must be text, not {value!r:.40}")
    return value


def without_eos(text: str) -> str:
    """WMT22 ends each MT with a marker, to which the tag of its last gap refers."""
    return text.rstrip().removesuffix(EOS).rstrip() if text.rstrip().endswith(EOS) else text


def _word_labels(tags: list[bool], words: int, marked_end: bool) -> dict[str, list[bool]]:
    if len(tags) == words + 1 and (marked_end or words):
        return {EOS_TAGS: tags}
    if len(tags) == 2 * words + 1:
        return {"words": tags[1::2], "gaps": tags[::2]}
    if len(tags) == words and not marked_end:
        return {"words": tags}
    needs = f"and {EOS} need {words + 1}"
    if not marked_end:
        needs = f"need {2 * words + 1} with their gaps, {words} alone, or {words + 1} with WMT22's {EOS}"
    raise CellError("tags", f"{len(tags)} tags, but the MT's {words} words {needs}")


def _labels(cells: Mapping[str, Any], segment: Segment, marked_end: bool) -> dict[str, Any]:
    """A blank cell is no label, except where there is no word to label."""
    labels: dict[str, Any] = {}
    if tags := parse_tags("tags", cells.get("tags")):
        labels |= _word_labels(tags, len(segment.mt_tokens), marked_end)
    if "source_tags" in cells and not (is_blank(cells["source_tags"]) and segment.src_tokens):
        words = len(segment.src_tokens)
        labels["source"] = parse_tags("source_tags", cells["source_tags"], words, "the source's words need")
    for task in SENTENCE_TASKS.values():
        if not is_blank(cells.get(task.name)):
            labels[task.name] = parse_label(task, cells[task.name])
    return labels


def _add_spans(cells: Mapping[str, Any], segment: Segment) -> None:
    for name, text in (("errors", segment.mt), ("source_errors", segment.src)):
        if not is_blank(cells.get(name)):
            setattr(segment, name, parse_spans(name, cells[name], len(text)))
    named = max(1, len({span["rater"] for span in [*(segment.errors or ()), *(segment.source_errors or ())]}))
    raters = named if is_blank(cells.get("raters")) else parse_number("raters", cells["raters"], "raters")
    if raters % 1 or not named <= raters < 2**31:
        raise CellError("raters", f"raters is {raters:g}, but must be a whole number, and the spans name {named}")
    segment.raters = int(raters)
    if segment.errors is not None:
        sides = (segment.src, segment.src_tokens), (segment.mt, segment.mt_tokens)
        segment.labels |= span_labels(*sides, segment.errors, segment.source_errors or [], segment.raters)


def _evidence(cells: Mapping[str, Any], segment: Segment) -> dict[str, list[float]]:
    found, counts = {}, (1, len(segment.mt_tokens), len(segment.mt.split()))
    for field_name in (name for name in cells if name.startswith(EVIDENCE)):
        name = field_name.removeprefix(EVIDENCE)
        numbers = parse_numbers(field_name, cells[field_name], name)
        if len(numbers) not in counts:
            raise CellError(
                field_name,
                f"{name} has {len(numbers)} numbers; give one, or one for each of the MT's {counts[2]} words",
            )
        if len(numbers) not in counts[:2]:
            # The tokeniser has split some of the words between spaces.
            starts = [word.start() for word in re.finditer(r"\S+", segment.mt)]
            numbers = [numbers[bisect_right(starts, start) - 1] for start, _ in offsets(segment.mt, segment.mt_tokens)]
        found[name] = numbers
    return found


def parse_segment(cells: Mapping[str, Any], line: int, pair: str | None, raw: bool) -> Segment:
    """`cells` is keyed by field, and `pair` serves unless they name one.

    Raw text needs a pair; so does tokenising a pseudo-PE like the MT.
    """
    pair = row_pair(cells, pair)
    if raw and not pair:
        raise CellError("src", "raw text needs its languages: add --pair, such as --pair en-de, or an lp column")
    source_language, target_language = languages_of(pair)
    texts = {name: _text(cells, name) for name in ("src", "mt", "pe")}
    segment = Segment(line=line, src=texts["src"], mt=texts["mt"], src_tokens=[], mt_tokens=[], pair=pair)
    segment.context_fields = row_context(cells, pair)
    for name, text in texts.items():
        if len(text) > MAX_CHARACTERS:
            segment.error = f"{name} has {len(text):,} characters, past the limit of {MAX_CHARACTERS:,}"
            return segment
    texts = {name: without_eos(text) for name, text in texts.items()}

    marked_end = texts["mt"] != segment.mt
    segment.raw = raw and not marked_end

    def words(name: str, language: str) -> list[str]:
        # An MT that ends in the marker is tokenised already, even where its source is not.
        return tokenise(texts[name], language) if raw and not (name == "mt" and marked_end) else texts[name].split()

    segment.src_tokens, segment.mt_tokens = words("src", source_language), words("mt", target_language)
    if "pe" in cells:
        segment.post_edit = words("pe", target_language)
    for name in pseudo_pe_fields(list(cells)):
        # Null and NaN are none. An empty text is a system's translation all the same.
        if is_blank(cells[name]) and not isinstance(cells[name], str):
            continue
        # What lies past the character limit is far beyond the point where a runaway pseudo-PE is cut and counted.
        text = _text(cells, name)[:MAX_CHARACTERS]
        segment.pseudo_pes.append(tokenise(text, target_language, segment.mt_tokens) if pair else text.split())
    segment.labels = _labels(cells, segment, marked_end)
    segment.evidence = _evidence(cells, segment)
    _add_spans(cells, segment)
    if "alignments" in cells and segment.post_edit is not None:
        segment.links = parse_links(cells["alignments"], len(segment.src_tokens), len(segment.post_edit))
    return segment
