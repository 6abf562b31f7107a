"""What a model must add to the data before training: pseudo-PEs and word alignments.

The work goes in chunks, and each finished chunk is kept as a file, so that an interrupted job resumes.
"""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Protocol

from qe_ray.backbones.aligner import WordAligner
from qe_ray.backbones.pinned import PinnedModels
from qe_ray.data.labelling import chunks
from qe_ray.features.post_edits import Source, translate_sources
from qe_ray.hardware import Compute
from qe_ray.storage import Location

CHUNK_ROWS = 128
# From items to a result for each.
Work = Callable[[list[Any]], list[Any]]


@dataclass(frozen=True)
class Translation:
    """`exact` gives what `predict` will translate for the same sentence, as a run needs to reproduce its scores."""

    models: PinnedModels
    name: str
    precision: str
    exact: bool
    verb: ClassVar[str] = "Translated"
    unit: ClassVar[str] = "sentences"

    def start(self) -> Work:
        return partial(translate_sources, replace(self.models, compute=Compute.here(self.precision)), self.name)

    def identity(self, sources: Sequence[Source]) -> list[Any]:
        pairs = self.models.pair or [pair for pair, _ in sources]
        found = [self.models.sources[self.name].fingerprint, pairs, self.exact, [words for _, words in sources]]
        return found + [self.precision] * (self.precision != "fp32")


@dataclass(frozen=True)
class Alignment:
    models: PinnedModels
    name: str
    verb: ClassVar[str] = "Aligned"
    unit: ClassVar[str] = "sentences"

    def start(self) -> Work:
        return WordAligner(replace(self.models, compute=Compute.here("fp32")), self.name)

    def identity(self, sentences: Sequence[Any]) -> list[Any]:
        return [self.models.sources[self.name].fingerprint, list(sentences)]


class ModelStep(Protocol):
    # For progress, as in "Translated 5 of 9 sentences".
    verb: ClassVar[str]
    unit: ClassVar[str]

    @property
    def models(self) -> PinnedModels: ...

    @property
    def name(self) -> str:
        """Of the model that it runs."""

    def start(self) -> Work: ...


class ResumableStep(ModelStep, Protocol):
    def identity(self, items: Sequence[Any], /) -> list[Any]:
        """All that decides their results."""


class Workers(Protocol):
    """Where such jobs run."""

    def precision(self) -> str:
        """In which they predict by default."""

    def map(self, job: ModelStep, work: Iterable[tuple[list[Any], Location]]) -> Iterator[tuple[list[Any], Location]]:
        """The results of each chunk whose file is missing, with that file."""


class ThisProcess:
    def precision(self) -> str:
        return Compute.here().precision

    def map(self, job: ModelStep, work: Iterable[tuple[list[Any], Location]]) -> Iterator[tuple[list[Any], Location]]:
        started = None
        for chunk, file in work:
            if not file.is_file():
                started = started or job.start()
                yield started(chunk), file


def results(
    job: ResumableStep, items: Callable[[], Iterable[Any]], folder: Location, workers: Workers
) -> Iterator[Any]:
    """A result for each item. Files are named after all that decides their content, so none can be stale."""

    def named() -> Iterator[tuple[list[Any], Location]]:
        for chunk in chunks(items(), CHUNK_ROWS):
            yield chunk, folder / f"{hashlib.sha256(json.dumps(job.identity(chunk)).encode()).hexdigest()[:24]}.json"

    for found, file in workers.map(job, named()):
        file.write_json(found, indent=None)
    return (result for _, file in named() for result in file.read_json())
