"""What an XLIFF unit says beside its texts: notes, limits on length, and other translations."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from qe_ray.formats.jobs.inline import Pieces, pieces_of
from qe_ray.formats.jobs.units import AUTHOR, joined
from qe_ray.formats.jobs.xml import LANG, Element, attribute, text_of

# By attribute, its unit if it has a fixed one.
_LIMITS = {"maxwidth": None, "sizeRestriction": None, "maxbytes": "byte", "storageRestriction": "byte"}
_NOT_PROPOSALS = ("rejected", "previous-version", "reference")


class Alternative(NamedTuple):
    """Without a source, it translates the segment with this label."""

    label: str | None
    source: Pieces | None
    target: Pieces
    language: str | None


def is_ours(note: Element) -> bool:
    return AUTHOR in (note.get("from"), note.get("category"))


def inherited(unit: Element, name: str) -> str:
    """From the unit, or else from the nearest group or file that has it."""
    return next(filter(None, (attribute(element, name) for element in (unit, *unit.iterancestors()))), "")


def notes_of(unit: Element) -> dict[str, str]:
    notes = [*unit.iterfind("{*}note"), *unit.iterfind("{*}notes/{*}note")]
    contexts = [unit.get("resname"), unit.get("name"), *map(text_of, unit.iterfind("{*}context-group/{*}context"))]
    return {"context": joined(contexts), "note": joined(text_of(note) for note in notes if not is_ours(note))}


def length_limit(unit: Element, size_profile: str) -> tuple[int, str] | None:
    """And its unit. A width without one is in pixels by the standard, but more characters than that never fit."""
    for name, fixed_unit in _LIMITS.items():
        # XLIFF 2 writes the least before the most.
        if most := re.fullmatch(r"(?:\d*,)?\s*([0-9]{1,9})", inherited(unit, name).strip()):
            own_unit = fixed_unit or inherited(unit, "size-unit") or size_profile
            if own_unit in ("", "char", "xliff:codepoints", "byte"):
                return int(most[1]), "byte" if own_unit == "byte" else "char"
    return None


def _is_fuzzy_match(proposal: Element) -> bool:
    """A translation memory's, which Phrase gives without its source. It rates machine translations too."""
    quality = proposal.get("match-quality", "").strip(" %")
    from_engine = re.search(r"machine|\bmt\b", proposal.get("origin", ""), re.IGNORECASE)
    return bool(quality) and not from_engine and not re.fullmatch(r"(10\d|1)(\.0\d*)?", quality)


def alternatives(unit: Element) -> Iterator[Alternative]:
    for proposal in (*unit.iterfind("{*}alt-trans"), *unit.iterfind("{*}matches/{*}match")):
        source, target = proposal.find("{*}source"), proposal.find("{*}target")
        if target is None or proposal.get("alttranstype") in _NOT_PROPOSALS or proposal.get("reference") == "yes":
            continue
        if source is not None or not _is_fuzzy_match(proposal):
            language = target.get(LANG) or proposal.get(LANG)
            yield Alternative(
                proposal.get("mid"), None if source is None else pieces_of(source), pieces_of(target), language
            )
