"""What all job files have in common."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from qe_ray.errors import InputError
from qe_ray.storage import Location
from qe_ray.text.markup import find_markup

MAX_BYTES = 200 * 10**6
# Who signs our notes, so that the next scoring finds them.
AUTHOR = "qe-ray"
SIGNATURE = f"{AUTHOR}: "
LOCKED, NOT_TO_TRANSLATE, NO_TEXT = "locked", "not to be translated", "without text"
NO_SOURCE, NO_TARGET = "without a source", "without a target"


@dataclass(frozen=True, kw_only=True)
class Unit:
    """Inline codes stand in the texts as tags."""

    id: str
    # What finds it in a later version of the file. An id that only counts the units would not.
    key: tuple[str | None, ...]
    line: int
    src: str
    mt: str
    # As the file writes them, if it does.
    languages: tuple[str | None, str | None]
    # Where the format puts a note on it.
    place: Any = None
    # Those of the columns `document`, `context`, `note` and `ppe` that it has.
    columns: dict[str, str] = field(default_factory=dict)
    # Fields of its RowContext.
    context: dict[str, Any] = field(default_factory=dict)


@dataclass
class JobFile:
    # From a note for each unit to the file's content.
    annotated: Callable[[Sequence[str]], bytes] | None = None
    units: list[Unit] = field(default_factory=list)
    # By reason, the units that are not scored.
    left_alone: Counter[str] = field(default_factory=Counter)
    # These are among them, but may serve as post-edits.
    locked: list[Unit] = field(default_factory=list)
    # The file that the sources came from, if another.
    source_file: Location | None = None

    def add(self, unit: Unit, reason: str | None = None, claims_translation: bool = False) -> None:
        """To be scored, or else counted under a reason. An empty target is scored if it claims to be a translation."""
        tags = sum(len("".join(markup.text.split())) for markup in find_markup(unit.src) if markup.kind == "tag")
        if not reason and len("".join(unit.src.split())) == tags:
            reason = NO_TEXT
        if not (reason or unit.mt.strip() or claims_translation):
            reason = NO_TARGET
        if not reason:
            self.units.append(unit)
            return
        self.left_alone[reason] += 1
        if reason in (LOCKED, NOT_TO_TRANSLATE) and unit.mt.strip():
            self.locked.append(unit)


def check_size(file: Location) -> None:
    with file.open() as stream:
        if stream.seek(0, 2) > MAX_BYTES:
            raise InputError(f"{file}: past the limit of {MAX_BYTES // 10**6} MB; split it")


def content_of(file: Location) -> bytes:
    check_size(file)
    return file.read_bytes()


def joined(notes: Iterable[str | None]) -> str:
    return "\n".join(note.strip() for note in notes if note and note.strip())


def printable(note: str) -> str:
    """No control character may stand in XML, and no line break in a catalogue's comment."""
    return "".join(" " if c < " " or "\ud800" <= c <= "\udfff" or c in "\ufffe\uffff" else c for c in note)
