"""The translation must be in the target language. Names and short strings may stay as they are."""

from collections.abc import Iterator
from functools import cache
from typing import Any

import regex

from qe_ray.text.checks.shape import size
from qe_ray.text.flags import Flag, Texts
from qe_ray.text.languages import english_name

# Not a piece of an identifier, a path or a file name.
_WORD = regex.compile(r"(?<![\w/\\.=-])\p{L}[\p{L}\p{M}]+(?![\w/\\=(]|\.\w)")
# Titles and citations have few words in lower case.
_FEWEST_COMMON_WORDS, _LEAST_COMMON_SHARE = 2, 0.3
_LEAST_SIZE, _MOST_COPIED = 14, 0.9
# A guess at the language counts from this much text, and this far ahead of the target language in log-likelihood.
_ENOUGH_TO_GUESS, _LEAD = 20, 25.0
# Too alike to be told apart from one sentence.
_KIN = [
    set(group.split())
    for group in (
        *("bs hr sr sl mk", "da nb nn no", "id ms jv", "cs sk", "es gl an", "pt gl", "af nl", "hi mr ne", "as bn"),
        *("fa ps ur ar", "zh wuu yue", "de lb", "ca oc", "az tr", "en pcm sco"),
    )
]


def _common_words(text: str) -> list[str]:
    """Those that are no names, as far as their case shows."""
    return [word for word in _WORD.findall(text) if not word[0].isupper()]


def untranslated(texts: Texts) -> Iterator[Flag]:
    words, source = _WORD.findall(texts.mt_prose.casefold()), set(_WORD.findall(texts.src_prose.casefold()))
    common = _common_words(texts.src_prose)
    # Without case, a name is short and a sentence is not.
    is_prose = any(size(word) > _LEAST_SIZE and not word.islower() for word in common)
    is_prose |= len(common) >= max(_FEWEST_COMMON_WORDS, _LEAST_COMMON_SHARE * len(words))
    if texts.source_language == texts.target_language or not is_prose or size(" ".join(words)) < _LEAST_SIZE:
        return
    if size("".join(word for word in words if word in source)) >= _MOST_COPIED * size("".join(words)):
        yield Flag("untranslated", "the text is still the source's", 0, len(texts.mt))


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE)


def language(texts: Texts) -> Iterator[Flag]:
    """Judged on the words that the translator chose, since names and quotations come from the source."""
    source, wanted = set(_WORD.findall(texts.src_prose.casefold())), texts.target_language
    own = " ".join(word for word in _WORD.findall(texts.mt_prose) if word.casefold() not in source)
    if size(own) < _ENOUGH_TO_GUESS:
        return
    scores = dict(_identifier().rank(own))
    accepted = {wanted}.union(*(group for group in _KIN if wanted in group)) & scores.keys()
    found = max(scores, key=scores.__getitem__)
    # A Japanese heading may be all Han.
    if not accepted or (wanted == "ja" and found in ("zh", "wuu", "yue") and len(own) < _ENOUGH_TO_GUESS):
        return
    if scores[found] - max(scores[code] for code in accepted) > _LEAD:
        names = (english_name(code) or code for code in (found, wanted))
        yield Flag("language", "this looks like {}, not {}".format(*names), 0, len(texts.mt))
