"""A trial as Ray Tune sees it. One worker runs many trials, and keeps its predictor and data between them."""

from typing import Any

import torch
from ray import tune

from qe_ray.data.segment import Segment
from qe_ray.errors import InputError, RunError
from qe_ray.storage import Location
from qe_ray.training import cache
from qe_ray.training.records import Run, TrialRecord
from qe_ray.training.trial import Corpus, Trial


class TrialWorker(tune.Trainable):
    def setup(self, config: dict[str, Any], folder: Location, train: list[Segment], dev: list[Segment]) -> None:
        self._folder, self._segments = folder, (train, dev)
        self._corpus: Corpus | None = None
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        self._number, self._drawn = new_config["trial"]
        self._trial: Trial | None = None
        return True

    def _advance(self) -> dict[str, Any]:
        run, news = Run(self._folder), {}
        record = self._trial.record if self._trial else run.record(self._number)
        record = record or TrialRecord(id=self._number, drawn=self._drawn)
        try:
            # It may have ended just before its last worker was lost.
            if record.state == "running":
                if self._trial is None:
                    run.save(record)
                    torch.set_num_threads(run.space.run.resources.cpus)
                    self._corpus = self._corpus or Corpus.of(run, *self._segments)
                    self._trial = Trial(run, record, self._corpus)
                self._trial.step()
                news = {"cache_bytes": cache.size_bytes()}
        except (InputError, OSError):
            raise
        except Exception as error:
            record.state = "failed"
            record.error = str(error) if isinstance(error, RunError) else f"{type(error).__name__}: {error}"
            run.save(record)
        # Optuna is told a trial's last report, so each report is the best so far.
        score = {} if record.score is None else {"score": record.score}
        return news | score | {"epoch": len(record.epochs), "done": record.state != "running"}

    def step(self) -> dict[str, Any]:
        """Raises nothing, since Tune would try a failing trial again; that is for lost workers only."""
        try:
            return self._advance()
        except (InputError, OSError) as error:
            # A full disk or a missing model is not this trial's fault, and would fail all the others too.
            return {"halt": str(error)}
