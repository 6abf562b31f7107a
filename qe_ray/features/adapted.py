"""Pseudo-PEs from a translator that was adapted to the training post-edits, in one copy for each fold.

A copy learns from the other folds, and translates the training rows of its own: a row that saw its own post-edit would
teach the heads to trust these hints blindly. Every copy translates any other sentence.
"""

from collections.abc import Sequence
from dataclasses import replace

from qe_ray.backbones.pinned import PinnedModels
from qe_ray.backbones.tensors import read_tensors
from qe_ray.data.segment import Segment
from qe_ray.features.post_edits import as_pseudo_pe, translate_sources
from qe_ray.storage import Location

# The number of a copy, a pair, and the source's words.
Request = tuple[int, str | None, Sequence[str]]


class AdaptedTranslators:
    def __init__(self, models: PinnedModels, name: str, files: Sequence[Location]) -> None:
        self._models, self._name = models, name
        self._networks = [models.translator(name).network(models.compute, read_tensors(file)) for file in files]

    def __call__(self, requests: Sequence[Request]) -> list[str]:
        texts = [
            iter(translate_sources(self._models, self._name, [r[1:] for r in requests if r[0] == copy], network))
            for copy, network in enumerate(self._networks)
        ]
        return [next(texts[copy]) for copy, _, _ in requests]

    def completed(self, segments: Sequence[Segment]) -> list[Segment]:
        """Those that have none get a pseudo-PE from each copy."""
        copies = range(len(self._networks))
        texts = iter(self([(copy, s.pair, s.src_tokens) for s in segments if not s.adapted_pes for copy in copies]))
        return [
            s if s.adapted_pes else replace(s, adapted_pes=[as_pseudo_pe(next(texts), s) for _ in copies])
            for s in segments
        ]
