"""What an engine or a wrong encoding leaves in a translation."""

import html
import re
from collections.abc import Iterator

from qe_ray.text.checks.texts import Texts
from qe_ray.text.flags import Flag

_ENGINE_TOKEN = re.compile(
    r"<(?:unk|UNK|pad|mask|[be]os|extra_id_\d+|0x[0-9A-F]{2}|\|\w+\||end_of_turn)>|&lt;unk&gt;|< unk >"
    r"|\[(?:UNK|PAD|SEP|CLS)\]|>>[a-z]{3}<<|⁇|▁|(?<=\S)@@(?!\S)|@-@"
    r"|\b(?:UNK|__[a-z]{2}__|[a-z]{3}_(?:Latn|Cyrl|Arab|Deva|Han[st]|Jpan|Hang))\b",
    re.ASCII,
)
_ESCAPE = re.compile(r"&(?:amp;)?(?:[a-zA-Z]{2,8}|#\d{1,7}|#x[0-9a-fA-F]{1,6});|& ?(?:amp|quot|apos|# ?\d{2,3}) ?;")
# Translators type these on purpose, since they cannot be seen.
_INVISIBLE = frozenset("\xa0\xad\u2009\u200b\u200c\u200d\u200e\u200f\u2011\u202f")
_AROUND = 40


def _engine_token(texts: Texts) -> re.Match[str] | None:
    known = set(_ENGINE_TOKEN.findall(texts.src.text))
    return next((token for token in _ENGINE_TOKEN.finditer(texts.mt.text) if token[0] not in known), None)


def _escape(texts: Texts) -> re.Match[str] | None:
    """In HTML, an entity is in order unless it is escaped twice."""
    known = set(_ESCAPE.findall(texts.src.text))
    is_html = bool(known) or any(own.kind == "tag" for own in texts.src.markup)
    for found in (found for found in _ESCAPE.finditer(texts.mt.text) if found[0] not in known):
        character = html.unescape(found[0].replace(" ", ""))
        is_twice = html.unescape(character) != character
        is_spaced = " " in found[0]
        if is_twice or is_spaced or (not is_html and len(character) == 1 and character not in _INVISIBLE):
            return found
    return None


def _mojibake(text: str) -> tuple[int, int] | None:
    """Where UTF-8 was read as another encoding, or a character was lost."""
    if text.isascii():
        return None
    if (lost := text.find("\ufffd")) >= 0:
        return lost, lost + 1
    import ftfy

    if not (found := ftfy.badness.BADNESS_RE.search(text)):
        return None
    around = text[max(0, found.start() - _AROUND) : found.end() + _AROUND]
    return found.span() if ftfy.fix_encoding(around) != around else None


def debris(texts: Texts) -> Iterator[Flag]:
    for found, what in (
        (_engine_token(texts), "an engine's own token"),
        (_escape(texts), "an HTML escape"),
    ):
        if found:
            yield Flag("debris", f"{found[0]} is {what}", *found.span())
        # It is also markup that the source lacks, which a gate on tags must stop.
        if found and found[0][0] in "<&":
            yield Flag("tag", f"{found[0]} is not in the source", *found.span())
    if (place := _mojibake(texts.mt.text)) and not _mojibake(texts.src.text):
        yield Flag("debris", f"{texts.mt.text[slice(*place)]} comes from reading the text in a wrong encoding", *place)
