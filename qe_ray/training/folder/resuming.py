"""A run goes on only with the settings and the data that it began with."""

from collections.abc import Sequence

from qe_ray.config.files import earlier_versions, load_space
from qe_ray.config.settings import dotted
from qe_ray.config.space import Space
from qe_ray.errors import InputError
from qe_ray.training.folder.records import Run

# These change no finished trial, so a run may go on under other values.
_FREE_KEYS = ("search.trials", "search.minutes", "search.mlflow", "ensemble.", "resources.", "data")


def _changed_settings(run: Run, space: Space) -> list[str]:
    if run.space.run.init != space.run.init:
        return [f"init = {run.space.run.init}, not {space.run.init}"]
    space = run.manifest.start.applied_to(space) if run.manifest.start else space
    before, now = (dotted(s.structures()[0]) | s.dotted() for s in (run.space, space))
    return [
        f"{key} = {before.get(key)}, not {now.get(key)}"
        for key in sorted(before.keys() | now.keys())
        if not key.startswith(_FREE_KEYS) and before.get(key) != now.get(key)
    ]


def space_for(run: Run, name: str, overrides: Sequence[str]) -> Space:
    """Where a preset has changed since the run began, its version of that time."""
    space = load_space(name, overrides)
    if not run.manifest_file.is_file():
        return space
    versions = [space, *(load_space(file, overrides) for file in earlier_versions(name))]
    return min(versions, key=lambda version: len(_changed_settings(run, version)))


def refuse_changed_settings(run: Run, space: Space) -> None:
    if changed := _changed_settings(run, space):
        raise InputError(f"{run.folder}: this run began with {changed[0]}; changed settings need another --out")


def refuse_changed_data(run: Run, digests: dict[str, dict[str, str]], aligning: bool) -> None:
    for split, now in digests.items():
        before = dict(run.manifest.data[split])
        if aligning and "source labels" not in now:
            # Format 1 had a digest of what the aligner made, which follows from the text.
            before.pop("source labels", None)
        if changed := sorted(name for name in before.keys() | now.keys() if before.get(name) != now.get(name)):
            raise InputError(
                f"{run.folder}: the data differ from those this run began with ({split}: {', '.join(changed)}); "
                "changed data need another --out"
            )
