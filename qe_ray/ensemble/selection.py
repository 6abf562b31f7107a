"""From a run's finished trials to a stored ensemble."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from qe_ray.config.settings import Selection
from qe_ray.data.segment import gold_labels, pairs_of
from qe_ray.ensemble.answers import predictions_from
from qe_ray.ensemble.calibration import fit_decisions
from qe_ray.ensemble.candidates import Bench, Candidate
from qe_ray.ensemble.combination import average, equal_weights, greedy_weights
from qe_ray.ensemble.store import Manifest, Weights
from qe_ray.errors import InputError, RunError
from qe_ray.formats.results import Prediction, labels_of
from qe_ray.metrics.layouts import Labels, unfolded_labels
from qe_ray.metrics.scores import Tally, trivial_floor
from qe_ray.runs.records import Run, TrialRecord
from qe_ray.storage import Location
from qe_ray.tasks import TASKS

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Selected:
    manifest: Manifest
    summary: dict[str, Any]
    dev: list[Prediction]


def ranked_trials(run: Run) -> list[TrialRecord]:
    records = run.records()
    finished = sorted((r for r in records if r.state == "finished"), key=lambda record: -(record.score or 0))
    if finished:
        return finished
    if failed := [record for record in records if record.state == "failed"]:
        raise RunError(f"no trial succeeded. The first cause, in trial {failed[0].id}: {failed[0].error}")
    raise InputError(f"{run.folder}: no trial of {run.space.run.search.trials} has finished; run the search again")


def trials_to_try(run: Run, selection: Selection) -> list[TrialRecord]:
    records = ranked_trials(run)
    if len(records) < selection.size:
        log.warning(f"Only {len(records)} trials succeeded, fewer than the {selection.size} asked for; using them all")
    return records[: selection.size] if selection.method == "top" else records


def _learnt(candidates: Sequence[Candidate]) -> dict[str, list[bool]]:
    """For each task that any of them learnt, which did."""
    found = {task: [task in candidate.on_dev for candidate in candidates] for task in TASKS}
    return {task: knows for task, knows in found.items() if any(knows)}


def equal(candidates: Sequence[Candidate]) -> Weights:
    return {task: equal_weights(knows) for task, knows in _learnt(candidates).items()}


def _greedy(candidates: Sequence[Candidate], gold: Labels, size: int) -> tuple[list[Candidate], Weights]:
    """The `size` members that the tasks lean on most, and then each task's weights among those."""

    def weights(pool: Sequence[Candidate]) -> Weights:
        outputs = [candidate.on_dev for candidate in pool]
        return {task: greedy_weights(task, outputs, gold[task], knows, size) for task, knows in _learnt(pool).items()}

    leaned_on = np.sum(list(weights(candidates).values()), axis=0)
    pool = [candidates[at] for at in sorted(np.argsort(-leaned_on, kind="stable")[:size])]
    shares = weights(pool)
    heard = np.flatnonzero(np.sum(list(shares.values()), axis=0))
    return [pool[at] for at in heard], {task: [own[at] for at in heard] for task, own in shares.items()}


def select(run: Run, records: Sequence[TrialRecord], selection: Selection, out: Location) -> Selected:
    """Stores an ensemble of these trials, which are ranked."""
    bench = Bench(run, run.edit_rates_file if run.edit_rates_file.is_file() else None, selection.precision)
    candidates = [Candidate.of(run, record) for record in records]
    bench.try_out(candidates)
    chosen, weights = candidates, equal(candidates)
    if selection.method == "greedy":
        chosen, weights = _greedy(candidates, unfolded_labels(bench.gold), selection.size)
    averaged = average([candidate.on_dev for candidate in chosen], weights)
    decisions = fit_decisions(averaged, bench.gold, bench.pairs, bench.metric, selection.rescale)
    tests = {}
    for name in sorted(run.manifest.scored.keys() - {"dev"}):
        segments = run.segments(name)
        predicted = labels_of(predictions_from(decisions, weights, segments, bench.outputs(chosen, segments)))
        tests[name] = Tally.of(predicted, gold_labels(segments), pairs_of(segments)).summary()
    manifest, dev = bench.store(out, chosen, weights, decisions, run.manifest.pairs)
    drawn = {record.id: record.drawn for record in records}
    first = (candidates[:size] for size in range(1, len(candidates) + 1))
    summary = {
        "ensemble": str(out),
        "method": selection.method,
        "metric": bench.metric,
        "members": [{"trial": m.trial, "drawn": drawn[m.trial]} | m.dev for m in manifest.members],
        "dev": manifest.dev,
        "best_member": max((member.dev for member in manifest.members), key=lambda scores: scores["score"]),
        "trivial_floor": trivial_floor(bench.gold, bench.pairs),
        "tests": tests,
        "by_size": [bench.scores(average([c.on_dev for c in top], equal(top))) for top in first],
    }
    return Selected(manifest, summary, dev)
