"""The training rows, dealt into stages that each have the same mix of rated rows."""

import random
from collections.abc import Iterable, Iterator, Sequence

from scripts.builtin.corpus import Corpus
from scripts.builtin.made.strings import CATALOGUES
from scripts.builtin.post_edits import SMALL, as_good_row
from scripts.builtin.rows import TRAIN, Row, by_source
from scripts.builtin.subwords import subwords

Group = list[Row]
STAGES, SUBWORDS = 6, 2_400_000
# Shares of a stage's subwords. The made rows take what the others leave.
_NEWS, _BIOMEDICAL, _POST_EDITED, _CRITICAL = 0.23, 0.17, 0.25, 0.05
MADE_FROM = {
    CATALOGUES: 0.25,
    ("made in model-written",): 0.13,
    ("made in mqm", "made in bio-mqm"): 0.17,
    ("made in mlqe-pe",): 0.22,
    ("tico-19",): 0.23,
}
# The made faults are soon learnt, so the stages from this one on get only this share of them, and end sooner.
FIRST_LATE, _LATE_MADE = 3, 0.35
_ENGINES = 4
# At most this share of MLQE-PE's rows get their post-edit beside them, since many a post-edit keeps an error.
_POST_EDIT_SHARE = 0.25
# Of the sources past the first length, in subwords of both sides, a share is kept; of those past the second, none.
_LONG, _TOO_LONG, _LONG_SHARE = 150, 230, 0.3
_SECOND_OPINION_SHARE = 1 / 8
# Of second opinions: the worst of the other translations, and the MT itself, so that agreeing proves nothing.
_WORST_SHARE, _SAME_SHARE = 0.25, 0.1
# Critical errors are 10% to 28% of their data, and most of what there is to learn.
_ERRORS_SHARE = 0.4
_CRITICAL_PAIRS = {"en-de": 0.45, "en-zh": 0.31, "en-cs": 0.12, "en-ja": 0.12}


def with_second_opinions(rows: Sequence[Row], others: Sequence[Row], draw: random.Random) -> Group:
    """Some rows get the MT of one of `others` as their `ppe`."""
    result = []
    for row in rows:
        engines = [other for other in others if other["src"] == row["src"] and other["mt"] != row["mt"]]
        if draw.random() < _SECOND_OPINION_SHARE:
            chance = draw.random()
            if chance < _SAME_SHARE:
                row = row | {"ppe": row["mt"]}
            elif engines:
                worst = min(engines, key=lambda other: other["mqm"])
                row = row | {"ppe": (worst if chance < _SAME_SHARE + _WORST_SHARE else draw.choice(engines))["mt"]}
        result.append(row)
    return result


def within(budget: float, groups: Iterable[Group]) -> list[Group]:
    taken = []
    for group in groups:
        if budget <= 0:
            break
        taken.append(group)
        budget -= subwords(group)
    return taken


class Stage:
    def __init__(self, corpus: Corpus, number: int, stages: int = STAGES, size: int = SUBWORDS) -> None:
        """`number` counts from 1."""
        self._corpus, self._size = corpus, size
        self._index, self._stages = number - 1, stages
        self._part, self._draw = slice(number - 1, None, stages), random.Random(f"stage {number}")

    def _rated(self, origin: str) -> list[Group]:
        """Each source's engines are dealt into groups that span its range of quality, a group to a stage."""
        ranked = []
        for engines in by_source(self._corpus.rows(origin, TRAIN)):
            draw, length = random.Random(engines[0]["src"]), subwords(engines[:1])
            if length > _TOO_LONG or (length > _LONG and draw.random() > _LONG_SHARE):
                continue
            draw.shuffle(engines)
            engines.sort(key=lambda row: row["mqm"])
            count = max(1, round(len(engines) / _ENGINES + 0.2))
            turn = (self._index - draw.randrange(self._stages)) % self._stages
            if turn < count:
                group = engines[turn::count]
                # What the budget leaves out is mostly groups whose engines were all rated alike.
                alike = group[0]["mqm"] == group[-1]["mqm"]
                ranked.append(
                    (draw.random() + 0.2 * turn + 0.5 * alike, with_second_opinions(group, engines, self._draw))
                )
        return [group for _, group in sorted(ranked, key=lambda ranking: ranking[0])]

    def _post_edited(self, budget: float) -> list[Group]:
        """Every row once, and the small pairs' twice. Some post-edits stand beside their MT."""
        rows = self._corpus.rows("mlqe-pe", TRAIN)
        again = [row for row in rows if row["lp"] in SMALL][
            (self._index + self._stages // 2) % self._stages :: self._stages
        ]
        own = rows[self._part] + again
        self._draw.shuffle(own)
        groups = within(budget, ([row] for row in own))
        edited = [group for group in groups if group[0].get("post_edit") and group[0]["hter"] >= 0.1]
        chosen = edited[: round(_POST_EDIT_SHARE * len(own))]
        goods = within(budget - subwords(own), ([as_good_row(group[0])] for group in chosen))
        for group, good in zip(edited, goods, strict=False):
            group += good
        return groups

    def _critical(self, budget: float) -> Iterator[Group]:
        rows = self._corpus.rows("critical", TRAIN)
        for pair, share in _CRITICAL_PAIRS.items():
            for verdict, part in (("ERR", _ERRORS_SHARE), ("NOT", 1 - _ERRORS_SHARE)):
                own = [row for row in rows if (row["lp"], row["critical"]) == (pair, verdict)][self._part]
                yield from within(budget * share * part, ([row] for row in own))

    def _twins(self) -> Iterator[Group]:
        """They are few, and the likest to a product's text, so each is seen twice forwards and once backwards."""
        own = [found for found in self._corpus.twins if found["side"] == TRAIN]
        random.Random(0).shuffle(own)
        for showing, way in enumerate(("forwards", "backwards", "forwards")):
            start = (self._index + showing * self._stages // 3) % self._stages
            yield from (found[way] for found in own[start :: self._stages] if found[way])

    def _allowed(self, groups: Iterable[Group]) -> Iterator[Group]:
        for group in groups:
            if self._corpus.may_stand(group[:1], TRAIN):
                rows = [row for row in group if self._corpus.may_stand([row], TRAIN)]
                yield with_second_opinions(rows, rows, self._draw)

    def groups(self) -> list[Group]:
        size = self._size
        groups = within(size * _NEWS, self._rated("mqm")) + within(size * _BIOMEDICAL, self._rated("bio-mqm"))
        groups += [*self._post_edited(size * _POST_EDITED), *self._critical(size * _CRITICAL)]
        groups += within(size / 10, self._allowed(self._twins()))
        left, shares = float(size - sum(map(subwords, groups))), 1.0
        left *= _LATE_MADE if self._index + 1 >= FIRST_LATE else 1
        for origins, share in MADE_FROM.items():
            made = self._allowed(self._corpus.maker.groups(origins, TRAIN, self._part, self._draw))
            taken = within(left * share / shares, made)
            groups, left, shares = groups + taken, left - sum(map(subwords, taken)), shares - share
        self._draw.shuffle(groups)
        return groups
