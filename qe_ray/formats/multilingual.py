"""Tables that hold several languages in a row, as a row for each translation."""

import itertools
import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

from qe_ray.errors import InputError
from qe_ray.formats import columns
from qe_ray.formats.cells import CONTEXT, PAIR_FIELDS, fuller_tag, is_blank, pair_of
from qe_ray.formats.jobs.units import NO_SOURCE, NO_TARGET
from qe_ray.formats.reading import ReadOptions
from qe_ray.formats.rows import KEY, Rows, Table
from qe_ray.storage import Location
from qe_ray.text import cldr
from qe_ray.text.languages import column_tag, language_of, parse_tag

# Hugging Face's column of {"en": ..., "de": ...}.
TRANSLATION = "translation"
_SAMPLE_ROWS, _LONGEST_HEADING = 200, 60
_ROLE = re.compile(r"(?<![a-z])(source|target|translation|text)(?![a-z])", re.IGNORECASE)
log = logging.getLogger(__name__)


class _Translation(NamedTuple):
    # Its column or key.
    name: str
    tags: tuple[str, str]
    src: Any
    mt: Any
    left_alone: str | None = None


def _unfolded(
    table: Table,
    others: Sequence[str],
    translations: Callable[[int, dict[str, Any]], Iterable[_Translation]],
    named: bool,
) -> Table:
    """`named` adds the column `language`, for translations that `lp` does not tell apart."""
    left_alone = Counter(table.left_alone)
    added = ["language"] if named and "language" not in others else []

    def rows() -> Rows:
        counts = Counter(table.left_alone)
        for line, row in table.rows():
            for one in translations(line, row):
                if reason := one.left_alone or (NO_TARGET if is_blank(one.mt) else None):
                    counts[reason] += 1
                    continue
                context = {"source_tag": one.tags[0], "target_tag": one.tags[1]}
                own = {"lp": pair_of(one.tags), "src": one.src, "mt": one.mt, CONTEXT: context, KEY: one.tags[1]}
                yield line, {name: row.get(name) for name in others} | dict.fromkeys(added, one.name) | own
        # Counted on the way, since a corpus is too large to be read once more for this.
        left_alone.clear()
        left_alone.update(counts)

    header = [*others, *added, "lp", "src", "mt"]
    return Table(header, rows, raw=True, place=table.place, left_alone=left_alone, resolved=True)


def _others(table: Table, texts: Iterable[str]) -> list[str]:
    fields = columns.candidates(table.header, {})
    replaced = {*texts, *(column for name in ("src", "mt", *PAIR_FIELDS) for column in fields.get(name, ()))}
    return [column for column in table.header if column not in replaced]


@cache
def _longer_names() -> dict[str, str]:
    """Such as Brazilian Portuguese and Filipino. Other rare languages' names, such as Male, could head any column."""
    names = cldr.english("languages").items()
    return {name.lower(): code for code, name in names if "_" in code or re.search(r"(ian|ese|ino|ano)$", name)}


def heading_tag(heading: str) -> str | None:
    """As in de, Target (de), German text, Brazilian Portuguese or Portuguese - Brazil."""
    if (tag := column_tag(heading)) or len(heading) > _LONGEST_HEADING:
        return tag
    name = _ROLE.sub("", unicodedata.normalize("NFKC", heading)).strip(" _-:()[]")
    words = re.sub(r"[\s,_()-]+|(?<=[a-z])(?=[A-Z])", " ", name).lower()
    language, _, detail = words.partition(" ")
    # Unless it is a script or a region, what follows makes it another column, such as German comment.
    detailed = column_tag(f"{language} ({detail})") or ""
    return column_tag(name) or parse_tag(_longer_names().get(words, "")) or (detailed if "-" in detailed else None)


