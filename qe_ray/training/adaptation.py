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
from qe_ray.model.builtin import model_folder
from qe_ray.model.store import commit, read_manifest, warn_of_training_words
from qe_ray.scoring.scorer import Scorer
from qe_ray.storage import Location
from qe_ray.tasks import TASKS
from qe_ray.text.languages import languages_of
from qe_ray.training.adapted_choice import choose_model
from qe_ray.training.folder.origin import origin_of
from qe_ray.training.folder.records import Run
from qe_ray.training.pipeline import InProcess, searched
from qe_ray.training.preparation.checks import Prepared, prepare

HELD_OUT = "test"
# Dev chooses the epoch and fits the thresholds, so the scores that we print need rows of their own.
_SHARES = {HELD_OUT: 0.2, "dev": 0.25}
FEWEST_ROWS = 10
# The members' own batches and evaluations may have been meant for a corpus a thousand times as large.
_TRAINING = {
    "train.epochs": 4,
    "train.batch_size": 16,
    "train.batch_tokens": None,
    "train.eval_steps": None,
    "train.schedule": "one_cycle",
    "train.cache_trunks": True,
}
_RATE_SHARE = 0.5
log = logging.getLogger(__name__)


def adapting_space(model: str, data: str, options: ReadOptions, count_edits: bool, overrides: Sequence[str]) -> Space:
    """A trial for each member, at a gentler rate than it began with, on whatever pairs and labels the data have."""
    manifest = read_manifest(folder := model_folder(model))
    default = replace(options, pair=options.pair or manifest.default_pair)
    splits = find_dataset(data, default, [options.pair] if options.pair else None)["train"]
    pairs = {segment.pair for split in splits for segment, _ in split.rows(without=LABEL_FIELDS)}
    known = {task for trial in manifest.settings for task in trial.loss.tasks}
    given = {field for split in splits for field in split.fields}
    new = [task for task in OPTIONAL_LABELS if task in TASKS and task in given - known]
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
        model, changes = choose_model(run, old, held := run.segments(HELD_OUT))
        model.dev.store(run.ensemble, model.members, model.weights, model.decisions, model.pairs)
        if old.languages:
            added = {language for pair in run.manifest.pairs for language in languages_of(pair)} - set(old.languages)
            commit(run.ensemble, replace(read_manifest(run.ensemble), languages=old.languages + sorted(added)))
    warn_of_training_words(run.ensemble, inherited=True)
    return {
        "ensemble": str(run.ensemble),
        **changes,
        "rows": {"train": len(run.corpus("train")), "dev": len(run.corpus("dev")), "held_out": len(held)},
        "before": _scores(folder, held),
        "after": _scores(run.ensemble, held),
    }
