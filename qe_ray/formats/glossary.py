"""Glossaries: a table with a column for each language, or TBX 2 or 3."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from qe_ray.errors import InputError
from qe_ray.formats import tables
from qe_ray.formats.cells import is_blank
from qe_ray.formats.lines import DEFAULT_ENCODING
from qe_ray.storage import Location
from qe_ray.text.glossary import ANY_SOURCE, ANY_TARGET, Concept, Glossary, Wording
from qe_ray.text.languages import column_tag, parse_tag

SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".jsonl", ".parquet", ".tbx", ".xml")
_FORBIDDEN = r"forbidden|deprecated|superseded|obsolete|not ?recommended|rejected|banned|avoid|do not use"
_KEEP = r"dnt|keep|do not translate|(?:non|un) ?translatable"
_YES = frozenset(["yes", "y", "true", "1", "x"])
_NO = frozenset(["no", "n", "false", "0", "-"])
_ANY = {
    **dict.fromkeys(["source", "src", "term", "source term"], ANY_SOURCE),
    **dict.fromkeys(["target", "tgt", "translation", "target term"], ANY_TARGET),
}
_TBX_STATUSES = ("administrativeStatus", "normativeAuthorization", "usageStatus")
_NO_LANGUAGES = "a glossary needs a column for each language, such as en and de-CH, or the columns source and target"


class _Column(NamedTuple):
    # terms, forbidden, status or keep.
    role: str
    tag: str = ""


def _words(text: str) -> str:
    return " ".join(text.lower().replace("_", " ").replace("-", " ").split())


def _column(name: str) -> _Column | None:
    if re.fullmatch(_KEEP, _words(name)):
        return _Column("keep")
    role = re.search(rf"({_FORBIDDEN})(?:[ _]terms?)?|status", name, re.IGNORECASE)
    rest = name.replace(role[0], "").strip(" _-:()") if role else name
    tag = _ANY.get(_words(rest)) or column_tag(rest)
    if not role:
        return _Column("terms", tag) if tag else None
    return _Column("forbidden" if role[1] else "status", tag or "") if tag or not rest else None


def _known(names: Sequence[str]) -> int:
    return sum(_column(name) is not None for name in names)


def _alternatives(cell: str) -> list[str]:
    return [text for part in re.split(r"[|;\n]", cell) if (text := " ".join(part.split()))]


def _concept(cells: Mapping[_Column, str], targets: Sequence[str], where: str) -> Concept:
    """A column that names no language speaks of the targets: every language but the first."""
    keep, wordings = False, []
    banned: set[str] = set()
    for (role, tag), cell in cells.items():
        about, plain = [tag] if tag else targets, cell.lower()
        if role == "keep" and plain not in _YES | _NO:
            raise InputError(f"{where}: whether to keep a term must be yes or no, not {cell!r:.40}")
        if role == "keep" or (role == "status" and re.fullmatch(_KEEP, _words(cell))):
            keep |= plain not in _NO
        elif (role == "status" and re.match(_FORBIDDEN, _words(cell))) or (role == "forbidden" and plain in _YES):
            banned.update(about)
        elif role == "forbidden" and plain not in _NO:
            wordings += [Wording(own, text, True) for own in about for text in _alternatives(cell)]
    for (role, tag), cell in cells.items():
        if role == "terms":
            wordings += [Wording(tag, text, tag in banned) for text in _alternatives(cell)]
    return Concept(tuple(wordings), keep)


def _table(file: Location, encoding: str, tsv_quotes: str) -> tables.Table:
    from qe_ray.formats.workbooks import open_workbook

    try:
        if file.suffix == ".xlsx":
            return open_workbook(file, _known)
        return tables.open_table(file, encoding, tsv_quotes, _known)
    except tables.HeaderError as error:
        raise InputError(f"{file}, line 1: {_NO_LANGUAGES}") from error


def _table_concepts(file: Location, encoding: str, tsv_quotes: str) -> Iterator[Concept]:
    table = _table(file, encoding, tsv_quotes)
    columns = {name: column for name in table.header if (column := _column(name))}
    tags = list(dict.fromkeys(column.tag for column in columns.values() if column.role == "terms"))
    if not tags or (len(tags) == 1 and len(columns) == 1):
        raise InputError(f"{file}: {_NO_LANGUAGES}")
    for number, row in table.rows():
        cells: dict[_Column, str] = {}
        for name, column in columns.items():
            if not is_blank(value := row.get(name)):
                text = "|".join(map(str, value)) if isinstance(value, list) else str(value).strip()
                cells[column] = f"{cells[column]}|{text}" if column in cells else text
        targets = [ANY_TARGET] if ANY_TARGET in tags else tags[1:] or tags
        yield _concept(cells, targets, f"{file}, {table.place} {number}")


def _is_forbidden(section: Any) -> bool:
    from qe_ray.formats.jobs.xml import name_of

    # TBX 3 may name the element after the data category, in place of a termNote of that type.
    notes = (note for note in section.iter("{*}*") if (note.get("type") or name_of(note)) in _TBX_STATUSES)
    return any(re.match(_FORBIDDEN, _words(note.text or "")) for note in notes)


def _tbx_concepts(file: Location) -> Iterator[Concept]:
    from qe_ray.formats.jobs.xml import LANG, Document

    try:
        root = Document(file, "martif").root
    except InputError:
        root = Document(file, "tbx").root
    for entry in root.iter("{*}termEntry", "{*}conceptEntry"):
        wordings = []
        for language in entry.iter("{*}langSet", "{*}langSec"):
            written = language.get(LANG) or language.get("lang") or ""
            if not (tag := parse_tag(written)):
                raise InputError(f"{file}, line {language.sourceline}: xml:lang {written!r:.40} is not a language code")
            for term in language.iter("{*}term"):
                if text := " ".join("".join(term.itertext()).split()):
                    wordings.append(Wording(tag, text, _is_forbidden(term.getparent())))
        yield Concept(tuple(wordings))


def read_glossary(file: Location, encoding: str = DEFAULT_ENCODING, tsv_quotes: str = "auto") -> Glossary:
    if file.suffix not in SUFFIXES:
        raise InputError(f"{file}: a glossary must end in one of {', '.join(SUFFIXES)}")
    concepts = _tbx_concepts(file) if file.suffix in (".tbx", ".xml") else _table_concepts(file, encoding, tsv_quotes)
    glossary = Glossary(concepts)
    if not glossary.tags:
        raise InputError(f"{file}: holds no terms")
    return glossary
