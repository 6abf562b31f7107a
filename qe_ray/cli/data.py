"""fetch, stats, label, corrupt and pseudo-pe."""

import logging
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from qe_ray.cli import options
from qe_ray.cli.printing import print_figures, print_paths
from qe_ray.errors import InputError

log = logging.getLogger(__name__)


def fetch(
    release: Annotated[Literal["wmt20", "wmt21", "wmt22", "critical"], Argument(help="wmt20 is the paper's data.")],
    pair: Annotated[str, Argument(help="The languages, such as en-de; or all, for a folder a pair.")],
    out: Annotated[str, Option(metavar="DIR", help="Becomes a folder that --data takes.")],
    splits: Annotated[list[str] | None, Option("--split", help="Only this split, such as dev.")] = None,
    base_url: Annotated[str | None, Option(help="A mirror that serves COMMIT/PATH. Default: GitHub.")] = None,
) -> None:
    """Download the data of the WMT quality estimation tasks."""
    from qe_ray.data import fetch as downloads
    from qe_ray.storage import Location

    print_paths(downloads.fetch(release, pair, Location.of(out), base_url, splits or []))


def stats(
    context: typer.Context,
    split: options.SplitName,
    as_json: options.Json = False,
    raw: options.Raw = False,
    pair: options.Pair = None,
    encoding: options.Encoding = "utf-8",
    columns: options.Columns = None,
    tsv_quotes: options.TsvQuotes = "auto",
) -> None:
    """Sizes, shares of BAD tags, sentence scores and BLEU of a split."""
    from qe_ray.data.dataset import open_splits
    from qe_ray.data.labelling import labelled
    from qe_ray.data.stats import describe

    splits = open_splits(split, options.reading(context, pair))
    segments = [segment for one in splits for segment in labelled(one, one.segments())]
    shared = [name for name in splits[0].pseudo_pe_fields if all(name in one.fields for one in splits)]
    print_figures(describe(segments, shared), as_json)


def label(
    context: typer.Context,
    split: options.SplitName,
    out: Annotated[str, Option(metavar="PREFIX", help="Gets the tokenised text with .tags, .hter and .source_tags.")],
    alignments: Annotated[str | None, Option(metavar="FILE", help="Source-to-post-edit links (Pharaoh).")] = None,
    aligner: Annotated[str | None, Option(metavar="NAME", help="A multilingual encoder to compute them.")] = None,
    post_edited: options.PostEdited = None,
    raw: options.Raw = False,
    pair: options.Pair = None,
    encoding: options.Encoding = "utf-8",
    columns: options.Columns = None,
    tsv_quotes: options.TsvQuotes = "auto",
) -> None:
    """Derive word tags, gap tags and HTER from post-edits; with an alignment, source tags too."""
    from qe_ray.data.labelling import write_labels
    from qe_ray.data.split import Split
    from qe_ray.storage import Location

    sentences = Split(split, options.reading(context, pair), needs=("src", "mt", "pe"))
    align = None
    if aligner and not alignments:
        from qe_ray.hardware import Compute
        from qe_ray.predictors.aligner import WordAligner
        from qe_ray.predictors.pinned import PinnedModels
        from qe_ray.predictors.sources import pin

        align = WordAligner(PinnedModels({aligner: pin(aligner)}, None, Compute.here("fp32")), aligner)
    files = write_labels(sentences, Location.of(out), Location.of(alignments) if alignments else None, align)
    if not any(file.suffix == ".source_tags" for file in files):
        log.info("No source tags: they need --alignments FILE or --aligner NAME")
    print_paths(files)


def corrupt(
    context: typer.Context,
    split: options.SplitName,
    out: Annotated[str, Option(metavar="FILE", help="A .jsonl, .tsv, .csv or .parquet file, with tokenised text.")],
    seed: Annotated[int, Option(metavar="N", help="The same seed gives the same faults.")] = 0,
    per_row: Annotated[float, Option(min=0, max=100, help="Faults for each good translation.")] = 1,
    kinds: Annotated[list[str] | None, Option("--kind", help="Only this kind, such as number.")] = None,
    raw: options.Raw = False,
    pair: options.Pair = None,
    encoding: options.Encoding = "utf-8",
    columns: options.Columns = None,
    tsv_quotes: options.TsvQuotes = "auto",
) -> None:
    """Make labelled faults from good translations: the post-edits, or else the MT unless its labels find errors."""
    from qe_ray.data.dataset import open_splits
    from qe_ray.data.faults.making import ALL_KINDS, faults, good_rows
    from qe_ray.data.faults.writing import write_faults
    from qe_ray.formats.predictions import refuse_overwriting
    from qe_ray.storage import Location

    for kind in set(kinds or ()) - set(ALL_KINDS):
        raise InputError(f"--kind {kind}: the kinds are {', '.join(ALL_KINDS)}")
    splits = open_splits(split, options.reading(context, pair))
    for one in splits:
        refuse_overwriting(Location.of(out), one.location)
    good = good_rows((segment for one in splits for segment in one.segments()), unless_labelled=True)
    made = write_faults(faults(good, per_row, seed, kinds or ALL_KINDS), Location.of(out))
    log.info(f"Made {made.total():,} faults: " + ", ".join(f"{count:,} {kind}" for kind, count in made.most_common()))
    print_paths([Location.of(out)])


def pseudo_pe(
    context: typer.Context,
    split: options.SplitName,
    pair: Annotated[str, Option(help="The languages, such as en-de.")],
    model: Annotated[str, Option(metavar="NAME", help="A translation model: a hub name, a folder or a .pt file.")],
    out: Annotated[str, Option(metavar="FILE", help="Such as data/dev.ppe.")],
    exact: Annotated[bool, Option("--exact", help="Translate as `predict` does, never with CTranslate2.")] = False,
    raw: options.Raw = False,
    encoding: options.Encoding = "utf-8",
    columns: options.Columns = None,
    tsv_quotes: options.TsvQuotes = "auto",
    actors: options.Actors = None,
    cpus_per_actor: options.CpusPerActor = None,
    gpus_per_actor: options.GpusPerActor = None,
    address: options.Address = None,
) -> None:
    """Translate the source into pseudo-post-edits. Run it again to resume."""
    from qe_ray.cluster.batch import Pool
    from qe_ray.data.split import Split
    from qe_ray.storage import Location

    sentences = Split(split, options.reading(context, pair), needs=("src",))
    pool = Pool(address=address, actors=actors, cpus=cpus_per_actor, gpus=gpus_per_actor)
    pool.check()
    from qe_ray.cluster.deriving import write_pseudo_pes

    write_pseudo_pes(sentences, model, Location.of(out), pool, exact)
    print_paths([Location.of(out)])
