"""fetch."""

from typing import Annotated, Literal

from typer import Argument, Option

from qe_ray.cli.printing import print_paths


def fetch(
    release: Annotated[
        Literal["wmt20", "wmt21", "wmt22", "critical", "mqm", "bio-mqm", "tico-19"],
        Argument(help="wmt20 is the paper's data; mqm and bio-mqm have error spans; tico-19 has good translations."),
    ],
    pair: Annotated[str, Argument(help="The languages, such as en-de; or all, for a folder a pair.")],
    out: Annotated[str, Option(metavar="DIR", help="Becomes a folder that --data takes.")],
    splits: Annotated[list[str] | None, Option("--split", help="Only this split, such as dev.")] = None,
    base_url: Annotated[str | None, Option(help="A mirror that serves COMMIT/PATH. Default: GitHub.")] = None,
) -> None:
    """Download public data for quality estimation."""
    from qe_ray.data import fetch as downloads
    from qe_ray.storage import Location

    print_paths(downloads.fetch(release, pair, Location.of(out), base_url, splits or []))
