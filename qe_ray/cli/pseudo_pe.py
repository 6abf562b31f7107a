"""pseudo-pe."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from qe_ray.cli import options
from qe_ray.cli.printing import print_paths

if TYPE_CHECKING:
    from qe_ray.data.split import ReadOptions


@options.reads_files("raw")
def pseudo_pe(
    reading: "ReadOptions",
    split: options.SplitName,
    pair: Annotated[str, Option(help="The languages, such as en-de.")],
    model: Annotated[str, Option(metavar="NAME", help="A translation model: a hub name, a folder or a .pt file.")],
    out: Annotated[str, Option(metavar="FILE", help="Such as data/dev.ppe.")],
    exact: Annotated[
        bool, Option("--exact", help="Translate as `predict` does, not in int8, which is faster.")
    ] = False,
    actors: options.Actors = None,
    cpus_per_actor: options.CpusPerActor = None,
    gpus_per_actor: options.GpusPerActor = None,
    address: options.Address = None,
) -> None:
    """Translate the source into pseudo-post-edits. Run it again to resume."""
    from qe_ray.cluster.batch.pool import Pool
    from qe_ray.data.split import Split
    from qe_ray.storage import Location

    sentences = Split(split, reading, needs=("src",))
    pool = Pool(address=address, actors=actors, cpus=cpus_per_actor, gpus=gpus_per_actor)
    pool.check()
    from qe_ray.cluster.batch.deriving import write_pseudo_pes

    write_pseudo_pes(sentences, model, Location.of(out), pool, exact)
    print_paths([Location.of(out)])
