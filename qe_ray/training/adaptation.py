"""Going on from an ensemble with a few hundred of the user's own labelled rows, in this process."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from qe_ray.config.files import space_of
from qe_ray.config.settings import ANY_PAIR
from qe_ray.config.space import Space
from qe_ray.data.dataset import find_dataset
from qe_ray.data.segment import Segment, gold_labels, pairs_of
from qe_ray.data.split import ReadOptions
from qe_ray.errors import InputError
from qe_ray.formats.columns import LABEL_FIELDS, OPTIONAL_LABELS
from qe_ray.formats.results import labels_of
from qe_ray.metrics.scores import Tally
from qe_ray.metrics.thresholds import ENOUGH_FOR_A_PAIR
from qe_ray.model.builtin import model_folder
from qe_ray.model.calibration import IDENTITY, Decisions, fit_decisions
from qe_ray.model.combination import average
from qe_ray.model.store import Manifest, Weights, commit, read_manifest, warn_of_training_words
from qe_ray.scoring.scorer import Scorer
from qe_ray.storage import Location
from qe_ray.text.languages import languages_of
from qe_ray.training.folder.origin import origin_of
from qe_ray.training.folder.records import Run
from qe_ray.training.pipeline import InProcess, searched
from qe_ray.training.preparation.checks import Prepared, prepare
from qe_ray.training.selection.candidates import Candidate, DevSet
from qe_ray.training.selection.methods import first

HELD_OUT = "test"
# Dev chooses the epoch and fits the thresholds, so the scores that we print need rows of their own.
_SHARES = {HELD_OUT: 0.2, "dev": 0.25}
FEWEST_ROWS = 10
# Each member keeps its best epoch on dev, which flatters it by about this much.
_LEAST_GAIN = 0.005
_TRAINING = {"train.epochs": 4, "train.batch_size": 16, "train.schedule": "one_cycle"}
_RATE_SHARE = 0.5
log = logging.getLogger(__name__)


def adapting_space(model: str, data: str, options: ReadOptions, count_edits: bool, overrides: Sequence[str]) -> Space:
    """A trial for each member, at a gentler rate than it began with, on whatever pairs and labels the data have."""
    manifest = read_manifest(folder := model_folder(model))
    default = replace(options, pair=options.pair or manifest.default_pair)
    splits = find_dataset(data, default, [options.pair] if options.pair else None)["train"]
    pairs = {segment.pair for split in splits for segment, _ in split.rows(without=LABEL_FIELDS)}
    known = {task for trial in manifest.settings for task in trial.loss.tasks}
    new = [task for task in OPTIONAL_LABELS if task not in known and any(task in split.fields for split in splits)]
    settings = (
        _TRAINING
        | {f"loss.{task}": 1.0 for task in new}
        | {
            "init": str(folder),
            "pair": (len(pairs) == 1 and pairs.pop()) or ANY_PAIR,
            "search.trials": len(manifest.members),
            "train.learning_rate": _RATE_SHARE * min(trial.train.learning_rate for trial in manifest.settings),
            "ensemble.size": len(manifest.members),
            "ensemble.rescale": True,
            "count_edits": count_edits,
        }
    )
    return space_of(settings, overrides)


def _equal(candidates: Sequence[Candidate]) -> Weights:
    return first([candidate.on_dev for candidate in candidates], len(candidates)).weights


def _old_members(run: Run, manifest: Manifest) -> list[Candidate]:
    start = run.manifest.start
    assert start is not None
    if start.member_files != [member.file for member in manifest.members]:
        raise InputError(f"{run.folder}: began from other members than {run.space.run.init} has; choose another --out")
    both = zip(manifest.members, manifest.settings, strict=True)
    return [Candidate(member.trial, settings, run.init / member.file) for member, settings in both]


def _over(new: Decisions, old: Manifest, pairs: Sequence[str], keep_other_pairs: bool) -> Decisions:
    """The new thresholds and lines, and the old ones for all that the user's rows say nothing about."""
    merged: dict[str, Any] = {name: getattr(old, name) | getattr(new, name) for name in ("worst", "review_thresholds")}
    for name in ("thresholds", "calibration"):
        pooled, by_pair = (getattr(new, field) for field in (name, f"{name}_by_pair"))
        old_pooled, old_by_pair = (getattr(old, field) for field in (name, f"{name}_by_pair"))
        others = [pair for pair in old.pairs if pair not in pairs and keep_other_pairs]
        # A score that had no line must not come under the new one.
        unchanged = (dict.fromkeys(pooled, IDENTITY) if name == "calibration" else {}) | old_pooled
        merged[name] = old_pooled | pooled
        merged[f"{name}_by_pair"] = {pair: unchanged | old_by_pair.get(pair, {}) for pair in others} | {
            pair: old_by_pair.get(pair, {}) | pooled | by_pair.get(pair, {}) for pair in pairs
        }
    return Decisions(**merged)


