"""What score, threshold, rank and pick share: opening a job, and scoring it in this process."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated

from typer import Option

from qe_ray.cli import options
from qe_ray.errors import InputError

if TYPE_CHECKING:
    from qe_ray.data.split import ReadOptions, Split
    from qe_ray.model.builtin import StoredEnsemble
    from qe_ray.review.scored import JobInput, ScoredJob
    from qe_ray.scoring.asking import Asking
    from qe_ray.text.glossary import Glossary

Model = Annotated[str, Option(metavar="M", help=options.MODEL_HELP)]
Others = Annotated[int, Option(min=0, metavar="N", help="How many other translations of a source the model is shown.")]


def open_job(
    files: Sequence[str], stored: "StoredEnsemble | None", reading: "ReadOptions", out: str | None = None
) -> list["Split"]:
    from qe_ray.data.dataset import open_splits
    from qe_ray.storage import Location

    reading, without = replace(reading, raw=True), Location.of(out) if out else None
    if stored is None:
        return open_splits(files, reading, without=without)
    return open_splits(files, stored.read_options(reading), stored.manifest.default_pair, without)


def scored(
    jobs: Sequence["JobInput"],
    stored: "StoredEnsemble",
    *,
    precision: str,
    device: str,
    glossary: "Glossary | None",
    skip_invalid: bool,
    cuts: str = "review",
    asking: "Asking | None" = None,
    suggest: bool = False,
) -> list["ScoredJob"]:
    """Only this imports torch, so that a fault in the files is named at once."""
    from qe_ray.cluster.runtime.progress import StatusLine
    from qe_ray.review.scored import score_jobs
    from qe_ray.scoring.scorer import REVIEW_OPTIONS, Scorer

    scorer, progress = Scorer(*stored, precision, device), partial(StatusLine().count, "Scored")
    predicting = replace(REVIEW_OPTIONS, cuts=cuts, glossary=glossary)
    return score_jobs(scorer, jobs, predicting, skip_invalid, progress, asking, suggest)


def check_share(value: float | None, option: str, ends: Collection[float]) -> None:
    if value is not None and not (0 < value < 1 or value in ends):
        raise InputError(f"{option} {value:g}: give a fraction between 0 and 1, such as 0.05 for 5%")
