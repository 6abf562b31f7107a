"""A run goes on only with the settings and the data that it began with."""

import logging
from collections.abc import Sequence
from contextlib import suppress

from qe_ray.config.files import load_space, preset_names, preset_version, space_of
from qe_ray.config.keys import dotted
from qe_ray.config.space import Space
from qe_ray.errors import InputError
from qe_ray.training.folder.records import Run

# These change no finished trial, so a run may go on under other values.
_FREE_KEYS = ("search.trials", "search.minutes", "search.mlflow", "ensemble.", "resources.", "data")
_SERVICE_KEYS = ("service.url", "service.concurrency", "service.timeout")
log = logging.getLogger(__name__)


def _changed_settings(run: Run, space: Space) -> list[str]:
    if run.space.run.init != space.run.init:
        return [f"init = {run.space.run.init}, not {space.run.init}"]
    space = run.manifest.start.applied_to(space) if run.manifest.start else space
    before, now = (dotted(s.structures()[0]) | s.dotted() for s in (run.space, space))
    return [
        f"{key} = {before.get(key)}, not {now.get(key)}"
        for key in sorted(before.keys() | now.keys())
        if not key.startswith(_FREE_KEYS + _SERVICE_KEYS) and before.get(key) != now.get(key)
    ]


def _began_with(run: Run, preset: str, overrides: Sequence[str]) -> bool:
    with suppress(InputError):
        return not _changed_settings(run, load_space(preset, overrides))
    return False


def _preset_has_changed(run: Run, name: str, overrides: Sequence[str]) -> bool:
    """Whether the run began with another version of the preset `name`, as far as can be told."""
    now, then = preset_version(name), run.manifest.preset
    if not now or now == then or _began_with(run, name, overrides):
        return False
    if then is not None:
        return then.startswith(f"{name}@")
    if load_space(name).run.pair != run.space.run.pair and not any(one.startswith("pair=") for one in overrides):
        return False
    return not any(_began_with(run, other, overrides) for other in preset_names())


def space_for(run: Run, name: str, overrides: Sequence[str]) -> Space:
    """Where an upgrade has changed the run's preset, the space that the run stored stands in for it."""
    if not run.manifest_file.is_file() or not _preset_has_changed(run, name, overrides):
        return load_space(name, overrides)
    log.info(f"{run.folder}: goes on with the search space in its run.json, which differs from today's {name}")
    return space_of(run.manifest.space, overrides)


def refuse_changed_settings(run: Run, space: Space) -> None:
    if changed := _changed_settings(run, space):
        raise InputError(f"{run.folder}: this run began with {changed[0]}; changed settings need another --out")


def refuse_changed_data(run: Run, digests: dict[str, dict[str, str]]) -> None:
    for split, now in digests.items():
        before = dict(run.manifest.data[split])
        if run.space.run.aligner and "source labels" not in now:
            # Format 1 had a digest of what the aligner made, which follows from the text.
            before.pop("source labels", None)
        if changed := sorted(name for name in before.keys() | now.keys() if before.get(name) != now.get(name)):
            raise InputError(
                f"{run.folder}: the data differ from those this run began with ({split}: {', '.join(changed)}); "
                "changed data need another --out"
            )
