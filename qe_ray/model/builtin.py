"""The models that ship in the package."""

import os

from qe_ray.errors import InputError
from qe_ray.storage import BUILT_IN, Location

NAMES = ("multilingual", "multilingual-small")


def model_folder(model: str | os.PathLike[str]) -> Location:
    """A built-in model's name stands for it, unless there is a folder of that name."""
    folder = Location.of(model)
    if folder.is_dir():
        return folder
    if os.fspath(model) in NAMES:
        return Location(BUILT_IN, os.fspath(model))
    raise InputError(f"{folder}: not an ensemble (no such folder), nor a built-in model ({', '.join(NAMES)})")
