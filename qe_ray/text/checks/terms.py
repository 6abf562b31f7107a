"""The translation must use the glossary's words, and none that it forbids."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

from qe_ray.text.flags import Flag
from qe_ray.text.glossary import PhraseIndex, Term
from qe_ray.text.inflection import may_hold


def _quoted(words: Sequence[str]) -> str:
    return " or ".join(f"“{word}”" for word in words)


@lru_cache(1024)
def _index(phrases: tuple[str, ...], language: str) -> PhraseIndex:
    return PhraseIndex(phrases, language)


def terms(found: Sequence[Term], mt: str, language: str) -> Iterator[Flag]:
    # A word that one term forbids may be what another asks for, or a part of that.
    allowed = tuple(dict.fromkeys(target for term in found for target in term.targets))
    for term in found:
        advice = f"“{term.source}” should " + ("stay as it is" if term.is_name else f"be {_quoted(term.targets)}")
        used = _index(allowed + term.forbidden, language).find(mt) if term.forbidden else ()
        if wrong := next((word for word in used if word.text not in allowed), None):
            yield Flag("term", f"“{wrong.text}” is forbidden" + f"; {advice}" * bool(term.targets), *wrong[1:])
        elif term.targets and not any(may_hold(mt, target, language) for target in term.targets):
            yield Flag("term", advice)
