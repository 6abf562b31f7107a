"""The figures of the model card, from rows that no training and no choice saw.

python -m scripts.builtin.card MODEL [PART...] [--work DIR] [--rows N] [--precision P]
"""

import argparse
import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import mannwhitneyu

import qe_ray
from qe_ray.cli.printing import print_table
from qe_ray.data.faults.making import ALL_KINDS, faults, good_rows
from qe_ray.data.segment import Segment, gold_labels, pairs_of, parse_segment
from qe_ray.formats.results import labels_of
from qe_ray.metrics.scores import Tally
from scripts.builtin.data import SMALL, TEXT, ZERO_SHOT, read_text

AS_SCORE = {"raw": True, "checks": True, "cuts": "review", "paragraphs": True}
Table = list[list[Any]]


def auc(low: Sequence[float], high: Sequence[float]) -> float:
    return float(mannwhitneyu(high, low).statistic / (len(low) * len(high)))


class Card:
    def __init__(self, model: qe_ray.QualityEstimator, held_out: Path, rows: int) -> None:
        self._model, self._rows = model, rows
        self._held = [parse_segment(json.loads(line), 0, None, False) for line in held_out.open(encoding="utf-8")]

    def _of(self, pair: str, task: str) -> list[Segment]:
        return [segment for segment in self._held if segment.pair == pair and task in segment.labels]

    def _predict(self, segments: Iterable[Segment], **options: Any) -> list[qe_ray.Prediction]:
        return self._model.predict([{"src": s.src, "mt": s.mt, "lp": s.pair} for s in segments], **options)

    def wmt(self) -> Table:
        table: Table = [["pair", "rows", "DA Spearman", "WMT22 MCC", "HTER Pearson"]]
        for pair in (*SMALL, ZERO_SHOT):
            rows = self._of(pair, "da")[: self._rows]
            scores = Tally.of(labels_of(self._predict(rows)), gold_labels(rows), pairs_of(rows)).summary()
            table.append([pair, len(rows), *(scores[name] for name in ("spearman_da", "mcc_eos", "pearson"))])
        return table

    def edits(self) -> Table:
        table: Table = [["pair", "edited rows", "post-edit has the lower risk"]]
        for pair in ("en-de", "en-zh", "ro-en"):
            rows = [segment for segment in self._of(pair, "hter") if segment.labels["hter"]][: self._rows]
            both = zip(self._predict(rows), self._predict(good_rows(rows)), strict=True)
            table.append([pair, len(rows), np.mean([edited.risk < mt.risk for mt, edited in both])])
        return table

    def critical(self) -> Table:
        table: Table = [["pair", "rows", "AUC of critical", "AUC of risk"]]
        for pair in ("en-de", "en-zh"):
            rows = self._of(pair, "critical")[: 3 * self._rows]
            found, errors = self._predict(rows), np.array([bool(segment.labels["critical"]) for segment in rows])
            values = (np.array([getattr(row, name) for row in found]) for name in ("critical", "risk"))
            table.append([pair, len(rows), *(auc(own[~errors], own[errors]) for own in values)])
        return table

    def faults(self) -> Table:
        """In held-out post-edits, by the model alone and with the checks."""
        edited = [s for pair in ("en-de", "en-zh", "ro-en") for s in self._of(pair, "hter")]
        good = list(good_rows(edited[at] for at in np.random.default_rng(0).permutation(len(edited))))
        table: Table = [["fault", "rows", "raises risk", "with the checks"]]
        clean: dict[str, qe_ray.Prediction] = {}
        for kind in ALL_KINDS:
            made = [row for _, (_, row) in zip(range(self._rows // 5), faults(good, 1, 1, [kind]), strict=False)]
            twins = list(good_rows(made))
            new = {twin.src: twin for twin in twins if twin.src not in clean}
            clean |= dict(zip(new, self._predict(new.values(), checks=True), strict=True))
            both = [(clean[t.src], bad) for t, bad in zip(twins, self._predict(made, checks=True), strict=True)]
            alone = np.mean([_unflagged(bad) > _unflagged(twin) for twin, bad in both])
            table.append([kind, len(both), alone, np.mean([bad.risk > twin.risk for twin, bad in both])])
        return table

    def product(self) -> Table:
        entries = read_text(TEXT / "test.tsv")
        good, bad = (
            self._model.predict([{"src": e["src"], "mt": e[side], "lp": e["lp"]} for e in entries], **AS_SCORE)
            for side in ("good", "faulty")
        )
        groups = defaultdict(list)
        for order in ("all", "lp", "kind"):
            for at, entry in enumerate(entries):
                groups[entry.get(order, order)].append(at)
        table: Table = [["rows", "twins", "AUC", "fault raises risk", "correct but marked", "faulty and marked"]]
        for name, rows in groups.items():
            low, high = ([side[at].risk for at in rows] for side in (good, bad))
            marked = (np.mean([_is_marked(side[at]) for at in rows]) for side in (good, bad))
            table.append([name, len(rows), auc(low, high), np.mean(np.less(low, high)), *marked])
        for cut in (0.3, 0.5, 0.7, 0.9):
            table.append(
                [f"risk from {cut}", None, None, None, *(np.mean([r.risk >= cut for r in s]) for s in (good, bad))]
            )
        return table


def _is_marked(row: qe_ray.Prediction) -> bool:
    return bool(row.spans or row.omissions or row.flags)


def _unflagged(row: qe_ray.Prediction) -> float:
    return (row.risk - 0.9) * 10 if row.flags else row.risk


def main() -> None:
    parts = ["product", "wmt", "edits", "critical", "faults"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("parts", nargs="*", default=parts, help=", ".join(parts))
    parser.add_argument("--work", type=Path, default=Path("runs/builtin"), help="as for build")
    parser.add_argument("--rows", type=int, default=150, help="for each pair")
    parser.add_argument("--precision", default="int8")
    given = parser.parse_args()
    card = Card(qe_ray.load(given.model, precision=given.precision), given.work / "held-out.jsonl", given.rows)
    for part in given.parts:
        print_table(getattr(card, part)())
        print(flush=True)


if __name__ == "__main__":
    main()
