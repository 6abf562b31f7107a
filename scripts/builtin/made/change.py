"""A change to one side of a good translation, and the labelled row that it gives."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from scripts.builtin.made.bitext import Sentence, Text
from scripts.builtin.made.tables import SAME
from scripts.builtin.rows import Row, Span, span_row

Edit = tuple[Span, str]
_ARTICLE = re.compile(r"\b([Aa])n? $")
_VOWEL_SOUND = re.compile(r"(?!uni[^mn]|us[aeu]|uti|uri|eu|one|once|U[A-Z])([aeiou]|hour|honest|8|1[18]\b)", re.I)


@dataclass(frozen=True)
class Change:
    kind: str
    text: Text
    edits: Sequence[Edit]
    # The words of the other side that no longer agree with it, where they are known.
    counterparts: Sequence[Span] = ()
    # The edits to the other side that would make the translation right again, where they are known.
    mirror: Sequence[Edit] = ()

    @property
    def harmless(self) -> bool:
        return self.kind == SAME

    @property
    def only_adds(self) -> bool:
        return all(start == end for (start, end), _ in self.edits)


def cased_like(new: str, old: str) -> str:
    return new[:1].upper() + new[1:] if old[:1].isupper() else new


def edited(text: Text, edits: Sequence[Edit]) -> tuple[str, list[Span]]:
    """The new text, and where each edit's words lie in it."""
    result, end, places = "", 0, []
    for (start, stop), new in sorted(edits):
        result, end = result + text.text[end:start], stop
        if text.language == "en":
            vowel = _VOWEL_SOUND.match(new + text.text[stop:])
            result = _ARTICLE.sub(r"\1n " if vowel else r"\1 ", result)
        places.append((len(result), len(result) + len(new.rstrip())))
        result += new
    return result + text.text[end:], places


def good_row(source: Text, target: Text) -> Row:
    return span_row(f"{source.language}-{target.language}", source.text, target.text) | {"kind": "good"}


def changed_row(sentence: Sentence, source: Text, change: Change) -> Row | None:
    """None where the error's place in the MT is unknown."""
    good = good_row(source, sentence.opposite(source))
    text, places = edited(change.text, change.edits)
    if text == change.text.text:
        return None
    if change.harmless:
        return good | {"src" if change.text is source else "mt": text, "kind": "paraphrase"}
    if change.text is not source:
        omitted = change.counterparts if all(start == end for start, end in places) else ()
        return span_row(good["lp"], good["src"], text, places, omitted) | {"kind": change.kind}
    if change.only_adds:
        return span_row(good["lp"], text, good["mt"], change.counterparts, places) | {
            "kind": f"{change.kind} in source"
        }
    if change.counterparts:
        return span_row(good["lp"], text, good["mt"], change.counterparts) | {"kind": f"{change.kind} in source"}
    return None


def mirrored_row(sentence: Sentence, source: Text, change: Change) -> Row:
    """Both sides changed alike: as odd as the faulty row, and yet correct."""
    texts = edited(change.text, change.edits)[0], edited(sentence.opposite(change.text), change.mirror)[0]
    src, mt = texts if change.text is source else reversed(texts)
    return good_row(source, sentence.opposite(source)) | {"src": src, "mt": mt, "kind": "both sides changed"}


def both_ways(
    kind: str, sentence: Sentence, english: Sequence[Edit], other: Sequence[Edit], fluent: bool = True
) -> list[Change]:
    """Two sets of edits that translate each other. Unless both are `fluent`, they make no good row together."""
    return [
        Change(kind, text, own, [span for span, _ in theirs], theirs if fluent else ())
        for text, own, theirs in ((sentence.english, english, other), (sentence.other, other, english))
    ]
