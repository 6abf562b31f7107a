"""A run's pseudo-PEs from a chat service. The driver alone asks, and the run folder keeps what it was told."""

import hashlib
import json
import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack

from qe_ray.config.settings import ServiceSettings
from qe_ray.config.space import Space
from qe_ray.data.labelling import chunks
from qe_ray.data.segment import Segment
from qe_ray.errors import InputError
from qe_ray.storage import Location

_CHUNK_ROWS = 512
log = logging.getLogger(__name__)


def to_ask_about(space: Space, split: str) -> Callable[[Segment], bool]:
    """Which of a split's rows go to the space's service. Training on human post-edits needs no pseudo-PE."""
    trials = [trial for trial in space.structures() if trial.uses_pseudo_pe and space.run.service.model]
    spared = split == "train" and all(t.reads_post_edit and t.train.post_edit == "human" for t in trials)

    def is_asked_about(segment: Segment) -> bool:
        has_enough = any(segment.pseudo_pes) or (spared and segment.post_edit is not None)
        return bool(trials) and not (has_enough or segment.error)

    return is_asked_about


def check_service(space: Space, is_new: bool) -> None:
    """A run that has begun may go on without the address, as long as it has its answers."""
    settings = space.run.service
    if service := settings.named():
        service.key()
    elif settings.model and is_new:
        raise _missing_address(settings)
    if settings.model and not any(trial.uses_pseudo_pe for trial in space.structures()):
        raise InputError("service.model is set, but no trial of this search space reads a pseudo-PE")


def answers(segments: Iterable[Segment], settings: ServiceSettings, folder: Location) -> Iterator[str]:
    """A text for each, empty where the answer was rejected.

    A finished chunk is never asked for again, even on another machine: the trials' data must not change.
    """
    from qe_ray.services.translator import ServiceTranslator

    files, translator, done = [], None, 0
    with ExitStack() as stack:
        for chunk in chunks(segments, _CHUNK_ROWS):
            identity = json.dumps([settings.model, [(segment.pair, segment.src) for segment in chunk]])
            files.append(folder / f"service-{hashlib.sha256(identity.encode()).hexdigest()[:24]}.json")
            done += len(chunk)
            if files[-1].is_file():
                continue
            if not (service := settings.named()):
                raise _missing_address(settings)
            translator = translator or stack.enter_context(ServiceTranslator(service))
            files[-1].write_json([answer.text for answer in translator.translate(chunk)], indent=None)
            log.info(f"Asked {service.model} about {done:,} rows")
    return (text for file in files for text in file.read_json())


def _missing_address(settings: ServiceSettings) -> InputError:
    return InputError(
        f"pseudo-PEs must come from {settings.model}, and no address was given for it; a run folder keeps none. "
        "Add --set service.url=URL"
    )
