"""Runs made in this process, without Ray."""

from qe_ray.config.files import load_space
from qe_ray.data.split import ReadOptions
from qe_ray.storage import Location
from qe_ray.training.folder.origin import origin_of
from qe_ray.training.folder.records import Run
from qe_ray.training.preparation.checks import prepare
from qe_ray.training.preparation.derived import ThisProcess
from qe_ray.training.preparation.writing import write_run
from qe_ray.training.recorded import train_here


def begin(space, overrides, data, out, **reading):
    loaded, run = load_space(str(space), overrides), Run(str(out))
    origin = origin_of(Location.of(loaded.run.init)) if loaded.run.init and not run.manifest_file.is_file() else None
    write_run(prepare(loaded, str(data), ReadOptions(**reading), run, origin=origin), ThisProcess())
    return run


def train(space, overrides, data, out, draws=({},)):
    train_here(run := begin(space, overrides, data, out), draws)
    return run


def first_lines(data, out, **counts):
    """A copy of the named splits, each cut to its count of sentences."""
    out.mkdir(parents=True)
    for split, count in counts.items():
        for file in data.glob(f"{split}.*"):
            (out / file.name).write_bytes(b"".join(file.read_bytes().splitlines(True)[:count]))
    return out
