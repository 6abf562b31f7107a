"""pick."""

import logging
from collections import Counter
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from qe_ray.cli import options
from qe_ray.cli.jobs import Model, Others, open_job, scored
from qe_ray.cli.printing import print_json, print_left_alone, print_table
from qe_ray.errors import InputError

if TYPE_CHECKING:
    from qe_ray.data.split import ReadOptions

OTHERS = 4
log = logging.getLogger(__name__)


@options.reads_files("pair")
def pick(
    reading: "ReadOptions",
    files: Annotated[list[str], Argument(metavar="FILE...", help="Each engine's translations, or an n-best list.")],
    out: Annotated[str, Option(metavar="FILE", help=".csv, .jsonl, .parquet, .xlsx or .html.")],
    model: Model = options.DEFAULT_MODEL,
    others: Others = OTHERS,
    glossary: options.GlossaryFile = None,
    as_json: options.Json = False,
    precision: options.Precision = "int8",
    device: options.Device = "auto",
    predictor: options.MovedPredictors = None,
    plugin: options.Plugins = None,
    skip_invalid: options.SkipInvalid = False,
) -> None:
    """Write the best of several translations for each source."""
    from qe_ray.data.guard import writing_file
    from qe_ray.model.builtin import open_ensemble
    from qe_ray.model.store import ensemble_files
    from qe_ray.review.candidates import add_others, by_source, picked
    from qe_ray.review.outputs import FOR_ANY_INPUT, write_output
    from qe_ray.review.scored import read_job, summary
    from qe_ray.storage import Location

    if Location.of(out).suffix not in FOR_ANY_INPUT:
        raise InputError(f"--out {out}: must end in {', '.join(FOR_ANY_INPUT)}")
    stored, terms = open_ensemble(model, predictor), options.glossary_from(glossary, reading)
    engines = [open_job([file], stored, reading, out) for file in files]
    with writing_file(out, [*(split for own in engines for split in own), glossary, *ensemble_files(stored.folder)]):
        given = list(map(read_job, engines))
        segments = [segment for job in given for segment in job.segments]
        groups = by_source(segments)
        if lone := sum(len(group) == 1 for group in groups):
            log.warning(f"{lone:,} of the {len(groups):,} sources have only one translation, so there is no choice")
        for group in groups if stored.manifest.uses_pseudo_pe else ():
            add_others([segments[at] for at in group], others)
        jobs = scored(given, stored, precision=precision, device=device, glossary=terms, skip_invalid=skip_invalid)
        best = picked(files, jobs)
        figures = summary(best, None)
        write_output(best, Location.of(out), stored.manifest, figures, None)
    log.info(f"Wrote {Location.of(out)}")
    wins = Counter(row.file for row in best.rows)
    counts = {file: 0 for file, job in zip(files, jobs, strict=True) if len(job.splits) == 1} | wins
    if as_json:
        kept = {name: figures[name] for name in ("risk", "flagged", "left_alone")}
        print_json({"sources": len(groups), "candidates": len(segments), "picked": counts} | kept)
        return
    print_table([["file", "picked"], *counts.items()])
    print_left_alone(best.left_alone)
    print(f"{len(groups):,} sources, {len(segments):,} candidates. The picks' mean risk is {figures['risk']:.2f}.")
