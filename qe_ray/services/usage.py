"""What a job has asked of a service."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Usage:
    # Retries count too.
    requests: int = 0
    # Distinct prompts that needed no request.
    cached: int = 0
    # As the service reports them.
    prompt_tokens: int = 0
    completion_tokens: int = 0
    # Rows, and by reason those of them that got no pseudo-PE.
    asked: int = 0
    rejected: Counter[str] = field(default_factory=Counter)

    def as_json(self) -> dict[str, Any]:
        return vars(self) | {"rejected": dict(self.rejected)}

    def __str__(self) -> str:
        reasons = ", ".join(f"{reason}: {count:,}" for reason, count in self.rejected.most_common())
        return (
            f"{self.asked:,} rows, {self.requests:,} requests, {self.cached:,} cached answers, "
            f"{self.prompt_tokens:,} prompt and {self.completion_tokens:,} completion tokens; "
            f"{self.rejected.total():,} answers rejected" + f" ({reasons})" * bool(reasons)
        )
