"""From one good translation to a group of rows: itself, faulty twins, and twins changed harmlessly."""

import random
from collections import defaultdict
from collections.abc import Sequence

from scripts.builtin.made.bitext import Bitext, English, Sentence, Text
from scripts.builtin.made.change import Change, changed_row, good_row, mirrored_row
from scripts.builtin.made.gross import GROSS_KINDS, gross_fault, in_paragraph, without_sentence
from scripts.builtin.made.names import known_names, names, numbers
from scripts.builtin.made.negations import negations
from scripts.builtin.made.strings import similar_strings
from scripts.builtin.made.words import from_neighbours, from_tables, from_translations, modifiers
from scripts.builtin.rows import Row

MAKERS = (
    from_tables,
    from_translations,
    from_neighbours,
    modifiers,
    negations,
    known_names,
    names,
    numbers,
    similar_strings,
)
# How eagerly each kind is chosen where it is possible. Few sentences allow those with the largest weights.
WEIGHTS = {
    **{"opposite": 3, "word": 3, "neighbour": 0.8, "modifier": 1.2, "name": 1.2, "number": 0.6, "roles": 3},
    **{"gender": 3, "modality": 3, "tense": 3, "lost negation": 12, "added negation": 0.5, "similar string": 4},
}
_FAULTS = 2
_GROSS_SHARE, _PARAGRAPH_SHARE = 0.12, 0.06
# Changes to the MT are the more like an engine's errors. Those to the source leave a professional's fluent text.
_MT_FIRST = 0.6


def changes_of(sentence: Sentence, bitext: Bitext, english: English, draw: random.Random) -> list[Change]:
    return [change for maker in MAKERS for change in maker(sentence, bitext, english, draw)]


def _faults(
    sentence: Sentence, source: Text, changes: Sequence[Change], draw: random.Random
) -> list[tuple[Change, Row]]:
    """One of each possible kind, the chosen kinds first."""
    by_kind = defaultdict(list)
    for change in changes:
        if not change.harmless and (row := changed_row(sentence, source, change)):
            by_kind[change.kind].append((change, row))
    found = []
    for kind in sorted(by_kind, key=lambda kind: draw.expovariate(WEIGHTS[kind])):
        in_mt = draw.random() < _MT_FIRST
        ranks = [
            ((change.text is not source) == in_mt, bool(change.mirror) + 1.5 * draw.random())
            for change, _ in by_kind[kind]
        ]
        found.append(by_kind[kind][ranks.index(max(ranks))])
    return found


def _others(sentence: Sentence, source: Text, bitext: Bitext, draw: random.Random) -> list[Row]:
    drawn = draw.choices(bitext.sentences, k=40)
    alike = [other for other in drawn if (other.origin, other.side) == (sentence.origin, sentence.side)]
    sides = [(other.english, other.other) for other in alike[:3] if other is not sentence]
    return [good_row(*(texts if source is sentence.english else texts[::-1])) for texts in sides]


def _ends_sentence(row: Row) -> bool:
    return row["src"][-1] in ".。।" and row["mt"][-1] in ".。।"


def group_of(sentence: Sentence, source: Text, bitext: Bitext, english: English, draw: random.Random) -> list[Row]:
    """The untouched translation comes first."""
    good, changes = good_row(source, sentence.opposite(source)), changes_of(sentence, bitext, english, draw)
    faults, others = _faults(sentence, source, changes, draw)[:_FAULTS], _others(sentence, source, bitext, draw)
    faulty = [row for _, row in faults]
    if draw.random() < _GROSS_SHARE and (gross := gross_fault(good, others, draw.choice(GROSS_KINDS), draw)):
        faulty = [*faulty[:1], gross]
    mirrored = [mirrored_row(sentence, source, change) for change, _ in faults if change.mirror]
    paraphrases = [row for change in changes if change.harmless and (row := changed_row(sentence, source, change))]
    harmless = [draw.choice(rows) for rows in (mirrored, paraphrases) if rows]
    rows = [good, *faulty, *(harmless if draw.random() < 0.25 else draw.sample(harmless, min(1, len(harmless))))]
    context = [row for row in others if _ends_sentence(row)][: draw.randint(1, 2)]
    if context and _ends_sentence(good) and draw.random() < _PARAGRAPH_SHARE:
        place = draw.randint(0, len(context))
        around = context[:place], context[place:]
        rows = [in_paragraph(row, *around) for row in rows[:2]] + [without_sentence(good, *around)] * (
            draw.random() < 0.4
        )
    distinct = {(row["src"], row["mt"]): row for row in reversed(rows)}
    return [row | {"origin": sentence.origin} for row in reversed(distinct.values())]