def _fitted(dev: DevSet, members: list[Candidate], weights: dict[str, list[float]], more: list[Segment]) -> Decisions:
    """Thresholds and lines from dev and `more` rows."""
    outputs, rows = average([member.on_dev for member in members], weights), [*dev.dev, *more]
    if more:
        outputs = {task: [*outputs[task], *own] for task, own in average(dev.outputs(members, more), weights).items()}
    return fit_decisions(outputs, gold_labels(rows), pairs_of(rows), dev.metric, rescale=True)


def _store_better(prepared: Prepared, old: Manifest, trained: list[Candidate]) -> bool:
    """Stores the trained members or, if they do no better on dev, the old ones. Says whether it was the first."""
    run, pairs = prepared.run, prepared.run.manifest.pairs
    before = DevSet(run, run.init / old.edit_rates_file if old.edit_rates_file else None)
    after = DevSet(run, run.edit_rates_file if run.edit_rates_file.is_file() else None)
    untrained = _old_members(run, old)
    before.try_out(untrained)
    after.try_out(trained)
    # A task that no member had weight for was never learnt, whatever format 1 said of it.
    old_weights = {task: old.weights[task] for task in _equal(untrained) if task in old.weights}
    old_outputs, weights = average([c.on_dev for c in untrained], old_weights), _equal(trained)
    outputs = average([candidate.on_dev for candidate in trained], weights)
    train = (segment for segment in run.corpus("train") if segment.pseudo_pes or not old.reads_post_edit)
    if after.scores(outputs)["score"] < before.scores(old_outputs)["score"] + _LEAST_GAIN:
        # The old members have seen none of the user's rows, so the training rows serve too.
        fitted = _fitted(before, untrained, old_weights, list(train))
        before.store(
            run.ensemble, untrained, old_weights, _over(fitted, old, pairs, True), sorted({*old.pairs, *pairs})
        )
        return False
    # Training rows flatter the new members a little, but thresholds from a small dev alone are further off. Counted
    # edits would give a training row's labels away.
    too_small = len(after.dev) < ENOUGH_FOR_A_PAIR and not run.space.run.count_edits
    fitted = _fitted(after, trained, weights, list(train) if too_small else [])
    # Training moves what all heads read, so the old members go on answering the tasks that it had no labels for.
    kept = {task: shares for task, shares in old_weights.items() if task not in weights}
    spare = [0.0] * len(untrained) if kept else []
    weights = {task: shares + spare for task, shares in weights.items()}
    weights |= {task: [0.0] * len(trained) + shares for task, shares in kept.items()}
    after.store(run.ensemble, trained + untrained[: len(spare)], weights, _over(fitted, old, pairs, False), pairs)
    return True


def _scores(folder: Location, segments: Sequence[Segment]) -> dict[str, Any]:
    predictions, _ = Scorer(folder, read_manifest(folder)).predict(segments)
    return Tally.of(labels_of(predictions), gold_labels(segments), pairs_of(segments)).summary()


def prepare_adaptation(space: Space, data: str, options: ReadOptions, run: Run, skip_invalid: bool) -> Prepared:
    folder = Location.of(str(space.run.init))
    if key := next(iter(space.ranges), None):
        raise InputError(f"--set {key}: adapt draws nothing; to search from a model, use `qe-ray run` with `init`")
    if folder == run.ensemble:
        raise InputError(f"--out {run.folder}: its ensemble is the one to adapt; choose another folder")
    options = replace(options, pair=options.pair or read_manifest(folder).default_pair)
    prepared = prepare(space, data, options, run, skip_invalid, origin_of(folder), _SHARES)
    for name in _SHARES:
        if (rows := sum(bool(segment.labels) for segment in prepared.parts[name])) < FEWEST_ROWS:
            raise InputError(
                f"{data}: leaves {rows} labelled rows for {name}, but adapting needs {FEWEST_ROWS}; "
                f"give it at least {round(FEWEST_ROWS / min(_SHARES.values()))} post-edits, and better a few hundred"
            )
    return replace(prepared, parts={name: prepared.parts[name] for name in ("train", *_SHARES)})


def adapt(prepared: Prepared) -> dict[str, Any]:
    run, folder = prepared.run, Location.of(str(prepared.space.run.init))
    members, old = prepared.space.run.search.trials, read_manifest(folder)
    log.info(f"Training {members} members")
    with searched(prepared, InProcess([{}] * members)):
        helped = _store_better(prepared, old, [Candidate.of(run, record) for record in run.records()])
        if old.languages:
            added = {language for pair in run.manifest.pairs for language in languages_of(pair)} - set(old.languages)
            commit(run.ensemble, replace(read_manifest(run.ensemble), languages=old.languages + sorted(added)))
    warn_of_training_words(run.ensemble, inherited=not (helped and run.space.run.count_edits))
    held = run.segments(HELD_OUT)
    return {
        "ensemble": str(run.ensemble),
        "trained": helped,
        "rows": {"train": len(run.corpus("train")), "dev": len(run.corpus("dev")), "held_out": len(held)},
        "before": _scores(folder, held),
        "after": _scores(run.ensemble, held),
    }
