"""The model-written tables in words/: which words mean the same, and which an engine might confuse."""

import re
from collections import defaultdict
from functools import cache
from pathlib import Path

WORDS = Path(__file__).parents[1] / "words"
SAME, MODIFIER, NEGATION = "same", "modifier", "negation"
_IRREGULAR_VERBS = """
begin began begun, build built built, buy bought bought, catch caught caught, choose chose chosen, come came come,
cut cut cut, deal dealt dealt, drink drank drunk, drive drove driven, eat ate eaten, fall fell fallen, feed fed fed,
find found found, fly flew flown, forbid forbade forbidden, forget forgot forgotten, freeze froze frozen,
get got gotten, give gave given, go went gone, grow grew grown, hear heard heard, hide hid hidden, keep kept kept,
know knew known, lead led led, leave left left, lend lent lent, lie lay lain, lose lost lost, make made made,
meet met met, pay paid paid, quit quit quit, read read read, redo redid redone, reset reset reset, rise rose risen,
run ran run, say said said, seek sought sought, sell sold sold, send sent sent, show showed shown,
shrink shrank shrunk, sing sang sung, sit sat sat, sleep slept slept, speak spoke spoken, speed sped sped,
spend spent spent, split split split, spread spread spread, stand stood stood, steal stole stolen, swim swam swum,
take took taken, teach taught taught, think thought thought, throw threw thrown, understand understood understood,
undo undid undone, wake woke woken, wear wore worn, win won won, withdraw withdrew withdrawn, write wrote written,
see saw seen, have had had, do did done, tell told told
"""
_PAST = {verb: forms for verb, *forms in map(str.split, _IRREGULAR_VERBS.split(","))}
# Verbs that double their last letter before an ending.
_DOUBLING = """
admit ban begin control cut emit forbid forget get log occur permit plan quit reset run sit split stop submit swim
transmit win
"""
_S_FORMS = {"have": "has", "child": "children", "foot": "feet", "bacterium": "bacteria", "fungus": "fungi"}
_S_FORMS |= {"wife": "wives", "life": "lives", "half": "halves", "person": "people", "diagnosis": "diagnoses"}


def with_s(word: str) -> str:
    if word in _S_FORMS:
        return _S_FORMS[word]
    if word.endswith("man") and word != "human":
        return word[:-2] + "en"
    if re.search("[^aeiou]y$", word):
        return word[:-1] + "ies"
    return word + ("es" if re.search("(s|x|z|ch|sh|go|do)$", word) else "s")


def verb_forms(phrase: str) -> list[str]:
    """The plain form, the third person, the past, the past participle and the gerund."""
    verb, space, rest = phrase.partition(" ")
    root = verb + verb[-1] if verb in _DOUBLING.split() else re.sub("(?<!e)e$", "", verb)
    past = re.sub("(?<=[^aeiou])y$", "i", root).removesuffix("e") + "ed"
    gerund = verb[:-2] + "ying" if verb.endswith("ie") else root + "ing"
    return [form + space + rest for form in (verb, with_s(verb), *_PAST.get(verb, (past, past)), gerund)]


def _inflected(group: list[str], inflection: str) -> list[tuple[str, ...]]:
    if inflection == "verb":
        return list(dict.fromkeys(zip(*map(verb_forms, group), strict=True)))
    return [tuple(group), *([tuple(map(with_s, group))] if inflection == "noun" else [])]


class Table:
    def __init__(self, text: str) -> None:
        # By lower-cased phrase: the kind of change, and what may take its place.
        self.exchanges: dict[str, list[tuple[str, str]]] = defaultdict(list)
        self.modifiers: set[str] = set()
        self.negated: set[str] = set()
        kind = inflection = ""
        for line in text.splitlines():
            if line.startswith("["):
                kind, inflection = line.strip("[]").split()
            elif line and not line.startswith("#"):
                for group in line.split(";"):
                    self._add(kind, [word.replace("_", " ") for word in group.split()], inflection)

    def _add(self, kind: str, group: list[str], inflection: str) -> None:
        if kind == MODIFIER:
            self.modifiers.update(group)
            return
        if kind == NEGATION:
            self.negated.add(group[-1])
        for forms in _inflected(group, inflection):
            for form in forms:
                self.exchanges[form.lower()] += [(kind, other) for other in forms if other != form]

    def are_synonyms(self, first: str, second: str) -> bool:
        return (SAME, second) in self.exchanges.get(first, ())


@cache
def table_of(language: str) -> Table:
    file = WORDS / f"{language}.txt"
    return Table(file.read_text("utf-8") if file.is_file() else "")
