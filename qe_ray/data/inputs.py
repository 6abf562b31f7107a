"""The files that a folder or a glob stands for."""

import fnmatch
import logging
import re
from collections.abc import Sequence
from dataclasses import replace

from qe_ray.data.split import ReadOptions, is_table
from qe_ray.errors import InputError
from qe_ray.storage import GZIP, Location
from qe_ray.text.languages import column_language, parse_pair

_WILDCARD = re.compile(r"[*?\[]")
log = logging.getLogger(__name__)


def is_pattern(where: Location) -> bool:
    return bool(_WILDCARD.search(where.path)) and not (where.is_file() or where.is_dir() or (where + ".src").is_file())


def _matching(where: Location) -> list[Location]:
    """Names that start with a dot or an underscore are a data set's own bookkeeping."""
    top, pattern = where, "*"
    if is_pattern(where):
        while _WILDCARD.search(top.path):
            top = top.parent
        pattern = where.path[len(top.path) :].lstrip("/").replace("**/", "*")
    files = ((file, file.path[len(top.path) :].lstrip("/")) for file in top.files_below())
    return [file for file, name in files if fnmatch.fnmatchcase(name, pattern) and not re.search(r"(^|/)[._]", name)]


def find_inputs(where: Location, without: Location | None) -> list[Location]:
    """Tables, and the prefixes of line-aligned files, in order of name. Nothing in `without` counts."""
    if not (where.is_dir() or is_pattern(where)) or (where + ".src").is_file():
        return [where]
    files = [file for file in _matching(where) if not f"{file}/".startswith((f"{without}/", f"{without}."))]
    stems = {file: replace(file, path=file.path.removesuffix(GZIP).rpartition(".")[0]) for file in files}
    prefixes = {stems[file] for file in files if file.format == ".src"}
    tables = [file for file in files if is_table(file) and stems[file] not in prefixes]
    if others := [file.name for file in files if not is_table(file) and stems[file] not in prefixes]:
        log.warning(f"{where}: passing over {len(others):,} files of no known format, such as {others[0]}")
    if not (found := sorted([*tables, *prefixes], key=str)):
        raise InputError(f"{where}: holds no table, and no .src file with its .mt")
    return found


def options_for(location: Location, options: ReadOptions, default_pair: str | None) -> ReadOptions:
    """A folder named after a pair says that of its files, unless --pair does."""
    named = parse_pair(location.parent.name)
    named = named if named and all(map(column_language, named.split("-"))) else None
    return replace(options, pair=options.pair or named or default_pair)


def stamps(inputs: Sequence[Location]) -> dict[str, list[int]]:
    """The size and time of each file that they consist of."""
    wanted = {location.path for location in inputs}

    def belongs(file: Location) -> bool:
        return file.path in wanted or file.path.removesuffix(GZIP).rpartition(".")[0] in wanted

    folders = sorted({location.parent for location in inputs}, key=str)
    return {str(file): stamp for folder in folders for file, stamp in folder.stamps().items() if belongs(file)}
