"""The line-aligned files under a prefix."""

import logging
from collections.abc import Collection

from qe_ray.errors import InputError
from qe_ray.formats import columns
from qe_ray.formats.opening import SUFFIXES
from qe_ray.formats.reading import ReadOptions
from qe_ray.storage import GZIP, Location

# A field's file ends in its name, or else in one of these.
_ENDINGS = {"alignments": ("src-pe.alignments",), "tags": ("tags", "word_level.tags")}
log = logging.getLogger(__name__)


def aligned_files(prefix: Location, options: ReadOptions, needs: Collection[str]) -> dict[str, Location]:
    """The file of each field."""
    files: dict[str, Location] = {}
    stem = f"{prefix.name}."
    names = [name for name in prefix.parent.names() if name.startswith(stem)]
    # Of a file that is there both packed and unpacked, the unpacked one counts.
    endings = {name.removeprefix(stem).removesuffix(GZIP): name for name in reversed(names)}
    if prefix.is_file() and "src" not in endings and prefix.suffix not in (".src", ".mt"):
        raise InputError(
            f"{prefix}: {prefix.suffix or 'a file without an ending'} is an unknown format. "
            f"qe-ray reads {', '.join(SUFFIXES)}, and line-aligned files by their prefix "
            "(data/dev for data/dev.src and data/dev.mt); for other text, name its source with --source FILE"
        )
    if options.post_edited:
        raise InputError(f"--post-edited is for job files and tables; put the post-edits in {prefix}.pe")
    wanted = dict(_ENDINGS)
    if {"tags", "tok.src", "tok.mt"} <= set(endings):
        log.info(f"{prefix}: reading the text from .tok.src and .tok.mt, to which the tags refer")
        wanted |= {"src": ("tok.src",), "mt": ("tok.mt",)}
    for name in ["src", "mt", "lp", *columns.LABEL_FIELDS, *columns.pseudo_pe_fields(list(endings))]:
        if ending := next(filter(endings.__contains__, wanted.get(name, [name])), None):
            files[name] = prefix.parent / endings[ending]
    for name in options.evidence_columns:
        if name not in endings:
            raise InputError(f"{prefix}.{name}: no such file, but the model reads it (evidence.columns)")
        files[columns.evidence_field(name)] = prefix.parent / endings[name]
    if name := next((name for name in needs if name not in files), ""):
        raise InputError(
            f"{prefix}.{name}: no such file. A split is the prefix of line-aligned files "
            f"(data/dev for data/dev.src and data/dev.mt), or a table ({', '.join(SUFFIXES)})"
        )
    return files
