"""score, threshold and rank."""

import logging
import math
from collections.abc import Collection, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from qe_ray.cli import options
from qe_ray.cli.printing import harmless, print_json, print_marked, print_table
from qe_ray.errors import InputError

if TYPE_CHECKING:
    from qe_ray.data.split import ReadOptions, Split
    from qe_ray.model.store import Manifest
    from qe_ray.review.scored import Reading, ScoredJob

Model = Annotated[str, Option(metavar="M", help=options.MODEL_HELP)]
_CURVE_LINES, _BAR = 10, 30
log = logging.getLogger(__name__)


class _Scorer:
    """A command's model and its options for reading. Files are read and checked before the model is loaded."""

    def __init__(self, context: typer.Context, reading: "ReadOptions") -> None:
        from qe_ray.model.builtin import model_folder
        from qe_ray.model.store import read_manifest

        self._given = context.params
        self._folder = model_folder(self._given["model"])
        self.manifest: Manifest = read_manifest(self._folder)
        self._reading = replace(reading, raw=True)
        self._ensemble: Any = None

    def splits(self, files: Sequence[str]) -> list["Split"]:
        from qe_ray.data.dataset import open_splits

        return [split for file in files for split in open_splits(file, self._reading, self.manifest.default_pair)]

    def score(self, reading: "Reading") -> "ScoredJob":
        from qe_ray.cluster.runtime.progress import StatusLine
        from qe_ray.review.scored import score_job
        from qe_ray.scoring.scorer import PredictOptions, Scorer

        if self._ensemble is None:
            manifest = self.manifest.with_moved(self._given["predictor"] or [])
            self._ensemble = Scorer(self._folder, manifest, self._given["precision"])
        asked, line = PredictOptions(cuts=self._given.get("cuts", "review"), checks=True, paragraphs=True), StatusLine()
        return score_job(self._ensemble, reading, asked, self._given["skip_invalid"], partial(line.count, "Scored"))


def _check_share(value: float | None, option: str, ends: Collection[float]) -> None:
    if value is not None and not (0 < value < 1 or value in ends):
        raise InputError(f"{option} {value:g}: give a fraction between 0 and 1, such as 0.05 for 5%")


def _print_review(job: "ScoredJob", summary: dict[str, Any], cut: float | None, worst: int) -> None:
    from rich.console import Console

    from qe_ray.review.scored import reasons

    names = ["segments", "words", "flagged", *["skipped"] * (cut is not None), "hter", "risk"]
    groups = [*summary["by_file"].items(), *summary["by_pair"].items()]
    groups += [("all", summary | {"skipped": summary["below_cut"]})] * (
        min(len(summary[by]) for by in ("by_file", "by_pair")) > 1
    )
    rounded = ([f"{own[n]:.2f}" if isinstance(own[n], float) else own[n] for n in names] for _, own in groups)
    print_table([["", *names], *([title, *cells] for (title, _), cells in zip(groups, rounded, strict=True))])
    if job.left_alone:
        print(harmless(f"Left alone: {reasons(job.left_alone)}"))
    console = Console(highlight=False)
    for row in sorted((row for row in job.rows if row.risk >= (cut or 0)), key=lambda row: -row.risk)[:worst]:
        print()
        print_marked(console, row.prediction, f"{row.file}, {row.name}" if len(summary["by_file"]) > 1 else row.name)


