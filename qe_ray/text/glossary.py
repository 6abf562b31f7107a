"""A client's terms, and which of them apply to a source."""

import hashlib
import itertools
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from qe_ray.text.inflection import Word, stem, words_of
from qe_ray.text.languages import language_of, script_of
from qe_ray.text.markup import blanked, without

# The tags of columns that are named source and target, and so serve any pair.
ANY_SOURCE, ANY_TARGET = "source", "target"
_LONGEST_ACRONYM = 5


class Wording(NamedTuple):
    tag: str
    text: str
    forbidden: bool = False


@dataclass(frozen=True)
class Concept:
    """One row of a glossary. With `keep`, it is a name that stays as it is in every language."""

    wordings: tuple[Wording, ...]
    keep: bool = False

    def sources(self, tags: Collection[str]) -> list[str]:
        """The words that call for it, or "" if it has only forbidden words, which need no cause."""
        allowed = [wording for wording in self.wordings if not wording.forbidden]
        own = [wording.text for wording in allowed if wording.tag in tags]
        return (own or [wording.text for wording in allowed if self.keep]) if allowed else [""]


@dataclass(frozen=True)
class Term:
    """For one pair. Any of `targets` will do. Without a `source`, the forbidden words are forbidden everywhere."""

    source: str
    targets: tuple[str, ...]
    forbidden: tuple[str, ...]

    @property
    def is_name(self) -> bool:
        return self.targets == (self.source,) and not self.source.islower()


class PhraseIndex:
    """Finds phrases in a text, in any inflection. Those in `cased` must match in case too."""

    def __init__(self, phrases: Iterable[str], language: str, cased: Collection[str] = ()) -> None:
        self._language, self._cased = language, cased
        self._phrases: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for phrase in phrases:
            self._phrases[self._stems(words_of(phrase))].append(phrase)
        self._lengths = sorted({len(stems) for stems in self._phrases} - {0}, reverse=True)

    def _stems(self, words: Sequence[Word]) -> tuple[str, ...]:
        return tuple(stem(word.text, self._language) for word in words)

    def _fitting(self, phrases: Sequence[str], written: str, in_capitals: bool) -> list[str]:
        fitting = [p for p in phrases if p not in self._cased or in_capitals or written.startswith(p)]
        # A glossary may list both setting and settings.
        return [phrase for phrase in fitting if phrase.casefold() == written.casefold()] or fitting

    def find(self, text: str) -> Iterator[Word]:
        """Each phrase with its place. The longest wins: a hard drive is no drive."""
        words = words_of(text) if self._lengths else []
        stems, in_capitals, at = self._stems(words), text.isupper(), 0
        while at < len(words):
            step = 1
            for length in (length for length in self._lengths if at + length <= len(words)):
                if not (phrases := self._phrases.get(stems[at : at + length])):
                    continue
                start, end = words[at].start, words[at + length - 1].end
                # Two words with a comma or a full stop between them are no phrase.
                whole = [p for p in phrases if all(mark in p for mark in ",.;:!?" if mark in text[start:end])]
                if fitting := self._fitting(whole, text[start:end], in_capitals):
                    yield from (Word(phrase, start, end) for phrase in fitting)
                    step = length
                    break
            at += step


class Glossary:
    def __init__(self, concepts: Iterable[Concept]) -> None:
        self.concepts = tuple(concepts)
        self.tags = frozenset(wording.tag for concept in self.concepts for wording in concept.wordings)
        self._by_pair: dict[tuple[str, str], tuple[dict[str, Term], PhraseIndex]] = {}

    @property
    def digest(self) -> str:
        """The same for the same terms, in any process."""
        return hashlib.sha256(repr(self.concepts).encode()).hexdigest()

    def _serving(self, tag: str, fallback: str) -> set[str]:
        """A locale's own column, or else those of its language in its script."""
        language, script = language_of(tag), script_of(tag)
        related = {own for own in self.tags if language_of(own) == language}
        if tag != language and tag in related:
            return {tag}
        same_script = {own for own in related if not script or script_of(own) in ("", script)}
        return same_script or {fallback}

    def _terms(self, source_tag: str, target_tag: str) -> tuple[dict[str, Term], PhraseIndex]:
        if (source_tag, target_tag) in self._by_pair:
            return self._by_pair[source_tag, target_tag]
        source_tags, target_tags = self._serving(source_tag, ANY_SOURCE), self._serving(target_tag, ANY_TARGET)
        wordings: dict[str, list[Wording]] = defaultdict(list)
        spellings: dict[str, str] = {}
        for concept in self.concepts:
            targets = [wording for wording in concept.wordings if wording.tag in target_tags]
            for source in concept.sources(source_tags):
                kept = [Wording(target_tag, source)] if concept.keep else []
                spelling = spellings.setdefault(source if source.isupper() or kept else source.casefold(), source)
                wordings[spelling] += kept + targets
        terms = {source: _term(source, own) for source, own in wordings.items() if own}
        cased = {s for s, term in terms.items() if term.is_name or (s.isupper() and len(s) <= _LONGEST_ACRONYM)}
        self._by_pair[source_tag, target_tag] = terms, PhraseIndex(terms, language_of(source_tag), cased)
        return self._by_pair[source_tag, target_tag]

    def covers(self, source_tag: str, target_tag: str) -> bool:
        """Whether it has any rule for the pair."""
        return bool(self._terms(source_tag, target_tag)[0])

    def terms_in(self, src: str, source_tag: str, target_tag: str) -> list[Term]:
        """Those that the translation of `src` must respect, in the source's order."""
        terms, index = self._terms(source_tag, target_tag)
        # Terms with one stem, such as organ and organe, could each be the one that is meant.
        places = itertools.groupby(index.find(_without_identifiers(blanked(src))), lambda word: word.start)
        found = dict.fromkeys(_merged([terms[word.text] for word in words]) for _, words in places)
        everywhere = [terms[""]] if "" in terms else []
        return [*found, *everywhere]


def _without_identifiers(text: str) -> str:
    """The page of contact_page.html is not translated."""
    return without(text, [word.span() for word in re.finditer(r"\w+", text) if "_" in word[0].strip("_")])


def _term(source: str, wordings: Sequence[Wording]) -> Term:
    allowed = dict.fromkeys(wording.text for wording in wordings if not wording.forbidden)
    forbidden = dict.fromkeys(wording.text for wording in wordings if wording.text not in allowed)
    return Term(source, tuple(allowed), tuple(forbidden))


def _merged(terms: Sequence[Term]) -> Term:
    allowed = [Wording("", text) for term in terms for text in term.targets]
    return _term(terms[0].source, allowed + [Wording("", text, True) for term in terms for text in term.forbidden])
