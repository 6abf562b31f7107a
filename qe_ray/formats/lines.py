"""Text files, alone or line-aligned."""

import io
import itertools
import json
import re
from collections.abc import Iterator, Mapping

from qe_ray.errors import InputError
from qe_ray.storage import GZIP, Location

DEFAULT_ENCODING = "utf-8"
MAX_LINE_CHARACTERS = 10**7
_UNDECODED = re.compile("[\x00\udc80-\udcff]")


class EncodingError(InputError):
    pass


def encoding_of(file: Location, named: str) -> str:
    """Unicode's encodings show in a file's first bytes. The others look alike, so they are named and never guessed."""
    with file.open_unpacked() as stream:
        return json.detect_encoding(stream.read(4)) if named == DEFAULT_ENCODING else named


def _open(file: Location, encoding: str, newline: str) -> io.TextIOWrapper:
    # Undecodable bytes are let through as surrogates, so that the message can name their line.
    return io.TextIOWrapper(file.open_unpacked(), encoding_of(file, encoding), "surrogateescape", newline=newline)


def read_lines(file: Location, encoding: str = DEFAULT_ENCODING, keep_ends: bool = False) -> Iterator[str]:
    """Lines end at newlines or, in a file that has none, at carriage returns. Never at U+2028 or U+0085."""
    advice = f"not {encoding} text; name the file's encoding with --encoding (such as cp1252 or gb18030)"
    try:
        with _open(file, encoding, "\n") as stream:
            first = stream.readline(MAX_LINE_CHARACTERS)
        with _open(file, encoding, "\r" if "\r" in first and not first.endswith("\n") else "\n") as stream:
            for number, line in enumerate(iter(lambda: stream.readline(MAX_LINE_CHARACTERS + 1), ""), 1):
                if len(line) > MAX_LINE_CHARACTERS:
                    raise InputError(f"{file}, line {number}: past the limit of {MAX_LINE_CHARACTERS:,} characters")
                if _UNDECODED.search(line):
                    raise EncodingError(f"{file}, line {number}: {advice}")
                line = line.removeprefix("\ufeff") if number == 1 else line
                yield line if keep_ends else line.rstrip("\r\n")
    except UnicodeError as error:
        raise EncodingError(f"{file}: {advice}") from error
    except OSError as error:
        if file.name.endswith(GZIP):
            raise InputError(f"{file}: truncated, or not a gzip file ({error})") from error
        raise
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
