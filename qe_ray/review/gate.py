"""What fails a build: flags of the kinds that the user named, and risks above a limit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from qe_ray.errors import InputError
from qe_ray.review.scored import Scored
from qe_ray.text.flags import KINDS

EXIT_CODE = 3
_ALL = "all"


class Failure(NamedTuple):
    file: str
    line: int
    # A flag's kind, or "risk".
    kind: str
    message: str

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.kind}: {self.message}"


@dataclass(frozen=True)
class Gate:
    kinds: frozenset[str]
    most_risk: float | None

    @classmethod
    def of(cls, fail_on: Sequence[str], fail_above: float | None) -> "Gate":
        """A slip must not make a gate that passes everything."""
        kinds = {kind.strip().lower().replace("-", "_") for option in fail_on for kind in option.split(",")} - {""}
        if (unknown := sorted(kinds - {*KINDS, _ALL})) or (fail_on and not kinds):
            raise InputError(f"--fail-on {','.join(unknown)}: expected {_ALL}, or some of {', '.join(KINDS)}")
        return cls(frozenset(KINDS if _ALL in kinds else kinds), fail_above)

    @property
    def is_set(self) -> bool:
        return bool(self.kinds) or self.most_risk is not None

    def _causes(self, row: Scored) -> Iterator[tuple[str, str]]:
        yield from ((flag.kind, flag.message) for flag in row.prediction.flags or () if flag.kind in self.kinds)
        if self.most_risk is not None and row.risk > self.most_risk:
            yield "risk", row.prediction.error or f"{row.risk:.3f} is above {self.most_risk:g}"

    def failures(self, rows: Sequence[Scored]) -> list[Failure]:
        return [
            Failure(row.path, row.segment.line, kind, f"{message} ({row.part})" if row.part else message)
            for row in rows
            for kind, message in self._causes(row)
        ]
