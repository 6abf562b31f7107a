"""score, threshold and rank."""

import logging
import math
from collections.abc import Collection, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from qe_ray.cli import options
from qe_ray.cli.printing import harmless, print_json, print_marked, print_table
from qe_ray.errors import InputError

if TYPE_CHECKING:
    from qe_ray.data.split import ReadOptions, Split
    from qe_ray.model.builtin import StoredEnsemble
    from qe_ray.review.scored import JobInput, ScoredJob

Model = Annotated[str, Option(metavar="M", help=options.MODEL_HELP)]
_CURVE_LINES, _BAR = 10, 30
log = logging.getLogger(__name__)


def _open(
    files: Sequence[str], stored: "StoredEnsemble", reading: "ReadOptions", out: str | None = None
) -> list["Split"]:
    from qe_ray.data.dataset import open_splits
    from qe_ray.storage import Location

    reading = stored.read_options(replace(reading, raw=True))
    return open_splits(files, reading, stored.manifest.default_pair, without=Location.of(out) if out else None)


def _score(
    jobs: Sequence["JobInput"], stored: "StoredEnsemble", precision: str, skip_invalid: bool, cuts: str = "review"
) -> list["ScoredJob"]:
    """Only this imports torch, so that a fault in the files is named at once."""
    from qe_ray.cluster.runtime.progress import StatusLine
    from qe_ray.review.scored import score_jobs
    from qe_ray.scoring.scorer import REVIEW_OPTIONS, Scorer

    scorer = Scorer(*stored, precision)
    progress = partial(StatusLine().count, "Scored")
    return score_jobs(scorer, jobs, replace(REVIEW_OPTIONS, cuts=cuts), skip_invalid, progress)


def _check_share(value: float | None, option: str, ends: Collection[float]) -> None:
    if value is not None and not (0 < value < 1 or value in ends):
        raise InputError(f"{option} {value:g}: give a fraction between 0 and 1, such as 0.05 for 5%")


def _print_review(job: "ScoredJob", summary: dict[str, Any], skip_below: float | None, worst: int) -> None:
    from rich.console import Console

    from qe_ray.review.scored import reasons

    names = ["segments", "words", "flagged", *["skipped"] * (skip_below is not None), "hter", "risk"]
    groups = [*summary["by_file"].items(), *summary["by_pair"].items()]
    groups += [("all", summary | {"skipped": summary["below_cut"]})] * (
        min(len(summary[by]) for by in ("by_file", "by_pair")) > 1
    )
    rounded = ([f"{own[n]:.2f}" if isinstance(own[n], float) else own[n] for n in names] for _, own in groups)
    print_table([["", *names], *([title, *cells] for (title, _), cells in zip(groups, rounded, strict=True))])
    if job.left_alone:
        print(harmless(f"Left alone: {reasons(job.left_alone)}"))
    console = Console(highlight=False)
    for row in sorted((row for row in job.rows if row.risk >= (skip_below or 0)), key=lambda row: -row.risk)[:worst]:
        print()
        print_marked(console, row.prediction, f"{row.file}, {row.name}" if len(summary["by_file"]) > 1 else row.name)


@options.reads_files("pair")
def score(
    reading: "ReadOptions",
    files: Annotated[list[str], Argument(metavar="FILE...", help="XLIFF, TMX, PO, XLSX, or a table such as CSV.")],
    model: Model = options.DEFAULT_MODEL,
    out: Annotated[
        str | None, Option(metavar="FILE", help=".xlsx, .html, .csv, .jsonl, .parquet, or the input's own format.")
    ] = None,
    skip_below: Annotated[float | None, Option(metavar="T", help="Lower risks need no review; see threshold.")] = None,
    worst: Annotated[int, Option(min=0, help="How many of the riskiest segments to print.")] = 10,
    as_json: options.Json = False,
    cuts: options.Cuts = "review",
    precision: options.Precision = "int8",
    predictor: options.MovedPredictors = None,
    plugin: options.Plugins = None,
    skip_invalid: options.SkipInvalid = False,
) -> None:
    """Score a translation job, with no training, and show the segments that most need a translator."""
    from qe_ray.model.builtin import open_ensemble
    from qe_ray.review.outputs import check_output, write_output
    from qe_ray.review.scored import read_job, summary
    from qe_ray.storage import Location

    _check_share(skip_below, "--skip-below", (0, 1, math.nextafter(1, 2)))
    stored = open_ensemble(model, predictor)
    splits = _open(files, stored, reading, out)
    if out:
        check_output(Location.of(out), splits)
    (job,) = _score([read_job(splits)], stored, precision, skip_invalid, cuts)
    figures = summary(job, skip_below)
    if out:
        write_output(job, Location.of(out), stored.manifest, figures, skip_below)
        log.info(f"Wrote {Location.of(out)}")
    if as_json:
        print_json(figures)
    else:
        _print_review(job, figures, skip_below, worst)


