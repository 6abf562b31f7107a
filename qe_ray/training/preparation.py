"""All that can be checked or worked out before Ray starts, and the run folder made from it."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from qe_ray.config.settings import TASKS, TrialSettings
from qe_ray.config.space import Space
from qe_ray.data.dataset import Part, read_dataset
from qe_ray.data.labelling import labelled, wants_aligner
from qe_ray.data.segment import gold_labels
from qe_ray.data.split import ReadOptions
from qe_ray.data.text import Casing
from qe_ray.errors import InputError
from qe_ray.metrics.scores import constant_tasks
from qe_ray.metrics.thresholds import metric_parts
from qe_ray.model.aligner import WordAligner
from qe_ray.model.edit_rates import EditRates
from qe_ray.model.features import Models
from qe_ray.model.limits import Limits, warn_of_cuts, warn_of_unknown_words
from qe_ray.model.predictors.sources import pin, verified_path
from qe_ray.storage import PARTIAL
from qe_ray.training.records import Run
from qe_ray.training.resuming import data_digests, refuse_changed_data, refuse_changed_settings

log = logging.getLogger(__name__)


@dataclass
class Prepared:
    run: Run
    space: Space
    parts: dict[str, Part]
    manifest: dict[str, Any]
    # The splits for which the pseudo-PE model must still translate.
    to_translate: list[str]

    def write(self) -> None:
        run, train = self.run, self.parts["train"].segments
        if any(trial.evidence.edit_rates for trial in self.space.structures()):
            run.edit_rates_file.write_json(EditRates.count(train, self.manifest["tasks"]).totals, indent=None)
        for name, part in self.parts.items():
            scorable = [segment for segment in part.segments if not segment.error]
            if name != "train" and scorable and scorable[0].labels:
                run.write_segments(name, scorable)


def _check_post_edits(parts: dict[str, Part], trials: Sequence[TrialSettings], model: str | None) -> list[str]:
    """Returns the splits that need a pseudo-PE and have none."""
    kinds = {trial.train.post_edit for trial in trials if trial.reads_post_edit}
    train = parts["train"].split
    if kinds - {"pseudo"} and "pe" not in train.fields:
        raise InputError(f"{train.location}: no post-edits (.pe) to train on; add them, or set train.post_edit=pseudo")
    needing = [name for name in parts if (kinds - {"human"} if name == "train" else kinds)]
    missing = [name for name in needing if not parts[name].split.pseudo_pe_fields]
    if missing and not model:
        raise InputError(
            f"{parts[missing[0]].split.location}.ppe: the pseudo-PE is missing, and this search space reads one; "
            "add it (a .ppe file or ppe column), or name a translation model with --set pseudo_pe_model=NAME"
        )
    return missing


def _apply_limits(name: str, part: Part, limits: Limits, skip_invalid: bool) -> None:
    for segment in part.segments:
        limits.mark(segment, part.split.where(segment.line), skip_invalid)
    if (invalid := sum(bool(segment.error) for segment in part.segments)) and name in ("train", "dev"):
        log.warning(f"{name}: leaving out {invalid} sentences that are past a length limit")
        part.segments = [segment for segment in part.segments if not segment.error]
        if not part.segments:
            raise InputError(f"{part.split.location}: no {name} sentence is within the length limits")
    warn_of_cuts(name, sum(map(limits.cuts_pseudo_pe, part.segments)))


def _derive_labels(part: Part, aligner: str | None) -> None:
    align = WordAligner(aligner) if aligner and wants_aligner(part.split) else None
    if "pe" in part.split.fields and (align or not {"tags", "hter"} <= set(part.split.fields)):
        log.info(f"{part.split.location.name}: deriving the missing labels from the post-edits")
    labelled(part.split, [segment for segment in part.segments if not segment.error], align)


def _tasks(parts: dict[str, Part], metric: str) -> list[str]:
    train, dev = parts["train"], parts["dev"]
    tasks = [task for task in TASKS if task in train.segments[0].labels and task in dev.segments[0].labels]
    if not tasks:
        raise InputError(
            f"{train.split.location}: train and dev share no labels; both need .hter, .tags, .source_tags or .pe"
        )
    if off := [task for task in TASKS if task not in tasks]:
        log.warning(f"No labels in both train and dev for: {', '.join(off)}. Those heads are off")
    gold = gold_labels(dev.segments, tasks)
    constant = ", ".join(constant_tasks(gold))
    if not metric_parts(metric, gold):
        cause = f"its labels are constant ({constant})" if constant else "it lacks the labels"
        raise InputError(f"{dev.split.location}: search.metric {metric} cannot rank trials on dev, since {cause}")
    if constant:
        log.warning(f"{dev.split.location}: the dev labels are constant for {constant}, so no trial is ranked by them")
    return tasks


def prepare(space: Space, data: str, options: ReadOptions, run: Run, skip_invalid: bool) -> Prepared:
    """Writes nothing."""
    resuming = run.manifest_file.is_file()
    if resuming:
        refuse_changed_settings(run, space)
    elif run.folder.is_file() or any(not name.endswith(PARTIAL) for name in (run.folder / "trials").names()):
        raise InputError(f"{run.folder}: exists, and is not a run folder; choose another --out")
    trials = space.structures()
    parts = read_dataset(data, options, space.run.search.seed)
    to_translate = _check_post_edits(parts, trials, space.run.pseudo_pe_model)

    translator = space.run.pseudo_pe_model if to_translate else None
    sources = dict(Models.of(run.manifest, "fp32").sources) if resuming else {}
    for name in {trial.predictor for trial in trials} | ({translator} if translator else set()):
        sources[name] = sources.get(name) or pin(name)
        verified_path(sources[name])
    models = Models(sources, space.run.pair, "fp32")
    limits = Limits(models, trials, translator)
    for name, part in parts.items():
        _apply_limits(name, part, limits, skip_invalid)
        _derive_labels(part, space.run.aligner)
    train = parts["train"].segments
    warn_of_unknown_words(models, trials, train)

    digests = {name: data_digests(parts[name].segments) for name in ("train", "dev")}
    if resuming:
        refuse_changed_data(run, digests)
    manifest = {
        "pair": space.run.pair,
        "space": space.dotted(),
        "tasks": _tasks(parts, space.run.search.metric),
        "models": {name: asdict(source) for name, source in sources.items()},
        "text": {
            "tokenised_by": "qe-ray" if options.raw else "user",
            "truecased": Casing(segment.mt_tokens for segment in train).truecased,
        },
        "data": digests,
    }
    return Prepared(run, space, parts, manifest, to_translate)
