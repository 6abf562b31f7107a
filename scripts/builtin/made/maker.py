"""Draws sentences by origin and language, and makes a group of rows from each."""

import itertools
import random
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from scripts.builtin.made.bitext import Bitext, English, Sentence, Text, is_content
from scripts.builtin.made.groups import group_of
from scripts.builtin.made.negations import NEGATOR
from scripts.builtin.parallel import LANGUAGES
from scripts.builtin.rows import Row

_INTO_ENGLISH = {"zh": 0.45, "he": 0.55, "km": 0.6, "ps": 0.6, "ne": 0.6, "si": 0.6, "et": 0.6, "ro": 0.5}
_USUALLY_INTO_ENGLISH = 0.25
# Longer sentences cost more and teach no more, and so are passed over the more often.
_SHORT_WORDS = 14
# A sentence with fewer of its content words linked is likely a loose or a wrong translation.
_LEAST_LINKED = 0.35
_PASSES = 2


def _is_close(sentence: Sentence) -> bool:
    content = [at for at, word in enumerate(sentence.english.words) if is_content(word)]
    written = sentence.origin.endswith("model-written")
    return written or len(content) < 5 or sum(at in sentence.links for at in content) >= _LEAST_LINKED * len(content)


class Maker:
    def __init__(self, parallel: Sequence[Row]) -> None:
        texts = {text: Text(text, "en") for text in dict.fromkeys(row["english"] for row in parallel)}
        distinct: dict[str, dict[tuple[str, str], Row]] = defaultdict(dict)
        for row in parallel:
            distinct[row["language"]].setdefault((row["english"], row["other"]), row)
        self.bitexts = {language: Bitext(language, list(rows.values()), texts) for language, rows in distinct.items()}
        self.english = English(list(texts.values()), self.bitexts.values())

    def sentences(self, language: str, origins: Collection[str], side: str) -> list[Sentence]:
        own = [s for s in self.bitexts[language].sentences if s.origin in origins and s.side == side and _is_close(s)]
        random.Random(language).shuffle(own)
        return own

    def group(self, sentence: Sentence, into_english: bool, draw: random.Random) -> list[Row]:
        source = sentence.other if into_english else sentence.english
        return group_of(sentence, source, self.bitexts[sentence.other.language], self.english, draw)

    def groups(self, origins: Collection[str], side: str, part: slice, draw: random.Random) -> Iterator[list[Row]]:
        """From `part` of each language's sentences, until those run out."""
        queues = {
            language: itertools.chain(*[self.sentences(language, origins, side)[part]] * _PASSES)
            for language in self.bitexts
        }
        while queues:
            language = draw.choices(list(queues), [LANGUAGES[language] for language in queues])[0]
            if (sentence := next(queues[language], None)) is None:
                del queues[language]
                continue
            words = len(sentence.english.words)
            if draw.random() * words > _SHORT_WORDS * (2 if NEGATOR.search(sentence.english.text) else 1):
                continue
            rows = self.group(sentence, draw.random() < _INTO_ENGLISH.get(language, _USUALLY_INTO_ENGLISH), draw)
            # A short string teaches something even alone: that it is not suspect for being short.
            if any(row["mqm"] for row in rows) or (words <= 3 and draw.random() < 0.5):
                yield rows
