"""From prepared data to a run folder that holds all that a worker needs."""

import itertools
import logging
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from qe_ray.data.corpus import Corpus, targets_of
from qe_ray.data.faults.making import faults, good_rows, post_edits_as_mt
from qe_ray.data.labelling import add_source_tags, needs_links
from qe_ray.data.segment import Segment
from qe_ray.features.evidence.edit_rates import EditRates
from qe_ray.features.limits import Limits
from qe_ray.features.post_edits import as_pseudo_pe
from qe_ray.metrics.layouts import Array
from qe_ray.training.preparation.asking import answers, to_ask_about
from qe_ray.training.preparation.checks import Prepared, needs_pseudo_pe, post_edit_kinds
from qe_ray.training.preparation.derived import Alignment, Translation, Workers, results
from qe_ray.training.preparation.reading import TRAINED_ON, Part
from qe_ray.training.preparation.translators import adapted_pe_adder, tune_translators

log = logging.getLogger(__name__)


def _settle_precision(prepared: Prepared, workers: Workers) -> None:
    if not prepared.manifest.pseudo_pe_precision:
        prepared.manifest = replace(prepared.manifest, pseudo_pe_precision=workers.precision())
        prepared.run.write_manifest(prepared.manifest)


def _with_answers(prepared: Prepared, name: str) -> Part:
    """With the service's pseudo-PEs. Where one is rejected but needed, it is left to the translator or else empty."""
    part, space = prepared.parts[name], prepared.space
    is_asked_about, kinds = to_ask_about(space, name), post_edit_kinds(space)
    if not (space.run.service.model and any(part.where(is_asked_about))):
        return part
    log.info(f"{name}: taking pseudo-PEs from {space.run.service.model}")
    texts = answers(part.where(is_asked_about), space.run.service, prepared.run.folder / "pseudo_pe")

    def segments() -> Iterator[Segment]:
        for segment in part:
            if is_asked_about(segment) and (text := next(texts)):
                segment.pseudo_pes = [as_pseudo_pe(text, segment)]
            elif not prepared.translator and needs_pseudo_pe(name, segment, kinds):
                segment.pseudo_pes = [[]]
            yield segment

    return Part(Corpus.write(Path(prepared.scratch.name) / f"answered-{name}", segments()))


def _completed(prepared: Prepared, name: str, workers: Workers) -> Part:
    """With its pseudo-PEs, and the source tags that need an aligner."""
    part, folder = _with_answers(prepared, name), prepared.run.folder
    lacks_pseudo_pe = partial(needs_pseudo_pe, name, kinds=post_edit_kinds(prepared.space))
    untranslated, unaligned = part.where(lacks_pseudo_pe), part.where(needs_links)
    texts = links = add_adapted_pes = None
    if prepared.translator and any(untranslated):
        _settle_precision(prepared, workers)
        log.info(f"{name}: taking pseudo-PEs from {prepared.translator}")
        job = Translation(prepared.models, prepared.translator, str(prepared.manifest.pseudo_pe_precision), exact=True)
        texts = results(job, lambda: ((s.pair, s.src_tokens) for s in untranslated), folder / "pseudo_pe", workers)
    if prepared.space.adapted_model:
        _settle_precision(prepared, workers)
        add_adapted_pes = adapted_pe_adder(prepared.run, part, name == "train", workers)
    if prepared.aligner and any(unaligned):
        log.info(f"{name}: taking source tags from the word alignments of {prepared.aligner}")
        aligning = Alignment(prepared.models, prepared.aligner)
        links = results(aligning, lambda: ((s.src_tokens, s.post_edit) for s in unaligned), folder / "links", workers)

    def segments() -> Iterator[Segment]:
        for segment in part:
            if texts and lacks_pseudo_pe(segment):
                segment.pseudo_pes = [as_pseudo_pe(next(texts), segment)]
            if add_adapted_pes:
                add_adapted_pes(segment)
            if links and needs_links(segment):
                add_source_tags(segment, next(links))
            yield segment

    if not (texts or links or add_adapted_pes):
        return part
    return Part(Corpus.write(Path(prepared.scratch.name) / f"whole-{name}", segments()))


def _edit_rates(prepared: Prepared) -> EditRates | None:
    run, manifest = prepared.run, prepared.manifest
    evidence = [trial.evidence for trial in prepared.space.structures()]
    if not any(own.counts_words for own in evidence):
        return None
    inherited = manifest.start and manifest.start.edit_rates_file
    earlier = (run.init / inherited).read_json() if inherited else None
    counted = prepared.parts["train"] if prepared.space.run.count_edits else ()
    rates = EditRates.count(counted, manifest.tasks, earlier, lexicon=any(own.lexicon for own in evidence))
    run.edit_rates_file.write_json(rates.stored, indent=None)
    return rates


def augmented(prepared: Prepared) -> Iterator[Segment]:
    """The training rows, then those made from them. None of these is longer than the run has been checked for."""
    train, settings = prepared.parts["train"], prepared.space.run
    yield from train
    shares, seed, limits = settings.augment, settings.search.seed, Limits(prepared.models, prepared.space.structures())
    good = post_edits_as_mt(train if shares.post_edits else (), shares.post_edits, seed)
    faulty = (row for _, row in faults(good_rows(train if shares.faults else ()), shares.faults, seed))
    for row in itertools.chain(good, faulty):
        if len(row.src_tokens) + len(row.mt_tokens) <= prepared.manifest.longest_words and not limits.problem(row):
            yield row


def _write_corpus(prepared: Prepared) -> dict[str, list[str]]:
    """Each row goes with its targets and edit rates, so that no worker needs to count or convert anything."""
    rates, shards = _edit_rates(prepared), {}
    lexicon = any(trial.evidence.lexicon for trial in prepared.space.structures())
    for name in TRAINED_ON:

        def arrays(segment: Segment, training: bool = name == "train") -> dict[str, Array]:
            counted = rates.arrays(segment, training, lexicon=lexicon) if rates else {}
            return targets_of(segment, prepared.manifest.tasks) | counted

        rows = augmented(prepared) if name == "train" else prepared.parts[name]
        corpus = Corpus.write(Path(prepared.scratch.name) / f"final-{name}", rows, arrays)
        shards[name] = prepared.run.add_shards(name, corpus)
    return shards


def write_run(prepared: Prepared, workers: Workers) -> None:
    """Every step is safe to repeat. Afterwards `prepared.parts` are complete, apart from train on resuming."""
    run, origin = prepared.run, prepared.origin
    if origin and not run.manifest_file.is_file():
        for name in origin.start.files:
            (run.init / name).write_bytes((origin.folder / name).read_bytes())
    run.write_manifest(prepared.manifest)
    if not prepared.manifest.start:
        tune_translators(run, prepared.parts["train"], workers)
    has_corpus = run.has_corpus()
    for name in (name for name in prepared.parts if name != "train" or not has_corpus):
        prepared.parts[name] = _completed(prepared, name, workers)
    scored: dict[str, int | None] = {}
    for name in (name for name in prepared.parts if name != "train"):
        scorable = [segment for segment in prepared.parts[name] if not segment.error]
        if any(segment.labels for segment in scorable):
            run.write_segments(name, scorable)
            scored[name] = len(scorable)
    corpus = prepared.manifest.corpus if has_corpus else _write_corpus(prepared)
    gone, prepared.manifest = (
        run.manifest.scored.keys() - scored,
        replace(prepared.manifest, corpus=corpus, scored=scored),
    )
    run.write_manifest(prepared.manifest)
    for name in gone:
        run.segments_file(name).delete()
