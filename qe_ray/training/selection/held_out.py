"""What an ensemble gains over its best member, on sentences that chose neither."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from qe_ray.config.settings import Selection
from qe_ray.data.segment import Segment
from qe_ray.metrics.layouts import Array, Labels, by_task, picked
from qe_ray.metrics.scores import Tally
from qe_ray.metrics.significance import paired_bootstrap
from qe_ray.metrics.thresholds import decide, dev_scores, metric_parts, tuned_for
from qe_ray.model.inference import Outputs
from qe_ray.training.selection.methods import choose

FOLDS = 5
# With fewer sentences than this, a fold has no correlation to speak of.
FEWEST_SENTENCES = 4 * FOLDS
_SAMPLES = 400


def folds_of(segments: Sequence[Segment]) -> Array:
    """Each sentence's fold. Translations of one source stay together, since they share their difficulty."""
    sources, numbers = np.unique([" ".join(segment.src_tokens) for segment in segments], return_inverse=True)
    return np.random.default_rng(0).permutation(len(sources))[numbers] % FOLDS


@dataclass(frozen=True, kw_only=True)
class CrossValidation:
    """Of all that selection does: the ranking of trials, the choice of members, their weights and the thresholds."""

    gold: Labels
    pairs: Sequence[str | None]
    folds: Array
    metric: str
    tasks: Collection[str]

    def _fold(self, candidates: Sequence[Outputs], selection: Selection, fold: int) -> list[Labels]:
        """The best trial's answers for this fold, and the ensemble's."""
        seen, unseen = (np.flatnonzero(rows).tolist() for rows in (self.folds != fold, self.folds == fold))
        gold, pairs = picked(self.gold, seen), [self.pairs[at] for at in seen]
        ranked = sorted(
            candidates, key=lambda own: -dev_scores(picked(own, seen), gold, self.metric, pairs, self.tasks)["score"]
        )
        choice, _ = choose([picked(own, seen) for own in ranked], gold, self.folds[seen], selection)
        wanted = [self.pairs[at] for at in unseen]
        return [
            decide(picked(outputs, unseen), tuned_for(wanted, picked(outputs, seen), gold, pairs, self.metric))
            for outputs in (ranked[0], choice.outputs(ranked))
        ]

    def gain(self, candidates: Sequence[Outputs], selection: Selection) -> dict[str, Any] | None:
        """For each score: the best member's, the ensemble's, and their difference with its interval."""
        if len(candidates) < 2 or len(self.folds) < FEWEST_SENTENCES or len(set(self.folds)) < FOLDS:
            return None
        rows: list[list[dict[str, Any]]] = [[], []]
        for fold in range(FOLDS):
            for own, answers in zip(rows, self._fold(candidates, selection, fold), strict=True):
                own += [dict(zip(answers, values, strict=True)) for values in zip(*answers.values(), strict=True)]
        order = self.folds.argsort(kind="stable").tolist()
        # Folds are scored apart, like pairs: pooling members with different offsets would lower their correlation.
        groups = [f"{self.pairs[at]} {self.folds[at]}" for at in order]
        member, ensemble = (Tally.of(by_task(own), picked(self.gold, order), groups) for own in rows)
        compared = paired_bootstrap(member, ensemble, _SAMPLES, 0, metric_parts(self.metric, self.gold, self.tasks))
        return {
            name: {"best_member": c["a"], "ensemble": c["b"], "gain": c["difference"], "interval": c["interval"]}
            for name, c in compared.items()
        }
