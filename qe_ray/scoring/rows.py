"""Rows that come as mappings, from Python or over HTTP."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from qe_ray.data.segment import Segment, parse_segment
from qe_ray.data.split import SAMPLE_ROWS, warn_if_untokenised
from qe_ray.errors import CellError, InputError
from qe_ray.formats import columns
from qe_ray.formats.cells import checked_pair, row_pair
from qe_ray.scoring.scorer import PredictOptions, Scorer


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


def checked_segments(
    ensemble: Scorer, rows: Sequence[Any], asked: PredictOptions, pair: str | None, raw: bool, skip_invalid: bool
) -> list[Segment]:
    segments = list(_segments(rows, checked_pair(pair, "pair") or ensemble.manifest.default_pair, raw))
    if not raw:
        warn_if_untokenised([{"src": s.src, "mt": s.mt} for s in segments[:SAMPLE_ROWS]], "rows", "raw=True")
    limits = ensemble.limits(next((f"rows[{s.line}]" for s in segments if not s.pseudo_pes and not s.error), None))
    for segment in segments:
        ensemble.mark(limits, segment, f"rows[{segment.line}]", skip_invalid, asked)
    return segments
