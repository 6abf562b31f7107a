"""From a run's finished trials to a stored ensemble."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from qe_ray.config.settings import TAG_TASKS, Selection, dotted
from qe_ray.data.segment import gold_labels
from qe_ray.ensemble import store
from qe_ray.ensemble.combination import average, calibrate, equal_weights, greedy_weights
from qe_ray.ensemble.prediction import Ensemble, predictions_from, with_empty_mt_rule
from qe_ray.ensemble.results import Prediction, labels_of
from qe_ray.errors import InputError, RunError
from qe_ray.metrics.scores import Labels, Tally, trivial_floor
from qe_ray.metrics.thresholds import dev_scores, tune
from qe_ray.model.edit_rates import EditRates
from qe_ray.model.estimator import Estimator
from qe_ray.model.evidence import pseudo_pe_distance
from qe_ray.model.features import Features, Models, Outputs
from qe_ray.model.hardware import resolve_precision
from qe_ray.storage import Location
from qe_ray.training.records import Run, TrialRecord
from qe_ray.training.tensors import read_tensors

log = logging.getLogger(__name__)


@dataclass
class _Candidate:
    record: TrialRecord
    estimator: Estimator
    outputs: Outputs

    def knows(self, task: str) -> bool:
        return bool(getattr(self.estimator.settings.loss, task))


def ranked_trials(run: Run) -> list[TrialRecord]:
    records = run.records()
    finished = sorted((r for r in records if r.state == "finished"), key=lambda record: -(record.score or 0))
    if finished:
        return finished
    if failed := [record for record in records if record.state == "failed"]:
        raise RunError(f"no trial succeeded. The first cause, in trial {failed[0].id}: {failed[0].error}")
    raise InputError(f"{run.folder}: no trial of {run.space.run.search.trials} has finished; run the search again")


def _equal(candidates: Sequence[_Candidate], tasks: Sequence[str]) -> dict[str, list[float]]:
    return {task: equal_weights([candidate.knows(task) for candidate in candidates]) for task in tasks}


def _greedy(
    candidates: Sequence[_Candidate], gold: Labels, size: int
) -> tuple[list[_Candidate], dict[str, list[float]]]:
    """The `size` members that the tasks lean on most, and then each task's weights among those."""

    def weights(pool: Sequence[_Candidate]) -> dict[str, list[float]]:
        outputs = [candidate.outputs for candidate in pool]
        return {
            task: greedy_weights(task, outputs, np.hstack(gold[task]), [c.knows(task) for c in pool], size).tolist()
            for task in gold
        }

    leaned_on = np.sum(list(weights(candidates).values()), axis=0)
    chosen = [candidates[at] for at in sorted(np.argsort(-leaned_on, kind="stable")[:size])]
    return chosen, weights(chosen)


def _store(run: Run, out: Location, chosen: Sequence[_Candidate], members_dev: Sequence[Any], **tuned: Any) -> None:
    models = chosen[0].estimator.models
    settings = [candidate.estimator.settings for candidate in chosen]
    used = sorted({trial.predictor for trial in settings})
    translator = run.space.run.pseudo_pe_model if any(trial.reads_post_edit for trial in settings) else None
    files = [store.add_file(out, run.weights_file(c.record.id), f"member-{c.record.id:04d}") for c in chosen]
    rates, rates_bytes = None, 0
    if any(trial.evidence.edit_rates for trial in settings):
        rates, rates_bytes = store.add_file(out, run.edit_rates_file, "edit_rates")
    networks = [candidate.estimator for candidate in chosen] + [models.predictor(name).network for name in used]
    manifest = store.Manifest(
        pair=models.pair,
        members=[
            store.Member(trial=candidate.record.id, file=name, settings=dotted(trial), dev=dev)
            for candidate, (name, _), trial, dev in zip(chosen, files, settings, members_dev, strict=True)
        ],
        models={name: source for name, source in models.sources.items() if name in (*used, translator)},
        edit_rates_file=rates,
        pseudo_pe_model=translator,
        text=run.manifest["text"],
        parameters=sum(parameter.numel() for network in networks for parameter in network.parameters()),
        bytes=rates_bytes + sum(size for _, size in files) + sum(models.sources[name].bytes for name in used),
        **tuned,
    )
    store.commit(out, manifest)


def select(run: Run, selection: Selection, out: Location) -> tuple[dict[str, Any], list[Prediction]]:
    """Stores the ensemble; returns a summary, and its predictions for dev.

    Dev is scored here as `predict` would score it, not taken from training, whose precision may be lower.
    """
    tasks, metric = run.manifest["tasks"], run.space.run.search.metric
    records = ranked_trials(run)
    if len(records) < selection.size:
        log.warning(f"Only {len(records)} trials succeeded, fewer than the {selection.size} asked for; using them all")
    if selection.method == "top":
        records = records[: selection.size]
    models, dev = Models.of(run.manifest, resolve_precision("auto", training=False)), run.segments("dev")
    estimators = [Estimator(run.settings(record), models, tasks) for record in records]
    for record, estimator in zip(records, estimators, strict=True):
        estimator.load_weights(read_tensors(file := run.weights_file(record.id)), str(file))
    rates = EditRates(run.edit_rates_file.read_json()) if run.edit_rates_file.is_file() else None
    outputs = [with_empty_mt_rule(member, dev) for member in Features(dev, rates).outputs(estimators)]
    candidates = list(map(_Candidate, records, estimators, outputs))

    gold = gold_labels(dev, tasks)
    chosen, weights = candidates, _equal(candidates, tasks)
    if selection.method == "greedy":
        chosen, weights = _greedy(candidates, gold, selection.size)
    averaged = average([candidate.outputs for candidate in chosen], weights)
    distances = [pseudo_pe_distance(segment) for segment in dev if segment.pseudo_pes]
    members_dev = [dev_scores(candidate.outputs, gold, metric) for candidate in chosen]
    _store(
        run,
        out,
        chosen,
        members_dev,
        weights=weights,
        thresholds=tune(averaged, gold, metric),
        calibration={t: calibrate(np.hstack(averaged[t]), np.hstack(gold[t]) > 0) for t in tasks if t in TAG_TASKS},
        pseudo_pe_distance=[float(np.mean(distances)), float(np.std(distances))] if distances else None,
        dev=dev_scores(averaged, gold, metric),
    )

    ensemble = Ensemble(out, store.read_manifest(out))
    tests = {}
    for name in sorted(set(run.scored_splits()) - {"dev"}):
        segments = run.segments(name)
        tests[name] = Tally.of(labels_of(ensemble.predict(segments)), gold_labels(segments)).scores()
    first = (candidates[:size] for size in range(1, len(candidates) + 1))
    summary = {
        "ensemble": str(out),
        "method": selection.method,
        "metric": metric,
        "members": [
            {"trial": c.record.id, "drawn": c.record.drawn} | s for c, s in zip(chosen, members_dev, strict=True)
        ],
        "dev": ensemble.manifest.dev,
        "best_member": max(members_dev, key=lambda scores: scores["score"] or 0),
        "trivial_floor": trivial_floor(gold),
        "tests": tests,
        "by_size": [dev_scores(average([c.outputs for c in top], _equal(top, tasks)), gold, metric) for top in first],
    }
    return summary, predictions_from(ensemble.manifest, dev, [candidate.outputs for candidate in chosen])
