"""How much of `search.minutes` a run has spent. It follows from the records, so it carries over a resume."""

from collections.abc import Iterable, Mapping
from typing import Any


def minutes_spent(epochs: Iterable[Mapping[str, Any]]) -> float:
    """The time in which at least one trial was at work. Trials side by side count once, and pauses not at all."""
    seconds, reached = 0.0, -float("inf")
    # Earlier releases kept only the seconds of training.
    for began, ended in sorted((e.get("began", e["ended"] - e["seconds"]), e["ended"]) for e in epochs):
        seconds, reached = seconds + max(0.0, ended - max(began, reached)), max(reached, ended)
    return seconds / 60
