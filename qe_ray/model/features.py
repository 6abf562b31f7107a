"""From segments to what an estimator takes, computing each frozen thing once however many members need it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from qe_ray.config.settings import TrialSettings
from qe_ray.data.segment import Segment
from qe_ray.errors import InputError
from qe_ray.metrics.scores import Array
from qe_ray.model.edit_rates import EditRates
from qe_ray.model.evidence import evidence
from qe_ray.model.hardware import device
from qe_ray.model.inputs import Encoded
from qe_ray.model.packing import Packing, batches_by_length, inference_positions
from qe_ray.model.predictors import load_predictor
from qe_ray.model.predictors.base import Predictor
from qe_ray.model.predictors.sources import ModelSource
from qe_ray.model.reader import Batch, Reader, Trunk, View

if TYPE_CHECKING:
    from qe_ray.model.estimator import Estimator

# Per task, a value a sentence: the logits of its tags, or its HTER.
Outputs = dict[str, list[Any]]
_SUBWORDS_PER_WORD = 1.5


@dataclass(frozen=True)
class Models:
    """The pretrained models of a run or ensemble, under the names that its settings use."""

    sources: Mapping[str, ModelSource]
    pair: str
    precision: str

    @classmethod
    def of(cls, manifest: Mapping[str, Any], precision: str) -> "Models":
        return cls(
            {name: ModelSource(**entry) for name, entry in manifest["models"].items()}, manifest["pair"], precision
        )

    def predictor(self, name: str) -> Predictor:
        return load_predictor(self.sources[name], self.pair, self.precision)

    def translator(self, name: str) -> Predictor:
        if not self.predictor(name).translates:
            raise InputError(f"{name}: has no decoder, so it cannot translate a pseudo-PE")
        return self.predictor(name)

    def reader(self, view: View) -> Reader:
        return Reader(self.predictor(view.predictor), view)


@dataclass
class Inputs:
    """A batch. The MT side has one more position a sentence than it has words: the end token."""

    batch: Batch
    src: Packing
    mt: Packing
    src_evidence: Tensor
    mt_evidence: Tensor


def compute_trunks(reader: Reader, encoded: Sequence[Encoded]) -> list[Trunk]:
    trunks: list[Trunk] = [{} for _ in encoded]
    for batch in batches_by_length([max(len(e.encoder), len(e.decoder)) for e in encoded], inference_positions()):
        for index, trunk in zip(batch, reader.trunks([encoded[index] for index in batch]), strict=True):
            trunks[index] = trunk
    return trunks


class Features:
    """`store` keeps the trunks of all the segments. Without it, each batch's are computed and then dropped."""

    def __init__(
        self,
        segments: Sequence[Segment],
        rates: EditRates | None,
        store: Callable[[Models, Reader, Sequence[Encoded]], list[Trunk]] | None = None,
        training: bool = False,
    ) -> None:
        self.segments, self._rates, self._store, self._training = segments, rates, store, training
        self._stored: dict[Any, tuple[list[Encoded], list[Trunk]]] = {}
        self._evidence: dict[Any, list[tuple[Array, Array]]] = {}
        self._indices: Sequence[int] = ()
        self._batches: dict[Any, Batch] = {}

    def _batch(self, models: Models, view: View, post_edit: str, indices: Sequence[int]) -> Batch:
        key = (view, view.input == "peaqe" and post_edit, models.precision)
        if key not in self._batches:
            reader = models.reader(view)
            if self._store is None:
                encoded = [reader.encode(self.segments[index], post_edit) for index in indices]
                self._batches[key] = Batch(reader, encoded, reader.trunks(encoded))
            else:
                if key not in self._stored:
                    encoded = [reader.encode(segment, post_edit) for segment in self.segments]
                    self._stored[key] = encoded, self._store(models, reader, encoded)
                encoded, trunks = self._stored[key]
                self._batches[key] = Batch(reader, [encoded[at] for at in indices], [trunks[at] for at in indices])
        return self._batches[key]

    def inputs(self, models: Models, settings: TrialSettings, indices: Sequence[int]) -> Inputs:
        if indices is not self._indices:
            self._indices, self._batches = indices, {}
        # Only training rows may see the human post-edit.
        post_edit = settings.train.post_edit if self._training else "pseudo"
        batch = self._batch(models, View.of(settings), post_edit, indices)
        if (key := (settings.evidence, post_edit)) not in self._evidence:
            self._evidence[key] = [evidence(s, *key, self._rates, self._training) for s in self.segments]
        src, mt = zip(*(self._evidence[key][index] for index in indices), strict=True)
        src_packing, mt_packing = (Packing([len(rows) for rows in side]) for side in (src, mt))
        joined = (torch.from_numpy(np.concatenate(side)).to(device()) for side in (src, mt))
        return Inputs(batch, src_packing, mt_packing, *joined)

    @torch.no_grad()
    def outputs(self, estimators: Sequence["Estimator"]) -> list[Outputs]:
        """Each estimator's outputs, in the order of the segments."""
        results: list[Outputs] = [{task: [None] * len(self.segments) for task in e.tasks} for e in estimators]
        sizes = [(len(segment.src_tokens), len(segment.mt_tokens)) for segment in self.segments]
        for estimator in estimators:
            estimator.eval()
        for batch in batches_by_length([int(_SUBWORDS_PER_WORD * sum(n)) + 1 for n in sizes], inference_positions()):
            src, mt = np.array([sizes[index] for index in batch]).T
            ends = {"words": mt.cumsum(), "gaps": (mt + 1).cumsum(), "source": src.cumsum()}
            for estimator, result in zip(estimators, results, strict=True):
                for task, packed in estimator(self.inputs(estimator.models, estimator.settings, batch)).items():
                    values = packed.cpu().numpy()
                    rows = np.split(values, ends[task][:-1]) if task in ends else values.clip(0, 1).tolist()
                    for index, row in zip(batch, rows, strict=True):
                        result[task][index] = row
        return results
