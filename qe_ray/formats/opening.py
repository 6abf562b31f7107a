"""Any file of rows as one table, with a row for each translation."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from qe_ray.errors import InputError
from qe_ray.formats import columns, jobs, tables
from qe_ray.formats.cells import PAIR_FIELDS, is_blank
from qe_ray.formats.jobs.units import NO_TARGET
from qe_ray.formats.lines import DEFAULT_ENCODING, encoding_of
from qe_ray.formats.shared_tasks import open_shared_task
from qe_ray.formats.tables import HeaderError, Rows, Table
from qe_ray.storage import Location
from qe_ray.text.languages import column_language, languages_of

UNICODE_TEXT = ".txt"
SUFFIXES = (*tables.SUFFIXES, ".xlsx", UNICODE_TEXT, *jobs.FORMATS)
log = logging.getLogger(__name__)


def _job_table(file: Location, pair: str | None) -> Table:
    job = jobs.open_job(file, pair)
    if pair and (others := sorted({unit.pair for unit in job.units} - {pair})):
        log.warning(f"{file}: is read as {', '.join(others)}, as it says itself, and not as {pair}")

    def rows() -> Rows:
        return ((u.line, {"id": u.id, "file": u.file, "lp": u.pair, "src": u.src, "mt": u.mt}) for u in job.units)

    return Table(["id", "file", "lp", "src", "mt"], rows, raw=True, left_alone=job.left_alone, annotated=job.annotated)


def _plain(file: Location, encoding: str, tsv_quotes: str, mapping: Mapping[str, str], languages: bool) -> Table:
    def known(names: Sequence[str]) -> int:
        return len(columns.candidates(names, mapping)) + languages * sum(bool(column_language(n)) for n in names)

    if file.suffix == ".xlsx":
        from qe_ray.formats.workbooks import open_workbook

        return open_workbook(file, known)
    if file.suffix != UNICODE_TEXT:
        return tables.open_table(file, encoding, tsv_quotes, known)
    # Excel's Unicode text is UTF-16 by definition; its other text formats have the same ending.
    unicode = encoding == DEFAULT_ENCODING and encoding_of(file, encoding) == "utf-16"
    quotes = "spreadsheet" if unicode and tsv_quotes == "auto" else tsv_quotes
    return replace(tables.open_table(file, encoding, quotes, known), raw=True)


def _by_language(table: Table, file: Location, mapping: Mapping[str, str], source: str) -> Table | None:
    """From a column for each language. The source is the `src` column, the one in `source`, or the first."""
    named = columns.candidates(table.header, mapping).get("src", [])
    languages = {column: language for column in table.header if (language := column_language(column))}
    src = next(iter(named or [column for column, language in languages.items() if source in ("", language)]), None)
    if src is None or not (targets := [column for column in languages if column != src]):
        return None
    if not (source := languages.get(src, source)):
        raise InputError(f"{file}: does not say which language its column {src!r} is in; pass it as --pair en")
    log.info(f"{file.name}: reading column {src!r} as the source, and {', '.join(targets)} as its translations")
    fields = [
        column for name, own in columns.candidates(table.header, {}).items() if name in PAIR_FIELDS for column in own
    ]
    others = [column for column in table.header if column not in (src, *targets, *fields)]
    blank = Counter(NO_TARGET for _, row in table.rows() for column in targets if is_blank(row.get(column)))

    def rows() -> Rows:
        for line, row in table.rows():
            for column in (column for column in targets if not is_blank(row.get(column))):
                texts = {"lp": f"{source}-{languages[column]}", "src": row.get(src), "mt": row[column]}
                yield line, {name: row.get(name) for name in others} | texts

    return Table([*others, "lp", "src", "mt"], rows, raw=True, place=table.place, left_alone=blank, resolved=True)


def _with_source_language(table: Table, language: str, mapping: Mapping[str, str]) -> Table:
    if columns.candidates(table.header, mapping).keys() & {"lp", "source_lang"}:
        return table
    added = {"source_lang": language}
    rows = table.rows
    return replace(
        table, header=[*table.header, *added], rows=lambda: ((line, row | added) for line, row in rows()), schema=None
    )


def open_rows(
    file: Location, pair: str | None, source_language: str, encoding: str, tsv_quotes: str, mapping: Mapping[str, str]
) -> Table:
    """`source_language` is for a file that gives only the target's."""
    if file.suffix in jobs.FORMATS:
        return _job_table(file, pair)
    if shared_task := open_shared_task(file, encoding):
        return shared_task
    table = None
    with suppress(HeaderError):
        table = _plain(file, encoding, tsv_quotes, mapping, languages=False)
    if table is None or "mt" not in columns.candidates(table.header, mapping):
        wide = _plain(file, encoding, tsv_quotes, mapping, languages=True)
        table = _by_language(wide, file, mapping, source_language or languages_of(pair)[0]) or table or wide
    return _with_source_language(table, source_language, mapping) if source_language else table
