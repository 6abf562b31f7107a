"""Text files, alone or line-aligned."""

import io
import itertools
import re
from collections.abc import Iterator, Mapping

from qe_ray.errors import InputError
from qe_ray.storage import Location

DEFAULT_ENCODING = "utf-8"
_UNDECODED = re.compile("[\x00\udc80-\udcff]")


def read_lines(file: Location, encoding: str = DEFAULT_ENCODING, keep_ends: bool = False) -> Iterator[str]:
    """Lines end at newlines only, never at U+2028 or U+0085."""
    advice = f"not {encoding} text; name the file's encoding with --encoding (such as cp1252, utf-16 or gb18030)"
    try:
        # Undecodable bytes are let through as surrogates, so that the message can name their line.
        with io.TextIOWrapper(file.open(), encoding, "surrogateescape", newline="\n") as stream:
            for number, line in enumerate(stream, 1):
                if _UNDECODED.search(line):
                    raise InputError(f"{file}, line {number}: {advice}")
                if number == 1:
                    line = line.removeprefix("\ufeff")
                    if "\r" in line.rstrip() and not line.endswith("\n"):
                        raise InputError(f"{file}: lines end in a bare carriage return; save it with LF or CRLF")
                yield line if keep_ends else line.rstrip("\r\n")
    except UnicodeError as error:
        raise InputError(f"{file}: {advice}") from error
    except LookupError as error:
        raise InputError(f"--encoding {encoding}: unknown encoding") from error


def read_aligned(files: Mapping[str, Location], encoding: str) -> Iterator[tuple[int, dict[str, str]]]:
    """Line numbers and lines by name. Blank lines that end all the files are an editor's leftovers, not rows."""
    streams = [read_lines(file, encoding) for file in files.values()]
    delivered = 0
    for number, lines in enumerate(itertools.zip_longest(*streams), 1):
        if not any(line and line.strip() for line in lines):
            continue
        if None in lines:
            lengths = {file: sum(1 for _ in read_lines(file, encoding)) for file in files.values()}
            short = min(lengths, key=lengths.__getitem__)
            long = next(file for file, line in zip(files.values(), lines, strict=True) if line and line.strip())
            raise InputError(
                f"{short}, line {lengths[short] + 1}: the file ends after {lengths[short]} lines, "
                f"but {long.name} has {lengths[long]}; the files must be of equal length"
            )
        for blank in range(delivered + 1, number):
            yield blank, dict.fromkeys(files, "")
        delivered = number
        yield number, dict(zip(files, lines, strict=True))
