"""What `doctor` says about one machine."""

from dataclasses import asdict, dataclass, field
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Findings:
    """A figure is None where a problem kept it from being measured."""

    node: str
    problems: list[str]
    device: str | None = None
    precision: str | None = None
    gpu_memory_bytes: int | None = None
    versions: dict[str, str | None] = field(default_factory=dict)
    cache: str | None = None
    cache_bytes: int | None = None
    free_disk_bytes: int | None = None
    # The largest distance of an output from the CPU's in fp32, in standard deviations of those outputs.
    difference_from_cpu: float | None = None
    training_sentences_per_second: float | None = None
    predicting_sentences_per_second: float | None = None

    def as_json(self) -> dict[str, Any]:
        return {"ok": not self.problems} | asdict(self)
