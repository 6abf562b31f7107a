"""Trained weights that may become members: running them a few at a time, and storing those chosen."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from qe_ray.backbones.tensors import read_tensors
from qe_ray.config.keys import build, dotted
from qe_ray.config.settings import TrialSettings, with_companions
from qe_ray.data.segment import Segment, gold_labels, pairs_of
from qe_ray.features.cache.stored import StoredFeatures
from qe_ray.features.evidence.edit_rates import EditRates
from qe_ray.features.live import LiveFeatures
from qe_ray.features.post_edits import pseudo_pe_distance
from qe_ray.formats.results import Prediction, labels_of
from qe_ray.hardware import Compute
from qe_ray.metrics.scores import Tally
from qe_ray.metrics.thresholds import dev_scores, with_dev_metric
from qe_ray.model import store
from qe_ray.model.calibration import Decisions
from qe_ray.model.cost import Cost, costs_of
from qe_ray.model.estimator import Estimator
from qe_ray.model.inference import Outputs, estimate
from qe_ray.model.members import load_member
from qe_ray.scoring.answers import predictions_from, with_empty_mt_rule
from qe_ray.storage import Location
from qe_ray.tasks import TASKS
from qe_ray.training.folder.records import Run, TrialRecord
from qe_ray.training.trial import with_tasks

# Small members are best run together, since they share a trunk. Large ones have none to share.
MOST_BYTES_AT_ONCE = 2**30
_COST_SAMPLE = 8
Found = TypeVar("Found")


@dataclass
class Candidate:
    trial: int
    settings: TrialSettings
    file: Location
    # Known once it has run.
    parameters: int = 0
    on_dev: Outputs = field(default_factory=dict)

    @classmethod
    def of(cls, run: Run, record: TrialRecord) -> "Candidate":
        return cls(record.id, with_tasks(run.settings(record), run.manifest.tasks), run.weights_file(record.id))


def _for_prediction(settings: TrialSettings) -> TrialSettings:
    """A plugin's loss plays no part in it, and so need not be installed."""
    return build(TrialSettings, dotted(settings) | {"loss.function": "standard"})


class DevSet:
    """A run's models and dev split, on which candidates are tried.

    They run as `predict` would run them; training's own outputs may be of a lower precision.
    """

    def __init__(self, run: Run, rates_file: Location | None, precision: str = "auto") -> None:
        self.run, self.metric, self.dev = run, run.space.run.search.metric, run.segments("dev")
        self.gold, self.pairs = gold_labels(self.dev, run.manifest.tasks), pairs_of(self.dev)
        self._models = run.models(Compute.here(precision))
        self._rates = EditRates(rates_file.read_json()) if rates_file else None
        # A precision is asked for to match training's, whose trunks then serve.
        self._cached_dev = StoredFeatures(run.corpus("dev"), training=False) if precision != "auto" else None

    def _loaded(self, candidates: Sequence[Candidate], work: Callable[[list[Estimator]], list[Found]]) -> list[Found]:
        found: list[Found] = []
        held = []
        for candidate in candidates:
            held.append(load_member(candidate.settings, candidate.file, self._models))
            candidate.parameters = sum(parameter.numel() for parameter in held[-1].parameters())
            size = sum(parameter.nbytes for member in held for parameter in member.parameters())
            if size >= MOST_BYTES_AT_ONCE or candidate is candidates[-1]:
                found += work(held)
                held = []
        return found

    def costs(self, candidates: Sequence[Candidate]) -> list[Cost]:
        """On dev sentences from short to long."""
        by_length = sorted(self.dev, key=lambda segment: len(segment.src_tokens) + len(segment.mt_tokens))
        sample = [by_length[int((at + 0.5) * len(by_length) / _COST_SAMPLE)] for at in range(_COST_SAMPLE)]
        return self._loaded(candidates, lambda held: costs_of(held, LiveFeatures(sample, self._rates)))

    def outputs(self, candidates: Sequence[Candidate], segments: Sequence[Segment]) -> list[Outputs]:
        features = (segments is self.dev and self._cached_dev) or LiveFeatures(segments, self._rates)
        found = self._loaded(candidates, lambda held: estimate(held, features, list(TASKS)))
        return [
            with_empty_mt_rule({task: outputs[task] for task in candidate.settings.loss.tasks}, segments)
            for candidate, outputs in zip(candidates, found, strict=True)
        ]

    def try_out(self, candidates: Sequence[Candidate]) -> None:
        for candidate, outputs in zip(candidates, self.outputs(candidates, self.dev), strict=True):
            candidate.on_dev = outputs

    def scores(self, outputs: Outputs) -> dict[str, Any]:
        return dev_scores(outputs, self.gold, self.metric, self.pairs, self.run.manifest.tasks)

    def store(
        self,
        out: Location,
        chosen: Sequence[Candidate],
        weights: Mapping[str, list[float]],
        decisions: Decisions,
        pairs: Sequence[str],
    ) -> tuple[store.Manifest, list[Prediction]]:
        """Also gives the ensemble's predictions for dev."""
        settings, sources = [_for_prediction(candidate.settings) for candidate in chosen], self._models.sources
        translator = self.run.space.run.pseudo_pe_model if any(trial.reads_post_edit for trial in settings) else None
        files = [store.add_file(out, candidate.file, f"member-{candidate.trial:04d}") for candidate in chosen]
        rates, rates_bytes = None, 0
        if self._rates and any(trial.evidence.counts_words for trial in settings):
            # Not a copy of the run's file, which in an old run lists the words.
            rates, rates_bytes = store.add_content(out, json.dumps(self._rates.stored).encode(), "edit_rates", ".json")
        adapted = self.run.space.adapted_model if any(trial.evidence.adapted_hints for trial in settings) else None
        tuned = self.run.translator_files if adapted else []
        translators = [store.add_file(out, file, f"translator-{fold}") for fold, file in enumerate(tuned)]
        used = {*(trial.predictor for trial in with_companions(settings)), *filter(None, [adapted])}
        dev = predictions_from(decisions, weights, self.dev, [candidate.on_dev for candidate in chosen])
        tally = Tally.of(labels_of(dev), self.gold, self.pairs)
        distances = [pseudo_pe_distance(segment) for segment in self.dev if segment.pseudo_pes]
        manifest = store.Manifest(
            pair=self._models.pair,
            pairs=list(pairs),
            members=[
                store.Member(trial=c.trial, file=name, settings=dotted(own), dev=self.scores(c.on_dev))
                for c, own, (name, _) in zip(chosen, settings, files, strict=True)
            ],
            models={name: source for name, source in sources.items() if name in (*used, translator)},
            weights=dict(weights),
            edit_rates_file=rates,
            pseudo_pe_model=translator,
            adapted_model=adapted,
            translator_files=[name for name, _ in translators],
            pseudo_pe_distance=[float(np.mean(distances)), float(np.std(distances))] if distances else None,
            parameters=sum(c.parameters for c in chosen)
            + sum(self._models.architecture(name).parameters for name in used)
            + sum(weight.numel() for file in tuned for weight in read_tensors(file).values()),
            bytes=rates_bytes
            + sum(size for _, size in files + translators)
            + sum(sources[name].bytes for name in used),
            dev=with_dev_metric(tally, self.gold, self.metric, self.run.manifest.tasks),
            plugins=sorted(
                {f"{registry.kind} {name}" for trial in settings for registry, name in trial.user_plugins}
                | {f"family {kind}" for name in used for kind in self._models.user_families(name)}
            ),
            **vars(decisions),
        )
        store.commit(out, manifest)
        return manifest, dev
