"""Words: tokenising raw text, first-letter case, and where each word lies in its text."""

import html
import itertools
import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache

from qe_ray.text.markup import find_markup

SENTENCE_ENDS = frozenset(".?!")
_WITHOUT_SPACES = frozenset(["ja", "th", "km", "lo", "my"])
_LONGEST_ACRONYM = 5
_HAN = re.compile("[\u3400-\u9fff]")
_MOSES_ESCAPE = re.compile("&(amp|lt|gt|apos|quot|#124|#91|#93);")
_ATTACHED = re.compile(r"[^\W\d]{2}[,;:!?](\s|$)|[^\W\d_]{4}\.$|[\u3400-\u9fff][，。、？！]|[\u3400-\u9fff]{12}")


@cache
def _splitter(language: str) -> Callable[[str], Iterable[str]]:
    if language == "zh":
        import jieba

        jieba.setLogLevel(logging.WARNING)
        return jieba.cut
    from sacremoses import MosesTokenizer

    moses = MosesTokenizer(language)
    return lambda text: moses.tokenize(text, escape=False)


def _characters(chunk: str) -> Sequence[str]:
    """Characters as a reader sees them: a letter with its accents, or a joined emoji, is one."""
    if chunk.isascii():
        return chunk
    import regex

    return regex.findall(r"\X", chunk)


def _stand_in(character: str) -> str:
    first = unicodedata.normalize("NFC", character)[0]
    return "_" if first < " " else first


def _dictionary_words(chunk: str, language: str) -> Iterable[str]:
    from icu4py.breakers import WordBreaker

    return WordBreaker(chunk, language)


def tokenise(text: str, language: str, keep: Collection[str] = ()) -> list[str]:
    """Words, and each tag, placeholder or address as one token, which may hold spaces."""
    tokens, end = [], 0
    for markup in find_markup(text):
        tokens += [*_words(text[end : markup.start], language, keep), markup.text]
        end = markup.end
    return tokens + _words(text[end:], language, keep)


def on_one_line(tokens: Iterable[str]) -> str:
    """For files in which spaces part the tokens."""
    return " ".join("␣".join(token.split()) for token in tokens)


def _words(text: str, language: str, keep: Collection[str]) -> list[str]:
    """Words in `keep` stay whole."""
    if language not in _WITHOUT_SPACES:
        return moses_words(text, language, keep)
    return [word for own in text.split() for word in ([own] if own in keep else _dictionary_words(own, language))]


def moses_words(text: str, language: str, keep: Collection[str] = ()) -> list[str]:
    """By Moses' rules, or jieba's for Chinese.

    The tokeniser sees one stand-in per character and decides only where to split. So every token is a piece of
    `text`, although Moses drops control characters, parts accents from letters and rewrites the word DOTMULTI.
    """
    chunks = text.split()
    if all(chunk in keep or len(chunk) == 1 or (chunk.isalnum() and not _HAN.search(chunk)) for chunk in chunks):
        return chunks
    characters = [_characters(chunk) for chunk in chunks]
    shadow = " ".join("".join(map(_stand_in, chunk)) for chunk in characters).replace("DOTMULTI", "DOTMULTX")
    cuts = set(itertools.accumulate(len("".join(token.split())) for token in _splitter(language)(shadow)))
    tokens, seen = [], 0
    for chunk, pieces in zip(chunks, characters, strict=True):
        inner = [] if chunk in keep else [at for at in range(1, len(pieces)) if seen + at in cuts]
        tokens += ["".join(pieces[start:end]) for start, end in itertools.pairwise([0, *inner, len(pieces)])]
        seen += len(pieces)
    return tokens


def looks_untokenised(lines: Sequence[str]) -> bool:
    return 2 * sum(bool(_ATTACHED.search(line)) for line in lines) > len(lines)


def offsets(text: str, tokens: Sequence[str]) -> list[tuple[int, int]]:
    found, end = [], 0
    for token in tokens:
        start = text.index(token, end)
        end = start + len(token)
        found.append((start, end))
    return found


def sentence_starts(words: Sequence[str]) -> list[int]:
    """The positions whose case a truecaser changes."""
    starts, expected = [], True
    for position, word in enumerate(words):
        if word in SENTENCE_ENDS:
            expected = True
        elif expected and any(map(str.isalnum, word)):
            starts.append(position)
            expected = False
    return starts


def capitalised(words: Sequence[str]) -> list[str]:
    """Truecased and naturally cased text come out alike, so a model trained on one reads the other."""
    result = list(words)
    for position in sentence_starts(words):
        result[position] = result[position][0].upper() + result[position][1:]
    return result


def in_normal_case(words: Sequence[str], language: str) -> list[str]:
    """Text in capitals as a sentence would be written, word for word. Any other text, or a lone acronym, as it is."""
    # Placeholders, part numbers and the like keep their case, and say nothing of the text's.
    plain = [not re.search(r"[\d%{<@$:_]|\.\w", word) for word in words]
    letters = "".join(c for word in itertools.compress(words, plain) for c in word if c.isalpha() and c != "ß")
    if len(letters) <= _LONGEST_ACRONYM or not all(map(str.isupper, letters)):
        return list(words)
    return capitalised([lower(word, language) if own else word for word, own in zip(words, plain, strict=True)])


def lower(text: str, language: str) -> str:
    return (text.replace("İ", "i").replace("I", "ı") if language in ("tr", "az") else text).lower()


def unescaped(word: str) -> str:
    """Some of the shared tasks' tokenised files keep Moses' escapes, which no predictor would take for punctuation."""
    return _MOSES_ESCAPE.sub(lambda escape: html.unescape(escape[0]), word) if "&" in word else word


def folded_form(word: str) -> str:
    """As SentencePiece sees it: a full-width comma or digit becomes the ASCII one."""
    return unicodedata.normalize("NFKC", word)


class Casing:
    """How a body of text cases the first word of a sentence."""

    def __init__(self, sentences: Iterable[Sequence[str]] = ()) -> None:
        self._first: Counter[bool] = Counter()
        self._forms: Counter[str] = Counter()
        for words in sentences:
            self._forms.update(words)
            self._first.update(words[at][0].islower() for at in sentence_starts(words)[:1])

    @property
    def truecased(self) -> bool:
        return self._first[True] > 0.25 * self._first.total()

    def apply(self, words: Sequence[str]) -> list[str]:
        result = list(words)
        for at in sentence_starts(words) if self.truecased else ():
            if self._forms[words[at].lower()] > self._forms[words[at]]:
                result[at] = words[at].lower()
        return result
