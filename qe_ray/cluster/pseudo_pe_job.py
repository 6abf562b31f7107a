"""Translating sources into pseudo-post-edits on Ray, keeping each finished chunk so that the job can resume."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from qe_ray.cluster import session
from qe_ray.cluster.batch import Pool, Spool, Work, map_chunks
from qe_ray.cluster.progress import StatusLine
from qe_ray.data.columns import LABEL_FIELDS
from qe_ray.data.labelling import chunks
from qe_ray.data.segment import Segment
from qe_ray.data.split import Split
from qe_ray.data.text import Casing, tokenise
from qe_ray.errors import InputError
from qe_ray.model.fast_translation import FastTranslator, can_speed_up
from qe_ray.model.features import Models
from qe_ray.model.hardware import resolve_precision
from qe_ray.model.limits import Limits
from qe_ray.model.predictors.sources import pin
from qe_ray.model.translation import translate
from qe_ray.storage import Location
from qe_ray.training import cache

_CHUNK_ROWS = 128


def _start(models: Models, name: str, exact: bool) -> Work:
    if not exact and can_speed_up(models.sources[name]):
        return FastTranslator(models.translator(name), models.sources[name], cache.folder("ctranslate2"))
    return partial(translate, models.translator(name))


class PseudoPeJob:
    """`exact` gives what `predict` will translate for the same sentence, as a run needs to reproduce its scores."""

    def __init__(self, models: Models, name: str, segments: Sequence[Segment], parts: Location, exact: bool) -> None:
        self._models, self._name, self._parts, self._exact = models, name, parts, exact
        self._chunks = list(chunks(segments, _CHUNK_ROWS))
        self._files = [self._file(chunk) for chunk in self._chunks]

    def _file(self, chunk: Iterable[Segment]) -> Location:
        """Named after all that decides its content, so that a changed source or model is translated afresh."""
        models = self._models
        key = [models.sources[self._name].fingerprint, models.pair, self._exact, [s.src_tokens for s in chunk]]
        return self._parts / f"{hashlib.sha256(json.dumps(key).encode()).hexdigest()[:24]}.json"

    @property
    def finished(self) -> bool:
        return {file.name for file in self._files} <= set(self._parts.names())

    def run(self, pool: Pool) -> None:
        present, line, done, total = set(self._parts.names()), StatusLine(), 0, 0
        with Spool() as spool:
            for chunk, file in zip(self._chunks, self._files, strict=True):
                if file.name not in present:
                    spool.add([segment.src_tokens for segment in chunk], file)
                    total += len(chunk)
            start = partial(_start, self._models, self._name, self._exact)
            for texts, file in map_chunks(start, spool, pool, [], [self._models.sources[self._name].name]):
                file.write_json(texts)
                line.count("Translated", done := done + len(texts), total)

    def results(self) -> Iterator[list[str]]:
        """Tokenised like the MT."""
        language = self._models.pair.partition("-")[2]
        for chunk, file in zip(self._chunks, self._files, strict=True):
            for segment, text in zip(chunk, file.read_json(), strict=True):
                yield tokenise(text, language, segment.mt_tokens)


def write_pseudo_pes(split: Split, name: str, out: Location, pool: Pool, exact: bool) -> None:
    segments = list(split.segments(without=[*LABEL_FIELDS, *split.pseudo_pe_fields]))
    models = Models({name: pin(name)}, split.options.pair or "", resolve_precision("auto", training=False))
    limits = Limits(models, [], name)
    for segment in segments:
        if problem := limits.problem(segment):
            raise InputError(f"{split.where(segment.line, 'src')}: {problem}; split it into sentences")
    parts = out.parent / f".{out.name}.parts"
    job = PseudoPeJob(models, name, segments, parts, exact)
    if not job.finished:
        with session.connect(pool.address):
            job.run(pool)
    casing = Casing(segment.mt_tokens for segment in segments)
    out.write_bytes("".join(" ".join(casing.apply(words)) + "\n" for words in job.results()).encode())
    parts.delete()
