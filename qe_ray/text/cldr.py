"""CLDR's facts about languages, through Babel. A bare GPU host may lack it; codes are then taken as they are."""

from collections.abc import Mapping
from functools import cache
from importlib.util import find_spec
from typing import Any


@cache
def table(name: str) -> Mapping[str, Any]:
    """One of Babel's global tables, such as `language_aliases`."""
    if not find_spec("babel"):
        return {}
    from babel.core import get_global

    return get_global(name)  # type: ignore[arg-type]


@cache
def english(kind: str) -> Mapping[str, str]:
    """By code, the English names of `languages`, `scripts` or `territories`."""
    if find_spec("babel"):
        return dict(getattr(locale("en"), kind))
    from transformers.models.whisper.tokenization_whisper import LANGUAGES

    return {code: name.title() for code, name in LANGUAGES.items()} if kind == "languages" else {}


@cache
def locale(tag: str) -> Any:
    """Babel's locale for the tag, or else for its language. None if it has neither."""
    from babel import Locale, UnknownLocaleError

    try:
        return Locale.parse(tag, sep="-")
    except (UnknownLocaleError, ValueError):
        return locale(tag.rpartition("-")[0]) if "-" in tag else None
