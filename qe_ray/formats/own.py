"""Telling what qe-ray wrote from the user's files beside it. A file's name alone never says so."""

import codecs
import re
import zipfile
from collections.abc import Sequence
from contextlib import suppress

import pyarrow as pa

from qe_ray.errors import InputError
from qe_ray.formats import jobs
from qe_ray.formats.jobs.units import AUTHOR
from qe_ray.formats.tables import SUFFIXES as TABLES
from qe_ray.formats.tables import open_table
from qe_ray.storage import Location

COMPANIONS = (".meta.json", ".skipped.jsonl")
# What a batch job keeps in its folder of parts.
_PLAN = "_job.json"
_TOP_BYTES = 2**16


def _is_review_table(file: Location) -> bool:
    with file.open() as stream:
        header = stream.read(_TOP_BYTES).partition(b"\n")[0]
    ours = sum(f'"{name}"'.encode() in header for name in ("risk", "flags", "suspect"))
    return header.startswith(codecs.BOM_UTF8) and ours >= 2


def _is_review_sheet(file: Location) -> bool:
    try:
        with file.open() as stream, zipfile.ZipFile(stream).open("xl/workbook.xml") as book:
            return re.findall(rb'<sheet [^>]*?name="([^"]*)"', book.read(_TOP_BYTES)) == [b"Review", b"Summary"]
    except Exception:  # Its reader will say what is wrong with it.
        return False


def is_resaved_review(file: Location) -> bool:
    """A review sheet that a spreadsheet program has saved since we wrote it, and so may hold a reviewer's work."""
    if file.suffix == ".xlsx" and _is_review_sheet(file):
        with file.open() as stream, suppress(KeyError), zipfile.ZipFile(stream).open("docProps/core.xml") as about:
            # Ours was changed when it was made, and by nobody.
            text = about.read(_TOP_BYTES)
            times = re.findall(rb"<dcterms:(?:created|modified)[^>]*>([^<]*)", text)
            return len(times) != 2 or times[0] != times[1] or b"<cp:lastModifiedBy></cp:lastModifiedBy>" not in text
        return True
    if file.suffix != ".csv" or _is_review_table(file):
        return False
    with file.open() as stream:
        return {b"risk", b"flags", b"suspect"} <= set(re.findall(rb"\w+", stream.read(_TOP_BYTES).partition(b"\n")[0]))


def _is_predictions(file: Location) -> bool:
    import pyarrow.parquet as pq

    try:
        with file.open() as stream:
            return any(key.startswith(b"qe_ray") for key in pq.read_schema(stream).metadata or ())
    except (pa.ArrowException, OSError, UnicodeError):
        return False


def _is_faults(file: Location) -> bool:
    try:
        return {"critical", "kind", "line"} <= set(open_table(file, "utf-8", "auto", len).header)
    except InputError:
        return False


def _is_annotated(file: Location) -> bool:
    # Without the zero bytes, UTF-16 reads as ASCII.
    return re.search(f'{AUTHOR}[:"]'.encode(), file.read_bytes().replace(b"\0", b"")) is not None


def is_part(file: Location) -> bool:
    return file.name.startswith("part-") and (file.parent / _PLAN).is_file()


def own_files(files: Sequence[Location], beside: Sequence[Location], out: Location | None) -> set[Location]:
    """Those that are predictions, review sheets or parts. Made faults and annotated jobs count only as `out`."""
    present = set(beside)
    job_folders = {file.parent for file in beside if file.name == _PLAN}
    by_content = {".csv": _is_review_table, ".xlsx": _is_review_sheet, ".parquet": _is_predictions}

    def is_own(file: Location) -> bool:
        if file.name.endswith(COMPANIONS) or file + COMPANIONS[0] in present:
            return True
        if file.parent in job_folders and file.name.startswith("part-"):
            return True
        if file == out and file.suffix in TABLES and _is_faults(file):
            return True
        if file == out and file.suffix in jobs.FORMATS:
            return _is_annotated(file)
        # Looking into each of a bucket's thousands of files would take minutes.
        return file.suffix in by_content and (file == out or not file.scheme) and by_content[file.suffix](file)

    return set(filter(is_own, files))
