"""Which column of a table is what."""

import re
from collections.abc import Mapping, Sequence

from qe_ray.errors import InputError

LABEL_FIELDS = ("pe", "tags", "source_tags", "hter", "alignments")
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


def plain_name(name: str) -> str:
    return re.sub(r"[\s_-]+", "_", name.strip().lower())


def _is_field(name: str) -> bool:
    return name in ("src", "mt", *LABEL_FIELDS) or bool(PSEUDO_PE.fullmatch(name))


def pseudo_pe_fields(names: Sequence[str]) -> list[str]:
    return sorted(filter(PSEUDO_PE.fullmatch, names), key=lambda name: (len(name), name))


def parse_mapping(options: Sequence[str]) -> dict[str, str]:
    """`--columns src=English,mt=German` as {field: column}."""
    mapping = {}
    for option in options:
        for pair in re.split(r",(?=[^,=]*=)", option):
            name, found, column = pair.partition("=")
            name = _ALIASES.get(plain_name(name), plain_name(name))
            if not found or not _is_field(name):
                fields = ", ".join(("src", "mt", "ppe", *LABEL_FIELDS))
                raise InputError(f"--columns {pair}: expected FIELD=COLUMN, with FIELD one of {fields}")
            mapping[name] = column
    return mapping


def candidates(header: Sequence[str], mapping: Mapping[str, str]) -> dict[str, list[str]]:
    """For each field, the columns that could be it."""
    chosen = {plain_name(column): name for name, column in mapping.items()}
    found: dict[str, list[str]] = {}
    for column in header:
        plain = plain_name(column)
        name = _ALIASES.get(plain, plain)
        if plain in chosen:
            found.setdefault(chosen[plain], []).append(column)
        elif _is_field(name) and name not in mapping:
            found.setdefault(name, []).append(column)
    return found


def resolve(header: Sequence[str], mapping: Mapping[str, str], where: str) -> dict[str, str]:
    """The column for each field that the table has."""
    found = candidates(header, mapping)
    for name in mapping.keys() - found.keys():
        raise InputError(f"{where}: --columns names {mapping[name]!r}, but the columns are {list(header)}")
    for name, columns in found.items():
        if len(columns) > 1:
            raise InputError(
                f"{where}: columns {' and '.join(map(repr, columns))} are ambiguous, since each could be {name}; "
                f"choose with --columns, such as --columns {name}={columns[0]} (add pe=COLUMN for a post-edit)"
            )
    return {name: columns[0] for name, columns in found.items()}
