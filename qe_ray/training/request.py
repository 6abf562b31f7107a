"""What `run`, `search` and `qe_ray.run` are asked to do. It needs no torch, so that a bad request fails at once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from qe_ray.config.files import load_space, preset_version
from qe_ray.config.space import Space
from qe_ray.data.split import ReadOptions
from qe_ray.errors import InputError
from qe_ray.storage import Location
from qe_ray.training.folder.records import Run
from qe_ray.training.folder.resuming import space_for


@dataclass(frozen=True, kw_only=True)
class RunRequest:
    # A preset's name, a YAML file, or what such a file would hold.
    source: str | Mapping[str, Any]
    overrides: Sequence[str] = ()
    data: str | None = None
    out: str | None = None
    reading: ReadOptions = field(default_factory=ReadOptions)
    skip_invalid: bool = False
    search_only: bool = False
    address: str | None = None
    # The version of the preset that `source` was written from, for a Ray Job.
    from_preset: str | None = None

    @cached_property
    def run(self) -> Run:
        if self.out:
            return Run(self.out)
        if not isinstance(self.source, str):
            raise InputError("out is missing: a search space that is a dict has no name to give the run folder")
        return Run(f"runs/{Location.of(self.source).name.removesuffix('.yaml')}")

    @property
    def preset(self) -> str:
        return self.from_preset or (preset_version(self.source) if isinstance(self.source, str) else "")

    @cached_property
    def space(self) -> Space:
        if isinstance(self.source, str):
            return space_for(self.run, self.source, self.overrides)
        return load_space(self.source, self.overrides)

    @property
    def dataset(self) -> str:
        if not (data := self.data or self.space.run.data):
            raise InputError("--data is missing: name a folder with train and dev splits, or one table")
        return data

    @property
    def read_options(self) -> ReadOptions:
        return replace(self.reading, pair=self.space.run.only_pair or self.reading.pair)
