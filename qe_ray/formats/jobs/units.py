"""What all job files have in common."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from qe_ray.errors import InputError
from qe_ray.storage import Location
from qe_ray.text.languages import languages_of, parse_language
from qe_ray.text.markup import find_markup

MAX_BYTES = 200 * 10**6
# Who signs our notes, so that the next scoring finds them.
AUTHOR = "qe-ray"
SIGNATURE = f"{AUTHOR}: "
LOCKED, NOT_TO_TRANSLATE, NO_TARGET, NO_TEXT = "locked", "not to be translated", "without a target", "without text"


@dataclass(frozen=True, kw_only=True)
class Unit:
    """Inline codes stand in the texts as tags. `place` is where the format puts a note on it."""

    id: str
    file: str
    pair: str
    src: str
    mt: str
    line: int
    place: Any


@dataclass
class JobFile:
    # From a note for each unit to the file's content.
    annotated: Callable[[Sequence[str]], bytes]
    units: list[Unit] = field(default_factory=list)
    # By reason, the units that are not scored.
    left_alone: Counter[str] = field(default_factory=Counter)

    def wants(self, src: str, mt: str, reason: str | None = None) -> bool:
        """Whether such a unit is to be scored. One that is not is counted."""
        tags = sum(len("".join(markup.text.split())) for markup in find_markup(src) if markup.kind == "tag")
        if len("".join(src.split())) == tags:
            reason = reason or NO_TEXT
        if reason := reason or (None if mt.strip() else NO_TARGET):
            self.left_alone[reason] += 1
        return not reason


def content_of(file: Location) -> bytes:
    with file.open() as stream:
        if stream.seek(0, 2) > MAX_BYTES:
            raise InputError(f"{file}: past the limit of {MAX_BYTES // 10**6} MB; split it")
    return file.read_bytes()


def declared_pair(source: str | None, target: str | None, default: str | None, where: str) -> str:
    """What the file does not say, `default` does."""
    found = []
    for side, tag, fallback in zip(("source", "target"), (source, target), languages_of(default), strict=True):
        # Tags go on in many ways, as in sr@latin or de-DE-1996.
        language = parse_language(tag.replace("_", "-").replace("@", "-").partition("-")[0]) if tag else None
        if not (language or fallback):
            raise InputError(f"{where}: names no {side} language; pass --pair, such as --pair en-de")
        found.append(language or fallback)
    return "-".join(found)
