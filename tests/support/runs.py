"""Runs made in this process, without Ray."""

from qe_ray.data.split import ReadOptions
from qe_ray.training.pipeline import InProcess, prepare_request, searched
from qe_ray.training.preparation.writing import write_run
from qe_ray.training.request import RunRequest


def prepared(space, overrides, data, out, **reading):
    given = {"overrides": overrides, "data": str(data), "out": str(out), "reading": ReadOptions(**reading)}
    return prepare_request(RunRequest(source=str(space), **given))


def begin(space, overrides, data, out, **reading):
    """A run folder without trials."""
    ready = prepared(space, overrides, data, out, **reading)
    with InProcess([]).started(ready) as workers:
        write_run(ready, workers)
    return ready.run


def train(space, overrides, data, out, draws=({},), **reading):
    with searched(ready := prepared(space, overrides, data, out, **reading), InProcess(draws)):
        return ready.run


def as_tables(data, *splits):
    """Each split as a dict of columns."""
    names = ("src", "mt", "pe", "ppe")
    return {split: {name: (data / f"{split}.{name}").read_text().splitlines() for name in names} for split in splits}


def first_lines(data, out, **counts):
    """A copy of the named splits, each truncated to its count of sentences."""
    out.mkdir(parents=True)
    for split, count in counts.items():
        for file in data.glob(f"{split}.*"):
            (out / file.name).write_bytes(b"".join(file.read_bytes().splitlines(True)[:count]))
    return out
