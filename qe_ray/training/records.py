"""The run folder. Its JSON records, not Tune's pickles, are the truth about a search."""

import json
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, Literal

from qe_ray.config.settings import TrialSettings
from qe_ray.config.space import Space
from qe_ray.data.segment import Segment
from qe_ray.errors import InputError
from qe_ray.storage import Location

FORMAT_VERSION = 1


@dataclass(kw_only=True)
class TrialRecord:
    id: int
    # A value for each range of the search space.
    drawn: dict[str, Any]
    state: Literal["running", "finished", "failed"] = "running"
    stopped_early: bool = False
    # Per epoch: its dev scores, `loss`, `seconds` and when it `ended`.
    epochs: list[dict[str, Any]] = field(default_factory=list)
    error: str | None = None

    @property
    def best(self) -> dict[str, Any] | None:
        return max(self.epochs, key=lambda epoch: epoch["score"], default=None)

    @property
    def score(self) -> float | None:
        return None if self.best is None or self.state == "failed" else self.best["score"]


class Run:
    def __init__(self, where: str | Location) -> None:
        self.folder = Location.of(where)
        self.manifest_file = self.folder / "run.json"
        self.edit_rates_file = self.folder / "edit_rates.json"
        self.selection_file = self.folder / "selection.json"
        self.ensemble = self.folder / "ensemble"
        self.report = self.folder / "report.html"

    @cached_property
    def manifest(self) -> dict[str, Any]:
        if not self.manifest_file.is_file():
            raise InputError(f"{self.folder}: not a run folder (it has no run.json); `qe-ray search` makes one")
        return self.manifest_file.read_versioned(FORMAT_VERSION)

    def write_manifest(self, content: dict[str, Any]) -> None:
        self.manifest_file.write_json({"format_version": FORMAT_VERSION} | content)
        for stale in ("manifest", "space"):
            self.__dict__.pop(stale, None)

    @cached_property
    def space(self) -> Space:
        return Space.of(self.manifest["space"])

    def settings(self, record: TrialRecord) -> TrialSettings:
        return self.space.trial(record.drawn)

    def predictions(self, split: str) -> Location:
        return self.folder / "predictions" / f"{split}.parquet"

    def _trial_folder(self, trial: int) -> Location:
        return self.folder / "trials" / f"{trial:04d}"

    def weights_file(self, trial: int) -> Location:
        return self._trial_folder(trial) / "best.safetensors"

    def resume_file(self, trial: int) -> Location:
        return self._trial_folder(trial) / "resume.safetensors"

    def record(self, trial: int) -> TrialRecord | None:
        file = self._trial_folder(trial) / "trial.json"
        return TrialRecord(**file.read_json()) if file.is_file() else None

    def records(self) -> list[TrialRecord]:
        trials = sorted(int(name) for name in (self.folder / "trials").names() if name.isdecimal())
        return [record for trial in trials if (record := self.record(trial))]

    def trials_left(self) -> int:
        """Those that were interrupted, and those not yet begun."""
        states = {record.id: record.state for record in self.records()}
        wanted = states.keys() | range(self.space.run.search.trials)
        return sum(states.get(trial, "running") == "running" for trial in wanted)

    def save(self, record: TrialRecord) -> None:
        """A trial that has ended keeps only its best weights, and a failed one none."""
        folder = self._trial_folder(record.id)
        (folder / "trial.json").write_json(asdict(record))
        if record.state != "running":
            kept = ["trial.json", *([self.weights_file(record.id).name] if record.state == "finished" else [])]
            for name in set(folder.names()) - set(kept):
                (folder / name).delete()

    def write_segments(self, split: str, segments: list[Segment]) -> None:
        lines = (json.dumps(asdict(segment), ensure_ascii=False) + "\n" for segment in segments)
        (self.folder / "data" / f"{split}.jsonl").write_bytes("".join(lines).encode())

    def segments(self, split: str) -> list[Segment]:
        lines = (self.folder / "data" / f"{split}.jsonl").read_bytes().splitlines()
        return [Segment(**json.loads(line)) for line in lines]

    def scored_splits(self) -> list[str]:
        """dev, and the test splits that have labels."""
        return [name.removesuffix(".jsonl") for name in (self.folder / "data").names() if name.endswith(".jsonl")]
