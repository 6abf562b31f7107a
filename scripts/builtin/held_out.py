"""The rows of the model card, which no training and no choice sees. Each names its `set`, and twins are adjacent."""

import itertools
import random
from collections.abc import Iterable, Iterator

from scripts.builtin.corpus import Corpus
from scripts.builtin.dev import made_groups
from scripts.builtin.made.gross import in_paragraph
from scripts.builtin.made.strings import CATALOGUES
from scripts.builtin.rows import TEST, Row, by_source, major_share

HELD_OUT = "held-out.jsonl"
RATED = ("ted", "wmt22", "mqm", "bio-mqm")
_LABELLED = ("mlqe-pe", "wmt23", "wmt22 tags", "critical")
_PLANTED_PAIRS = ("en-de", "zh-en", "en-zh", "en-ru", "de-en", "en-fr", "en-es")
_CHECKED_MT = ("made in mqm", "made in bio-mqm")
_SUBTLE = ("opposite", "word", "neighbour", "modifier", "name", "number", "roles", "gender", "modality", "tense")
_SUBTLE += ("lost negation", "added negation")
# Few sentences have a negation to lose, and one pass plants a fault of that kind in only some.
_CHINESE_PASSES = 3
_CHINESE = ("lost negation", "name")
_MOST_TWINS, _ENGINES, _SENTENCES, _SHORT_WORDS = 600, 3, 3, 2


def _rated(corpus: Corpus, origin: str, draw: random.Random) -> Iterator[Row]:
    """A few engines of each source. Where there are enough others, the best and the worst are its second opinions."""
    sources = by_source(corpus.rows(origin, TEST))
    for engines in draw.sample(sources, len(sources)):
        for row in draw.sample(engines, min(_ENGINES, len(engines))):
            others = sorted((other for other in engines if other is not row), key=lambda other: other["mqm"])
            differ = others and others[0]["mqm"] <= -5 and not major_share(others[-1])
            yield row | ({"good ppe": others[-1]["mt"], "bad ppe": others[0]["mt"]} if differ else {})


def _twins_of(groups: Iterable[list[Row]], kinds: Iterable[str]) -> list[list[Row]]:
    """The untouched row of each group, with its first fault of one of `kinds`, all of which lie in the MT."""
    faults = ((group[0], next((row for row in group if row["kind"] in kinds), None)) for group in groups)
    distinct = {(good["lp"], good["src"]): [good, faulty] for good, faulty in faults if faulty}
    return list(distinct.values())[:_MOST_TWINS]


def _planted(corpus: Corpus, draw: random.Random) -> list[list[Row]]:
    """In translations in which professionals found no error."""
    groups = [group for pair in _PLANTED_PAIRS for group in made_groups(corpus, pair, TEST, draw, [_CHECKED_MT])]
    return _twins_of(draw.sample(groups, len(groups)), _SUBTLE)


def _paragraphs(planted: list[list[Row]], draw: random.Random) -> Iterator[Row]:
    for good, faulty in planted:
        alike = [other for other, _ in planted if other["lp"] == good["lp"] and other["src"] != good["src"]]
        if len(alike) >= _SENTENCES:
            context, place = draw.sample(alike, _SENTENCES), draw.randint(0, _SENTENCES)
            yield from (in_paragraph(row, context[:place], context[place:]) for row in (good, faulty))


def _short_strings(corpus: Corpus, draw: random.Random) -> Iterator[Row]:
    own = [row for row in corpus.parallel if row["origin"] in CATALOGUES and row["side"] == TEST]
    short = [row for row in own if len(row["english"].split()) <= _SHORT_WORDS]
    for row in draw.sample(short, min(_MOST_TWINS, len(short))):
        yield {"lp": f"en-{row['language']}", "src": row["english"], "mt": row["other"]}


def held_out(corpus: Corpus) -> Iterator[Row]:
    """Each set is in a seeded order, so that its first rows are a fair sample."""
    draw, sets = random.Random(TEST), dict[str, Iterable[Row]]()
    sets |= {origin: list(_rated(corpus, origin, draw)) for origin in RATED}
    for origin in _LABELLED:
        rows = corpus.rows(origin, TEST)
        sets[origin] = draw.sample(rows, len(rows))
    planted = _planted(corpus, draw)
    sets |= {"planted": itertools.chain(*planted), "paragraphs": list(_paragraphs(planted, draw))}
    chinese = [
        group for pair in ("en-zh", "zh-en") * _CHINESE_PASSES for group in made_groups(corpus, pair, TEST, draw)
    ]
    draw.shuffle(chinese)
    sets |= {f"chinese {kind}": itertools.chain(*_twins_of(chinese, [kind])) for kind in _CHINESE}
    sets["short"] = list(_short_strings(corpus, draw))
    for file in ("test", "test-subtle"):
        twins = [found["forwards"] for found in corpus.twins if found["file"] == file]
        sets[file] = itertools.chain(*draw.sample(twins, len(twins)))
    for name, members in sets.items():
        yield from (row | {"set": name} for row in members)
