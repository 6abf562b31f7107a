"""How the input differs from what an ensemble was made for."""

import logging
import math
from collections import Counter
from dataclasses import dataclass, field

from qe_ray.features.limits import warn_of_truncation
from qe_ray.model.store import Manifest
from qe_ray.text.languages import languages_of

_DRIFT, _DRIFT_SENTENCES = 0.15, 10
log = logging.getLogger(__name__)


@dataclass
class Drift:
    """Counts that sum over chunks, so that each warning comes once."""

    pairs: Counter[str] = field(default_factory=Counter)
    with_pseudo_pe: int = 0
    distance: float = 0.0
    truncated: int = 0

    def add_pseudo_pe(self, distance: float, truncated: bool) -> None:
        self.add(Drift(with_pseudo_pe=1, distance=distance, truncated=truncated))

    def add(self, other: "Drift") -> None:
        self.pairs += other.pairs
        self.with_pseudo_pe += other.with_pseudo_pe
        self.distance += other.distance
        self.truncated += other.truncated

    def warn(self, manifest: Manifest, where: object) -> None:
        if manifest.languages:
            lacking = {pair: set(languages_of(pair)) - set(manifest.languages) for pair in self.pairs}
            if rows := sum(self.pairs[pair] for pair in lacking if lacking[pair]):
                names = ", ".join(sorted(set.union(*lacking.values())))
                log.warning(f"{where}: {rows:,} rows are in a language that the model lacks ({names}); distrust them")
        elif others := {pair: count for pair, count in sorted(self.pairs.items()) if pair not in manifest.pairs}:
            counts = ", ".join(f"{pair}: {count:,}" for pair, count in others.items())
            log.warning(
                f"{where}: {sum(others.values()):,} rows are of a pair that the model was not trained on ({counts}); "
                f"it knows {', '.join(manifest.pairs)}, so their scores may be off"
            )
        warn_of_truncation(where, self.truncated)
        if manifest.pseudo_pe_distance is None or self.with_pseudo_pe < _DRIFT_SENTENCES:
            return
        (tuned_on, spread), mean = manifest.pseudo_pe_distance, self.distance / self.with_pseudo_pe
        if abs(mean - tuned_on) > max(_DRIFT, 3 * spread / math.sqrt(self.with_pseudo_pe)):
            log.warning(
                f"{where}: these pseudo-PEs are far {'closer to' if mean < tuned_on else 'further from'} the MT than "
                f"those the ensemble was tuned on (edit rate {mean:.2f} against {tuned_on:.2f}), so scores may be off"
            )