@options.reads_files("pair")
def score(
    context: typer.Context,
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
    skip_invalid: options.SkipInvalid = False,
) -> None:
    """Score a translation job, with no training, and show the segments that most need a translator."""
    from qe_ray.review.outputs import check_output, write_output
    from qe_ray.review.scored import read_job, summary
    from qe_ray.storage import Location

    _check_share(skip_below, "--skip-below", (0, 1, math.nextafter(1, 2)))
    splits = (scorer := _Scorer(context, reading)).splits(files)
    if out:
        check_output(Location.of(out), splits)
    job = scorer.score(read_job(splits))
    figures = summary(job, skip_below)
    if out:
        write_output(job, Location.of(out), scorer.manifest, figures, skip_below)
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
    context: typer.Context,
    reading: "ReadOptions",
    file: Annotated[str, Argument(help="A job like those to come, with a post-edit column or --post-edited.")],
    tolerate: Annotated[float, Option(metavar="HTER", help="A skipped segment that needed more is a miss.")],
    miss_rate: Annotated[float, Option(metavar="R", help="The share of skipped segments that may be misses.")],
    model: Model = options.DEFAULT_MODEL,
    out: Annotated[str | None, Option(metavar="FILE", help="The curve as a .png, .svg or .pdf chart.")] = None,
    as_json: options.Json = False,
    precision: options.Precision = "int8",
    predictor: options.MovedPredictors = None,
    skip_invalid: options.SkipInvalid = False,
) -> None:
    """From your own post-edits, find the highest risk that is safe to leave unreviewed."""
    import numpy as np

    from qe_ray.review import threshold as cutting
    from qe_ray.review.scored import read_post_edited
    from qe_ray.storage import Location

    _check_share(tolerate, "--tolerate", (0,))
    _check_share(miss_rate, "--miss-rate", ())
    if out and Location.of(out).suffix not in (".png", ".svg", ".pdf"):
        raise InputError(f"--out {out}: a chart must end in .png, .svg or .pdf")
    rows = (scorer := _Scorer(context, reading)).score(read_post_edited(scorer.splits([file]))).rows
    risks, missed = np.array([row.risk for row in rows]), np.array([r.segment.labels["hter"] > tolerate for r in rows])
    cut, points = cutting.safe_cut(risks, missed, miss_rate), cutting.curve(risks, missed)
    if out:
        Location.of(out).write_bytes(cutting.chart(points, cut, miss_rate, Location.of(out).suffix))
    if cut:
        verdict = (
            f"Use --skip-below {math.floor(cut.threshold * 1e4) / 1e4:g}. That skips {cut.skipped:.0%} of these "
            f"{len(rows):,} segments, and {cut.miss_rate:.1%} of those needed more than {tolerate:g} HTER. With 95% "
            f"confidence, at most {miss_rate:.1%} will in text like this."
        )
    elif len(rows) < (needed := cutting.rows_needed(miss_rate)):
        verdict = (
            f"Too few rows: a miss rate of {miss_rate:.1%} cannot be shown with {len(rows):,}. "
            f"It takes at least {needed:,}, and usually ten times that."
        )
    else:
        verdict = (
            f"No cut is safe: none keeps the misses under {miss_rate:.1%} with 95% confidence. "
            "Add post-edits, tolerate more, or adapt the model."
        )
    if as_json:
        log.info(verdict)
        found = asdict(cut) if cut else {"threshold": None, "skipped": 0.0, "miss_rate": None, "miss_rate_high": None}
        print_json(
            found | {"segments": len(rows), "curve": list(map(asdict, points[::-1][:: len(points) // 100 + 1][::-1]))}
        )
    else:
        _print_curve(points)
        print(verdict)


@options.reads_files("pair")
def rank(
    context: typer.Context,
    reading: "ReadOptions",
    files: Annotated[list[str], Argument(metavar="FILE FILE...", help="Each engine's translation of the same job.")],
    model: Model = options.DEFAULT_MODEL,
    as_json: options.Json = False,
    precision: options.Precision = "int8",
    predictor: options.MovedPredictors = None,
    skip_invalid: options.SkipInvalid = False,
) -> None:
    """Compare engines on the same sources, by their mean risk."""
    import numpy as np

    from qe_ray.review.ranking import ranked, same_order
    from qe_ray.review.scored import read_job

    if len(files) < 2:
        raise InputError("rank needs at least two files, one for each engine")
    scorer = _Scorer(context, reading)
    readings = [read_job(scorer.splits([file])) for file in files]
    orders = same_order(files, [[entry.segment for entry in own.entries] for own in readings])
    rows = [[job.rows[at] for at in order] for job, order in zip(map(scorer.score, readings), orders, strict=True)]
    engines = ranked(files, np.array([[r.risk for r in own] for own in rows]), np.array([r.words for r in rows[0]]))
    if as_json:
        print_json({"engines": engines, "segments": len(rows[0])})
        return
    print_table([["engine", "risk", "95% interval", "p against the best"], *(list(own.values()) for own in engines)])
    print(f"Over {len(rows[0]):,} segments. Lower is better; with p above 0.05, the difference may be chance.")
