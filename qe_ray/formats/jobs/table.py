"""A job file's units as the rows of a table."""

import logging
from collections.abc import Sequence
from functools import cache

from qe_ray.errors import InputError
from qe_ray.formats.cells import CONTEXT, fuller_tag, pair_of
from qe_ray.formats.jobs import open_job
from qe_ray.formats.jobs.units import Unit
from qe_ray.formats.reading import ReadOptions
from qe_ray.formats.rows import KEY, Rows, Table
from qe_ray.storage import Location
from qe_ray.text.languages import parse_tag

log = logging.getLogger(__name__)


def job_table(file: Location, options: ReadOptions, name: str) -> Table:
    job = open_job(file, options)

    @cache
    def tags_of(languages: tuple[str | None, str | None]) -> tuple[str, ...]:
        """What the file does not say, the options do. Tags go on in many ways, as in de-DE-u-co-phonebk."""
        found = []
        for side, written, given in zip(("source", "target"), languages, options.tags, strict=True):
            own = parse_tag(written or "") or parse_tag((written or "").replace("_", "-").partition("-")[0])
            if not (own or given):
                raise InputError(f"{file}: names no {side} language; pass --pair, such as --pair en-de")
            found.append(fuller_tag(own or "", given))
        return tuple(found)

    pairs = {pair_of(tags_of(unit.languages)) for unit in job.units}
    if options.pair and (others := sorted(pairs - {options.pair})):
        log.warning(f"{file}: is read as {', '.join(others)}, as it says itself, and not as {options.pair}")
    used = {column for unit in job.units for column, text in unit.columns.items() if text}
    before, after = ([column for column in own if column in used] for own in (["document"], ["ppe", "context", "note"]))
    header = ["id", "file", *before, "lp", "src", "mt", *after]

    def rows(units: Sequence[Unit]) -> Rows:
        for unit in units:
            tags = tags_of(unit.languages)
            cells = unit.columns | {"id": unit.id, "file": name, "lp": pair_of(tags), "src": unit.src, "mt": unit.mt}
            context = {"source_tag": tags[0], "target_tag": tags[1], "note": cells.get("note", "")} | unit.context
            yield unit.line, {column: cells.get(column, "") for column in header} | {CONTEXT: context, KEY: unit.key}

    return Table(
        header,
        lambda: rows(job.units),
        raw=True,
        resolved=True,
        left_alone=job.left_alone,
        annotated=job.annotated,
        locked_rows=lambda: rows(job.locked),
        source_file=job.source_file,
    )
