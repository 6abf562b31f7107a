"""run.json: what a run was asked for and began with, in today's format whichever release wrote it."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

from qe_ray.backbones.sources import ModelSource
from qe_ray.config.settings import AdaptedPe
from qe_ray.config.space import Space
from qe_ray.errors import InputError
from qe_ray.storage import Location
from qe_ray.training.folder import format_1

FORMAT_VERSION = 3


@dataclass(frozen=True, kw_only=True)
class Start:
    """The ensemble that `init` names. The run keeps a copy of its files in init/, so it may change or go."""

    settings: list[dict[str, Any]]
    member_files: list[str]
    edit_rates_file: str | None
    pseudo_pe_model: str | None
    adapted_model: str | None = None
    translator_files: list[str] = field(default_factory=list)

    @property
    def files(self) -> list[str]:
        return [*self.member_files, *filter(None, [self.edit_rates_file]), *self.translator_files]

    def applied_to(self, space: Space) -> Space:
        run = replace(space.run, pseudo_pe_model=space.run.pseudo_pe_model or self.pseudo_pe_model)
        if self.adapted_model:
            run = replace(run, adapted_pe=AdaptedPe(model=self.adapted_model))
        return replace(space.starting_from(self.settings), run=run)


@dataclass(frozen=True)
class Origin:
    """Where a new run finds its start."""

    folder: Location
    start: Start
    models: dict[str, ModelSource]


@dataclass(frozen=True, kw_only=True)
class RunManifest:
    space: dict[str, Any]
    # Those of the training rows.
    pairs: list[str] = field(default_factory=list)
    tasks: list[str] = field(default_factory=list)
    models: dict[str, ModelSource] = field(default_factory=dict)
    start: Start | None = None
    # For train and dev, a digest of each column as it was read.
    data: dict[str, dict[str, str]] = field(default_factory=dict)
    # The shards in corpus/ of train and dev, once they are whole.
    corpus: dict[str, list[str]] = field(default_factory=dict)
    # The labelled splits in data/, with their rows where that is known.
    scored: dict[str, int | None] = field(default_factory=dict)
    longest_words: int = 0
    # Settled by the first worker that translates, and then kept: the trials' data must not change.
    pseudo_pe_precision: str | None = None
    # The preset that it began with, as NAME@VERSION. Empty for a file; None where the release did not record it.
    preset: str | None = None
    # For a run whose rows only its corpus can give, a digest of each file that they once came from.
    migrated_from: dict[str, str] | None = None

    def write(self, file: Location) -> None:
        file.write_json({"format_version": FORMAT_VERSION} | asdict(self))


def read_run_manifest(file: Location) -> RunManifest:
    content = file.read_versioned(FORMAT_VERSION)
    try:
        content = format_1.upgraded(content, content.pop("format_version"), file.parent)
        content["models"] = {name: ModelSource(**source) for name, source in content["models"].items()}
        content["start"] = content.get("start") and Start(**content["start"])
        return RunManifest(**content)
    except (KeyError, TypeError) as error:
        raise InputError(f"{file}: damaged, or written by a newer qe-ray ({error})") from error
