"""The files that a folder or a glob stands for."""

import fnmatch
import logging
import re
from collections.abc import Sequence
from dataclasses import replace

from qe_ray.data.folders import is_pattern, options_for, top_of
from qe_ray.data.split import is_table
from qe_ray.errors import InputError
from qe_ray.formats import jobs
from qe_ray.formats.own import COMPANIONS, own_files
from qe_ray.formats.reading import ReadOptions
from qe_ray.formats.siblings import RESOURCES, family_of, naming, source_among
from qe_ray.storage import GZIP, Location

# A data set's own bookkeeping, and the lock on an open workbook. A browser extension keeps its texts in _locales.
_HIDDEN = re.compile(r"(^|/)(\.|~\$|_(?!locales/))")
log = logging.getLogger(__name__)


def name_below(top: Location, file: Location) -> str:
    return file.path[len(top.path) :].lstrip("/")


def _stem(file: Location) -> Location:
    return replace(file, path=file.path.removesuffix(GZIP)[: -len(file.format) or None])


def _users_files(where: Location, out: Location | None) -> list[Location]:
    top = top_of(where)
    pattern = name_below(top, where).replace("**/", "*") or "*"
    # What marks a file as ours may lie beside it, outside the pattern.
    below = top.files_below()
    names = {file: name_below(top, file) for file in below}
    files = [file for file in below if fnmatch.fnmatchcase(names[file], pattern) and not _HIDDEN.search(names[file])]
    ours = own_files(files, below, out)
    theirs = [file for file in files if file not in ours]
    if not any(is_table(file) or file.format == ".src" or naming(file) for file in theirs):
        # Alone, they are what the user means: a corpus that was filtered, or a job that is scored in place.
        written_now = [file for file in ours if file.suffix not in jobs.FORMATS and f"{file}/".startswith(f"{out}/")]
        return [file for file in files if file not in written_now and not file.name.endswith(COMPANIONS)]
    if passed := [names[file] for file in files if file in ours and not file.name.endswith(COMPANIONS)]:
        log.info(f"{where}: passing over {len(passed):,} files that qe-ray wrote, such as {passed[0]}")
    return theirs


def _prefixes(files: Sequence[Location]) -> set[Location]:
    """A split with tags reads its tokenised twin, which is then no split of its own."""
    stems = {_stem(file) for file in files if file.format == ".src"}
    tagged = {_stem(file) for file in files if file.format == ".tags"}
    return stems - {stem + ".tok" for stem in stems & tagged}


def _translations(
    files: Sequence[Location], where: Location, options: ReadOptions
) -> tuple[list[Location], set[Location]]:
    """Of files that each hold one language: the translations, and all that are read as either side."""
    if options.source:
        found = [file for file in files if file.suffix == RESOURCES or naming(file)]
        return found, set(found)
    families: dict[tuple[str, str], dict[str, Location]] = {}
    for file in files:
        if named := naming(file):
            families.setdefault(named.family, {}).setdefault(named.tag, file)
    found, read = [], set()
    for key, listed in families.items():
        first = next(iter(listed.values()))
        wanted = options_for(first, options, None, where).direction[0]
        # The source may lie outside the folder or the glob.
        family = listed if len(listed) > 1 and source_among(listed, wanted) else family_of(first.scheme, *key)
        if len(family) > 1:
            source = source_among(family, wanted)
            # Where the direction is open, opening the first asks for it.
            found += [file for tag, file in listed.items() if source and tag != source] or [first]
            read |= set(listed.values())
    return found, read


def find_inputs(where: Location, without: Location | None, options: ReadOptions | None = None) -> list[Location]:
    """Tables, job files, translations beside their sources and the prefixes of line-aligned files, in order of name.

    `without` is the output. If it is one of the user's files it stays an input, so that writing over it is refused.
    """
    if not (where.is_dir() or is_pattern(where)) or (where + ".src").is_file():
        return [where]
    options = options or ReadOptions()
    files = [file for file in _users_files(where, without) if not options.source or file != Location.of(options.source)]
    stems = {_stem(file) for file in files if file.format == ".src"}
    tables = {file for file in files if is_table(file) and file.suffix != RESOURCES}
    rest = [file for file in files if file not in tables and _stem(file) not in stems]
    translations, read = _translations(rest, where, options)
    if others := [file.name for file in rest if file not in read and file != without]:
        log.warning(f"{where}: passing over {len(others):,} files of no known format, such as {others[0]}")
    if not (found := sorted([*tables, *_prefixes(files), *translations], key=str)):
        raise InputError(f"{where}: holds no table or job file, and no sources beside their translations")
    return found


def stamps(inputs: Sequence[Location], options: ReadOptions | None = None) -> dict[str, list[int]]:
    """The size and time of each file that they consist of, or may take their sources from."""
    wanted = set(inputs)
    if options and options.source:
        source = Location.of(options.source)
        wanted |= set(source.files_below() if source.is_dir() else [source])
    families = {(file.scheme, *named.family) for file in inputs if (named := naming(file))}

    def belongs(file: Location) -> bool:
        named = naming(file)
        return file in wanted or _stem(file) in wanted or bool(named and (file.scheme, *named.family) in families)

    # A family whose language is a folder's name has its other files in other folders.
    wanted |= {file for family in families if family[2].startswith("/") for file in family_of(*family).values()}
    folders = sorted({location.parent for location in wanted}, key=str)
    return {str(file): stamp for folder in folders for file, stamp in folder.stamps().items() if belongs(file)}
