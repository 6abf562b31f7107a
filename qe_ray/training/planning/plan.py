"""From a few timed steps to what the whole run would take on this machine."""

import logging
import math
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from statistics import mean
from typing import Any

import psutil

from qe_ray import cache
from qe_ray.config.settings import Search, TrialSettings, with_companions
from qe_ray.config.space import Space
from qe_ray.config.values import gpu_slots
from qe_ray.data.labelling import needs_links
from qe_ray.hardware import gpu_count
from qe_ray.threads import threads
from qe_ray.training.pipeline import prepare_request
from qe_ray.training.planning.downloads import Downloads
from qe_ray.training.planning.timing import Stopwatch, TrialTiming
from qe_ray.training.preparation.asking import to_ask_about
from qe_ray.training.preparation.checks import Prepared, needs_pseudo_pe, post_edit_kinds
from qe_ray.training.preparation.reading import TRAINED_ON
from qe_ray.training.recorded import is_rung
from qe_ray.training.request import RunRequest

_MOST_TIMED = 4
# These cannot be timed without starting Ray. A worker's start is mostly its import of torch and transformers.
_RAY_SECONDS, _WORKER_SECONDS, _RAY_BYTES = 10, 6, 10**9
# With random weights, a translator runs on to its limit of about twice the source's length.
_RANDOM_TRANSLATION_SHARE = 0.5
log = logging.getLogger(__name__)


def typical_trials(space: Space) -> list[TrialSettings]:
    """The choices take turns, and each interval gives its middle."""
    choices = {key: entry.levels for key, entry in space.ranges.items() if entry.kind == "choice"}
    middles = {
        key: sum(entry.values) // 2 if entry.kind == "randint" else mean(entry.values)
        for key, entry in space.ranges.items()
        if key not in choices
    }
    count = min(_MOST_TIMED, space.run.search.trials, max([1, len(space.starts), *map(len, choices.values())]))
    return [space.trial(middles | {k: own[at % len(own)] for k, own in choices.items()}, at) for at in range(count)]


def expected_epochs(epochs: int, search: Search) -> float:
    """ASHA lets one trial in `reduction_factor` past each rung, and the first to arrive as well."""
    going, total = float(search.trials), 0.0
    for epoch in range(1, epochs + 1):
        total += going
        if is_rung(epoch, search):
            going = min(going, going / search.reduction_factor + 1)
    return total / search.trials


