"""All that can be checked or worked out before Ray starts. It needs tokenisers alone, and writes only scratch files."""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from qe_ray.backbones.aligner import WordAligner
from qe_ray.backbones.pinned import PinnedModels
from qe_ray.backbones.sources import ModelSource, pin
from qe_ray.config.settings import with_companions
from qe_ray.config.space import Space
from qe_ray.data.dataset import DEV_SHARE, find_dataset
from qe_ray.data.guard import refuse_inputs
from qe_ray.data.labelling import needs_links
from qe_ray.data.segment import Segment, gold_labels
from qe_ray.data.split import ReadOptions, Split
from qe_ray.errors import InputError
from qe_ray.features.evidence.lexicon import check_countable
from qe_ray.features.limits import Limits, warn_of_lost_spellings
from qe_ray.metrics.scores import constant_tasks
from qe_ray.metrics.thresholds import metric_parts
from qe_ray.scratch import Scratch
from qe_ray.tasks import SENTENCE_TASKS
from qe_ray.training.folder import format_1, lease
from qe_ray.training.folder.manifest import Origin, RunManifest
from qe_ray.training.folder.ownership import check_new_run
from qe_ray.training.folder.records import Run
from qe_ray.training.folder.resuming import refuse_changed_data, refuse_changed_settings
from qe_ray.training.folder.survey import Survey
from qe_ray.training.preparation.asking import check_service
from qe_ray.training.preparation.reading import TRAINED_ON, Part, SplitReader, read_parts
from qe_ray.training.preparation.translators import check_tunable

# From a model's name, and the source that the run has pinned if it has, to the source to read.
SourceFinder = Callable[[str, ModelSource | None], ModelSource]
log = logging.getLogger(__name__)


@dataclass(kw_only=True)
class Prepared:
    run: Run
    space: Space
    manifest: RunManifest
    origin: Origin | None
    splits: dict[str, list[Split]]
    parts: dict[str, Part]
    # The models that must still add to the data.
    translator: str | None
    aligner: str | None
    scratch: Scratch

    @property
    def models(self) -> PinnedModels:
        return PinnedModels(self.manifest.models, self.space.run.only_pair)


def pinned(name: str, known: ModelSource | None) -> ModelSource:
    return known or pin(name)


def post_edit_kinds(space: Space) -> set[str]:
    return {trial.train.post_edit for trial in space.structures() if trial.reads_post_edit}


def needs_pseudo_pe(name: str, segment: Segment, kinds: Collection[str]) -> bool:
    has_enough = name == "train" and set(kinds) == {"human"} and segment.post_edit is not None
    return bool(kinds) and not (segment.pseudo_pes or segment.error or has_enough)


def _missing_pseudo_pe(where: str) -> InputError:
    return InputError(
        f"{where}: the pseudo-PE is missing, and this search space reads one; "
        "add it (a .ppe file or ppe column), or name a translation model with --set pseudo_pe_model=NAME, "
        "or a chat service with service.url and service.model"
    )


def _has_blank_ppe(split: Split) -> bool:
    names = split.pseudo_pe_fields
    return bool(split.table) and any(all(cells[name] is None for name in names) for _, cells, _ in split.cells())


def _translator(splits: Mapping[str, Sequence[Split]], space: Space) -> str | None:
    """The pseudo-PE model, if a split may need it."""
    if not (kinds := post_edit_kinds(space)):
        return None
    train, model = splits["train"], space.run.pseudo_pe_model
    if kinds - {"pseudo"} and not any("pe" in split.fields for split in train):
        where = train[0].location
        raise InputError(f"{where}: no post-edits (.pe) to train on; add them, or set train.post_edit=pseudo")
    # Training on human post-edits needs none, if no row can lack its post-edit and dev is not taken from these rows.
    spared = train if kinds == {"human"} and "dev" in splits else []
    lacking = [split for own in splits.values() for split in own if not split.pseudo_pe_fields or _has_blank_ppe(split)]
    needing = [split for split in lacking if split not in spared and not split.pseudo_pe_fields]
    if needing and not (model or space.run.service.model):
        raise _missing_pseudo_pe(f"{needing[0].location}.ppe")
    return model if any(split not in spared or split.table or "pe" not in split.fields for split in lacking) else None


def _tasks(space: Space, surveys: Mapping[str, Survey], aligning: bool, train: Sequence[Split]) -> list[str]:
    def has(name: str, task: str) -> bool:
        return bool(surveys[name].labelled[task] or (task == "source" and aligning and surveys[name].needing_links))

    unused = [task for task in SENTENCE_TASKS if task not in space.tasks and any(task in s.fields for s in train)]
    advice = "; ".join(f"to learn its {task} labels, --set loss.{task}=1" for task in unused)
    if not (tasks := [task for task in space.tasks if has("train", task) and has("dev", task)]):
        wanted = f"both need post-edits, or labels for one of {', '.join(space.tasks)}"
        raise InputError(f"{train[0].location}: train and dev share no labels; {advice or wanted}")
    if advice:
        log.info(f"{train[0].location}: {advice}")
    if off := [task for task in space.tasks if task not in tasks]:
        log.warning(f"No labels in both train and dev for: {', '.join(off)}. Those heads are off")
    return tasks


