"""Finding an ensemble by what the user calls it: a folder, a model that ships in the package, or a name on the hub."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from qe_ray.data.split import ReadOptions
from qe_ray.errors import InputError
from qe_ray.model.hub import HUB_NAME, download_ensemble
from qe_ray.model.store import Manifest, read_manifest
from qe_ray.storage import BUILT_IN, Location

NAMES = ("multilingual", "multilingual-small")


class StoredEnsemble(NamedTuple):
    """All that is known without torch."""

    folder: Location
    manifest: Manifest

    def read_options(self, options: ReadOptions) -> ReadOptions:
        return replace(options, evidence_columns=self.manifest.evidence_columns)


def model_folder(model: str | os.PathLike[str]) -> Location:
    """A folder comes first. A path whose first part is a folder here is a slip, and is not sent to the hub."""
    folder, name = Location.of(model), os.fspath(model)
    if folder.is_dir():
        return folder
    if name in NAMES:
        return Location(BUILT_IN, name)
    refusal = f"{folder}: not an ensemble (no such folder), nor a built-in model ({', '.join(NAMES)})"
    found = HUB_NAME.fullmatch(model) if isinstance(model, str) else None
    if not found:
        raise InputError(refusal)
    if not found["revision"] and Path(found["owner"]).is_dir():
        raise InputError(f"{refusal}. If it is on the Hugging Face hub, write {name}@main")
    return download_ensemble(found["repository"], found["revision"], refusal)


def open_ensemble(model: str | os.PathLike[str], moved_predictors: Sequence[str] | None = None) -> StoredEnsemble:
    folder = model_folder(model)
    return StoredEnsemble(folder, read_manifest(folder).with_moved(moved_predictors or []))
