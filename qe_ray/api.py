"""Prediction from Python, in process and without Ray."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from qe_ray.data.labelling import chunks
from qe_ray.data.segment import Segment, parse_segment
from qe_ray.data.split import SAMPLE_ROWS, warn_if_untokenised
from qe_ray.ensemble.drift import Drift
from qe_ray.ensemble.prediction import Ensemble
from qe_ray.ensemble.store import read_manifest
from qe_ray.errors import InputError
from qe_ray.formats import columns
from qe_ray.formats.cells import CellError, checked_pair, row_pair
from qe_ray.formats.results import Prediction
from qe_ray.storage import Location

_CHUNK_ROWS = 2048


def _segments(rows: Sequence[Any], pair: str | None, raw: bool) -> Iterator[Segment]:
    for index, row in ((index, row) for index, row in enumerate(rows) if not isinstance(row, Mapping)):
        raise InputError(
            f'rows[{index}]: expected a mapping such as {{"src": ..., "mt": ...}}, not {type(row).__name__}'
        )
    top = rows[:SAMPLE_ROWS]
    strangers = columns.misleading(list({str(key): None for row in top for key in row}), {}, lambda: top, "rows")
    for index, row in enumerate(rows):
        found = columns.resolve([key for key in map(str, row) if key not in strangers], {}, f"rows[{index}]")
        cells = {"src": None, "mt": None} | {n: row[key] for n, key in found.items() if n not in columns.LABEL_FIELDS}
        try:
            if not row_pair(cells, pair):
                raise CellError("lp", 'this model knows several pairs; give the row an "lp", or pass pair=')
            yield parse_segment(cells, index, pair, raw)
        except CellError as error:
            raise InputError(f"rows[{index}]: {error}") from error


class QualityEstimator:
    """A loaded ensemble, which threads may share. `qe_ray.load` makes one."""

    def __init__(self, ensemble: Ensemble) -> None:
        self._ensemble = ensemble

    def predict(
        self,
        rows: Iterable[Mapping[str, Any]],
        *,
        raw: bool = False,
        skip_invalid: bool = False,
        pair: str | None = None,
    ) -> list[Prediction]:
        """A prediction a row, in order. Rows have `src` and `mt`, and may have `lp` and `ppe`, `ppe2`, ...

        `pair` serves the rows that name none. Text is tokenised unless `raw`. A sentence past the length limit
        raises InputError or, with `skip_invalid`, gets an `error` and no scores.
        """
        ensemble = self._ensemble
        segments = list(_segments(list(rows), checked_pair(pair, "pair") or ensemble.manifest.default_pair, raw))
        if not raw:
            warn_if_untokenised([{"src": s.src, "mt": s.mt} for s in segments[:SAMPLE_ROWS]], "rows", "raw=True")
        limits = ensemble.limits(next((f"rows[{s.line}]" for s in segments if not s.pseudo_pes and not s.error), None))
        for segment in segments:
            limits.mark(segment, f"rows[{segment.line}]", skip_invalid)
        predictions, drift = [], Drift()
        for found, own in map(ensemble.predict, chunks(segments, _CHUNK_ROWS)):
            predictions += found
            drift.add(own)
        drift.warn(ensemble.manifest, "rows")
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
