"""The few scores that a summary shows."""

from collections.abc import Mapping
from typing import Any

from qe_ray.tasks import SENTENCE_TASKS

FLATTERY = "Dev scores flatter: the search, the choice of members and the thresholds all saw dev."
_MEASURES = {"rate": "Pearson", "real": "Spearman", "class": "AUC"}
_TITLES = {
    task.headline: f"{'' if task.bare_metrics else task.title} {_MEASURES[task.kind]}".strip()
    for task in SENTENCE_TASKS.values()
} | {"mcc_target": "target MCC", "mcc_words": "words MCC", "mcc_eos": "WMT22 MCC", "mcc_source": "source MCC"}
_TITLES |= {"f1_errors": "error words F1", "auc_major": "major AUC"}
Rows = dict[str, Mapping[str, Any]]


def headlines(rows: Rows) -> dict[str, str]:
    """The title of each score that any of the rows has."""
    return {name: title for name, title in _TITLES.items() if any(name in scores for scores in rows.values())}


def gain_rows(summary: Mapping[str, Any]) -> list[list[str]]:
    """A table with its header, or nothing where the gain was not measured."""
    found = summary.get("held_out") or {}
    shown = {name: title for name, title in ({"score": "dev metric"} | _TITLES).items() if name in found}
    rows = [
        [
            title,
            *(f"{found[name][key]:.4f}" for key in ("best_member", "ensemble")),
            f"{found[name]['gain']:+.4f}",
            " to ".join(f"{end:+.4f}" for end in found[name]["interval"] or ()),
        ]
        for name, title in shown.items()
    ]
    return [["held out", "best member", "ensemble", "gain", "95% interval"], *rows] if rows else []


def gain_verdict(summary: Mapping[str, Any]) -> str:
    low, high = summary["held_out"].get("score", {}).get("interval") or (0, 0)
    finding = "beats" if low > 0 else "is worse than" if high < 0 else "cannot be told from"
    verdict = (
        f"The ensemble {finding} its best member, each chosen on four fifths of dev and scored on the rest, in turn."
    )
    if summary.get("best_member_alone"):
        return f"{verdict} The best member scored higher, so it is stored alone."
    if summary["method"] == "top" and summary["held_out"].get("score", {}).get("gain", 0) < 0:
        return f"{verdict} The method top keeps the size asked for; `select --size 1` stores the best member alone."
    return verdict


def with_pairs(name: str, scores: Mapping[str, Any]) -> Rows:
    return {name: scores} | {f"{name}, {pair}": own for pair, own in scores.get("by_pair", {}).items()}


def score_rows(summary: Mapping[str, Any]) -> Rows:
    """The ensemble beside what it should be judged against. Over several pairs, a score is the mean of theirs."""
    rows = with_pairs("ensemble, dev", summary["dev"]) | {"best member, dev": summary["best_member"]}
    if summary["trivial_floor"] is not None:
        rows["trivial floor, dev"] = {"mcc_target": summary["trivial_floor"], "mcc_words": 0.0}
    for name, scores in summary["tests"].items():
        rows |= with_pairs(f"ensemble, {name}", scores)
    return rows