def _print_curve(points: Sequence[Any]) -> None:
    shown = dict.fromkeys(next(p for p in points if p.skipped >= n / _CURVE_LINES) for n in range(1, _CURVE_LINES + 1))
    lines = (
        [f"{p.threshold:.3f}", f"{p.skipped:.0%}", f"{p.miss_rate:.1%}", "#" * round(_BAR * p.miss_rate)] for p in shown
    )
    print_table([["risk below", "skipped", "misses", ""], *lines])


@options.reads_files("post_edited", "pair")
def threshold(
    reading: "ReadOptions",
    file: Annotated[str, Argument(help="A job like those to come, with a post-edit column or --post-edited.")],
    tolerate: Annotated[float, Option(metavar="HTER", help="A skipped segment that needed more is a miss.")],
    miss_rate: Annotated[float, Option(metavar="R", help="The share of skipped segments that may be misses.")],
    model: Model = options.DEFAULT_MODEL,
    out: Annotated[str | None, Option(metavar="FILE", help="The curve as a .png, .svg or .pdf chart.")] = None,
    as_json: options.Json = False,
    precision: options.Precision = "int8",
    predictor: options.MovedPredictors = None,
    plugin: options.Plugins = None,
    skip_invalid: options.SkipInvalid = False,
) -> None:
    """From your own post-edits, find the highest risk that is safe to leave unreviewed."""
    import numpy as np

    from qe_ray.model.builtin import open_ensemble
    from qe_ray.review.scored import read_post_edited
    from qe_ray.review.threshold import chart, curve, rows_needed, safe_threshold
    from qe_ray.storage import Location

    _check_share(tolerate, "--tolerate", (0,))
    _check_share(miss_rate, "--miss-rate", ())
    if out and Location.of(out).suffix not in (".png", ".svg", ".pdf"):
        raise InputError(f"--out {out}: a chart must end in .png, .svg or .pdf")
    stored = open_ensemble(model, predictor)
    rows = _score([read_post_edited(_open([file], stored, reading))], stored, precision, skip_invalid)[0].rows
    risks, missed = np.array([row.risk for row in rows]), np.array([r.segment.labels["hter"] > tolerate for r in rows])
    safe, points = safe_threshold(risks, missed, miss_rate), curve(risks, missed)
    if out:
        Location.of(out).write_bytes(chart(points, safe, miss_rate, Location.of(out).suffix))
    if safe:
        verdict = (
            f"Use --skip-below {math.floor(safe.threshold * 1e4) / 1e4:g}. That skips {safe.skipped:.0%} of these "
            f"{len(rows):,} segments, and {safe.miss_rate:.1%} of those needed more than {tolerate:g} HTER. With 95% "
            f"confidence, at most {miss_rate:.1%} will in text like this."
        )
    elif len(rows) < (needed := rows_needed(miss_rate)):
        verdict = (
            f"Too few rows: a miss rate of {miss_rate:.1%} cannot be shown with {len(rows):,}. "
            f"It takes at least {needed:,}, and usually ten times that."
        )
    else:
        verdict = (
            f"No threshold is safe: none keeps the misses under {miss_rate:.1%} with 95% confidence. "
            "Add post-edits, tolerate more, or adapt the model."
        )
    if as_json:
        log.info(verdict)
        found = asdict(safe) if safe else {"threshold": None, "skipped": 0.0, "miss_rate": None, "miss_rate_high": None}
        print_json(
            found | {"segments": len(rows), "curve": list(map(asdict, points[::-1][:: len(points) // 100 + 1][::-1]))}
        )
    else:
        _print_curve(points)
        print(verdict)


@options.reads_files("pair")
def rank(
    reading: "ReadOptions",
    files: Annotated[list[str], Argument(metavar="FILE FILE...", help="Each engine's translation of the same job.")],
    model: Model = options.DEFAULT_MODEL,
    as_json: options.Json = False,
    precision: options.Precision = "int8",
    predictor: options.MovedPredictors = None,
    plugin: options.Plugins = None,
    skip_invalid: options.SkipInvalid = False,
) -> None:
    """Compare engines on the same sources, by their mean risk."""
    import numpy as np

    from qe_ray.model.builtin import open_ensemble
    from qe_ray.review.ranking import ranked, same_order
    from qe_ray.review.scored import read_job

    if len(files) < 2:
        raise InputError("rank needs at least two files, one for each engine")
    stored = open_ensemble(model, predictor)
    jobs = [read_job(_open([file], stored, reading)) for file in files]
    orders = same_order(files, [[entry.segment for entry in job.entries] for job in jobs])
    scored = _score(jobs, stored, precision, skip_invalid)
    rows = [[job.rows[at] for at in order] for job, order in zip(scored, orders, strict=True)]
    engines = ranked(files, np.array([[r.risk for r in own] for own in rows]), np.array([r.words for r in rows[0]]))
    if as_json:
        print_json({"engines": engines, "segments": len(rows[0])})
        return
    print_table([["engine", "risk", "95% interval", "p against the best"], *(list(own.values()) for own in engines)])
    print(f"Over {len(rows[0]):,} segments. Lower is better; with p above 0.05, the difference may be chance.")
