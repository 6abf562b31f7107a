"""stats, label and corrupt."""

import logging
from collections import Counter
from typing import TYPE_CHECKING, Annotated

from typer import Option

from qe_ray.cli import options
from qe_ray.cli.printing import print_figures, print_paths
from qe_ray.errors import InputError

if TYPE_CHECKING:
    from qe_ray.data.split import ReadOptions

log = logging.getLogger(__name__)


@options.reads_files("raw", "pair")
def stats(
    reading: "ReadOptions",
    split: options.SplitName,
    as_json: options.Json = False,
) -> None:
    """Sizes, shares of BAD tags, sentence scores and BLEU of a split."""
    from qe_ray.data.dataset import open_splits
    from qe_ray.data.labelling import labelled
    from qe_ray.data.stats import describe

    splits = open_splits(split, reading)
    segments = [segment for one in splits for segment in labelled(one, one.segments())]
    shared = [name for name in splits[0].pseudo_pe_fields if all(name in one.fields for one in splits)]
    # Systems compare only on the same rows.
    complete = all(len(segment.pseudo_pes) >= len(splits[0].pseudo_pe_fields) for segment in segments)
    left_alone = sum((one.table.left_alone for one in splits if one.table), Counter[str]())
    figures = describe(segments, shared if complete else [])
    if left_alone and as_json:
        figures["left_alone"] = dict(left_alone)
    elif left_alone:
        figures |= {f"left alone: {reason}": count for reason, count in left_alone.most_common()}
    print_figures(figures, as_json)


@options.reads_files("post_edited", "raw", "pair")
def label(
    reading: "ReadOptions",
    split: options.SplitName,
    out: Annotated[str, Option(metavar="PREFIX", help="Gets the tokenised text with .tags, .hter and .source_tags.")],
    alignments: Annotated[str | None, Option(metavar="FILE", help="Source-to-post-edit links (Pharaoh).")] = None,
    aligner: Annotated[str | None, Option(metavar="NAME", help="A multilingual encoder to compute them.")] = None,
) -> None:
    """Derive word tags, gap tags and HTER from post-edits; with an alignment, source tags too."""
    from qe_ray.data.labelling import write_labels
    from qe_ray.data.split import Split
    from qe_ray.storage import Location

    sentences = Split(split, reading, needs=("src", "mt", "pe"))
    align = None
    if aligner and not alignments:
        from qe_ray.backbones.aligner import WordAligner
        from qe_ray.backbones.pinned import PinnedModels
        from qe_ray.backbones.sources import pin
        from qe_ray.hardware import Compute

        align = WordAligner(PinnedModels({aligner: pin(aligner)}, None, Compute.here("fp32")), aligner)
    files = write_labels(sentences, Location.of(out), Location.of(alignments) if alignments else None, align)
    if not any(file.suffix == ".source_tags" for file in files):
        log.info("No source tags: they need --alignments FILE or --aligner NAME")
    print_paths(files)


@options.reads_files("raw", "pair")
def corrupt(
    reading: "ReadOptions",
    split: options.SplitName,
    out: Annotated[str, Option(metavar="FILE", help="A .jsonl, .tsv, .csv or .parquet file, with tokenised text.")],
    seed: Annotated[int, Option(metavar="N", help="The same seed gives the same faults.")] = 0,
    per_row: Annotated[float, Option(min=0, max=100, help="Faults for each good translation.")] = 1,
    kinds: Annotated[list[str] | None, Option("--kind", help="Only this kind, such as number.")] = None,
) -> None:
    """Make labelled faults from good translations: the post-edits, or else the MT unless its labels find errors."""
    from qe_ray.data.dataset import open_splits
    from qe_ray.data.faults.making import ALL_KINDS, faults, good_rows
    from qe_ray.data.faults.writing import write_faults
    from qe_ray.data.guard import writing_file
    from qe_ray.storage import Location

    if unknown := [kind for kind in kinds or () if kind not in ALL_KINDS]:
        raise InputError(f"--kind {unknown[0]}: the kinds are {', '.join(ALL_KINDS)}")
    splits = open_splits(split, reading, without=Location.of(out))
    with writing_file(out, splits):
        good = good_rows((segment for one in splits for segment in one.segments()), unless_labelled=True)
        made = write_faults(faults(good, per_row, seed, kinds or ALL_KINDS), Location.of(out))
    log.info(f"Made {made.total():,} faults: " + ", ".join(f"{count:,} {kind}" for kind, count in made.most_common()))
    print_paths([Location.of(out)])
