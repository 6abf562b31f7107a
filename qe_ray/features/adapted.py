"""Pseudo-PEs from a translator that was adapted to the training post-edits, in one copy for each fold.

A copy learns from the other folds, and translates the training rows of its own: a row that saw its own post-edit would
teach the heads to trust these hints blindly. Every copy translates any other sentence.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from qe_ray.data.segment import Segment
from qe_ray.features.post_edits import as_pseudo_pe
from qe_ray.predictors.pinned import PinnedModels
from qe_ray.predictors.tensors import read_tensors
from qe_ray.predictors.translation import translate
from qe_ray.storage import Location

# The number of a copy, a pair, and the source's words.
Request = tuple[int, str | None, Sequence[str]]


class AdaptedTranslators:
    def __init__(self, models: PinnedModels, name: str, files: Sequence[Location]) -> None:
        self._models, self._name = models, name
        self._networks = [models.translator(name).network(models.compute, read_tensors(file)) for file in files]

    def __call__(self, requests: Sequence[Request]) -> list[str]:
        texts, groups = [""] * len(requests), defaultdict(list)
        for at, (copy, pair, _) in enumerate(requests):
            groups[copy, self._models.pair or pair].append(at)
        for (copy, pair), rows in groups.items():
            found = translate(self._models, self._name, [requests[at][2] for at in rows], pair, self._networks[copy])
            for at, text in zip(rows, found, strict=True):
                texts[at] = text
        return texts

    def completed(self, segments: Sequence[Segment]) -> list[Segment]:
        """Those that have none get a pseudo-PE from each copy."""
        copies = range(len(self._networks))
        texts = iter(self([(copy, s.pair, s.src_tokens) for s in segments if not s.adapted_pes for copy in copies]))
        return [
            s if s.adapted_pes else replace(s, adapted_pes=[as_pseudo_pe(next(texts), s) for _ in copies])
            for s in segments
        ]
