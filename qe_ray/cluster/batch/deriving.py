"""Translating and aligning on Ray: for a run that lacks pseudo-PEs or source tags, and for `pseudo-pe`."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from qe_ray.backbones.pinned import PinnedModels
from qe_ray.backbones.sources import pin
from qe_ray.cluster.batch.pool import Pool, Spool, Step, Work, finish
from qe_ray.cluster.runtime import preflight, session
from qe_ray.data.guard import writing_file
from qe_ray.data.labelling import split_like
from qe_ray.data.segment import Segment
from qe_ray.data.split import Split
from qe_ray.data.written import Written
from qe_ray.errors import InputError
from qe_ray.features.limits import Limits
from qe_ray.features.post_edits import as_pseudo_pe
from qe_ray.formats.cells import PAIR_FIELDS
from qe_ray.formats.columns import LABEL_FIELDS, pseudo_pe_fields
from qe_ray.scoring.asking import Asking
from qe_ray.storage import Location
from qe_ray.text.words import Casing, on_one_line
from qe_ray.training.preparation.derived import CHUNK_ROWS, ModelStep, Translation, results


class RayWorkers:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool

    def precision(self) -> str:
        with self._pool.capacity() as capacity:
            capacity.wait(1)
            return preflight.ask_a_gpu()[1] if capacity.gpus else "fp32"

    def map(self, job: ModelStep, work: Iterable[tuple[list[Any], Location]]) -> Iterator[tuple[list[Any], Location]]:
        def start() -> Work:
            each = job.start()
            return lambda chunks: split_like(each([item for chunk in chunks for item in chunk]), chunks)

        files, needs = [], preflight.Needs([], [job.models.sources[job.name].name])
        with Spool(CHUNK_ROWS) as spool:
            for chunk, file in work:
                spool.add(chunk, len(chunk))
                files.append(file)
            yield from finish(Step(start, needs, job.verb, job.unit), spool, files, self._pool)


def _segments(split: Split) -> list[Segment]:
    return list(split.segments(without=[*LABEL_FIELDS, *PAIR_FIELDS, *split.pseudo_pe_fields]))


def _as_lines(texts: Iterable[str], segments: Sequence[Segment]) -> bytes:
    casing = Casing(segment.mt_tokens for segment in segments)
    return "".join(on_one_line(casing.apply(words)) + "\n" for words in map(as_pseudo_pe, texts, segments)).encode()


def _answered(split: Split, asking: Asking) -> bytes:
    segments = _segments(split)
    return _as_lines((answer.text for answer in asking.translator.translate(segments, asking.progress)), segments)


def _translated(split: Split, name: str, parts: Location, pool: Pool, exact: bool) -> bytes:
    """Unless `exact`, in int8 where the hardware has it."""
    segments = _segments(split)
    models = PinnedModels({name: pin(name)}, split.options.pair)
    limits = Limits(models, [], name)
    for segment in segments:
        if problem := limits.problem(segment):
            raise InputError(f"{split.where(segment.line, 'src')}: {problem}; split it into sentences")
    workers = RayWorkers(pool)
    parts.make_private_folder()
    with session.connect(pool.address):
        job = Translation(models, name, workers.precision() if exact else "int8", exact)
        texts = results(job, lambda: ((segment.pair, segment.src_tokens) for segment in segments), parts, workers)
    return _as_lines(texts, segments)


def write_pseudo_pes(split: Split, translator: str | Asking, out: Location, pool: Pool, exact: bool) -> None:
    """It replaces a file of pseudo-PEs, such as dev.ppe, or else only what it wrote itself."""
    written, parts = Written(out), out.parent / f".{out.name}.parts"
    named_for_it = bool(pseudo_pe_fields([out.resolved().suffix.lstrip(".")]))
    replaceable = named_for_it or written.has(out)
    replaced = [file for field, file in split.files.items() if replaceable and field != "src" and file == out]
    replaced += [split.files[field] for field in split.pseudo_pe_fields if field in split.files]
    name = translator if isinstance(translator, str) else None
    with writing_file(out, [name, *(file for file in split.all_files if file not in replaced)]):
        if out.is_file() and out.size() and not replaceable:
            raise InputError(f"--out {out}: holds other text; delete it, or choose a name that ends in .ppe")
        if isinstance(translator, str):
            content = _translated(split, translator, parts, pool, exact)
        else:
            content = _answered(split, translator)
        if not named_for_it:
            written.file.write_bytes(written.updated([out], [content]))
        out.write_bytes(content)
        parts.delete()
