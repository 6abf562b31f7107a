"""Prediction from Python, in process and without Ray."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from qe_ray.data import columns
from qe_ray.data.labelling import chunks
from qe_ray.data.segment import CellError, Segment, parse_segment
from qe_ray.data.split import warn_if_untokenised
from qe_ray.ensemble.prediction import Ensemble, PseudoPeCheck
from qe_ray.ensemble.results import Prediction
from qe_ray.ensemble.store import read_manifest
from qe_ray.errors import InputError
from qe_ray.storage import Location

_CHUNK_ROWS = 2048


class QualityEstimator:
    """A loaded ensemble. `qe_ray.load` makes one."""

    def __init__(self, ensemble: Ensemble) -> None:
        self._ensemble = ensemble

    def _segment(self, index: int, row: Any, raw: bool) -> Segment:
        where = f"rows[{index}]"
        if not isinstance(row, Mapping):
            raise InputError(f'{where}: expected a mapping such as {{"src": ..., "mt": ...}}, not {type(row).__name__}')
        found = columns.resolve(list(map(str, row)), {}, where)
        cells = {"src": None, "mt": None} | {n: row[key] for n, key in found.items() if n not in columns.LABEL_FIELDS}
        try:
            return parse_segment(cells, index, self._ensemble.manifest.pair, raw)
        except CellError as error:
            raise InputError(f"{where}: {error}") from error

    def predict(
        self, rows: Iterable[Mapping[str, Any]], *, raw: bool = False, skip_invalid: bool = False
    ) -> list[Prediction]:
        """A prediction a row, in order. Rows have `src` and `mt`, and may have `ppe`, `ppe2`, ...

        Text is tokenised unless `raw`. A sentence past the length limit raises InputError or, with `skip_invalid`,
        gets an `error` and no scores.
        """
        ensemble = self._ensemble
        segments = [self._segment(index, row, raw) for index, row in enumerate(rows)]
        if not raw:
            warn_if_untokenised([{"src": s.src, "mt": s.mt} for s in segments[:200]], "rows", "raw=True")
        if lacking := [segment.line for segment in segments if not segment.pseudo_pes and not segment.error]:
            ensemble.expect_no_pseudo_pe(f"rows[{lacking[0]}]")
        for segment in segments:
            ensemble.limits.mark(segment, f"rows[{segment.line}]", skip_invalid)
        predictions, check = [], PseudoPeCheck()
        for chunk in chunks(segments, _CHUNK_ROWS):
            predictions += ensemble.predict(chunk)
            check.add(ensemble.check_pseudo_pes(chunk))
        check.warn(ensemble.manifest, "rows")
        return predictions


def load(
    path: str | os.PathLike[str],
    *,
    predictor: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] = (),
    precision: str = "auto",
) -> QualityEstimator:
    """Opens a stored ensemble. `predictor` says where local predictors have moved to."""
    folder = Location.of(path)
    paths = [predictor] if isinstance(predictor, str | os.PathLike) else predictor
    moved = [os.fspath(one) for one in paths]
    return QualityEstimator(Ensemble(folder, read_manifest(folder).with_moved(moved), precision))
