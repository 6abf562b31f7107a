"""One self-contained HTML page about a run."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, StrictUndefined

from qe_ray.data.segment import gold_labels
from qe_ray.ensemble.results import Prediction
from qe_ray.errors import InputError
from qe_ray.output import charts
from qe_ray.output.predictions import about, as_table, read_predictions, write_predictions
from qe_ray.training.records import FORMAT_VERSION, Run

WORST_SENTENCES = 20
HEADLINES = {"pearson": "Pearson", "mcc_target": "target MCC", "mcc_words": "words MCC", "mcc_source": "source MCC"}
FLATTERY = "Dev scores flatter: the search, the choice of members and the thresholds all saw dev."


def score_rows(summary: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The ensemble beside what it should be judged against."""
    rows = {"ensemble, dev": summary["dev"], "best member, dev": summary["best_member"]}
    if summary["trivial_floor"] is not None:
        rows["trivial floor, dev"] = {"mcc_target": summary["trivial_floor"], "mcc_words": 0.0}
    return rows | {f"ensemble, {name}": scores for name, scores in summary["tests"].items()}


def record_selection(run: Run, summary: dict[str, Any], dev: list[Prediction], manifest: Any) -> None:
    """What the report needs of the run's own ensemble."""
    write_predictions(run.predictions("dev"), [as_table(dev, 0)], about(manifest))
    run.selection_file.write_json({"format_version": FORMAT_VERSION} | summary)


def _badness(row: Prediction) -> float:
    probabilities = row.mt_probs or row.src_probs or [0.0]
    return sum(probabilities) / len(probabilities) if row.hter is None else row.hter


def write_report(run: Run) -> None:
    pair, records = run.manifest["pair"], run.records()
    if not run.selection_file.is_file():
        raise InputError(f"{run.folder}: has no ensemble to report on yet; run `qe-ray select` first")
    summary, dev = run.selection_file.read_versioned(FORMAT_VERSION), run.segments("dev")
    predictions, gold = read_predictions(run.predictions("dev")).rows, gold_labels(dev, run.manifest["tasks"])
    members = [member["trial"] for member in summary["members"]]
    scored = [record for record in records if record.score is not None]
    quality = {}
    if "hter" in gold:
        quality["Predicted against true HTER"] = charts.predicted_against_true(predictions, gold)
    if gold.keys() - {"hter"}:
        quality["Calibration"] = charts.calibration(predictions, gold)
    template = Path(__file__).with_name("report.html.jinja").read_text("utf-8")
    page = Environment(autoescape=True, undefined=StrictUndefined).from_string(template)
    html = page.render(
        name=run.folder.name,
        pair=pair,
        headlines=HEADLINES,
        flattery=FLATTERY,
        scores=score_rows(summary),
        summary=summary,
        records=records,
        members=members,
        search={
            "Trials over time": charts.trials_over_time(scored, members),
            "Score against ensemble size": charts.score_by_size(summary["by_size"]),
        },
        effects=charts.setting_effects(run, scored, members),
        quality=quality,
        worst=sorted(zip(predictions, dev, strict=True), key=lambda both: -_badness(both[0]))[:WORST_SENTENCES],
    )
    run.report.write_bytes(html.encode())
