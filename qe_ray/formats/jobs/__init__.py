"""The files of the translation trade, read as units. XLIFF, TMX and PO can be written back with notes."""

from importlib import import_module

from qe_ray.formats.jobs.units import JobFile
from qe_ray.formats.reading import ReadOptions
from qe_ray.formats.siblings import RESOURCES
from qe_ray.storage import Location

# By ending, the module that reads it and writes it back.
FORMATS = dict.fromkeys([".xlf", ".xliff", ".sdlxliff", ".mqxliff", ".mxliff"], "xliff") | {".tmx": "tmx", ".po": "po"}
READERS = FORMATS | {RESOURCES: "resources"}


def open_job(file: Location, options: ReadOptions) -> JobFile:
    return import_module(f"{__name__}.{READERS[file.suffix]}").read(file, options)
