"""The figures of the model card, from rows that no training and no choice saw.

python -m scripts.builtin.card MODEL [PART...] [--work DIR] [--rows N] [--precision P]

`python -m scripts.builtin.data WORK` makes the rows. The planted errors come from the code that made the training
faults, and so flatter a model that learnt from those. The product text is model-written.
"""

import argparse
import itertools
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import spearmanr

import qe_ray
from qe_ray.cli.printing import print_table
from qe_ray.data.segment import gold_labels, pairs_of, parse_segment
from qe_ray.formats.results import labels_of
from qe_ray.metrics.layouts import Array
from qe_ray.metrics.pairwise import pairwise_accuracy, pairwise_counts
from qe_ray.metrics.scores import Tally, auc
from qe_ray.metrics.spans import Mark, span_counts, span_scores
from scripts.builtin.held_out import HELD_OUT, RATED
from scripts.builtin.post_edits import SMALL
from scripts.builtin.rows import Row, major_share, read_rows

Table = list[list[Any]]
Predictions = Sequence[qe_ray.Prediction]
# As `score` marks spans, but by the model alone: the checks would catch some of the planted errors for it.
_FOR_REVIEW: dict[str, Any] = {"cuts": "review", "paragraphs": True}
_WHOLE = _FOR_REVIEW | {"paragraphs": False}
_OUT_OF_DOMAIN = list(itertools.product(("wmt22", "ted"), ("en-de", "zh-en", "en-ru")))
_TWIN_COLUMNS = ["rows", "twins", "AUC", "fault raises risk", "correct with a span", "faulty with a span"]
# In the MT's words.
_LENGTHS = {"up to 12 words": (0, 12), "13 to 24 words": (13, 24), "25 words or more": (25, np.inf)}
_RISKS = (0.2, 0.4, 0.6, 0.8)


def _risks(found: Predictions) -> Array:
    return np.array([row.risk for row in found], float)


def _spearman(rows: Sequence[Row], found: Predictions) -> float:
    return float(spearmanr(-_risks(found), [row["mqm"] for row in rows]).statistic)


def _order(rows: Sequence[Row], found: Predictions) -> float | None:
    gold, sources = np.array([row["mqm"] for row in rows], float), [(row["lp"], row["src"]) for row in rows]
    return pairwise_accuracy(pairwise_counts(-_risks(found), gold, sources).sum(axis=0))


def _span_f1(rows: Sequence[Row], found: Predictions) -> float:
    counts = np.zeros(4)
    for row, prediction in zip(rows, found, strict=True):
        marks = [Mark(span.start, span.end, span.severity or "major") for span in prediction.spans or ()]
        counts += span_counts(marks, row["errors"], row["mt"], row["raters"])
    return span_scores(counts)["span_f1"]


def _with_span(found: Predictions) -> float:
    return float(
        np.mean([bool(row.spans or (row.omissions if row.source_spans is None else row.source_spans)) for row in found])
    )


def _mean_line(name: str, lines: Table) -> list[Any]:
    columns = list(zip(*lines, strict=True))
    known = ([value for value in column if value is not None] for column in columns[2:])
    return [name, sum(columns[1]), *(float(np.mean(values)) if values else None for values in known)]


