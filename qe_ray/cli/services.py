"""The options that name a chat service. Nothing else on a command line can cause a request."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

from typer import Option

from qe_ray.config import service as defaults
from qe_ray.config.service import KEY_VARIABLE, Service
from qe_ray.errors import InputError

if TYPE_CHECKING:
    from qe_ray.scoring.asking import Asking
    from qe_ray.text.glossary import Glossary

CONCURRENCY, TIMEOUT = defaults.CONCURRENCY, defaults.TIMEOUT
_PANEL = "A chat service as translator"
Url = Annotated[
    str | None,
    Option(
        metavar="URL",
        help=f"Sends the sources there, such as http://127.0.0.1:8080/v1. A key goes in {KEY_VARIABLE}.",
        rich_help_panel=_PANEL,
    ),
]
Model = Annotated[str | None, Option(metavar="NAME", help="The service's name for its model.", rich_help_panel=_PANEL)]
Concurrency = Annotated[int, Option(metavar="N", help="The most requests at a time.", rich_help_panel=_PANEL)]
Timeout = Annotated[float, Option(metavar="S", help="Seconds to wait for one answer.", rich_help_panel=_PANEL)]
AskAbove = Annotated[
    float | None, Option(metavar="RISK", help="Ask only about segments with a higher risk.", rich_help_panel=_PANEL)
]
log = logging.getLogger(__name__)


def named(url: str | None, model: str | None, concurrency: int, timeout: float) -> Service | None:
    if url is None and model is None:
        return None
    if url is None or model is None:
        raise InputError("--service URL and --service-model NAME go together")
    service = Service(url, model, concurrency, timeout)
    service.key()  # One that cannot be sent is refused before any work.
    return service


def warn_of_unsent_key() -> None:
    """For a Ray Job, whose arguments and environment anyone who reaches the dashboard can read."""
    if os.environ.get(KEY_VARIABLE):
        log.warning(f"{KEY_VARIABLE} is not passed on to the job; set it on the cluster's head")


@contextmanager
def asking(
    service: Service | None, glossary: "Glossary | None", above: float | None = None, in_chunks: bool = False
) -> Iterator["Asking | None"]:
    """Work `in_chunks` knows no total to show its progress against."""
    if service is None:
        yield None
        return
    from qe_ray.cluster.runtime.progress import StatusLine
    from qe_ray.scoring.asking import Asking
    from qe_ray.services.translator import ServiceTranslator

    with ServiceTranslator(service, glossary) as translator:
        line, usage = StatusLine(), translator.usage

        def show(done: int, total: int) -> None:
            if in_chunks:
                line.show(f"Sent {usage.requests:,} requests")
            else:
                line.count("Asked about", done, total)

        yield Asking(translator, above, show)
        if in_chunks and usage.requests:
            line.show(f"Sent {usage.requests:,} requests", last=True)
