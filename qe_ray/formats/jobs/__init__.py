"""The files of the translation trade: XLIFF, TMX and PO. Each is read as units, and can be written back with notes."""

from importlib import import_module

from qe_ray.formats.jobs.units import JobFile
from qe_ray.storage import Location

# By ending, the module that reads it.
FORMATS = dict.fromkeys([".xlf", ".xliff", ".sdlxliff", ".mqxliff", ".mxliff"], "xliff") | {".tmx": "tmx", ".po": "po"}


def open_job(file: Location, pair: str | None) -> JobFile:
    """`pair` serves where the file names no language, and picks among a translation memory's."""
    return import_module(f"{__name__}.{FORMATS[file.suffix]}").read(file, pair)
