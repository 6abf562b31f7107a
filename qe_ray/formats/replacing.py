"""Whether replacing a file would lose somebody's translations."""

from dataclasses import replace

from qe_ray.errors import InputError
from qe_ray.formats import columns, jobs
from qe_ray.formats.lines import encoding_of
from qe_ray.formats.opening import SUFFIXES, open_rows
from qe_ray.formats.own import own_files
from qe_ray.formats.reading import ReadOptions
from qe_ray.storage import Location

# Columns that together mark predictions, and what `pick` chose.
_OWN_COLUMNS = ({"id", "error", "hter_std"}, {"risk", "src", "mt"})


def _translations(file: Location, options: ReadOptions) -> set[tuple[str, str]]:
    job = jobs.open_job(file, options)
    return {(unit.src, unit.mt) for unit in [*job.units, *job.locked] if unit.mt.strip()}


def has_other_translations(file: Location, job: Location, options: ReadOptions) -> bool:
    """Whether a job file has any that `job` lacks. One with our notes may since have been post-edited."""
    if file.suffix == ".tmx":
        # A pair would hide the memory's other languages.
        options = replace(options, pair=None, target_tag=None, source_language=options.tags[0])
    try:
        return not _translations(file, options) <= _translations(job, options)
    except InputError:
        return True


def is_users_table(file: Location) -> bool:
    """Whether it has sources and translations, and qe-ray did not write it."""
    if file.format not in SUFFIXES or (file + ".meta.json").is_file() or own_files([file], [], file):
        return False
    # In Latin-1 any bytes are text, and the header is all that counts.
    encoding = "latin-1" if encoding_of(file, "utf-8") == "utf-8" else "utf-8"
    try:
        table = open_rows(file, ReadOptions(encoding=encoding), file.name)
    except InputError:
        return False
    if any(own <= set(table.header) for own in _OWN_COLUMNS):
        return False
    return table.resolved or {"src", "mt"} <= columns.candidates(table.header, {}).keys()
