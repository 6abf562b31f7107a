"""Prediction from Python, in process and without Ray."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from qe_ray import plugins
from qe_ray.config.service import Service
from qe_ray.data.segment import Segment
from qe_ray.errors import InputError
from qe_ray.formats.results import Prediction
from qe_ray.model.builtin import NAMES, open_ensemble
from qe_ray.scoring.asking import Asking
from qe_ray.scoring.flagging import warn_of_missing_terms, with_inconsistencies
from qe_ray.scoring.rows import read_rows, row_place
from qe_ray.scoring.scorer import PredictOptions, Scorer
from qe_ray.scoring.suggestions import with_suggestions
from qe_ray.storage import Location


class QualityEstimator:
    """A loaded ensemble, which `qe_ray.load` makes. Threads may share it, and it can be pickled for other processes."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer = scorer
        self._plugins = [plugin.spec for plugin in plugins.loaded()]

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A spawned process has none of the plugins that its parent loaded."""
        vars(self).update(state)
        for spec in self._plugins:
            plugins.load(spec)

    def predict(
        self,
        rows: Iterable[Mapping[str, Any]] | Any,
        *,
        raw: bool = False,
        skip_invalid: bool = False,
        pair: str | None = None,
        checks: bool = False,
        cuts: str = "mcc",
        paragraphs: bool = False,
        glossary: str | os.PathLike[str] | None = None,
        service: Service | None = None,
        ask_above: float | None = None,
    ) -> list[Prediction]:
        """A prediction a row, in order. Rows have `src` and `mt`, and may have `lp` and `ppe`, `ppe2`, ...

        `rows` is an iterable of mappings, a DataFrame, an Arrow table, a Dataset, or a dict of columns.
        `pair` serves the rows that name none. Text is tokenised unless `raw`. A row that is too long or lacks its text
        raises InputError or, with `skip_invalid`, gets an `error` and no scores. `checks` fills `flags`, `cuts` is
        "mcc" or "review", and `paragraphs` scores a row sentence by sentence. `glossary` names a table or a TBX file of
        terms, and implies `checks`.

        The sources of rows without a pseudo-PE are sent to `service` or, with `ask_above`, those with a higher risk.
        That fills `ppe` and, for raw text, `suggestion`.
        """
        if ask_above is not None and not (service and 0 <= ask_above <= 1):
            raise InputError("ask_above needs a service, and must be a risk from 0 to 1")
        terms = None
        if glossary is not None:
            from qe_ray.formats.glossary import read_glossary

            terms = read_glossary(Location.of(glossary))
        options = PredictOptions(cuts=cuts, checks=checks or terms is not None, paragraphs=paragraphs, glossary=terms)
        segments = read_rows(rows, self._scorer.manifest, pair, raw, skip_invalid)
        warn_of_missing_terms(terms, segments)
        if service:
            found = self._with_service(segments, options, skip_invalid, service, ask_above)
        else:
            found = self._scorer.score(segments, options, name="rows", where=row_place, skip_invalid=skip_invalid)
        return with_inconsistencies(segments, found) if options.checks else found

    def _with_service(
        self,
        segments: list[Segment],
        options: PredictOptions,
        skip_invalid: bool,
        service: Service,
        above: float | None,
    ) -> list[Prediction]:
        from qe_ray.services.translator import ServiceTranslator

        with ServiceTranslator(service, options.glossary) as translator:
            found = Asking(translator, above).score(
                self._scorer, segments, options, name="rows", where=row_place, skip_invalid=skip_invalid
            )
        return with_suggestions(self._scorer, segments, found, [[row.ppe or ""] for row in found], options)


def load(
    path: str | os.PathLike[str] = NAMES[0],
    *,
    revision: str | None = None,
    predictor: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] = (),
    precision: str = "auto",
    device: str = "auto",
) -> QualityEstimator:
    """Opens a built-in model, an ensemble's folder, or "owner/name" on the Hugging Face hub, at any `revision`.

    `predictor` says where local predictors have moved to. `device` is "auto", "cpu", "cuda", "cuda:N" or "mps".
    """
    moved = [predictor] if isinstance(predictor, str | os.PathLike) else predictor
    stored = open_ensemble(f"{path}@{revision}" if revision else path, [os.fspath(one) for one in moved])
    return QualityEstimator(Scorer(*stored, precision, device))
