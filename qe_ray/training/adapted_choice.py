"""What `adapt` stores: the starting model, unless rows that a change was not fitted to show a gain."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from qe_ray.data.segment import Segment, gold_labels, pairs_of
from qe_ray.errors import InputError
from qe_ray.formats.results import labels_of
from qe_ray.metrics.layouts import Labels
from qe_ray.metrics.scores import Tally
from qe_ray.metrics.thresholds import ENOUGH_FOR_A_PAIR, decide, metric_parts, tuned_for, with_dev_metric
from qe_ray.model.calibration import IDENTITY, Decisions, fit_decisions
from qe_ray.model.combination import average
from qe_ray.model.major_risk import INTERCEPT
from qe_ray.model.store import Manifest, Weights
from qe_ray.scoring.answers import predictions_from
from qe_ray.tasks import SENTENCE_TASKS
from qe_ray.training.folder.records import Run
from qe_ray.training.recalibration import Recalibration, shows_gain
from qe_ray.training.selection.candidates import Candidate, DevSet
from qe_ray.training.selection.methods import first

# A new line leaves a correlation as it is, but for this.
_ROUNDING = 1e-4


def _equal(candidates: Sequence[Candidate]) -> Weights:
    return first([candidate.on_dev for candidate in candidates], len(candidates)).weights


def _old_members(run: Run, manifest: Manifest) -> list[Candidate]:
    start = run.manifest.start
    assert start is not None
    if start.member_files != [member.file for member in manifest.members]:
        raise InputError(f"{run.folder}: began from other members than {run.space.run.init} has; choose another --out")
    both = zip(manifest.members, manifest.settings, strict=True)
    return [Candidate(member.trial, settings, run.init / member.file) for member, settings in both]


def _over(new: Decisions, old: Manifest, pairs: Sequence[str], keep_other_pairs: bool) -> Decisions:
    """The new thresholds and lines, and the old ones for all that the user's rows say nothing about."""
    merged: dict[str, Any] = {name: getattr(old, name) | getattr(new, name) for name in ("worst", "review_thresholds")}
    for name in ("thresholds", "calibration"):
        pooled, by_pair = (getattr(new, field) for field in (name, f"{name}_by_pair"))
        old_pooled, old_by_pair = (getattr(old, field) for field in (name, f"{name}_by_pair"))
        others = [pair for pair in old.pairs if pair not in pairs and keep_other_pairs]
        # A score that had no line must not come under the new one.
        unchanged = (dict.fromkeys(pooled, IDENTITY) if name == "calibration" else {}) | old_pooled
        merged[name] = old_pooled | pooled
        merged[f"{name}_by_pair"] = {pair: unchanged | old_by_pair.get(pair, {}) for pair in others} | {
            pair: old_by_pair.get(pair, {}) | pooled | by_pair.get(pair, {}) for pair in pairs
        }
    return Decisions(**merged, risk_coefficients=new.risk_coefficients or old.risk_coefficients)


@dataclass(frozen=True)
class Option:
    """One that might be stored."""

    dev: DevSet
    members: list[Candidate]
    weights: Weights
    decisions: Decisions
    pairs: list[str]

    def score(self, rows: Sequence[Segment]) -> float:
        """The dev metric of its answers, at its own thresholds."""
        answers = predictions_from(self.decisions, self.weights, rows, self.dev.outputs(self.members, rows))
        tally = Tally.of(labels_of(answers), gold := gold_labels(rows), pairs_of(rows))
        return with_dev_metric(tally, gold, self.dev.metric, self.dev.run.manifest.tasks)["score"]


def _mean(dev: DevSet, members: list[Candidate], weights: Weights, more: Sequence[Segment] = ()) -> Labels:
    """Of the members' outputs on dev, and then on `more` rows."""
    outputs = average([member.on_dev for member in members], weights)
    if more:
        outputs = {task: [*outputs[task], *own] for task, own in average(dev.outputs(members, more), weights).items()}
    return outputs


def _risk_on_new_scales(coefficients: dict[str, float], before: Labels, after: Labels) -> dict[str, float]:
    """A DA or MQM head takes the scale of the user's labels, and must still add to the risk what it did."""
    moved = dict(coefficients)
    for task in (task for task in SENTENCE_TASKS.values() if task.kind == "real"):
        if task.name in moved and task.name in after:
            sign = -1 if task.higher_is_better else 1
            old, new = sign * np.array(before[task.name]), sign * np.array(after[task.name])
            moved[task.name] *= float(old.std() / max(new.std(), 1e-6))
            moved[INTERCEPT] += float(coefficients[task.name] * old.mean() - moved[task.name] * new.mean())
    return moved