def _check_dev(dev: Sequence[Segment], tasks: Sequence[str], metric: str, where: object) -> None:
    gold = gold_labels(dev, tasks)
    constant = ", ".join(task for task in constant_tasks(gold) if task not in ("omitted", "major_words"))
    to_come = "source" in tasks and "source" not in gold and metric in ("mean", "mcc_source")
    if not metric_parts(metric, gold, tasks) and not to_come:
        cause = f"its labels are constant ({constant})" if constant else "it lacks the labels, or no loss learns them"
        raise InputError(f"{where}: search.metric {metric} cannot rank trials on dev, since {cause}")
    if constant:
        log.warning(f"{where}: the dev labels are constant for {constant}, so no trial is ranked by them")


def _manifest(run: Run, space: Space, origin: Origin | None, preset: str | None) -> RunManifest:
    """The run's own if it has begun, or else a first one."""
    lease.refuse_if_live(run.folder)
    if run.manifest_file.is_file():
        refuse_changed_settings(run, space)
        return run.manifest
    check_new_run(run, origin.start.files if origin else (), space.run.search.mlflow)
    space.check_draws()
    start, models = (origin.start, origin.models) if origin else (None, {})
    return RunManifest(space={}, start=start, models=models, preset=preset)


def _migrated_parts(
    run: Run, splits: Mapping[str, Sequence[Split]], reader: SplitReader, scratch: Path
) -> tuple[dict[str, Part], RunManifest]:
    """With the train and dev rows that the run began with."""
    trained_on = {name: own for name, own in splits.items() if name in TRAINED_ON}
    digests = format_1.cell_digests(trained_on)
    tests = {name: reader.part(name, own, scratch) for name, own in splits.items() if name not in TRAINED_ON}
    if digests == run.manifest.migrated_from and run.has_corpus():
        return {name: Part(run.corpus(name)) for name in TRAINED_ON} | tests, run.manifest
    as_then = {name: list(map(format_1.as_first_read, own)) for name, own in trained_on.items()}
    parts = read_parts(as_then, reader, {"dev": DEV_SHARE}, scratch)
    refuse_changed_data(run, {name: Survey(part).digests for name, part in parts.items()})
    return parts | tests, replace(run.manifest, migrated_from=digests)


def prepare(
    written: Space,
    data: str,
    options: ReadOptions,
    run: Run,
    skip_invalid: bool = False,
    origin: Origin | None = None,
    shares: Mapping[str, float] | None = None,
    preset: str | None = None,
    find: SourceFinder = pinned,
) -> Prepared:
    """`origin` is needed to begin a run with `init`. `shares` says which splits to hold out, if not dev alone."""
    manifest = _manifest(run, written, origin, preset)
    space = manifest.start.applied_to(written) if manifest.start else written
    settings, trials = space.run, space.structures()
    check_service(space, is_new=not run.manifest_file.is_file())
    options = replace(options, pair=settings.only_pair or options.pair, evidence_columns=space.evidence_columns)
    splits = find_dataset(data, options, settings.listed_pairs)
    refuse_inputs(map(run.predictions, splits), (split for own in splits.values() for split in own))

    sources, translator = dict(manifest.models), _translator(splits, space)
    needed = {translator, space.adapted_model, *(trial.predictor for trial in with_companions(trials))}
    sources |= {name: find(name, sources.get(name)) for name in needed if name}
    models, scratch = PinnedModels(sources, settings.only_pair), Scratch()
    limits = Limits(models, trials, translator, space.adapted_model)
    reader = SplitReader(settings=settings, tasks=space.tasks, limits=limits, skip_invalid=skip_invalid)
    if manifest.migrated_from is None:
        parts = read_parts(splits, reader, shares or {"dev": settings.dev_share}, Path(scratch.name))
    else:
        parts, manifest = _migrated_parts(run, splits, reader, Path(scratch.name))
    surveys = {name: Survey(parts[name]) for name in TRAINED_ON}
    for sample in surveys["train"].samples.values():
        warn_of_lost_spellings(models, trials, sample)
    if settings.count_edits and any(trial.evidence.lexicon for trial in trials):
        check_countable(parts["train"], splits["train"][0].location)
    if space.adapted_model and not manifest.start:
        check_tunable(models, settings.adapted_pe, parts["train"], splits["train"][0].location)
    if not (translator or settings.service.model) and (kinds := post_edit_kinds(space)):
        for name, part in parts.items():
            if lacking := next((row for row in part if needs_pseudo_pe(name, row, kinds)), None):
                raise _missing_pseudo_pe(f"{name}, line {lacking.line}")

    aligner = settings.aligner if "source" in space.tasks and any(s.needing_links for s in surveys.values()) else None
    if aligner:
        sources[aligner] = find(aligner, sources.get(aligner))
        check = WordAligner(models, aligner).encode
        for name, segment in ((name, s) for name, part in parts.items() for s in part if needs_links(s)):
            check(segment.src_tokens, segment.post_edit or [], f"{name}, line {segment.line}")
    digests = {name: survey.digests for name, survey in surveys.items()}
    if manifest.data and manifest.migrated_from is None:
        refuse_changed_data(run, digests)
    tasks = manifest.tasks or _tasks(space, surveys, bool(aligner), splits["train"])
    _check_dev(list(parts["dev"]), tasks, settings.search.metric, splits.get("dev", splits["train"])[0].location)
    manifest = replace(
        manifest,
        # Going on from this copy must not send anything anywhere.
        space=written.dotted() | {"service.url": None},
        pairs=sorted(surveys["train"].samples),
        tasks=tasks,
        models=sources,
        data=manifest.data or digests,
        longest_words=surveys["train"].longest_words,
    )
    return Prepared(
        run=run,
        space=space,
        manifest=manifest,
        origin=origin,
        splits=splits,
        parts=parts,
        translator=translator,
        aligner=aligner,
        scratch=scratch,
    )
