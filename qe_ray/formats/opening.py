"""Any file of rows as one table, with a row for each translation."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from qe_ray.formats import columns, jobs, tables
from qe_ray.formats.cells import MAX_LENGTH
from qe_ray.formats.jobs.table import job_table
from qe_ray.formats.lines import DEFAULT_ENCODING, encoding_of
from qe_ray.formats.multilingual import by_language_column, by_translation_column, heading_tag
from qe_ray.formats.reading import ReadOptions
from qe_ray.formats.rows import HeaderError, Table
from qe_ray.formats.shared_tasks import open_shared_task
from qe_ray.storage import Location

UNICODE_TEXT = ".txt"
SUFFIXES = (*tables.SUFFIXES, ".xlsx", UNICODE_TEXT, *jobs.FORMATS)


def _plain(file: Location, options: ReadOptions, languages: bool) -> Table:
    def known(names: Sequence[str]) -> int:
        fields = columns.candidates(names, options.mapping).keys() - {MAX_LENGTH}
        return len(fields) + (sum(bool(heading_tag(name)) for name in names) if languages else 0)

    if file.suffix == ".xlsx":
        from qe_ray.formats.workbooks import open_workbook

        return open_workbook(file, known, options.header)
    encoding, quotes = options.encoding, options.tsv_quotes
    if file.suffix != UNICODE_TEXT:
        return tables.open_table(file, encoding, quotes, known, options.header)
    # Excel's Unicode text is UTF-16 by definition; its other text formats have the same ending.
    if quotes == "auto" and encoding == DEFAULT_ENCODING and encoding_of(file, encoding) == "utf-16":
        quotes = "spreadsheet"
    return replace(tables.open_table(file, encoding, quotes, known, options.header), raw=True)


def _with_source_language(table: Table, options: ReadOptions) -> Table:
    if table.resolved or columns.candidates(table.header, options.mapping).keys() & {"lp", "source_lang"}:
        return table
    added = {"source_lang": options.source_language}
    rows = table.rows
    return replace(
        table, header=[*table.header, *added], rows=lambda: ((line, row | added) for line, row in rows()), schema=None
    )


def _has_both_texts(table: Table, options: ReadOptions) -> bool:
    """Without a source column, `mt` among several languages is Maltese."""
    fields = columns.candidates(table.header, options.mapping)
    return "mt" in fields and ("src" in fields or sum(bool(heading_tag(name)) for name in table.header) < 2)


def open_rows(file: Location, options: ReadOptions, name: str) -> Table:
    """`name` is what a job file's rows call their file."""
    if file.suffix in jobs.READERS:
        return job_table(file, options, name)
    if not options.header and (shared_task := open_shared_task(file, options.encoding)):
        return shared_task
    table = None
    with suppress(HeaderError):
        table = _plain(file, options, languages=False)
    if table and (unfolded := by_translation_column(table, file, options)):
        return unfolded
    if table is None or not _has_both_texts(table, options):
        wide = _plain(file, options, languages=True)
        table = by_language_column(wide, file, options) or table or wide
    return _with_source_language(table, options) if options.source_language else table
