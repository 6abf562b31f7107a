"""What a check finds."""

from collections.abc import Iterable
from dataclasses import dataclass

KINDS = (
    *("tag", "placeholder", "url", "number", "unit", "untranslated", "language", "script", "debris"),
    *("repetition", "length", "too_long", "empty", "term", "inconsistent"),
)
# Of two translations of one source, both may be right.
RISKY_KINDS = frozenset(KINDS) - {"inconsistent"}
# From each check, for one row.
MOST_FLAGS = 20


@dataclass(frozen=True)
class Flag:
    """A failed check. `start` and `end` are offsets in the MT, where the fault has a place there."""

    kind: str
    message: str
    start: int | None = None
    end: int | None = None


def raise_risk(flags: Iterable[Flag]) -> bool:
    return any(flag.kind in RISKY_KINDS for flag in flags)


def shortened(text: str, most: int = 80) -> str:
    """For quoting in a message."""
    return text if len(text) <= most else f"{text[: most - 1]}…"
