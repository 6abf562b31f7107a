"""What a check is given, and what it finds."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

KINDS = (
    *("tag", "placeholder", "url", "number", "unit", "untranslated", "language", "script", "debris"),
    *("repetition", "length", "too_long", "empty", "term", "inconsistent"),
)
# Of two translations of one source, both may be right.
RISKY_KINDS = frozenset(KINDS) - {"inconsistent"}


@dataclass(frozen=True)
class Flag:
    """A failed check. `start` and `end` are offsets in the MT, where the fault has a place there."""

    kind: str
    message: str
    start: int | None = None
    end: int | None = None


def raise_risk(flags: Iterable[Flag]) -> bool:
    return any(flag.kind in RISKY_KINDS for flag in flags)


class Texts(NamedTuple):
    src: str
    mt: str
    # With spaces in place of markup.
    src_prose: str
    mt_prose: str
    source_language: str
    target_language: str


def shortened(text: str, most: int = 80) -> str:
    """For quoting in a message."""
    return text if len(text) <= most else f"{text[: most - 1]}…"
