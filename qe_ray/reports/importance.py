"""How much each searched setting mattered to the dev score, and whether that is more than chance."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from qe_ray.config.space import Range
from qe_ray.metrics.layouts import Array
from qe_ray.metrics.significance import LEVEL
from qe_ray.training.folder.records import TrialRecord

# Trials that a fit must leave over, to show what the noise is.
_SPARE_TRIALS = 3


@dataclass(frozen=True, kw_only=True)
class Effect:
    setting: str
    # Between its best and its worst value, in the dev score.
    spread: float
    # Of the variance between trials.
    share: float
    beyond_chance: bool


def _columns(entry: Range, values: Sequence[object]) -> Array:
    """A column for each choice, or a parabola, since the best number often lies inside its range."""
    if entry.kind == "choice":
        names = np.array([json.dumps(value, sort_keys=True) for value in values])
        return (names[:, None] == np.unique(names)).astype(float)
    ends, numbers = (np.log(x) if entry.kind == "loguniform" else x for x in map(np.array, (entry.values, values)))
    return ((numbers - ends.mean()) / np.ptp(ends))[:, None] ** [1, 2]


def _added(setting: str, known: Array, own: Array, scores: Array) -> tuple[float, float, Effect] | None:
    """What `own` explains beside the `known` columns, after its p-value and what is left. None if it cannot tell."""
    from scipy import stats

    both = np.hstack([known, own])
    (before, _, known_rank, _), (after, _, rank, _) = (np.linalg.lstsq(x, scores, 1e-9) for x in (known, both))
    if rank == known_rank or (spare := len(scores) - rank) < _SPARE_TRIALS:
        return None
    left = float(np.square(scores - both @ after).sum())
    explained = max(0.0, float(np.square(scores - known @ before).sum()) - left)
    # The floor keeps rounding errors from passing for an effect, where nothing is left to explain.
    p_value = float(stats.f.sf(explained / (rank - known_rank) / max(left / spare, 1e-14), rank - known_rank, spare))
    spread, share = float(np.ptp(own @ after[known.shape[1] :])), explained / max(1e-14, len(scores) * scores.var())
    return p_value, left, Effect(setting=setting, spread=spread, share=share, beyond_chance=False)


def effects(ranges: Mapping[str, Range], records: Sequence[TrialRecord]) -> list[Effect]:
    """Of the settings for which there are enough trials, the largest first. The seed is the noise to beat.

    Optuna draws good values together, so each setting is judged on what those before it leave unexplained.
    """
    scored = [record for record in records if record.score is not None]
    scores, known, found = np.array([r.score for r in scored]), np.ones((len(scored), 1)), list[Effect]()
    waiting = {
        key: _columns(entry, [record.drawn[key] for record in scored])
        for key, entry in ranges.items()
        if key != "train.seed" and scored
    }
    level = LEVEL / max(1, len(waiting))
    while tried := [result for key, own in waiting.items() if (result := _added(key, known, own, scores))]:
        p_value, _, clearest = min(tried, key=lambda result: result[:2])
        if p_value > level:
            return found + sorted((effect for _, _, effect in tried), key=lambda effect: -effect.share)
        found.append(replace(clearest, beyond_chance=True))
        known = np.hstack([known, waiting.pop(clearest.setting)])
    return found


def verdict(found: Sequence[Effect]) -> str:
    if not found:
        return "There are too few trials, or too few ranges, to tell which settings mattered."
    if mattered := [effect.setting for effect in found if effect.beyond_chance]:
        return f"Settings that mattered, most first: {', '.join(mattered)}."
    if (likeliest := found[0]).share > 0.5:
        return f"No setting mattered beyond chance, but there are too few trials to rule out {likeliest.setting}."
    return "No setting mattered beyond chance, so more trials of this space will mostly draw luckier seeds."


def untried(ranges: Mapping[str, Range], records: Sequence[TrialRecord]) -> dict[str, list[object]]:
    """The choices that no trial drew, as when the search was too short."""
    left = {
        key: [value for value in entry.levels if all(record.drawn[key] != value for record in records)]
        for key, entry in ranges.items()
        if entry.kind == "choice" and key != "train.seed"
    }
    return {key: values for key, values in left.items() if values}
