"""The kinds of evidence that a trial uses, ours and a plugin's alike, and their columns."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from qe_ray import plugins
from qe_ray.config.settings import TrialSettings
from qe_ray.data.segment import Segment
from qe_ray.errors import InputError
from qe_ray.features.evidence import text
from qe_ray.features.post_edits import post_edits
from qe_ray.metrics.layouts import Array

SIDES = ("src", "mt")


class TrialEvidence:
    """A kind has `widths`, by side. It is called with a segment unless it is counted over the training rows."""

    def __init__(self, trial: TrialSettings) -> None:
        names = [name for name in text.ORDER if getattr(trial.evidence, name)]
        names += [name for registry, name in trial.user_plugins if registry is plugins.evidence]
        self.kinds: dict[str, Any] = {name: trial.plugin(plugins.evidence, name, trial.evidence) for name in names}
        self._computed = {name: kind for name, kind in self.kinds.items() if callable(kind)}
        self._reads_post_edit = trial.reads_post_edit
        # Equal for trials whose computed columns are.
        self.recipe = repr([(name, kind, plugins.code_version(type(kind))) for name, kind in self._computed.items()])

    def arrays(self, side: str) -> list[str]:
        return [f"{side}_{name}" for name, kind in self.kinds.items() if side in kind.widths]

    @property
    def computed_arrays(self) -> list[str]:
        return [f"{side}_{name}" for name, kind in self._computed.items() for side in kind.widths]

    def width(self, side: str) -> int:
        return sum(kind.widths.get(side, 0) for kind in self.kinds.values())

    def place(self, name: str, side: str) -> slice:
        """Of one kind's columns among all."""
        names = list(self.kinds)
        start = sum(self.kinds[other].widths.get(side, 0) for other in names[: names.index(name)])
        return slice(start, start + self.kinds[name].widths[side])

    def visible(self, segment: Segment, post_edit: str) -> Segment:
        """Without its labels, which prediction will not have."""
        shown = post_edits(segment, post_edit if self._reads_post_edit else "pseudo")
        hidden: dict[str, Any] = dict.fromkeys(["post_edit", "links", "errors", "source_errors"])
        return replace(segment, pseudo_pes=shown, labels={}, line=0, **hidden)

    def compute(self, segment: Segment, post_edit: str) -> dict[str, Array]:
        """Each as [source words, width] or [MT words + 1, width]."""
        found, segment = {}, self.visible(segment, post_edit)
        for name, kind in self._computed.items():
            sides = kind(segment)
            for side, width in kind.widths.items():
                found[f"{side}_{name}"] = _checked(name, kind, sides.get(side), side, width, segment)
        return found


def _checked(name: str, kind: Any, rows: Any, side: str, width: int, segment: Segment) -> Array:
    """The MT's end token gets zeros, if it has no row."""
    words = len(segment.src_tokens if side == "src" else segment.mt_tokens)
    values, positions = np.asarray(rows, np.float32), words + (side == "mt")
    if values.size not in (words * width, positions * width) or values.shape[:1] not in ((words,), (positions,)):
        raise InputError(f"the evidence {name} must give {side} the shape ({words}, {width}) here, not {values.shape}")
    if not plugins.is_ours(type(kind)) and not np.isfinite(values).all():
        raise InputError(f"the evidence {name} gave a number that is not finite, for {segment.mt!r:.80}")
    values = values.reshape(-1, width)
    return np.concatenate([values, np.zeros((positions - len(values), width), np.float32)])


@lru_cache(256)
def evidence_of(trial: TrialSettings) -> TrialEvidence:
    return TrialEvidence(trial)
