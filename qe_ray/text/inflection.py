"""Whether a text holds a term in some inflected form.

There is a strict answer, for where a match leads to a flag, and a lenient one, for where the lack of a match does.
"""

import unicodedata
from collections.abc import Collection
from functools import cache, lru_cache
from typing import Any, NamedTuple

import regex

from qe_ray.text.languages import english_name
from qe_ray.text.words import lower

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
# A word or, where words have no spaces, a character. A run of katakana is a word. C++ and C# are not C.
_UNIT = regex.compile(rf"[{_UNSPACED}]|[\p{{Katakana}}ー]+|(?:[^\W_{_UNSPACED}\p{{Katakana}}]|\xad)+(?:\+\+|#)?")
_WITHOUT_ENDINGS = regex.compile(rf"[{_UNSPACED}\p{{Katakana}}]")
_ACCENTS = regex.compile(r"[\u0300-\u036f\u0591-\u05c7\u064b-\u0652\u093c]")
_INVISIBLE = regex.compile(r"[\xad\u200c\u200d]")
_LONGEST_WORD = 60

_COMPOUNDING = frozenset(["af", "da", "de", "et", "fi", "hu", "is", "nb", "nl", "nn", "no", "sv"])
_LONG_ENDINGS = frozenset(["az", "et", "eu", "fi", "hu", "ka", "kk", "kn", "ko", "ml", "mn", "mr", "ta", "te", "tr"])
_PREFIXING = frozenset(["ar", "cy", "fil", "ga", "gd", "he", "id", "ms", "sw", "tl", "xh", "zu"])
# Vowels come and go within the stem: замок and замка, كتاب and كتب.
_FLEETING_VOWELS = frozenset(["ar", "be", "bg", "bs", "cs", "he", "hr", "is", "pl", "ro", "ru", "sk", "sl", "sr", "uk"])
_VOWELS = regex.compile("(?<=.)[aeiouyаеиіоуыэюяьъاويةוי]")
# Consonants soften before an ending: katu and kadun, kitap and kitabı.
_SOFTENING, _HARD = frozenset(["az", "et", "fi", "tr"]), str.maketrans("dbgı", "tpki")
_VARIANTS = str.maketrans("ךםןףץł", "כמנפצl")
# What a dictionary's form has and others lack: Turkish and Hungarian infinitives, and Semitic feminines.
_CITATION_ENDING = regex.compile("(?<=..)(?:m[ae]k|ni|[הة])$")
_SEPARABLE = regex.compile(r"(?:ab|an|auf|aus|ein|herunter|hinzu|hoch|mit|vor|zurück|zu|aan|af|in|op|uit|toe)(\w{3,}n)")


class Word(NamedTuple):
    text: str
    start: int
    end: int


def words_of(text: str) -> list[Word]:
    return [
        Word(unicodedata.normalize("NFKC", _INVISIBLE.sub("", found[0])), *found.span())
        for found in _UNIT.finditer(text)
    ]


@cache
def _stemmer(language: str) -> Any:
    import snowballstemmer

    name = (english_name(language) or "").lower()
    return snowballstemmer.stemmer(name) if name in snowballstemmer.algorithms() else None


@lru_cache(50_000)
def stem(word: str, language: str) -> str:
    """Equal for the forms of one word, and seldom for two words."""
    word = lower(word, language)
    # Snowball's English would take training for train, and general for generator.
    if language == "en":
        singular = regex.sub(r"(?<=\w{2}[^s])s$", "", regex.sub(r"(?<=\w{2})(?:ies|ie)$", "y", word))
        return regex.sub(r"(?<=s|x|z|ch|sh)e$", "", singular)
    if language == "ko":
        return regex.sub(r"(?<=\w{2})(?:에서|으로|[은는이가을를의에로와과도])$", "", word)
    if not (stemmer := _stemmer(language)) or len(word) > _LONGEST_WORD:
        return word
    # Snowball leaves the plural of a loanword: Akkus, Handys.
    found = stemmer.stemWord(regex.sub("(?<=..[aiouy])s$", "", word) if language in ("de", "nl") else word)
    # A longer ending makes another word: général and générateur.
    return found if len(word) - len(found) <= 4 or language in _LONG_ENDINGS else word[:-3]


@lru_cache(50_000)
def _plain(word: str, language: str) -> str:
    """Without case and accents, so that Mutter is in Mütter."""
    plain = _ACCENTS.sub("", unicodedata.normalize("NFKD", lower(word, language).casefold())).translate(_VARIANTS)
    return regex.sub(r"(.)\1", r"\1", plain.translate(_HARD)) if language in _SOFTENING else plain


def _cores(word: str, language: str) -> set[str]:
    """What may be left of a word when it is inflected."""
    plain = _plain(word, language)
    cores = {plain[: len(plain) - (len(plain) > 3) - (len(plain) > 5)], _plain(stem(word, language), language)}
    if language in ("ar", "he", "hu", "tr"):
        cores.add(_CITATION_ENDING.sub("", plain))
    if language in ("de", "nl") and (verb := _SEPARABLE.fullmatch(word)):
        cores |= _cores(verb[1], language)
    if language in _PREFIXING and len(plain) > 4:
        cores |= {core[2:] for core in cores}
    return {core for core in cores if len(core) >= min(3 - (language in ("ar", "he")), len(plain))}


def _has_word(word: str, others: Collection[str], language: str) -> bool:
    plain, cores = _plain(word, language), _cores(word, language)
    longest_ending = 10 if language in _LONG_ENDINGS else 3
    anywhere = language in _COMPOUNDING | _PREFIXING
    for other in others:
        if other.startswith(plain) or (anywhere and len(plain) > 2 and plain in other):
            return True
        for core in cores:
            at = other.find(core)
            is_compound = len(core) > 4 and (at > 0 or (at == 0 and language in _COMPOUNDING))
            if is_compound or ((at == 0 or (at > 0 and anywhere)) and len(other) - at - len(plain) <= longest_ending):
                return True
    skeleton = _VOWELS.sub("", plain.removesuffix("ni") if language == "hu" else plain)
    if language == "hu" and len(skeleton) > 2:
        return any(_VOWELS.sub("", other).startswith(skeleton) and other[:3] == plain[:3] for other in others)
    if language not in _FLEETING_VOWELS or len(skeleton) < 2:
        return False
    # den and dnem.
    if any(other.startswith(skeleton) and len(other) - len(skeleton) <= longest_ending for other in others):
        return True
    before, after = ".{0,3}" if anywhere else "", ".?" if len(skeleton) > 2 else ""
    pattern = regex.compile(before + regex.escape(skeleton) + after)
    return any(pattern.fullmatch(_VOWELS.sub("", other)) for other in others)


def may_hold(text: str, term: str, language: str) -> bool:
    """Leniently: each word of the term is there in some form, perhaps in a compound, and in any order."""
    own = [word.text for word in words_of(term)]
    others = [word.text for word in words_of(text)]
    if _WITHOUT_ENDINGS.search(term):
        # A Japanese verb changes its last kana, and a loanword may drop its last ー.
        core = regex.sub(r"(?<=.)(?:する|[うくぐすつぬぶむるいなー])$", "", "".join(own))
        return core.casefold() in "".join(others).casefold()
    if language == "ko":
        return regex.sub(r"(?<=.)하?다$", "", "".join(own)).casefold() in "".join(others).casefold()
    plain = {_plain(other, language) for other in others}
    # Articles and prepositions contract: de and du.
    needed = [word for word in own if len(word) > 3 or not word.islower()] or own
    return all(_has_word(word, plain, language) for word in needed)
