"""From a run's finished trials to a stored ensemble."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from qe_ray.config.settings import Selection
from qe_ray.data.segment import gold_labels, pairs_of
from qe_ray.errors import InputError, RunError
from qe_ray.formats.results import Prediction, labels_of
from qe_ray.metrics.scores import Tally, trivial_floor
from qe_ray.model.calibration import fit_decisions
from qe_ray.model.cost import together
from qe_ray.model.store import Manifest
from qe_ray.scoring.answers import predictions_from
from qe_ray.storage import Location
from qe_ray.training.folder.records import Run, TrialRecord
from qe_ray.training.selection.candidates import Candidate, DevSet
from qe_ray.training.selection.held_out import CrossValidation, folds_of
from qe_ray.training.selection.methods import choose, first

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


def select(run: Run, records: Sequence[TrialRecord], selection: Selection, out: Location) -> Selected:
    """Stores an ensemble of these trials, which are ranked."""
    bench = DevSet(run, run.edit_rates_file if run.edit_rates_file.is_file() else None, selection.precision)
    candidates = [Candidate.of(run, record) for record in records]
    bench.try_out(candidates)
    on_dev, folds = [candidate.on_dev for candidate in candidates], folds_of(bench.dev)
    choice, by_size = choose(on_dev, bench.gold, folds, selection)
    crossed = CrossValidation(
        gold=bench.gold, pairs=bench.pairs, folds=folds, metric=bench.metric, tasks=run.manifest.tasks
    )
    held_out = crossed.gain(on_dev, selection)
    # `top` is the paper's method, whose size is the user's to set.
    if best_alone := selection.method != "top" and (held_out or {}).get("score", {}).get("gain", 0) < 0:
        best = max(range(len(on_dev)), key=lambda at: bench.scores(on_dev[at])["score"])
        choice = replace(first([on_dev[best]], 1), members=[best])
    chosen, weights, averaged = [candidates[at] for at in choice.members], choice.weights, choice.outputs(on_dev)
    decisions = fit_decisions(averaged, bench.gold, bench.pairs, bench.metric, selection.rescale)
    tests = {}
    for name in sorted(run.manifest.scored.keys() - {"dev"}):
        segments = run.segments(name)
        predicted = labels_of(predictions_from(decisions, weights, segments, bench.outputs(chosen, segments)))
        tests[name] = Tally.of(predicted, gold_labels(segments), pairs_of(segments)).summary()
    manifest, dev = bench.store(out, chosen, weights, decisions, run.manifest.pairs)
    drawn = {record.id: record.drawn for record in records}
    costs = bench.costs(candidates)
    summary = {
        "ensemble": str(out),
        "method": selection.method,
        "metric": bench.metric,
        "members": [{"trial": m.trial, "drawn": drawn[m.trial]} | m.dev for m in manifest.members],
        "dev": manifest.dev,
        "best_member": max((member.dev for member in manifest.members), key=lambda scores: scores["score"]),
        "trivial_floor": trivial_floor(bench.gold, bench.pairs),
        "tests": tests,
        "held_out": held_out,
        "best_member_alone": best_alone,
        "by_size": [
            bench.scores(some.outputs(on_dev)) | {"gflop": together([costs[at] for at in some.members])}
            for some in by_size
        ],
    }
    return Selected(manifest, summary, dev)
