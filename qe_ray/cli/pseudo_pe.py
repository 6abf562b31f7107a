"""pseudo-pe."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from qe_ray.cli import options, services
from qe_ray.cli.printing import print_paths
from qe_ray.errors import InputError

if TYPE_CHECKING:
    from qe_ray.data.split import ReadOptions


@options.reads_files("raw")
def pseudo_pe(
    reading: "ReadOptions",
    split: options.SplitName,
    pair: Annotated[str, Option(help="The languages, such as en-de.")],
    out: Annotated[str, Option(metavar="FILE", help="Such as data/dev.ppe.")],
    model: Annotated[
        str | None, Option(metavar="NAME", help="A translation model: a hub name, a folder or a .pt file.")
    ] = None,
    exact: Annotated[
        bool, Option("--exact", help="Translate as `predict` does, not in int8, which is faster.")
    ] = False,
    service: services.Url = None,
    service_model: services.Model = None,
    service_concurrency: services.Concurrency = services.CONCURRENCY,
    service_timeout: services.Timeout = services.TIMEOUT,
    glossary: Annotated[str | None, Option(metavar="FILE", help="Terms for the service to use.")] = None,
    actors: options.Actors = None,
    cpus_per_actor: options.CpusPerActor = None,
    gpus_per_actor: options.GpusPerActor = None,
    address: options.Address = None,
) -> None:
    """Translate the source into pseudo-post-edits. Run it again to resume."""
    from qe_ray.cluster.batch.pool import Pool
    from qe_ray.data.split import Split
    from qe_ray.storage import Location

    named = services.named(service, service_model, service_concurrency, service_timeout)
    if bool(model) == bool(named):
        raise InputError("name one translator: --model NAME, or --service URL with --service-model NAME")
    if glossary and not named:
        raise InputError("--glossary needs --service, since a translation model cannot be told terms")
    sentences = Split(split, reading, needs=("src",))
    pool = Pool(address=address, actors=actors, cpus=cpus_per_actor, gpus=gpus_per_actor)
    pool.check()
    from qe_ray.cluster.batch.deriving import write_pseudo_pes

    with services.asking(named, options.glossary_from(glossary, reading)) as asking:
        write_pseudo_pes(sentences, asking or str(model), Location.of(out), pool, exact)
    print_paths([Location.of(out)])
