"""One self-contained HTML page about a run."""

from pathlib import Path

from qe_ray.config.space import VARIANTS
from qe_ray.data.segment import gold_labels
from qe_ray.errors import InputError
from qe_ray.formats.predictions import read_predictions
from qe_ray.formats.results import Prediction, labels_of
from qe_ray.metrics.layouts import unfolded_labels
from qe_ray.reports.headlines import FLATTERY, gain_rows, gain_verdict, headlines, score_rows
from qe_ray.tasks import SENTENCE_TASKS, SentenceTask, is_logit
from qe_ray.training.folder.manifest import FORMAT_VERSION
from qe_ray.training.folder.records import Run

WORST_SENTENCES = 20


def _badness(row: Prediction, task: SentenceTask | None) -> float:
    if task:
        return getattr(row, task.name) * (-1 if task.higher_is_better else 1)
    probabilities = row.mt_probs or row.src_probs or [0.0]
    return sum(probabilities) / len(probabilities)


def write_report(run: Run) -> None:
    from jinja2 import Environment, StrictUndefined

    from qe_ray.reports import charts, importance

    pairs, records = run.manifest.pairs, run.records()
    if not run.selection_file.is_file():
        raise InputError(f"{run.folder}: has no ensemble to report on yet; run `qe-ray select` first")
    summary, dev = run.selection_file.read_versioned(FORMAT_VERSION), run.segments("dev")
    predictions = read_predictions(run.predictions("dev")).rows
    predicted = labels_of(predictions)
    gold = {task: rows for task, rows in unfolded_labels(gold_labels(dev)).items() if task in predicted}
    members = [member["trial"] for member in summary["members"]]
    scored = [record for record in records if record.score is not None]
    sentence_tasks = [task for task in SENTENCE_TASKS.values() if task.name in gold]
    quality = {
        f"Predicted against true {task.title}": charts.predicted_against_true(task, predictions, gold)
        for task in sentence_tasks
        if not is_logit(task.name)
    }
    if any(map(is_logit, gold)):
        quality["Calibration"] = charts.calibration(predictions, gold)
    shown = next(iter(sentence_tasks), None)
    template = Path(__file__).with_name("report.html.jinja").read_text("utf-8")
    page = Environment(autoescape=True, undefined=StrictUndefined).from_string(template)
    html = page.render(
        name=run.folder.name,
        pairs=pairs,
        headlines=headlines(score_rows(summary)),
        flattery=FLATTERY,
        scores=score_rows(summary),
        summary=summary,
        gains=gain_rows(summary),
        gain_verdict=gain_verdict,
        mattered=(mattered := importance.effects(run.space.ranges, records)),
        search_verdict=importance.verdict(mattered),
        untried=importance.untried(run.space.ranges, records),
        variants=run.space.ranges[VARIANTS].levels if VARIANTS in run.space.ranges else (),
        records=records,
        members=members,
        search={
            "Trials over time": charts.trials_over_time(scored, members),
            "Score against ensemble size": charts.score_by_size(summary["by_size"], summary["method"]),
        },
        effects=charts.setting_effects(run, scored, members),
        quality=quality,
        task=shown,
        worst=sorted(zip(predictions, dev, strict=True), key=lambda both: -_badness(both[0], shown))[:WORST_SENTENCES],
    )
    run.report.write_bytes(html.encode())
