"""Good translations from or into English, with their word links and what those tell about the words."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import regex

from qe_ray.text.markup import find_markup
from qe_ray.text.words import offsets, tokenise
from scripts.builtin.made.alignment import align
from scripts.builtin.rows import UNSPACED, Row, Span
from scripts.builtin.subwords import nearest_words

_WORD = regex.compile(r"\d+(?:[.,]\d+)*(?!\w)|\w+(?:-\w+)*(?:['’](?:t|s|m|re|ve|ll)\b)?")
# Only the synonyms of a common word are known well enough to be told from its other neighbours.
_COMMON, _NEIGHBOURS = 12, 40
_SEGMENTED = UNSPACED | {"km", "my"}
_FUNCTION_WORDS = """
a about after all also although among an and another any are as at be because been before being between both but by
can cannot could did do does during each either even every for from had has have having he her here him his how
however i if in into is it its itself just like many may me might more most much must my neither no nor not of off on
once one only or other others our out over please same several shall she should since so some still such than that the
their them themselves then there therefore these they this those though through thus to too under until up upon us
very was we well were what when where whether which while who whom whose why will with within without would yet you
your
"""
FUNCTION_WORDS = frozenset(_FUNCTION_WORDS.split())


def stem(word: str) -> str:
    return word.lower().removesuffix("s")[: 6 if word.isascii() else 5]


class Text:
    """Its words leave out punctuation, tags and placeholders, so that no change touches those."""

    def __init__(self, text: str, language: str) -> None:
        self.text, self.language = text, language
        for markup in find_markup(text):
            text = text[: markup.start] + " " * (markup.end - markup.start) + text[markup.end :]
        if language in _SEGMENTED:
            self.spans = [span for span in offsets(text, tokenise(text, language)) if text[span[0]].isalnum()]
        else:
            self.spans = [word.span() for word in _WORD.finditer(text)]
        self.words = [text[start:end] for start, end in self.spans]
        self.lower = [word.lower() for word in self.words]

    def span(self, start: int, end: int) -> Span:
        return self.spans[start][0], self.spans[end - 1][1]

    def around(self, start: int, end: int) -> tuple[str, str]:
        """The words before and after, which are empty at the edges."""
        return self.lower[start - 1] if start else "", self.lower[end] if end < len(self.lower) else ""


@dataclass
class Sentence:
    english: Text
    other: Text
    origin: str
    side: str
    # From a word of the English to a word of the other language.
    links: dict[int, int] = field(default_factory=dict)

    def opposite(self, text: Text) -> Text:
        return self.other if text is self.english else self.english

    def linked(self, text: Text, start: int, end: int) -> list[int]:
        """The words on the other side that translate these."""
        links = self.links if text is self.english else {j: i for i, j in self.links.items()}
        return sorted(links[at] for at in range(start, end) if at in links)


def is_content(english: str) -> bool:
    return english.isalpha() and len(english) > 2 and english.lower() not in FUNCTION_WORDS


def bigrams_of(texts: Iterable[Text]) -> set[tuple[str, str]]:
    return {bigram for text in texts for bigram in itertools.pairwise(["", *text.lower, ""])}


class Bitext:
    """All the sentences of one language. Each row has `english`, `other`, `origin` and `side`."""

    def __init__(self, language: str, rows: Sequence[Row], english: dict[str, Text]) -> None:
        self.language = language
        made = (
            Sentence(english[row["english"]], Text(row["other"], language), row["origin"], row["side"]) for row in rows
        )
        self.sentences = [sentence for sentence in made if sentence.english.words and sentence.other.words]
        self.bigrams = bigrams_of(sentence.other for sentence in self.sentences)
        # By English word, its translations as they are written; by their stem, the English stems.
        self.translations: dict[str, Counter[str]] = defaultdict(Counter)
        self.meanings: dict[str, Counter[str]] = defaultdict(Counter)
        left = [list(map(stem, sentence.english.words)) for sentence in self.sentences]
        right = [list(map(stem, sentence.other.words)) for sentence in self.sentences]
        for sentence, links in zip(self.sentences, align(left, right), strict=True):
            sentence.links = {0: 0} if len(sentence.english.words) == len(sentence.other.words) == 1 else links
            for i, j in sentence.links.items():
                self.translations[sentence.english.lower[i]][sentence.other.words[j]] += 1
                self.meanings[stem(sentence.other.words[j])][stem(sentence.english.words[i])] += 1

    def share(self, word: str, english: str) -> float:
        """How many of the links of `word` lead to `english`."""
        meanings = self.meanings.get(stem(word))
        return meanings[stem(english)] / meanings.total() if meanings else 0.0


class English:
    """What all the languages together tell about English words."""

    def __init__(self, texts: Sequence[Text], bitexts: Iterable[Bitext]) -> None:
        self.bigrams = bigrams_of(texts)
        self.counts = Counter(word for text in texts for word in text.words)
        common = (word for word, count in self.counts.items() if count >= _COMMON and word.islower())
        self.neighbours = nearest_words([word for word in common if is_content(word)], _NEIGHBOURS)
        self._translations: dict[str, set[tuple[str, str]]] = defaultdict(set)
        for bitext in bitexts:
            for word, meanings in bitext.meanings.items():
                for english in meanings:
                    self._translations[english].add((bitext.language, word))

    def may_be_synonyms(self, first: str, second: str) -> bool:
        """Whether any language has one word for both."""
        shared = self._translations[stem(first)] & self._translations[stem(second)]
        return bool(shared) or first[:4].lower() == second[:4].lower()
