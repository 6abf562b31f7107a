"""XLIFF 1.2 with the dialects of Trados, memoQ and Phrase, and XLIFF 2."""

from collections.abc import Iterator, Sequence
from pathlib import PureWindowsPath
from typing import NamedTuple

from qe_ray.formats.jobs import units
from qe_ray.formats.jobs.units import AUTHOR, JobFile, Unit, declared_pair
from qe_ray.formats.jobs.xml import LANG, Document, Element, flattened, name_of, remove, sibling_of, tag_for
from qe_ray.storage import Location

_PAIRS = ("g", "pc")
# A target in these states may only be a copy of the source.
_UNTOUCHED = ("new", "needs-translation", "initial")


class _Found(NamedTuple):
    """A unit's segment. `owners` may lock it, and `state` says how far its translation has come."""

    label: str | None
    source: Element | None
    target: Element | None
    owners: list[Element]
    state: str | None


def _code(element: Element) -> str | None:
    name = name_of(element)
    if name == "mrk":
        return "" if element.get("mtype") == "x-sdl-deleted" else None
    # `cp` is a control character, which XML cannot hold.
    return {"sm": "", "em": "", "cp": " "}.get(name, tag_for(element))


def _marked_segments(side: Element | None) -> dict[str | None, Element]:
    marks = () if side is None else side.iter("{*}mrk")
    return {mark.get("mid"): mark for mark in marks if mark.get("mtype") == "seg"}


def _segments_1(unit: Element) -> Iterator[_Found]:
    target = unit.find("{*}target")
    state = None if target is None else target.get("state")
    sources, targets = _marked_segments(unit.find("{*}seg-source")), _marked_segments(target)
    if not sources or (not targets and flattened(target, _PAIRS, _code).strip()):
        yield _Found(None, unit.find("{*}source"), target, [unit], state)
        return
    definitions = {segment.get("id"): [segment] for segment in unit.iterfind("{*}seg-defs/{*}seg")}
    for label, source in sources.items():
        # Trados escapes the space in the number of a segment that was split.
        own = definitions.get(label and label.replace("_x0020_", " "), [])
        yield _Found(label, source, targets.get(label), [unit, *own], state)


def _segments_2(unit: Element) -> Iterator[_Found]:
    segments = unit.findall("{*}segment")
    for number, segment in enumerate(segments, 1):
        label = segment.get("id", str(number)) if len(segments) > 1 else None
        yield _Found(label, segment.find("{*}source"), segment.find("{*}target"), [unit, segment], segment.get("state"))


def _why_left_alone(unit: Element, found: _Found, copied: bool) -> str | None:
    if next((own for e in (unit, *unit.iterancestors()) if (own := e.get("translate"))), "yes") == "no":
        return units.NOT_TO_TRANSLATE
    locks = (value for owner in found.owners for name, value in owner.items() if name.rpartition("}")[2] == "locked")
    if any(value.lower() in ("true", "yes", "locked", "1") for value in locks):
        return units.LOCKED
    return units.NO_TARGET if copied and found.state in _UNTOUCHED else None


def _add_note_1(unit: Element, text: str) -> None:
    note = sibling_of(unit, "note", annotates="target", **{"from": AUTHOR})
    note.text = text
    # The schema wants a tool's own elements last.
    unit.insert(unit.index([unit.find("{*}target"), *unit.iterfind("{*}note")][-1]) + 1, note)


def _add_note_2(unit: Element, text: str) -> None:
    if (notes := unit.find("{*}notes")) is None:
        first = next(child for child in unit if name_of(child) in ("originalData", "segment", "ignorable"))
        unit.insert(unit.index(first), notes := sibling_of(unit, "notes"))
    notes.append(note := sibling_of(unit, "note", category=AUTHOR, appliesTo="target"))
    note.text = text


def _remove_notes(root: Element) -> None:
    for note in [note for note in root.iter("{*}note") if AUTHOR in (note.get("from"), note.get("category"))]:
        parent = note.getparent()
        remove(note)
        if name_of(parent) == "notes" and not len(parent):
            remove(parent)


def read(file: Location, pair: str | None) -> JobFile:
    root = (document := Document(file, "xliff")).root
    second = root.get("version", "").startswith("2")

    def annotated(notes: Sequence[str]) -> bytes:
        _remove_notes(root)
        for own, note in zip(job.units, notes, strict=True):
            element, label = own.place
            (_add_note_2 if second else _add_note_1)(element, f"Segment {label}: {note}" if label else note)
        return document.content()

    job = JobFile(annotated)
    for part in root.iterfind("{*}file"):
        name = PureWindowsPath(part.get("original") or "").name or file.name
        source_language = part.get("source-language") or root.get("srcLang")
        for unit in part.iter("{*}unit" if second else "{*}trans-unit"):
            for found in (_segments_2 if second else _segments_1)(unit):
                src, mt = flattened(found.source, _PAIRS, _code), flattened(found.target, _PAIRS, _code)
                if not job.wants(src, mt, _why_left_alone(unit, found, src == mt)) or found.target is None:
                    continue
                target_language = part.get("target-language") or root.get("trgLang") or found.target.get(LANG)
                job.units.append(
                    Unit(
                        id=":".join(filter(None, [unit.get("id"), found.label])),
                        file=name,
                        pair=declared_pair(source_language, target_language, pair, f"{file}, line {part.sourceline}"),
                        src=src,
                        mt=mt,
                        line=unit.sourceline,
                        place=(unit, found.label),
                    )
                )
    return job
