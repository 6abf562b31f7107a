"""Which column of a table is what."""

import logging
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from qe_ray.errors import InputError
from qe_ray.formats.cells import MAX_LENGTH, PAIR_FIELDS, is_blank, is_readable
from qe_ray.tasks import HTER, SENTENCE_TASKS

SPAN_FIELDS = ("errors", "source_errors", "raters")
LABEL_FIELDS = ("pe", "tags", "source_tags", *SENTENCE_TASKS, *SPAN_FIELDS, "alignments")
# These are read only by what has a use for them.
OPTIONAL_LABELS = tuple(name for name in SENTENCE_TASKS if name != HTER.name) + SPAN_FIELDS
# A table may use these names for something else: `da` for Danish, or `pair` for a running number.
_DOUBTFUL_FIELDS = (*OPTIONAL_LABELS, "lp", MAX_LENGTH)
# In a mapping of columns, the key of a whole header.
HEADER = "header"
EVIDENCE = "evidence "
PSEUDO_PE = re.compile(r"ppe([2-9]|[1-9]\d+)?")
_ALIASES = {
    "source": "src",
    "source_text": "src",
    "target": "mt",
    "target_text": "mt",
    "translation": "mt",
    "machine_translation": "mt",
    "post_edit": "pe",
    "postedit": "pe",
    "post_edited": "pe",
    "pseudo_pe": "ppe",
    "src_tags": "source_tags",
}
# These count only where no column has one of the names above.
_SECOND_CHOICES = {
    "original": "src",
    "pair": "lp",
    "language_pair": "lp",
    "source_language": "source_lang",
    "target_language": "target_lang",
    **dict.fromkeys(["maxlength", "max_len", "max_chars", "maxwidth", "character_limit", "char_limit"], MAX_LENGTH),
} | {column: task.name for task in SENTENCE_TASKS.values() for column in task.other_columns}
log = logging.getLogger(__name__)


def plain_name(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().lower())


def _is_field(name: str) -> bool:
    return name in ("src", "mt", *LABEL_FIELDS, *PAIR_FIELDS, MAX_LENGTH) or bool(PSEUDO_PE.fullmatch(name))


def pseudo_pe_fields(names: Sequence[str]) -> list[str]:
    return sorted(filter(PSEUDO_PE.fullmatch, names), key=lambda name: (len(name), name))


def evidence_field(name: str) -> str:
    """For a column of `evidence.columns`, whose name may be anything."""
    return EVIDENCE + name


def evidence_column(header: Sequence[str], name: str, where: object) -> str:
    fitting = [column for column in header if plain_name(column) == plain_name(name)]
    if name not in fitting and len(fitting) != 1:
        raise InputError(
            f"{where}: needs one column {name!r}, which the model reads (evidence.columns); it has {list(header)}"
        )
    return name if name in fitting else fitting[0]


def parse_mapping(options: Sequence[str]) -> dict[str, str]:
    """`--columns src=English,mt=German` as {field: column}. A plain list, `src,_,mt`, is a table's whole header."""
    if options and not any("=" in option for option in options):
        names = [name.strip() for option in options for name in option.split(",")]
        return {HEADER: ",".join(names)}
    mapping = {}
    for option in options:
        for pair in re.split(r",(?=[^,=]*=)", option):
            name, found, column = pair.partition("=")
            name = (_ALIASES | _SECOND_CHOICES).get(plain_name(name), plain_name(name))
            if not found or not _is_field(name):
                fields = ", ".join(("src", "mt", "ppe", *LABEL_FIELDS, *PAIR_FIELDS, MAX_LENGTH))
                raise InputError(f"--columns {pair}: expected FIELD=COLUMN, with FIELD one of {fields}")
            mapping[name] = column
    return mapping


def candidates(header: Sequence[str], mapping: Mapping[str, str]) -> dict[str, list[str]]:
    """For each field, the columns that could be it."""
    chosen = {plain_name(column): name for name, column in mapping.items()}
    found: dict[str, list[str]] = {}
    second: dict[str, list[str]] = {}
    for column in header:
        plain = plain_name(column)
        name = _ALIASES.get(plain, plain)
        if plain in chosen:
            found.setdefault(chosen[plain], []).append(column)
        elif _is_field(name) and name not in mapping:
            found.setdefault(name, []).append(column)
        elif plain in _SECOND_CHOICES:
            second.setdefault(_SECOND_CHOICES[plain], []).append(column)
    return found | {name: columns for name, columns in second.items() if name not in found and name not in mapping}


def misleading(
    header: Sequence[str],
    mapping: Mapping[str, str],
    top_rows: Callable[[], Sequence[Mapping[str, Any]]],
    where: object,
) -> list[str]:
    """The columns that have a field's name, but nothing near the top that the field could hold."""
    found, strangers = candidates(header, mapping), []
    doubtful = [name for name in _DOUBTFUL_FIELDS if name in found and name not in mapping]
    rows = top_rows() if doubtful else []
    for name, column in [(field, own) for field in doubtful for own in found[field]]:
        values = [row[column] for row in rows if not is_blank(row.get(column))]
        # An unreadable pair is an error, since the default in its place could be wrong. Only `pair` may number rows.
        if name == "lp" and not (plain_name(column) == "pair" and re.search(r"\d", "".join(map(str, values)))):
            continue
        if values and not any(is_readable(name, value) for value in values):
            log.warning(f"{where}: column {column!r} is not read as {name}, since it holds {values[0]!r:.40}")
            strangers.append(column)
    return strangers


def resolve(header: Sequence[str], mapping: Mapping[str, str], where: str) -> dict[str, str]:
    """The column for each field that the table has."""
    found = candidates(header, mapping)
    if absent := [column for name, column in mapping.items() if name not in found]:
        raise InputError(f"{where}: --columns names {absent[0]!r}, but the columns are {list(header)}")
    for name, columns in found.items():
        if len(columns) > 1:
            raise InputError(
                f"{where}: columns {' and '.join(map(repr, columns))} are ambiguous, since each could be {name}; "
                f"choose with --columns, such as --columns {name}={columns[0]} (add pe=COLUMN for a post-edit)"
            )
    return {name: columns[0] for name, columns in found.items()}
