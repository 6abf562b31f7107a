"""One source sentence with its translation and whatever else is known about them."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from qe_ray.config.settings import TASKS
from qe_ray.data.columns import pseudo_pe_fields
from qe_ray.data.text import tokenise
from qe_ray.errors import InputError

MAX_CHARACTERS = 10_000
TAG_NAMES = ("OK", "BAD")
_NUMBER = re.compile(r"[-+]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
_SURROGATE = re.compile("[\ud800-\udfff]")


class CellError(InputError):
    """Carries the field, so that the reader can name the file or column."""

    def __init__(self, name: str, problem: str = "") -> None:
        super().__init__(problem)
        self.name = name


@dataclass(slots=True, kw_only=True)
class Segment:
    line: int
    src: str
    mt: str
    src_tokens: list[str]
    mt_tokens: list[str]
    post_edit: list[str] | None = None
    pseudo_pes: list[list[str]] = field(default_factory=list)
    # By task: tags (True is BAD) or HTER.
    labels: dict[str, Any] = field(default_factory=dict)
    links: list[tuple[int, int]] | None = None
    # Why this segment cannot be scored.
    error: str | None = None


def gold_labels(segments: Sequence[Segment], tasks: Sequence[str] = TASKS) -> dict[str, list[Any]]:
    return {task: [segment.labels[task] for segment in segments] for task in tasks if task in segments[0].labels}


def parse_tags(name: str, value: Any, expected: int | None = None, why: str = "") -> list[bool]:
    tags = value if isinstance(value, list) else str("" if value is None else value).split()
    for tag in tags:
        if str(tag).upper() not in TAG_NAMES:
            raise CellError(name, f"unknown tag {tag!r}; tags are OK or BAD")
    if expected is not None and len(tags) != expected:
        raise CellError(name, f"{len(tags)} tags, but {why} {expected}")
    return [tag.upper() == "BAD" for tag in tags]


def tag_names(tags: Sequence[bool]) -> list[str]:
    return [TAG_NAMES[bool(bad)] for bad in tags]


def interleaved(words: Sequence[Any], gaps: Sequence[Any]) -> list[Any]:
    """gap word gap ... word gap"""
    return [tag for pair in zip(gaps, words, strict=False) for tag in pair] + [gaps[-1]]


def parse_number(name: str, value: Any) -> float:
    text = str("" if value is None else value).strip()
    if not _NUMBER.fullmatch(text) or not math.isfinite(number := float(text.replace(",", "."))):
        raise CellError(name, f"HTER {text!r} is not a number")
    return number


def _hter(value: Any) -> float:
    hter = parse_number("hter", value)
    if not 0 <= hter <= 1:
        raise CellError("hter", f"HTER {value} is outside 0 to 1; give it as a fraction, capped at 1")
    return hter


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


def parse_segment(cells: Mapping[str, Any], line: int, pair: str | None, raw: bool) -> Segment:
    """`cells` is keyed by field. Raw text needs `pair`; so does tokenising a pseudo-PE like the MT."""
    source_language, _, target_language = (pair or "").partition("-")
    texts = {name: _text(cells, name) for name in ("src", "mt", "pe")}
    segment = Segment(line=line, src=texts["src"], mt=texts["mt"], src_tokens=[], mt_tokens=[])
    for name, text in texts.items():
        if len(text) > MAX_CHARACTERS:
            segment.error = f"{name} has {len(text):,} characters, past the limit of {MAX_CHARACTERS:,}"
            return segment

    def words(name: str, language: str) -> list[str]:
        return tokenise(texts[name], language) if raw else texts[name].split()

    segment.src_tokens, segment.mt_tokens = words("src", source_language), words("mt", target_language)
    if "pe" in cells:
        segment.post_edit = words("pe", target_language)
    for name in pseudo_pe_fields(list(cells)):
        # What lies past the character limit is far beyond the point where a runaway pseudo-PE is cut and counted.
        text = _text(cells, name)[:MAX_CHARACTERS]
        segment.pseudo_pes.append(tokenise(text, target_language, segment.mt_tokens) if pair else text.split())
    if "tags" in cells:
        n = len(segment.mt_tokens)
        tags = parse_tags("tags", cells["tags"], 2 * n + 1, f"the MT's {n} words and {n + 1} gaps need")
        segment.labels |= {"words": tags[1::2], "gaps": tags[::2]}
    if "source_tags" in cells:
        n = len(segment.src_tokens)
        segment.labels["source"] = parse_tags("source_tags", cells["source_tags"], n, "the source's words need")
    if "hter" in cells:
        segment.labels["hter"] = _hter(cells["hter"])
    if "alignments" in cells and segment.post_edit is not None:
        segment.links = parse_links(cells["alignments"], len(segment.src_tokens), len(segment.post_edit))
    return segment