def _trained(start: Option, old: Manifest, members: list[Candidate], train: list[Segment]) -> Option | None:
    """If they gain on dev, where both they and the old members get the thresholds that suit them best."""
    run = start.dev.run
    dev = DevSet(run, run.edit_rates_file if run.edit_rates_file.is_file() else None)
    dev.try_out(members)
    weights, pairs = _equal(members), run.manifest.pairs
    before, after = _mean(start.dev, start.members, start.weights), _mean(dev, members, weights)
    tuned = (decide(own, tuned_for(dev.pairs, own, dev.gold, dev.pairs, dev.metric)) for own in (before, after))
    if not shows_gain(next(tuned), next(tuned), dev.dev, metric_parts(dev.metric, dev.gold, run.manifest.tasks)):
        return None
    # Training rows flatter the new members a little, but thresholds from a small dev alone are further off. Counted
    # edits would give a training row's labels away.
    more = train if len(dev.dev) < ENOUGH_FOR_A_PAIR and not run.space.run.count_edits else []
    rows = [*dev.dev, *more]
    fitted = fit_decisions(_mean(dev, members, weights, more), gold_labels(rows), pairs_of(rows), dev.metric, True)
    # The old coefficients do not fit heads that have learnt other error spans.
    risk = fitted.risk_coefficients if "major" in weights else _risk_on_new_scales(old.risk_coefficients, before, after)
    # Training moves what all heads read, so the old members go on answering the tasks that it had no labels for.
    kept = {task: shares for task, shares in start.weights.items() if task not in weights}
    spare = [0.0] * len(start.members) if kept else []
    weights = {task: shares + spare for task, shares in weights.items()}
    weights |= {task: [0.0] * len(members) + shares for task, shares in kept.items()}
    decisions = replace(_over(fitted, old, pairs, False), risk_coefficients=risk)
    return Option(dev, members + start.members[: len(spare)], weights, decisions, pairs)


def _starting_model(run: Run, old: Manifest) -> Option:
    dev, members = DevSet(run, run.init / old.edit_rates_file if old.edit_rates_file else None), _old_members(run, old)
    dev.try_out(members)
    # A task that no member had weight for was never learnt, whatever format 1 said of it.
    weights = {task: old.weights[task] for task in _equal(members) if task in old.weights}
    decisions = Decisions(**{field.name: getattr(old, field.name) for field in fields(Decisions)})
    return Option(dev, members, weights, decisions, sorted({*old.pairs, *run.manifest.pairs}))


def choose_model(run: Run, old: Manifest, held: Sequence[Segment]) -> tuple[Option, dict[str, Any]]:
    """The trained model, else the old one with better thresholds or lines, else the old one. Also says which.

    The held-out rows choose nothing, but they can refuse: `refused` has the dev metric of what scored lower there.
    """
    start, refused = _starting_model(run, old), {}
    train = [segment for segment in run.corpus("train") if segment.pseudo_pes or not old.reads_post_edit]
    least = start.score(held)
    if model := _trained(start, old, [Candidate.of(run, record) for record in run.records()], train):
        if (score := model.score(held)) > least:
            return model, {"trained": True, "thresholds": [], "calibration": [], "refused": {}}
        refused["training"] = {"before": least, "after": score}
    # The old members have seen none of the user's rows, so the training rows serve too.
    outputs = _mean(start.dev, start.members, start.weights, train)
    gains = Recalibration(old, outputs, [*start.dev.dev, *train], start.dev.metric).gains()
    if gains.thresholds or gains.calibration:
        model = replace(start, decisions=_over(gains, old, run.manifest.pairs, True))
        if (score := model.score(held)) >= least - _ROUNDING:
            refitted = {"thresholds": list(gains.thresholds), "calibration": list(gains.calibration)}
            return model, {"trained": False, **refitted, "refused": refused}
        refused["recalibration"] = {"before": least, "after": score}
    return start, {"trained": False, "thresholds": [], "calibration": [], "refused": refused}
