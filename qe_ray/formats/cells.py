"""Tags, scores and language pairs, as they stand in a cell or on a line."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from qe_ray.errors import CellError, InputError
from qe_ray.tasks import SENTENCE_TASKS, SentenceTask
from qe_ray.text.languages import language_of, languages_of, parse_language, parse_pair, parse_pair_tags, parse_tag

TAG_NAMES = ("OK", "BAD")
LANGUAGE_FIELDS = ("source_lang", "target_lang")
PAIR_FIELDS = ("lp", *LANGUAGE_FIELDS)
_TAG_FIELDS = ("source_tag", "target_tag")
MAX_LENGTH = "max_length"
# The cell in which a reader hands over fields of the RowContext. No column can have this name.
CONTEXT = "\0context"
NUMBER = re.compile(r"[-+]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")


def is_blank(value: Any) -> bool:
    """A data frame writes a missing number as NaN."""
    return value is None or (isinstance(value, str) and not value.strip()) or value != value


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


def parse_number(name: str, value: Any, title: str = "the score") -> float:
    text = str("" if value is None else value).strip().replace("−", "-")
    digits = text.removesuffix("%").rstrip()
    if not NUMBER.fullmatch(digits) or not math.isfinite(number := float(digits.replace(",", "."))):
        raise CellError(name, f"{title} {text!r:.40} is not a number")
    return number / 100 if text.endswith("%") else number


def parse_numbers(name: str, value: Any, title: str) -> list[float]:
    """One number, or several: as a list, as its JSON, or between spaces."""
    text = "" if is_blank(value) else str(value).strip()
    several = text[1:-1].replace(",", " ") if text.startswith("[") and text.endswith("]") else text
    return [parse_number(name, number, title) for number in (value if isinstance(value, list) else several.split())]


def parse_label(task: SentenceTask, value: Any) -> float:
    if task.kind == "class":
        text = str(value).strip().upper()
        for spellings in (task.classes, ("0", "1"), ("0.0", "1.0"), ("FALSE", "TRUE")):
            if text in spellings:
                return float(spellings.index(text))
        raise CellError(task.name, f"{task.title} {value!r:.40} is neither {' nor '.join(task.classes)}")
    number = parse_number(task.name, value, task.title)
    if task.kind == "rate" and not 0 <= number <= 1:
        raise CellError(task.name, f"{task.title} {value} is outside 0 to 1; give it as a fraction, capped at 1")
    return number


def label_text(task: SentenceTask, value: float) -> str:
    return task.classes[value > 0.5] if task.kind == "class" else f"{value:.6f}"


def _language_cell(name: str, value: Any) -> str:
    parse, example = (
        (parse_pair, "pair such as en-de") if name == "lp" else (parse_language, "code such as de or pt-BR")
    )
    if found := parse(str(value)):
        return found
    raise CellError(name, f"{name} {value!r:.40} is not a language {example}")


def checked_pair(text: str | None, option: str) -> str | None:
    if text and not parse_pair(text):
        raise InputError(f"{option} must be a language pair such as en-de, not {text!r}")
    return parse_pair(text) if text else None


def row_pair(cells: Mapping[str, Any], default: str | None) -> str | None:
    """From `lp`, or from `source_lang` and `target_lang`. What the row does not say, `default` does."""
    given = {name: _language_cell(name, cells[name]) for name in PAIR_FIELDS if not is_blank(cells.get(name))}
    if not given:
        return default
    fallback = languages_of(given.get("lp", default))
    languages = [given.get(name, other) for name, other in zip(LANGUAGE_FIELDS, fallback, strict=True)]
    if "lp" in given and "-".join(languages) != given["lp"]:
        raise CellError("lp", f"lp is {given['lp']}, but source_lang and target_lang make it {'-'.join(languages)}")
    return "-".join(languages) if all(languages) else None


def pair_of(tags: Sequence[str]) -> str:
    return "-".join(map(language_of, tags))


def fuller_tag(own: str, other: str) -> str:
    """`own`, unless it is empty or `other` adds a script or a region to it."""
    return other if own in ("", language_of(other)) else own


def _max_length(value: Any) -> int:
    limit = parse_number(MAX_LENGTH, value, MAX_LENGTH)
    if limit % 1:
        raise CellError(MAX_LENGTH, f"{MAX_LENGTH} {value!r:.40} is not a whole number of characters")
    return int(limit)


def row_context(cells: Mapping[str, Any], pair: str | None) -> dict[str, Any]:
    """The fields of its RowContext that say more than `pair` does. Its own columns come before its file's."""
    context = dict(cells.get(CONTEXT) or {})
    in_pair = parse_pair_tags(str(cells.get("lp") or "")) or ("", "")
    for name, column, in_lp, language in zip(_TAG_FIELDS, LANGUAGE_FIELDS, in_pair, languages_of(pair), strict=True):
        tags = (parse_tag(str(cells.get(column) or "")) or "", in_lp, context.get(name, ""))
        context[name] = next((tag for tag in tags if tag != language == language_of(tag)), "")
    # Tools write 0, -1 or n/a for no limit.
    if re.search(r"[1-9]", str(cells.get(MAX_LENGTH))) and (limit := _max_length(cells[MAX_LENGTH])) > 0:
        context[MAX_LENGTH] = limit
    return {name: value for name, value in context.items() if value or name == MAX_LENGTH}


def is_readable(name: str, value: Any) -> bool:
    """Whether an optional label or a pair's field could have this value."""
    try:
        if name in PAIR_FIELDS:
            _language_cell(name, value)
        elif name in SENTENCE_TASKS:
            parse_label(SENTENCE_TASKS[name], value)
        elif name in ("raters", MAX_LENGTH):
            parse_number(name, value)
        else:
            return isinstance(value, list) or str(value).lstrip().startswith("[")
    except CellError:
        return False
    return True
