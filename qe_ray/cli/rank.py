"""rank."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument

from qe_ray.cli import options
from qe_ray.cli.jobs import Model, Others, open_job, scored
from qe_ray.cli.printing import print_json, print_left_alone, print_table
from qe_ray.errors import InputError

if TYPE_CHECKING:
    from qe_ray.data.split import ReadOptions


@options.reads_files("pair")
def rank(
    reading: "ReadOptions",
    files: Annotated[list[str], Argument(metavar="FILE FILE...", help="Each engine's translation of the same job.")],
    model: Model = options.DEFAULT_MODEL,
    others: Others = 0,
    glossary: options.GlossaryFile = None,
    as_json: options.Json = False,
    precision: options.Precision = "int8",
    device: options.Device = "auto",
    predictor: options.MovedPredictors = None,
    plugin: options.Plugins = None,
    skip_invalid: options.SkipInvalid = False,
) -> None:
    """Compare engines on the same sources, by their mean risk."""
    import numpy as np

    from qe_ray.model.builtin import open_ensemble
    from qe_ray.review.candidates import add_others
    from qe_ray.review.ranking import ranked, same_order
    from qe_ray.review.repeats import repeat_groups
    from qe_ray.review.scored import read_job

    if len(files) < 2:
        raise InputError("rank needs at least two files, one for each engine")
    stored, terms = open_ensemble(model, predictor), options.glossary_from(glossary, reading)
    given = [read_job(open_job([file], stored, reading)) for file in files]
    orders = same_order(files, [job.segments for job in given])
    if stored.manifest.uses_pseudo_pe:
        for places in zip(*orders, strict=True):
            add_others([job.entries[at].segment for job, at in zip(given, places, strict=True)], others)
    jobs = scored(given, stored, precision=precision, device=device, glossary=terms, skip_invalid=skip_invalid)
    rows = [[job.rows[at] for at in order] for job, order in zip(jobs, orders, strict=True)]
    risks, words = np.array([[row.risk for row in own] for own in rows]), np.array([row.words for row in rows[0]])
    groups = repeat_groups([row.segment for own in rows for row in own])[: len(words)]
    engines, distinct = ranked(files, risks, words, groups), len(set(groups))
    left_alone = {file: job.left_alone for file, job in zip(files, jobs, strict=True) if job.left_alone}
    if as_json:
        print_json({"engines": engines, "segments": len(words), "distinct": distinct, "left_alone": left_alone})
        return
    print_table([["engine", "risk", "95% interval", "p against the best"], *(list(own.values()) for own in engines)])
    for file, counts in left_alone.items():
        print_left_alone(counts, f" in {file}")
    print(
        f"Over {len(words):,} segments, {distinct:,} distinct. "
        "Lower is better; with p above 0.05, the difference may be chance."
    )
