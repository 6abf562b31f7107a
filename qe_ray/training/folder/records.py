"""The run folder. Its JSON records, not Tune's pickles, are the truth about a search."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from qe_ray.config.settings import TrialSettings
from qe_ray.config.space import Space
from qe_ray.data.segment import Segment
from qe_ray.errors import InputError
from qe_ray.storage import Location
from qe_ray.training.folder.budget import minutes_spent
from qe_ray.training.folder.manifest import RunManifest, read_run_manifest
from qe_ray.training.folder.survey import Survey

# `status` and `stop` read a run folder too, and should not wait for torch.
if TYPE_CHECKING:
    from qe_ray.backbones.pinned import PinnedModels
    from qe_ray.data.corpus import Corpus
    from qe_ray.hardware import Compute


@dataclass(kw_only=True)
class TrialRecord:
    id: int
    # A value for each range of the search space.
    drawn: dict[str, Any]
    state: Literal["running", "finished", "failed"] = "running"
    stopped_early: bool = False
    # Per epoch: its dev scores, `loss`, `seconds` of training, and when work towards it `began` and `ended`.
    epochs: list[dict[str, Any]] = field(default_factory=list)
    error: str | None = None
    # What it last trained on and in.
    device: str | None = None
    precision: str | None = None
    saving_seconds: float = 0.0
    # How far it is within a long epoch, in words. This is how a worker tells the driver.
    activity: str | None = None

    @property
    def computed_on(self) -> str | None:
        return self.device and f"{self.device}, {self.precision}"

    @property
    def best(self) -> dict[str, Any] | None:
        return max(self.epochs, key=lambda epoch: epoch["score"], default=None)

    @property
    def score(self) -> float | None:
        return None if self.best is None or self.state == "failed" else self.best["score"]

    @property
    def summary(self) -> dict[str, Any]:
        return vars(self) | {"score": self.score, "epochs": len(self.epochs)}


class Run:
    def __init__(self, where: str | Location) -> None:
        self.folder = Location.of(where)
        self.manifest_file = self.folder / "run.json"
        self.edit_rates_file = self.folder / "edit_rates.json"
        self.selection_file = self.folder / "selection.json"
        self.init = self.folder / "init"
        self.shared_trunks = self.folder / "trunks"
        self.ensemble = self.folder / "ensemble"
        self.tensorboard = self.folder / "tensorboard"
        self.report = self.folder / "report.html"

    @cached_property
    def manifest(self) -> RunManifest:
        if not self.manifest_file.is_file():
            raise InputError(f"{self.folder}: not a run folder (it has no run.json); `qe-ray search` makes one")
        return read_run_manifest(self.manifest_file)

    def write_manifest(self, manifest: RunManifest) -> None:
        manifest.write(self.manifest_file)
        for stale in ("manifest", "space"):
            self.__dict__.pop(stale, None)

    @cached_property
    def space(self) -> Space:
        written = Space.of(self.manifest.space)
        return self.manifest.start.applied_to(written) if self.manifest.start else written

    def models(self, compute: "Compute") -> "PinnedModels":
        from qe_ray.backbones.pinned import PinnedModels

        return PinnedModels(self.manifest.models, self.space.run.only_pair, compute)

    @property
    def translator_files(self) -> list[Location]:
        """An adapted translator for each fold. Under `init`, the members keep those that they learnt to trust."""
        if self.manifest.start:
            return [self.init / name for name in self.manifest.start.translator_files]
        folds = self.space.run.adapted_pe.folds if self.space.adapted_model else 0
        return [self.folder / "translators" / f"{fold}.safetensors" for fold in range(folds)]

    def settings(self, record: TrialRecord) -> TrialSettings:
        return self.space.trial(record.drawn, record.id)

    def predictions(self, split: str) -> Location:
        return self.folder / "predictions" / f"{split}.parquet"

    def submissions(self, split: str) -> Location:
        return self.folder / "submissions" / split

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

    def out_of_time(self, records: Iterable[TrialRecord]) -> bool:
        minutes = self.space.run.search.minutes
        return minutes is not None and minutes_spent(e for record in records for e in record.epochs) >= minutes

    def trials_left(self) -> int:
        """Those that were interrupted, and those not yet begun while there is time for them."""
        records = self.records()
        states = {record.id: record.state for record in records}
        wanted = states.keys() | range(0 if self.out_of_time(records) else self.space.run.search.trials)
        return sum(states.get(trial, "running") == "running" for trial in wanted)

    def save(self, record: TrialRecord) -> None:
        """A trial that has ended keeps only its best weights, and a failed one none."""
        folder = self._trial_folder(record.id)
        (folder / "trial.json").write_json(asdict(record))
        if record.state != "running":
            kept = ["trial.json", *([self.weights_file(record.id).name] if record.state == "finished" else [])]
            for name in set(folder.names()) - set(kept):
                (folder / name).delete()

    def segments_file(self, split: str) -> Location:
        return self.folder / "data" / f"{split}.jsonl"

    def write_segments(self, split: str, segments: Sequence[Segment]) -> None:
        lines = (json.dumps(asdict(segment), ensure_ascii=False) + "\n" for segment in segments)
        self.segments_file(split).write_bytes("".join(lines).encode())

    def segments(self, split: str) -> list[Segment]:
        """Of dev, or of a test split that has labels."""
        file, pair = self.segments_file(split), {"pair": self.space.run.only_pair}
        damage = InputError(f"{file}: truncated or damaged; the command that began the run writes it again")
        try:
            segments = [Segment(**pair | json.loads(line)) for line in file.read_bytes().splitlines()]
        except (json.JSONDecodeError, UnicodeDecodeError, TypeError) as error:
            raise damage from error
        if not segments or self.manifest.scored.get(split) not in (None, len(segments)):
            raise damage
        # Format 1 counted no rows.
        if split in self.manifest.data and Survey(segments).digests["src"] != self.manifest.data[split]["src"]:
            raise damage
        return segments

    def add_shards(self, split: str, corpus: "Corpus") -> list[str]:
        """Their names, which hold a digest of the content, since nodes keep copies under them."""
        names = []
        for number, content in enumerate(map(Path.read_bytes, corpus.files)):
            names.append(f"{split}-{number:05d}-{hashlib.sha256(content).hexdigest()[:16]}.arrow")
            (self.folder / "corpus" / names[-1]).write_bytes(content)
        return names

    def has_corpus(self) -> bool:
        shards = {name for names in self.manifest.corpus.values() for name in names}
        return bool(shards) and shards <= set((self.folder / "corpus").names())

    def corpus(self, split: str) -> "Corpus":
        """Mapped in place or, from an object store, through this machine's cache."""
        from qe_ray.data.corpus import Corpus
        from qe_ray.features.cache.disk import local_copy

        files = [self.folder / "corpus" / name for name in self.manifest.corpus[split]]
        return Corpus([local_copy(file) if file.scheme else Path(file.path) for file in files])
