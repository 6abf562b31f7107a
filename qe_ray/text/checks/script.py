"""The translation must be in the script that its locale asks for."""

from functools import cache, lru_cache

import regex

from qe_ray.text import cldr
from qe_ray.text.checks.texts import Texts
from qe_ray.text.languages import script_of

# Scripts of ISO 15924 that are several of Unicode's, or a part of one.
_PARTS = {"Hans": "Hani", "Hant": "Hani", "Jpan": "Hani Hira Kana", "Kore": "Hang Hani", "Aran": "Arab"}
_CHINESE = {"Hans": "Simplified", "Hant": "Traditional"}
_HAN, _WORD = regex.compile(r"\p{Han}"), regex.compile(r"[\p{L}\p{M}]+")
# Where a script was not asked for by name, a word or two in another may be a name or a loanword.
_FEWEST_LETTERS, _FEWEST_IF_IMPLIED = 4, 20


@cache
def _usual_scripts(language: str) -> tuple[str, ...]:
    """Those that CLDR has locales in. Its romanised Hindi is for chat, and no client's Hindi."""
    from babel.localedata import locale_identifiers

    tags = [cldr.table("likely_subtags").get(language, ""), *(set(locale_identifiers()) - {"hi_Latn", "hi_Latn_IN"})]
    own = (tag.split("_") for tag in tags if tag.startswith(f"{language}_"))
    return tuple(sorted({script for _, script, *_ in own if len(script) == 4}))


@lru_cache(256)
def _letters(scripts: tuple[str, ...]) -> "regex.Pattern[str] | None":
    names = [name for script in scripts for name in _PARTS.get(script, script).split()]
    try:
        return regex.compile("|".join(rf"\p{{Script={name}}}" for name in names)) if names else None
    except regex.error:
        return None


@lru_cache(20_000)
def _only_in(character: str) -> str | None:
    """Each standard's own character set says which characters it uses."""
    simplified, traditional = (bool(character.encode(codec, "ignore")) for codec in ("gb2312", "big5"))
    return None if simplified == traditional else "Hans" if simplified else "Hant"


def _wrong_chinese(texts: Texts, wanted: str) -> str | None:
    # Names keep the characters of a Japanese source.
    quoted = set(texts.src.text) if texts.src.language != "zh" else set()
    found = [script for own in _HAN.findall(texts.mt.prose) if own not in quoted and (script := _only_in(own))]
    other = "Hant" if wanted == "Hans" else "Hans"
    if found.count(other) > 2 * found.count(wanted):
        return f"the characters are {_CHINESE[other]}, not {_CHINESE[wanted]}"
    return None


def _wrong_letters(texts: Texts, wanted: str) -> str | None:
    scripts = (wanted,) if wanted else _usual_scripts(texts.mt.language)
    if not (letters := _letters(scripts)) or letters.search(texts.mt.prose):
        return None
    source = set(_WORD.findall(texts.src.text.casefold()))
    own = [word for word in _WORD.findall(texts.mt.prose) if word.casefold() not in source and not word.isupper()]
    # Any language may keep a word in Latin letters.
    is_clear = wanted and texts.mt.language != "zh" and not (len(own) == 1 and own[0].isascii())
    if sum(map(len, own)) < (_FEWEST_LETTERS if is_clear else _FEWEST_IF_IMPLIED):
        return None
    return "the letters are not " + " or ".join(cldr.english("scripts").get(name, name) for name in scripts)


def wrong_script(texts: Texts) -> str | None:
    wanted = script_of(texts.mt.tag)
    return (wanted in _CHINESE and _wrong_chinese(texts, wanted)) or _wrong_letters(texts, wanted)
