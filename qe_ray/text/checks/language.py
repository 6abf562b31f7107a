"""Each side must be in its language. Names and short strings may stay as they are."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

import regex

from qe_ray.text.checks.script import wrong_script
from qe_ray.text.checks.shape import size
from qe_ray.text.checks.texts import Texts
from qe_ray.text.flags import Flag
from qe_ray.text.languages import english_name
from qe_ray.text.markup import blanked

# Not a piece of an identifier, a path or a file name. Those are not written in scripts without spaces.
_WORD = regex.compile(
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Khmer}][\p{L}\p{M}]+"
    r"|(?<![\w/\\.=-])\p{L}[\p{L}\p{M}]+(?![\w/\\=(]|\.\w)"
)
# Titles and citations have few words in lower case.
_FEWEST_COMMON_WORDS, _LEAST_COMMON_SHARE = 2, 0.3
_LEAST_SIZE, _MOST_COPIED, _FEW_WORDS = 14, 0.9, 8
# A guess at the language counts from this much text, and this far ahead of the target language in log-likelihood.
_ENOUGH_TO_GUESS, _LEAD = 20, 25.0
# A source is more often code, names or a quotation, and a flag on it blames no translator.
_ENOUGH_IN_SOURCE, _LEAD_IN_SOURCE = 25, 35.0
# Sentences have these, and names hardly ever: what tells the two apart where every word is capitalised.
_ENGLISH_GRAMMAR = regex.compile(
    r"\b(?:is|are|was|were|be|been|has|have|do|does|not|no|can|cannot|could|must|may|will|should|please|you|your|our"
    r"|this|that|these|all|any|if|when|while|before|after|until|without|out|only|here|again|never|always|away)\b"
)
_ENGLISH_NOTICE = regex.compile(
    r"\b(?:WARNING|CAUTION|DANGER|NOTICE|ERROR|RISK|KEEP|READ|WEAR|PRESS|CLICK|STOP|USE"
    r"|ENTER|TERMS|THE|WITH|FOR|TO)\b"
)
_FEWEST_CAPITALISED_WORDS, _LONG_TITLE, _LEAD_IN_CAPITALS = 3, 5, 8.0
_MOST_PROTECTED = 100
# Too alike to be told apart from one sentence.
_KIN = [
    set(group.split())
    for group in (
        *("bs hr sr sl mk", "da nb nn no", "id ms jv", "cs sk", "es gl an", "pt gl", "af nl", "hi mr ne", "as bn"),
        *("fa ps ur ar", "zh wuu yue", "de lb", "ca oc", "az tr", "en pcm sco"),
    )
]


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE)


def _guess(text: str, wanted: str) -> tuple[str, float]:
    """The likeliest language, and its lead over the wanted one and its kin. No lead over one that we do not know."""
    scores = dict(_identifier().rank(text.lower() if text.isupper() else text))
    accepted = {wanted}.union(*(group for group in _KIN if wanted in group)) & scores.keys()
    found = max(scores, key=scores.__getitem__)
    # A Japanese heading may be all Han.
    if not accepted or (wanted == "ja" and found in ("zh", "wuu", "yue") and len(text) < _ENOUGH_TO_GUESS):
        return found, 0.0
    return found, scores[found] - max(scores[code] for code in accepted)


def without_protected(texts: Texts, protected: Sequence[str]) -> Texts:
    src, mt = texts.src.prose, texts.mt.prose
    for text in sorted(protected, key=len, reverse=True)[:_MOST_PROTECTED]:
        # It may hold codes, which are spaces in the prose.
        for part in blanked(text).split("  "):
            src, mt = (own.replace(part.strip(), " " * len(part.strip())) for own in (src, mt))
    return texts._replace(src=texts.src._replace(prose=src), mt=texts.mt._replace(prose=mt))


def _is_prose(texts: Texts) -> bool:
    """Whether the source is more than names."""
    words = _WORD.findall(texts.src.prose)
    common = [word for word in words if not word[0].isupper()]
    # Without case, a name is short and a sentence is not.
    if any(size(word) > _LEAST_SIZE and word.lower() == word.upper() for word in common):
        return True
    if len(common) >= max(_FEWEST_COMMON_WORDS, _LEAST_COMMON_SHARE * len(words)):
        return True
    if len(words) < _FEWEST_CAPITALISED_WORDS:
        return False
    text = " ".join(words)
    # A short title, such as All Saints Day, may have one.
    needed = 1 if text.isupper() or len(words) >= _LONG_TITLE else 2
    if texts.src.language == "en" and len(_ENGLISH_GRAMMAR.findall(text.lower())) >= needed:
        return True
    if text.isupper() and texts.src.language == "en" and _ENGLISH_NOTICE.search(text):
        return True
    # The guesser cannot tell a short name from a phrase, and most names are English.
    if not text.isupper() or (texts.src.language == "en" and len(words) < _LONG_TITLE):
        return False
    found, lead = _guess(text, texts.mt.language)
    return lead > _LEAD_IN_CAPITALS and (found == texts.src.language or not _guess(text, texts.src.language)[1])


def untranslated(texts: Texts) -> Iterator[Flag]:
    words, source = _WORD.findall(texts.mt.prose.casefold()), set(_WORD.findall(texts.src.prose.casefold()))
    if texts.src.language == texts.mt.language or size(" ".join(words)) < _LEAST_SIZE:
        return
    # A few loanwords in another order, or with a word between them, are a translation: Username o email.
    own, other = (regex.findall(r"\p{L}+", side.prose.casefold()) for side in (texts.src, texts.mt))
    if len(own) <= _FEW_WORDS and own != other:
        return
    copied = size("".join(word for word in words if word in source))
    if copied >= _MOST_COPIED * size("".join(words)) and _is_prose(texts):
        yield Flag("untranslated", "the text is still the source's", 0, len(texts.mt.text))


def _looks_like(found: str, wanted: str) -> str:
    return "looks like {}, not {}".format(*(english_name(code) or code for code in (found, wanted)))


def _own_words(text: str, other: str) -> str:
    """Names and quotations are on both sides, and say nothing of either's language."""
    shared = set(_WORD.findall(other.casefold()))
    return " ".join(word for word in _WORD.findall(text) if word.casefold() not in shared)


def language(texts: Texts) -> Iterator[Flag]:
    """The wrong script gets both kinds of flag, since a gate on the language must stop it too."""
    mt, script = texts.mt, wrong_script(texts)
    own = _own_words(mt.prose, texts.src.prose)
    found, lead = _guess(own, mt.language) if size(own) >= _ENOUGH_TO_GUESS else ("", 0.0)
    if lead > _LEAD:
        yield Flag("language", f"this {_looks_like(found, mt.language)}", 0, len(mt.text))
    elif script:
        name = english_name(mt.language) or mt.language
        yield Flag("language", f"this is not {name} as {mt.tag} writes it", 0, len(mt.text))
    if script:
        yield Flag("script", script, 0, len(mt.text))


def source_language(texts: Texts) -> Iterator[Flag]:
    if size(own := _own_words(texts.src.prose, texts.mt.prose)) >= _ENOUGH_IN_SOURCE:
        found, lead = _guess(own, texts.src.language)
        if lead > _LEAD_IN_SOURCE:
            yield Flag("language", f"the source {_looks_like(found, texts.src.language)}")