class _Planner:
    def __init__(self, prepared: Prepared, downloads: Downloads, cpus: int) -> None:
        self.prepared, self.settings, self.run = prepared, prepared.space.run, prepared.run
        self.rows = {name: sum(1 for _ in part) for name, part in prepared.parts.items()}
        augment, self.downloads = self.settings.augment, downloads
        self.train_rows = self.rows["train"] * (1 + augment.post_edits + augment.faults)
        self.begun = self.run.manifest_file.is_file() and self.run.has_corpus()
        ended = sum(record.state != "running" for record in self.run.records())
        self.left = 0 if self.begun and self._out_of_time() else max(0, self.settings.search.trials - ended)
        resources = self.settings.resources
        each = 1 if isinstance(resources.gpus, str) else resources.gpus
        gpus = gpu_slots(gpu_count(), each) if each else 0
        self.slots = max(1, min(cpus // resources.cpus, gpus or cpus))
        self.watch, self.trials = Stopwatch(prepared, self.rows["train"]), typical_trials(prepared.space)

    def _out_of_time(self) -> bool:
        same_limit = self.run.space.run.search.minutes == self.settings.search.minutes
        return same_limit and self.run.out_of_time(self.run.records())

    def _start(self) -> float:
        return _WORKER_SECONDS + sum(self.watch.loading.values())

    def _trunks(self, trials: Sequence[TrialSettings]) -> int:
        return len({(own.predictor, self.prepared.models.plan(own)) for own in with_companions(trials)})

    def trunk_share(self) -> float:
        """The trunks that the search may need, for each one that was timed."""
        timed = self._trunks(self.trials)
        return min(self._trunks(self.prepared.space.structures()) / timed, max(1, self.left / len(self.trials)))

    def _translation(self, name: str) -> float:
        return self.watch.translation(name) * (_RANDOM_TRANSLATION_SHARE if name in self.downloads.bytes else 1)

    def completing(self) -> dict[str, float]:
        """The seconds for what the data lack. A run that has its corpus has done this."""
        prepared, kinds, found = self.prepared, post_edit_kinds(self.prepared.space), {}
        if self.begun:
            return {}
        untranslated = Counter(n for n, part in prepared.parts.items() for s in part if needs_pseudo_pe(n, s, kinds))
        if model := self.settings.service.model:
            asked = sum(sum(map(to_ask_about(prepared.space, name), part)) for name, part in prepared.parts.items())
            log.warning(f"{asked:,} rows would be sent to the service for {model}; its time is not in the estimate")
        elif prepared.translator and untranslated:
            work = untranslated.total() * self._translation(prepared.translator) / self.slots
            found["pseudo-PEs"] = work + len(untranslated) * self._start()
        if name := prepared.space.adapted_model:
            folds, train = self.settings.adapted_pe.folds, self.rows["train"]
            work = (train + folds * (sum(self.rows.values()) - train)) * self._translation(name) / self.slots
            if not prepared.manifest.start:
                each = self.settings.adapted_pe.epochs * train * (folds - 1) / folds * self.watch.tuning(name)
                work += each * math.ceil(folds / self.slots)
            found["adapted translators"] = work + (1 + len(self.rows)) * self._start()
        if prepared.aligner:
            unaligned = Counter(name for name, part in prepared.parts.items() for row in part if needs_links(row))
            work = unaligned.total() * self.watch.alignment(prepared.aligner) / self.slots
            found["word alignments"] = work + len(unaligned) * self._start()
        return found

    def _trial_seconds(self, trial: TrialSettings, timing: TrialTiming) -> float:
        """ASHA counts evaluations, so with several an epoch it also stops trials sooner."""
        steps, every = self.train_rows / timing.rows_a_step, trial.train.eval_steps
        an_epoch = max(1, round(steps / every)) if every else 1
        each = self.train_rows / an_epoch * timing.training + self.rows["dev"] * timing.evaluation
        return expected_epochs(trial.train.epochs * an_epoch, self.settings.search) * each

    def searching(self, timings: Sequence[TrialTiming]) -> dict[str, float]:
        if not self.left:
            return {}
        search, dev, at_once = self.settings.search, self.rows["dev"], min(self.slots, self.left)
        features = (self.train_rows + dev) * sum(own.features for own in timings) * self.trunk_share() / at_once
        features *= not self.run.records()
        each = mean(self._trial_seconds(trial, own) for trial, own in zip(self.trials, timings, strict=True))
        training = each * math.ceil(self.left / at_once)
        if search.minutes:
            training = min(training, max(0, 60 * search.minutes - features))
        return {"frozen features": features, "trials": training + self._start()}

    def finishing(self, timings: Sequence[TrialTiming]) -> dict[str, float]:
        """Members pay once for a trunk that they share."""
        ensemble, trials = self.settings.ensemble, self.settings.search.trials
        heads, members = mean(max(0, own.evaluation - own.trunk) for own in timings), min(trials, ensemble.size)
        trunk = max(0, self.watch.prediction(self.trials[0]) - timings[0].evaluation + timings[0].trunk)
        trunks = self._trunks(self.prepared.space.structures()) / self._trunks(self.trials[:1])

        def a_row(count: int) -> float:
            return (trunk * min(count, trunks) + heads * count) / self.slots

        tests = {name: rows for name, rows in self.rows.items() if name not in TRAINED_ON}
        labelled = sum(rows for name, rows in tests.items() if any(row.labels for row in self.prepared.parts[name]))
        selection = self.rows["dev"] * a_row(members if ensemble.method == "top" else trials) + labelled * a_row(
            members
        )
        prediction = sum(rows * a_row(members) + self._start() for rows in tests.values())
        return {"selection": selection + self._start(), "prediction": prediction}

    def folder_bytes(self, timings: Sequence[TrialTiming]) -> int:
        """A running trial also keeps its latest weights and Adam's two moments."""
        copies = self.left + self.settings.ensemble.size + 3 * min(self.slots, self.left)
        corpus = (self.train_rows + self.rows["dev"]) * self.watch.corpus_bytes
        name, folds = self.prepared.space.adapted_model, self.settings.adapted_pe.folds
        # In bf16, in the run and in its ensemble.
        translators = 4 * folds * self.prepared.models.architecture(name).parameters if name else 0
        return int(copies * mean(own.weight_bytes for own in timings) + corpus + translators)


def plan(request: RunRequest, cpus: int) -> dict[str, Any]:
    """Checks all that a run would check before it starts Ray. It writes only to temporary folders."""
    downloads, started = Downloads(), time.perf_counter()
    prepared = prepare_request(request, downloads)
    reading, process = time.perf_counter() - started - downloads.seconds, psutil.Process()
    driver_bytes = worker_bytes = process.memory_info().rss
    with threads(prepared.space.run.resources.cpus), cache.moved_to(Path(prepared.scratch.name) / "cache"):
        planner, timings = _Planner(prepared, downloads, cpus), []
        for trial in planner.trials:
            timings.append(planner.watch.trial(trial))
            worker_bytes = max(worker_bytes, process.memory_info().rss)
        rows = planner.train_rows + planner.rows["dev"]
        cache_bytes = cache.size_bytes() / len(planner.watch.rows) * rows * planner.trunk_share()
        stages = {"reading and starting": reading + rows * planner.watch.writing + _RAY_SECONDS}
        stages |= planner.completing() | planner.searching(timings)
        stages |= {} if request.search_only else planner.finishing(timings)
    at_once = min(planner.slots, planner.left)
    return {
        "rows": planner.rows,
        "tasks": prepared.manifest.tasks,
        "trials": prepared.space.run.search.trials,
        "trials_left": planner.left,
        "trials_at_once": at_once,
        "searched": list(prepared.space.ranges),
        "downloads": downloads.bytes,
        "disk_bytes": {
            "downloads": sum(downloads.bytes.values()),
            "cache": int(min(cache_bytes, cache.cap_bytes())),
            "run": planner.folder_bytes(timings),
        },
        "memory_bytes": _RAY_BYTES + driver_bytes + max(1, at_once) * worker_bytes,
        "stage_seconds": {name: spent for name, spent in stages.items() if spent},
        "seconds": sum(stages.values()),
    }