def _language_columns(table: Table) -> dict[str, str]:
    """Among languages, `no` is Norwegian and `mt` Maltese, and `id` Indonesian, if they hold words."""
    tags = {column: tag for column in table.header if (tag := heading_tag(column))}
    names = list(table.header)
    first = min(map(names.index, tags), default=len(names))
    doubtful = [column for column in names[first:] if column.strip().lower() in ("no", "mt", "id")]
    sample = [row for _, row in itertools.islice(table.rows(), _SAMPLE_ROWS)] if doubtful else []
    for column in doubtful:
        cells = [str(row[column]).strip() for row in sample if not is_blank(row.get(column))]
        # A key has no spaces, and a row's number no letters.
        if any(any(map(str.isalpha, cell)) and (" " in cell or column.strip().lower() != "id") for cell in cells):
            tags[column] = column.strip().lower()
    return {column: tags[column] for column in names if column in tags}


def _in_language(tags: Mapping[str, str], wanted: str) -> str | None:
    """The name whose tag is `wanted`, or else the first of its language."""
    fitting = [name for name, tag in tags.items() if language_of(tag) == language_of(wanted)]
    return min(fitting, key=lambda name: tags[name] != wanted, default=None)


def by_language_column(table: Table, file: Location, options: ReadOptions) -> Table | None:
    """The source is the `src` column, the one in the source's language, or the first."""
    tags, source = _language_columns(table), options.direction[0]
    named = columns.candidates(table.header, options.mapping).get("src")
    src = named[0] if named else _in_language(tags, source) if source else next(iter(tags), None)
    if src is None or not (targets := [column for column in tags if column != src]):
        return None
    if not (source := fuller_tag(tags.get(src, ""), source)):
        raise InputError(f"{file}: does not say which language its column {src!r} is in; pass it as --pair en")
    log.info(f"{file.name}: reading column {src!r} as the source, and {', '.join(targets)} as its translations")

    def translations(line: int, row: dict[str, Any]) -> Iterable[_Translation]:
        return (_Translation(column, (source, tags[column]), row.get(src), row.get(column)) for column in targets)

    share_a_language = len({language_of(tags[column]) for column in targets}) < len(targets)
    return _unfolded(table, _others(table, [src, *targets]), translations, share_a_language)


def _by_language(value: Any) -> dict[str, Any] | None:
    """Parquet gives a map as a list of pairs."""
    if isinstance(value, list) and value and all(isinstance(item, tuple) for item in value):
        return dict(value)
    return value if isinstance(value, dict) else None


def by_translation_column(table: Table, file: Location, options: ReadOptions) -> Table | None:
    """Its keys are in alphabetical order, which says nothing. So the source is English, unless the user names it."""
    if TRANSLATION not in table.header or options.mapping.keys() & {"src", "mt"}:
        return None
    first = next((row[TRANSLATION] for _, row in table.rows() if row.get(TRANSLATION) is not None), None)
    if not (languages := _by_language(first)):
        return None
    source, target = options.direction[0] or "en", language_of(options.direction[1]) if options.pair else ""
    if not _in_language({key: parse_tag(str(key)) or "" for key in languages}, source):
        raise InputError(
            f"{file}: its column {TRANSLATION!r} has {', '.join(map(str, languages))}, and not {source}; "
            "name the source's language in --pair"
        )
    log.info(f"{file.name}: reading {source} in column {TRANSLATION!r} as the source (--pair names another)")

    def translations(line: int, row: dict[str, Any]) -> Iterable[_Translation]:
        texts = {} if row.get(TRANSLATION) is None else _by_language(row[TRANSLATION])
        tags = {key: parse_tag(str(key)) or "" for key in texts or ()}
        if texts is None or not all(tags.values()):
            raise InputError(f"{file}, {table.place} {line}: {TRANSLATION} must map languages, such as en, to texts")
        key = _in_language(tags, source)
        src, source_tag = (None, source) if key is None else (texts[key], fuller_tag(tags[key], source))
        if not (targets := [other for other in tags if other != key]):
            yield _Translation("", (source_tag, ""), src, None)
        for other in targets:
            unwanted = f"not in {source}-{target}" if target not in ("", language_of(tags[other])) else None
            yield _Translation(
                other, (source_tag, tags[other]), src, texts[other], NO_SOURCE if src is None else unwanted
            )

    return _unfolded(table, _others(table, [TRANSLATION]), translations, named=False)
