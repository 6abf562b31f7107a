"""The segments of a unit, in XLIFF 1.2 and its dialects and in XLIFF 2."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from qe_ray.formats.jobs.inline import Pieces, as_text, pieces_of, with_allowed_edits_undone
from qe_ray.formats.jobs.xml import Element, attribute

# A target in these states may only be a copy of the source. NotStarted is memoQ's.
_UNTOUCHED = ("new", "needs-translation", "initial", "NotStarted")
_DONE = ("translated", "reviewed", "final", "signed-off", "needs-review", "needs-l10n", "needs-adaptation")
# Trados's `conf` and memoQ's `status`.
_DONE_IN_A_TOOL = ("Translated", "Approved", "Rejected", "ManuallyConfirmed", "Reviewer1Confirmed", "Proofread")


class UnitSegment(NamedTuple):
    label: str | None
    source: Pieces
    target: Pieces
    # The unit, and what else may lock this segment or say how far its translation has come.
    owners: list[Element]
    state: str
    # The element whose line is the segment's.
    element: Element

    @property
    def is_locked(self) -> bool:
        return any(attribute(owner, "locked").lower() in ("true", "yes", "locked", "1") for owner in self.owners)

    @property
    def is_untouched(self) -> bool:
        return self.state in _UNTOUCHED and as_text(self.source) == as_text(self.target)

    @property
    def claims_translation(self) -> bool:
        """`confirmed` is Phrase's, and counts workflow steps."""
        return self.state.startswith(_DONE + _DONE_IN_A_TOOL) or any(
            owner.get("approved") == "yes"
            or attribute(owner, "confirmed") not in ("", "0", "false")
            or owner.get("conf", "").startswith(_DONE_IN_A_TOOL)
            for owner in self.owners
        )


def _marks(side: Element | None) -> dict[tuple[str | None, int], Element]:
    """By `mid` and, since that may be missing or repeated, by their number among those with the same."""
    found, seen = {}, Counter[str | None]()
    for mark in () if side is None else side.iter("{*}mrk"):
        if mark.get("mtype") == "seg":
            seen[mark.get("mid")] += 1
            found[mark.get("mid"), seen[mark.get("mid")]] = mark
    return found


def segments_1(unit: Element, protected: bool) -> Iterator[UnitSegment]:
    target = unit.find("{*}target")
    state = ("" if target is None else target.get("state")) or attribute(unit, "status")
    sources, targets = _marks(unit.find("{*}seg-source")), _marks(target)
    if len(sources) == len(targets) and any(mid is None for mid, _ in [*sources, *targets]):
        targets = dict(zip(sources, targets.values(), strict=True))
    whole = pieces_of(target)
    # Where the target has segments that the source lacks, only the whole of each can be compared.
    if not sources or (not targets and as_text(whole).strip()) or targets.keys() - sources.keys():
        source = unit.find("{*}source")
        source = unit.find("{*}seg-source") if source is None else source
        yield UnitSegment(None, pieces_of(source, protected), whole, [unit], state, unit)
        return
    definitions = {segment.get("id"): [segment] for segment in unit.iterfind("{*}seg-defs/{*}seg")}
    for number, (key, source) in enumerate(sources.items(), 1):
        # Trados escapes the space in the number of a segment that was split.
        own = definitions.get(key[0] and key[0].replace("_x0020_", " "), [])
        texts = pieces_of(source, protected), pieces_of(targets.get(key))
        yield UnitSegment(key[0] or str(number), *texts, [unit, *own], state, unit)


def segments_2(unit: Element, protected: bool) -> Iterator[UnitSegment]:
    segments = unit.findall("{*}segment")
    sources = [pieces_of(segment.find("{*}source"), protected) for segment in segments]
    targets = [pieces_of(segment.find("{*}target")) for segment in segments]
    for number, (segment, texts) in enumerate(zip(segments, with_allowed_edits_undone(sources, targets), strict=True)):
        label = segment.get("id", str(number + 1)) if len(segments) > 1 else None
        yield UnitSegment(label, *texts, [unit, segment], segment.get("state", "initial"), segment if label else unit)
