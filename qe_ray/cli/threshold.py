"""threshold."""

import json
import logging
import math
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from qe_ray.cli import options
from qe_ray.cli.jobs import Model, check_share, open_job, scored
from qe_ray.cli.printing import print_json, print_left_alone, print_table
from qe_ray.errors import InputError

if TYPE_CHECKING:
    from qe_ray.data.split import ReadOptions
    from qe_ray.review.threshold import OperatingPoint

_CURVE_LINES, _BAR, _CURVE_POINTS = 10, 30, 100
_CHARTS = (".png", ".svg", ".pdf")
log = logging.getLogger(__name__)


def _print_curve(points: Sequence["OperatingPoint"]) -> None:
    shown = dict.fromkeys(next(p for p in points if p.skipped >= n / _CURVE_LINES) for n in range(1, _CURVE_LINES + 1))
    lines = (
        [f"{p.threshold:.3f}", f"{p.skipped:.0%}", f"{p.miss_rate:.1%}", "#" * round(_BAR * p.miss_rate)] for p in shown
    )
    print_table([["risk below", "skipped", "misses", ""], *lines])


def _verdict(safe: "OperatingPoint | None", segments: int, distinct: int, tolerate: float, miss_rate: float) -> str:
    from qe_ray.review.threshold import rows_needed

    if safe:
        return (
            f"Use --skip-below {math.floor(safe.threshold * 1e4) / 1e4:g}. That skips {safe.skipped:.0%} of these "
            f"{segments:,} segments ({distinct:,} distinct), and {safe.miss_rate:.1%} of those needed more than "
            f"{tolerate:g} HTER. With 95% confidence, at most {miss_rate:.1%} will in text like this."
        )
    if distinct < (needed := rows_needed(miss_rate)):
        repeats = f", since the other {segments - distinct:,} repeat them or nearly so" * (segments > distinct)
        return (
            f"Too few distinct segments: a miss rate of {miss_rate:.1%} cannot be shown with {distinct:,}{repeats}. "
            f"It takes at least {needed:,}, and usually ten times that."
        )
    return (
        f"No threshold is safe: none keeps the misses under {miss_rate:.1%} with 95% confidence, on these "
        f"{distinct:,} distinct segments. Add post-edits, tolerate more, or adapt the model."
    )


@options.reads_files("post_edited", "pair")
def threshold(
    reading: "ReadOptions",
    file: Annotated[str, Argument(help="A job like those to come, with a post-edit column or --post-edited.")],
    tolerate: Annotated[float, Option(metavar="HTER", help="A skipped segment that needed more is a miss.")],
    miss_rate: Annotated[float, Option(metavar="R", help="The share of skipped segments that may be misses.")],
    model: Model = options.DEFAULT_MODEL,
    out: Annotated[
        str | None, Option(metavar="FILE", help="A .json for --skip-below, or the curve as .png, .svg or .pdf.")
    ] = None,
    glossary: options.GlossaryFile = None,
    as_json: options.Json = False,
    precision: options.Precision = "int8",
    device: options.Device = "auto",
    predictor: options.MovedPredictors = None,
    plugin: options.Plugins = None,
    skip_invalid: options.SkipInvalid = False,
) -> None:
    """From your own post-edits, find the highest risk that is safe to leave unreviewed."""
    import numpy as np

    from qe_ray.data.guard import writing_file
    from qe_ray.model.builtin import open_ensemble
    from qe_ray.model.store import ensemble_files
    from qe_ray.review.repeats import repeat_groups
    from qe_ray.review.saved import provenance, refuse_other_json
    from qe_ray.review.scored import read_post_edited
    from qe_ray.review.threshold import chart, curve, safe_threshold
    from qe_ray.storage import Location

    check_share(tolerate, "--tolerate", (0,))
    check_share(miss_rate, "--miss-rate", ())
    written = Location.of(out) if out else None
    if written and written.suffix not in (*_CHARTS, ".json"):
        raise InputError(f"--out {out}: must end in .json or, for a chart, in .png, .svg or .pdf")
    stored, terms = open_ensemble(model, predictor), options.glossary_from(glossary, reading)
    splits = open_job([file], stored, reading, out)
    with writing_file(written, [*splits, glossary, *ensemble_files(stored.folder)]):
        if written and written.suffix not in _CHARTS:
            refuse_other_json(written)
        given = read_post_edited(splits)
        (job,) = scored([given], stored, precision=precision, device=device, glossary=terms, skip_invalid=skip_invalid)
        risks, groups = np.array([row.risk for row in job.rows]), repeat_groups(given.segments)
        missed = np.array([segment.labels["hter"] > tolerate for segment in given.segments])
        safe, points = safe_threshold(risks, missed, groups, miss_rate), curve(risks, missed, groups)
        distinct = len(set(groups))
        found = asdict(safe) if safe else {"threshold": None, "skipped": 0.0, "miss_rate": None, "miss_rate_high": None}
        found |= {"segments": len(risks), "distinct": distinct, "left_alone": dict(job.left_alone)}
        found |= provenance(model, stored, terms is not None)
        found["curve"] = list(map(asdict, points[::-1][:: len(points) // _CURVE_POINTS + 1][::-1]))
        if written and written.suffix in _CHARTS:
            written.write_bytes(chart(points, safe, miss_rate, written.suffix))
        elif written:
            written.write_bytes(json.dumps(found, indent=1).encode())
    verdict = _verdict(safe, len(risks), distinct, tolerate, miss_rate)
    if as_json:
        log.info(verdict)
        print_json(found)
    else:
        _print_curve(points)
        print_left_alone(job.left_alone)
        print(verdict)
