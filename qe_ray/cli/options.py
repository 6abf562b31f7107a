"""Options that several commands share."""

import functools
from collections.abc import Callable, Mapping, Sequence
from inspect import Parameter, Signature, signature
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

from qe_ray import plugins
from qe_ray.errors import InputError
from qe_ray.tasks import SENTENCE_TASKS

if TYPE_CHECKING:
    from qe_ray.cluster.runtime.jobs import RayJob
    from qe_ray.data.split import ReadOptions
    from qe_ray.text.glossary import Glossary

_READING, _CLUSTER = "Reading files", "Cluster"
SplitName = Annotated[str, Argument(metavar="SPLIT", help="A prefix of line-aligned files (data/dev), or a table.")]
RunFolder = Annotated[str, Argument(metavar="RUN", help="A run folder.")]
Json = Annotated[bool, Option("--json", help="Print JSON, with every rate as a fraction.")]
SkipInvalid = Annotated[bool, Option("--skip-invalid", help="Go on past sentences that are too long.")]
Precision = Annotated[
    Literal["auto", "fp32", "bf16", "int8"],
    Option(help="auto: bf16 on a GPU. On a CPU, int8 for the built-in models and fp32 for others."),
]
Device = Annotated[str, Option(metavar="D", help="auto, cpu, cuda, cuda:N or mps.")]
DEFAULT_MODEL = "multilingual"
MODEL_HELP = "multilingual, multilingual-small, an ensemble folder, or OWNER/NAME on the Hugging Face hub."
Cuts = Annotated[Literal["mcc", "review"], Option(help="mcc: the best scores. review: few marks on correct text.")]
Raw = Annotated[bool, Option("--raw", help="The text is not tokenised.", rich_help_panel=_READING)]
Pair = Annotated[
    str | None, Option(help="The languages, such as en-de, of rows that name none.", rich_help_panel=_READING)
]
PostEdited = Annotated[
    str | None, Option(metavar="FILE", help="The same job after post-editing.", rich_help_panel=_READING)
]
MovedPredictors = Annotated[list[str] | None, Option("--predictor", help="Where a local predictor has moved to.")]
Encoding = Annotated[str, Option(help="The text files' encoding.", rich_help_panel=_READING)]
Columns = Annotated[
    list[str] | None,
    Option(
        help="Name columns: src=English,mt=German. Or list them, if there is no header: src,_,mt.",
        rich_help_panel=_READING,
    ),
]
Source = Annotated[
    str | None,
    Option(
        metavar="FILE",
        help="The sources, for a PO, JSON or text file that holds only translations.",
        rich_help_panel=_READING,
    ),
]
GlossaryFile = Annotated[
    str | None, Option(metavar="FILE", help="Terms to check: a table with a column for each language, or TBX.")
]
TsvQuotes = Annotated[
    Literal["auto", "text", "spreadsheet"], Option(help="Whose the quote marks in a TSV are.", rich_help_panel=_READING)
]
_READING_OPTIONS = {
    "post_edited": (PostEdited, None),
    "raw": (Raw, False),
    "pair": (Pair, None),
    "source": (Source, None),
    "encoding": (Encoding, "utf-8"),
    "columns": (Columns, None),
    "tsv_quotes": (TsvQuotes, "auto"),
}
Address = Annotated[str | None, Option(help="Join this Ray cluster: HOST:PORT or auto.", rich_help_panel=_CLUSTER)]
JobServer = Annotated[str | None, Option(help="Submit as a Ray Job to this URL, and return.", rich_help_panel=_CLUSTER)]
Actors = Annotated[int | None, Option(min=1, help="Default: as many as can be kept busy.", rich_help_panel=_CLUSTER)]
CpusPerActor = Annotated[int | None, Option(min=1, help="Default: a share of this machine.", rich_help_panel=_CLUSTER)]
GpusPerActor = Annotated[float | None, Option(min=0, help="Default: 1, if there are GPUs.", rich_help_panel=_CLUSTER)]
Overrides = Annotated[list[str] | None, Option("--set", help="Override a setting: key=value.")]


def _load_plugins(specs: list[str] | None) -> None:
    for spec in specs or []:
        plugins.load(spec)


# Loaded as the option is parsed, and so before anything that could name what they register.
Plugins = Annotated[
    list[str] | None,
    Option(metavar="FILE|MODULE", callback=_load_plugins, help="Load your own evidence, head, loss or family."),
]


def sentence_task(name: str | None) -> str | None:
    if name and name.lower() not in SENTENCE_TASKS:
        raise InputError(f"--task must be {' or '.join(SENTENCE_TASKS)}, not {name!r}")
    return name and name.lower()


def read_options(pair: str | None, **others: Any) -> "ReadOptions":
    from qe_ray.data.split import ReadOptions

    return ReadOptions.for_pair(pair, **others)


def glossary_from(file: str | None, reading: "ReadOptions | None" = None) -> "Glossary | None":
    if file is None:
        return None
    from qe_ray.formats.glossary import read_glossary
    from qe_ray.storage import Location

    if reading is None:
        return read_glossary(Location.of(file))
    return read_glossary(Location.of(file), reading.encoding, reading.tsv_quotes)


def reads_files(*extra: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Gives a command the options for reading files, and hands them to it as its argument `reading`."""
    added = {name: _READING_OPTIONS[name] for name in (*extra, "source", "encoding", "columns", "tsv_quotes")}

    def decorate(command: Callable[..., None]) -> Callable[..., None]:
        @functools.wraps(command)
        def with_reading(**given: Any) -> None:
            from qe_ray.formats.columns import parse_mapping

            values: dict[str, Any] = {"pair": given.get("pair")} | {name: given.pop(name) for name in added}
            values["columns"] = parse_mapping(values["columns"] or [])
            command(reading=read_options(**values), **given)

        parameters = [own for own in signature(command).parameters.values() if own.name != "reading"]
        parameters += [Parameter(n, Parameter.KEYWORD_ONLY, annotation=a, default=d) for n, (a, d) in added.items()]
        with_reading.__annotations__ = {own.name: own.annotation for own in parameters}
        with_reading.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
        return with_reading

    return decorate


def submit_job(context: typer.Context, job: "RayJob", arguments: Sequence[str], changed: Mapping[str, Any]) -> None:
    """Sends this very command to the job server, with its arguments and some options as the job must see them."""
    server = context.params["job_server"]
    if context.params["address"]:
        raise InputError("--address and --job-server exclude each other")
    values = context.params | {"job_server": None, "address": "auto"} | dict(changed)
    command = [str(context.command.name), *arguments]
    for parameter in context.command.params:
        value, flag = values[str(parameter.name)], parameter.opts[0]
        for one in value if isinstance(value, list | tuple) else [value]:
            if flag.startswith("--") and one is not None and one is not False:
                command.append(flag if one is True else f"{flag}={one}")
    job_id = job.submit(server, command)
    print(f"Submitted the Ray job {job_id}. Its output: ray job logs --address {server} {job_id}")
