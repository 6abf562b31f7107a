"""The rows on which training is watched and its choices are made. They are scored often, and so are few."""

import random
from collections.abc import Collection, Iterable, Iterator

from scripts.builtin.corpus import Corpus
from scripts.builtin.rows import DEV, Row, by_source
from scripts.builtin.stages import MADE_FROM, with_second_opinions
from scripts.builtin.subwords import subwords

MADE = "made"
# Rows by pair and origin. A pair needs 200 rows to get thresholds of its own.
SIZES = {
    "en-de": {"wmt22": 110, "ted": 90, "mqm": 60, "mlqe-pe": 90, "critical": 120, MADE: 90},
    "zh-en": {"wmt22": 110, "ted": 90, "mqm": 60, MADE: 60},
    "en-zh": {"bio-mqm": 30, "mlqe-pe": 70, "critical": 100, MADE: 80},
    "en-ru": {"wmt22": 80, "ted": 60, "bio-mqm": 20, MADE: 60},
    "en-cs": {"mlqe-pe": 115, MADE: 85},
    "ro-en": {"mlqe-pe": 160, MADE: 40},
}
_ENGINES, _MOST_SUBWORDS = 3, 150


def made_groups(
    corpus: Corpus, pair: str, side: str, draw: random.Random, made_from: Iterable[Collection[str]] = MADE_FROM
) -> Iterator[list[Row]]:
    """From each origin in turn. In dev, the model-written twins are one more."""
    language, maker = pair.replace("en", "").strip("-"), corpus.maker
    twins = [found[way] for found in corpus.twins if found["side"] == side for way in ("forwards", "backwards")]
    written = [rows for rows in twins if rows and rows[0]["lp"] == pair and side == DEV]
    queues = [maker.sentences(language, origins, side) for origins in made_from]
    while written or any(queues):
        groups = [maker.group(queue.pop(), pair.endswith("-en"), draw) for queue in queues if queue]
        for group in [*groups, *([written.pop()] if written else [])]:
            rows = [row for row in group if not corpus.is_trained_on(row)]
            if len(rows) > 1 and corpus.may_stand(rows, side):
                yield rows


def _first_rows(groups: Iterable[list[Row]], count: int) -> list[Row]:
    rows: list[Row] = []
    for group in (group for group in groups if subwords([group[0] | {"ppe": ""}]) <= _MOST_SUBWORDS):
        if len(rows) >= count:
            break
        rows += group
    return rows


def _groups(corpus: Corpus, pair: str, origin: str, draw: random.Random) -> Iterator[list[Row]]:
    if origin == MADE:
        yield from (with_second_opinions(group, group, draw) for group in made_groups(corpus, pair, DEV, draw))
        return
    sources = by_source(row for row in corpus.rows(origin, DEV) if row["lp"] == pair)
    for engines in draw.sample(sources, len(sources)):
        group = draw.sample(engines, min(_ENGINES, len(engines)))
        yield with_second_opinions(group, engines, draw) if "errors" in group[0] else group


def dev_rows(corpus: Corpus, scale: float = 1) -> list[Row]:
    return [
        row
        for pair, sizes in SIZES.items()
        for origin, count in sizes.items()
        for row in _first_rows(_groups(corpus, pair, origin, random.Random(f"{pair} {origin}")), round(scale * count))
    ]
