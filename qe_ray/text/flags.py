"""What a check is given, and what it finds."""

from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class Flag:
    """A failed check. `start` and `end` are offsets in the MT, where the fault has a place there."""

    kind: str
    message: str
    start: int | None = None
    end: int | None = None


class Texts(NamedTuple):
    src: str
    mt: str
    # With spaces in place of markup.
    src_prose: str
    mt_prose: str
    source_language: str
    target_language: str
