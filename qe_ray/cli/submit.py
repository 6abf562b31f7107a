"""submit."""

from typing import Annotated, Literal

from typer import Argument, Option

from qe_ray.cli import options
from qe_ray.cli.printing import print_paths


def submit(
    predictions: Annotated[str, Argument(help="A file that `predict` wrote.")],
    form: Annotated[
        Literal["wmt20", "wmt21", "wmt22", "wmt23", "wmt25", "wmt26"],
        Option("--format", help="The shared task's year."),
    ],
    out: Annotated[str, Option(metavar="DIR", help="Gets a folder and a zip for each task.")],
    method: Annotated[str, Option(metavar="NAME", help="The system's name.")] = "qe-ray",
    task: Annotated[str | None, Option(help="Only this sentence task: hter, da, mqm or critical.")] = None,
    team: Annotated[str | None, Option(help="For wmt23's metadata and wmt26's card. Default: the method.")] = None,
    description: Annotated[str | None, Option(help="Of the system, for wmt23 and wmt26.")] = None,
    model_card: Annotated[str | None, Option(metavar="FILE", help="WMT26's form, with your own answers.")] = None,
) -> None:
    """Write predictions as a WMT submission."""
    from qe_ray.data.guard import write_files
    from qe_ray.formats.predictions import read_predictions
    from qe_ray.formats.submissions import Entrant, is_submitted, submission_files
    from qe_ray.storage import Location

    rows, card = read_predictions(Location.of(predictions)), Location.of(model_card) if model_card else None
    entrant = Entrant(method=method, team=team, description=description, model_card=card)
    contents = submission_files(rows, form, Location.of(out), entrant, options.sentence_task(task))
    files = write_files(Location.of(out), contents, [predictions, card], is_submitted)
    print_paths([file for file in files if file.suffix == ".zip"])
