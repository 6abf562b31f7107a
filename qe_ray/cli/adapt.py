"""adapt."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from qe_ray.cli import options
from qe_ray.cli.options import Plugins
from qe_ray.cli.printing import harmless, print_json, print_scores
from qe_ray.reports.headlines import headlines, with_pairs
from qe_ray.tasks import SENTENCE_TASKS

if TYPE_CHECKING:
    from qe_ray.data.split import ReadOptions


def _print_outcome(outcome: dict[str, Any]) -> None:
    rows = with_pairs("before", outcome["before"]) | with_pairs("after", outcome["after"])
    errors = {task.metric("mae"): f"{task.title} MAE" for task in SENTENCE_TASKS.values()}
    print_scores(rows, {name: title for name, title in errors.items() if name in outcome["after"]} | headlines(rows))
    print(f"Scored on {outcome['rows']['held_out']:,} held-out rows. They fit nothing, and can only refuse a change.")
    for change, scores in outcome["refused"].items():
        print(f"They refused the {change}: the dev metric went from {scores['before']:.4f} to {scores['after']:.4f}.")
    refitted = [f"{name} for {', '.join(outcome[name])}" for name in ("thresholds", "calibration") if outcome[name]]
    if outcome["trained"]:
        print("Training showed a gain, so the weights are new, with their own thresholds and calibration.")
    elif refitted:
        print(f"Training showed no clear gain, so the weights are the old ones. New: {'; '.join(refitted)}.")
    else:
        print("Nothing showed a clear gain, so the model answers as it did. More rows may show one.")
    print(harmless(f"The adapted model: {outcome['ensemble']}"))


@options.reads_files("post_edited", "raw", "pair")
def adapt(
    reading: "ReadOptions",
    model: Annotated[str, Argument(metavar="M", help=options.MODEL_HELP)],
    data: Annotated[str, Option(help="Your post-edits or labels: a table, a split's prefix, or a folder of splits.")],
    out: Annotated[str, Option(metavar="RUN", help="A run folder, which gets the new model in ensemble/.")],
    count_edits: Annotated[
        bool, Option("--count-edits", help="Also count your rows into the model's edit rates.")
    ] = False,
    overrides: options.Overrides = None,
    plugin: Plugins = None,
    skip_invalid: options.SkipInvalid = False,
    as_json: options.Json = False,
) -> None:
    """Go on from a model with your own post-edits, and show held-out scores before and after."""
    from qe_ray.training import adaptation
    from qe_ray.training.folder.records import Run

    space = adaptation.adapting_space(model, data, reading, count_edits, overrides or [])
    outcome = adaptation.adapt(adaptation.prepare_adaptation(space, data, reading, Run(out), skip_invalid))
    (print_json if as_json else _print_outcome)(outcome)
