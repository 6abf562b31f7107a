"""Prediction from Python, in process and without Ray."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from qe_ray.data.labelling import chunks
from qe_ray.formats.results import Prediction
from qe_ray.model.builtin import NAMES, model_folder
from qe_ray.model.store import read_manifest
from qe_ray.scoring.drift import Drift
from qe_ray.scoring.rows import checked_segments
from qe_ray.scoring.scorer import PredictOptions, Scorer

_CHUNK_ROWS = 2048


class QualityEstimator:
    """A loaded ensemble, which threads may share. `qe_ray.load` makes one."""

    def __init__(self, ensemble: Scorer) -> None:
        self._ensemble = ensemble

    def predict(
        self,
        rows: Iterable[Mapping[str, Any]],
        *,
        raw: bool = False,
        skip_invalid: bool = False,
        pair: str | None = None,
        checks: bool = False,
        cuts: str = "mcc",
        paragraphs: bool = False,
    ) -> list[Prediction]:
        """A prediction a row, in order. Rows have `src` and `mt`, and may have `lp` and `ppe`, `ppe2`, ...

        `pair` serves the rows that name none. Text is tokenised unless `raw`. A sentence past the length limit
        raises InputError or, with `skip_invalid`, gets an `error` and no scores. `checks` fills `flags`, `cuts` is
        "mcc" or "review", and `paragraphs` scores a row sentence by sentence.
        """
        ensemble, asked = self._ensemble, PredictOptions(cuts=cuts, checks=checks, paragraphs=paragraphs)
        segments = checked_segments(ensemble, list(rows), asked, pair, raw, skip_invalid)
        predictions, drift = [], Drift()
        for found, own in (ensemble.predict(chunk, asked) for chunk in chunks(segments, _CHUNK_ROWS)):
            predictions += found
            drift.add(own)
        drift.warn(ensemble.manifest, "rows")
        return predictions


def load(
    path: str | os.PathLike[str] = NAMES[0],
    *,
    predictor: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] = (),
    precision: str = "auto",
) -> QualityEstimator:
    """Opens a built-in model or a stored ensemble. `predictor` says where local predictors have moved to."""
    folder = model_folder(path)
    paths = [predictor] if isinstance(predictor, str | os.PathLike) else predictor
    moved = [os.fspath(one) for one in paths]
    return QualityEstimator(Scorer(folder, read_manifest(folder).with_moved(moved), precision))
