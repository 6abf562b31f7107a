"""submit."""

from typing import Annotated, Literal

from typer import Argument, Option

from qe_ray.cli import options
from qe_ray.cli.printing import print_paths


def submit(
    predictions: Annotated[str, Argument(help="A file that `predict` wrote.")],
    form: Annotated[Literal["wmt20", "wmt21", "wmt22", "wmt23"], Option("--format", help="The shared task's year.")],
    out: Annotated[str, Option(metavar="DIR", help="Gets sentence/ and word/, and a zip of each.")],
    method: Annotated[str, Option(metavar="NAME", help="The system's name.")] = "qe-ray",
    task: Annotated[str | None, Option(help="Only this sentence task: hter, da, mqm or critical.")] = None,
    team: Annotated[str | None, Option(help="For wmt23's metadata.txt. Default: the method.")] = None,
    description: Annotated[str | None, Option(help="Of the system, for wmt23's metadata.txt.")] = None,
) -> None:
    """Write predictions as a WMT submission."""
    from qe_ray.formats.predictions import read_predictions
    from qe_ray.formats.submissions import Entrant, write_submission
    from qe_ray.storage import Location

    rows, entrant = (
        read_predictions(Location.of(predictions)),
        Entrant(method=method, team=team, description=description),
    )
    print_paths(write_submission(rows, form, Location.of(out), entrant, options.sentence_task(task)))