class Card:
    def __init__(self, model: qe_ray.QualityEstimator, held_out: Sequence[Row], rows: int) -> None:
        self._model, self._size = model, rows
        self._sets: dict[str, list[Row]] = defaultdict(list)
        for row in held_out:
            self._sets[row["set"]].append(row)
        self._known: dict[tuple[str, ...], qe_ray.Prediction] = {}

    def _rows(self, name: str, pair: str | None = None, scale: float = 1) -> list[Row]:
        """An even number, so that no twin is parted."""
        own = [row for row in self._sets[name] if pair in (None, row["lp"])]
        return own[: 2 * max(2, round(scale * self._size / 2))]

    def _predict(self, rows: Sequence[Row], options: dict[str, Any] = _FOR_REVIEW, ppe: str = "") -> Predictions:
        """`ppe` names the field that holds the second opinion. Several parts share rows, which are scored once."""
        keys = [(row["lp"], row["src"], row["mt"], row.get(ppe, ""), str(options)) for row in rows]
        if new := [key for key in dict.fromkeys(keys) if key not in self._known]:
            given = [{"lp": key[0], "src": key[1], "mt": key[2]} | ({"ppe": key[3]} if ppe else {}) for key in new]
            self._known |= dict(zip(new, self._model.predict(given, raw=True, **options), strict=True))
        return [self._known[key] for key in keys]

    def _twins(self, name: str, rows: Sequence[Row], options: dict[str, Any] = _FOR_REVIEW) -> list[Any]:
        found = self._predict(rows, options)
        good, faulty, risks = found[::2], found[1::2], _risks(found)
        separation = auc(risks, np.arange(len(rows)) % 2 == 1)
        return [
            name,
            len(good),
            separation,
            float(np.mean(risks[1::2] > risks[::2])),
            _with_span(good),
            _with_span(faulty),
        ]

    def _scores(self, rows: Sequence[Row]) -> dict[str, Any]:
        segments = [parse_segment(row, 0, None, True) for row in rows]
        return Tally.of(labels_of(self._predict(rows, {})), gold_labels(segments), pairs_of(segments)).summary()

    def mqm(self) -> Table:
        """Professionals' ratings of text and engines that training lacks."""
        lines: Table = []
        for name, pair in _OUT_OF_DOMAIN:
            found = self._predict(rows := self._rows(name, pair, 1.2))
            lines.append([f"{name} {pair}", len(rows), *(own(rows, found) for own in (_spearman, _order, _span_f1))])
        return [["set", "rows", "Spearman", "two engines in order", "span F1"], *lines, _mean_line("mean", lines)]

    def wmt(self) -> Table:
        """Direct assessments and word tags, as WMT22 scored them, then source tags and HTER."""
        metrics = {
            "spearman_da": "DA Spearman",
            "mcc_eos": "word MCC",
            "mcc_source": "source MCC",
            "pearson": "HTER Pearson",
        }

        def line(name: str, pair: str) -> list[Any]:
            scores = self._scores(rows := self._rows(name, pair, 0.7))
            return [f"{name} {pair}", len(rows), *map(scores.get, metrics)]

        small, large = ([line("mlqe-pe", pair) for pair in pairs] for pairs in (SMALL, ("en-de", "en-zh", "ro-en")))
        means = _mean_line("mean of WMT22's pairs", small), _mean_line("mean of the large pairs", large)
        samples = line("wmt23", "en-gu"), line("wmt22 tags", "en-de")
        return [["set", "rows", *metrics.values()], *small, means[0], *large, means[1], *samples]

    def planted(self) -> Table:
        """One made error in MT that professionals had passed, alone and among three more sentences."""
        paragraphs = self._rows("paragraphs", scale=0.4)
        return [
            _TWIN_COLUMNS,
            self._twins("sentences", self._rows("planted", scale=2)),
            self._twins("paragraphs, by sentence", paragraphs),
            self._twins("paragraphs, whole", paragraphs, _WHOLE),
        ]

    def product(self) -> Table:
        """Model-written product text with one error, by kind where it is subtle."""
        rows, by_kind = self._rows("test-subtle", scale=2), defaultdict[str, list[Row]](list)
        for good, faulty in zip(rows[::2], rows[1::2], strict=True):
            by_kind[faulty["kind"]] += [good, faulty]
        kinds = (self._twins(f"  {kind}", own) for kind, own in sorted(by_kind.items()))
        return [
            _TWIN_COLUMNS,
            self._twins("subtle", rows),
            *kinds,
            self._twins("all kinds", self._rows("test", scale=2)),
        ]

    def chinese(self) -> Table:
        """A lost negation or a swapped name, from and into Chinese."""
        table = [_TWIN_COLUMNS]
        written = [row for name in ("test", "test-subtle") for row in self._sets[name] if "zh" in row["lp"]]
        for made, kind in (("lost negation", "negation"), ("name", "name")):
            table.append(self._twins(f"{made}, planted", self._rows(f"chinese {made}", scale=0.7)))
            twins = [twin for twin in zip(written[::2], written[1::2], strict=True) if twin[1]["kind"] == kind]
            table.append(self._twins(f"{kind}, model-written", [row for twin in twins[: self._size] for row in twin]))
        return table

    def short(self) -> Table:
        """Correct interface strings of one or two words."""
        found = self._predict(self._rows("short"))
        risks = _risks(found)
        line = [len(found), float(risks.mean()), float(np.mean(risks >= 0.5)), _with_span(found)]
        return [["strings", "mean risk", "risk of 0.5 or more", "with a span"], line]

    def critical(self) -> Table:
        """WMT21's critical errors."""
        table: Table = [["pair", "rows", "AUC of critical", "AUC of risk"]]
        for pair in ("en-de", "en-zh"):
            found = self._predict(rows := self._rows("critical", pair, 2), {})
            errors = np.array([row["critical"] == "ERR" for row in rows])
            values = (np.array([getattr(row, name) for row in found], float) for name in ("critical", "risk"))
            table.append([pair, len(rows), *(auc(own, errors) for own in values)])
        return table

    def calibration(self) -> Table:
        """Risk beside the share of raters who marked a major error, on the rows of `mqm`."""
        rows = [row for name, pair in _OUT_OF_DOMAIN for row in self._rows(name, pair, 1.2)]
        found = self._predict(rows)
        risks, major = _risks(found), np.array([major_share(row) for row in rows])
        lengths, bands = np.array([len(row.mt_tokens) for row in found]), np.digitize(risks, _RISKS)
        groups = {name: (low <= lengths) & (lengths <= high) for name, (low, high) in _LENGTHS.items()}
        groups |= {f"risk from {low}": bands == band for band, low in enumerate((0, *_RISKS))}
        table: Table = [["rows of", "rows", "mean risk", "major error", "AUC"]]
        for name, own in ((name, own) for name, own in groups.items() if own.any()):
            table.append(
                [name, int(own.sum()), risks[own].mean(), major[own].mean(), auc(risks[own], major[own] >= 0.5)]
            )
        return table

    def ppe(self) -> Table:
        """With the best or the worst of the other engines' translations as a second opinion. Rows stay whole."""
        having = [[row for row in self._sets[name] if "good ppe" in row] for name in RATED]
        rows = [row for own in having for row in own[: max(2, self._size // 3)]]
        table: Table = [["second opinion", "rows", "Spearman", "span F1"]]
        for field in ("", "good ppe", "bad ppe"):
            found = self._predict(rows, _WHOLE, field)
            table.append([field or "none", len(rows), _spearman(rows, found), _span_f1(rows, found)])
        return table


_PARTS = (
    Card.mqm,
    Card.calibration,
    Card.wmt,
    Card.planted,
    Card.product,
    Card.chinese,
    Card.short,
    Card.critical,
    Card.ppe,
)
PARTS: dict[str, Callable[[Card], Table]] = {part.__name__: part for part in _PARTS}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("parts", nargs="*", default=list(PARTS), help=", ".join(PARTS))
    parser.add_argument("--work", type=Path, default=Path("runs/builtin"), help="as for scripts.builtin.data")
    parser.add_argument("--rows", type=int, default=150, help="scales every set; a pair gets about this many")
    parser.add_argument("--precision", default="int8")
    given = parser.parse_args()
    if unknown := [part for part in given.parts if part not in PARTS]:
        parser.error(f"no part {unknown[0]}; there are {', '.join(PARTS)}")
    card = Card(qe_ray.load(given.model, precision=given.precision), read_rows(given.work / HELD_OUT), given.rows)
    for part in given.parts:
        print(PARTS[part].__doc__)
        print_table(PARTS[part](card))
        print(flush=True)


if __name__ == "__main__":
    main()
