"""XLIFF 1.2 with the dialects of Trados, memoQ and Phrase, and XLIFF 2."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import PureWindowsPath
from typing import Any, NamedTuple

from qe_ray.formats.jobs import units
from qe_ray.formats.jobs.inline import Pieces, as_text, has_open_text, plain_text, protected_text, with_phrase_tags
from qe_ray.formats.jobs.units import AUTHOR, JobFile, Unit
from qe_ray.formats.jobs.xliff_context import alternatives, inherited, is_ours, length_limit, notes_of
from qe_ray.formats.jobs.xliff_segments import UnitSegment, segments_1, segments_2
from qe_ray.formats.jobs.xml import LANG, Document, Element, markup_like, name_of, note_like
from qe_ray.formats.reading import ReadOptions
from qe_ray.storage import Location
from qe_ray.text.languages import parse_language


class _Part(NamedTuple):
    """One `file` element."""

    name: str
    source_language: str | None
    target_language: str | None
    size_profile: str


def _words(pieces: Pieces) -> str:
    return " ".join(plain_text(pieces).split())


def _why_left_alone(segment: UnitSegment, translatable: bool) -> str | None:
    unchanged = _words(segment.source) == _words(segment.target)
    if not has_open_text(segment.source) and (not translatable or (protected_text(segment.source) and unchanged)):
        return units.NOT_TO_TRANSLATE
    if segment.is_locked:
        return units.LOCKED
    return units.NO_TARGET if segment.is_untouched else None


def _language(unit: Element, side: str) -> str | None:
    return next((found.get(LANG) for found in unit.iterfind(f"{{*}}{side}")), None)


class _Xliff:
    def __init__(self, file: Location) -> None:
        self._document = Document(file, "xliff")
        root = self._document.root
        self._second = root.get("version", "").startswith("2")
        self._phrase = file.suffix == ".mxliff" or any("memsource.com" in name for name in root.nsmap.values())
        self.job = JobFile(self._annotated)
        originals = {part: part.get("original") or "" for part in root.iterfind("{*}file")}
        names = Counter(PureWindowsPath(original).name for original in set(originals.values()))
        for element, original in originals.items():
            name = PureWindowsPath(original).name
            part = _Part(
                name if names[name] == 1 else original,
                element.get("source-language") or root.get("srcLang"),
                element.get("target-language") or root.get("trgLang"),
                next((own.get("generalProfile", "") for own in element.iterfind("{*}profiles")), ""),
            )
            for unit in element.iter("{*}unit" if self._second else "{*}trans-unit"):
                self._read_unit(unit, part)

    def _in_dialect(self, pieces: Pieces) -> Pieces:
        return list(with_phrase_tags(pieces)) if self._phrase else pieces

    def _proposals(self, unit: Element, language: str | None) -> dict[tuple[str, str | None], dict[str, str]]:
        """By the source that they name or else by their segment's label, each one's words and its text."""
        found: dict[tuple[str, str | None], dict[str, str]] = {}
        for other in alternatives(unit):
            target, key = self._in_dialect(other.target), ("label", other.label)
            if other.source is not None:
                key = ("source", _words(self._in_dialect(other.source)))
            foreign = other.language and language and parse_language(other.language) != parse_language(language)
            if _words(target) and not foreign:
                found.setdefault(key, {}).setdefault(_words(target), as_text(target))
        return found

    def _read_unit(self, unit: Element, part: _Part) -> None:
        translatable = inherited(unit, "translate") != "no"
        languages = part.source_language or _language(unit, "source"), part.target_language or _language(unit, "target")
        segments = [
            segment._replace(source=self._in_dialect(segment.source), target=self._in_dialect(segment.target))
            for segment in (segments_2 if self._second else segments_1)(unit, not translatable)
        ]
        if not segments:
            self.job.left_alone[units.NO_TEXT] += 1
        proposals, columns = self._proposals(unit, languages[1]), {"document": part.name} | notes_of(unit)
        room, length_unit = length_limit(unit, part.size_profile) or (None, "char")
        for segment in segments:
            labels = [segment.label] if len(segments) > 1 else [segment.label, None]
            keys = [("source", _words(segment.source)), *(("label", label) for label in labels)]
            own = _words(segment.target)
            others = (text for key in keys for words, text in proposals.get(key, {}).items() if words != own)
            context: dict[str, Any] = {"protected": protected_text(segment.source)}
            if room is not None:
                # The limit is the whole unit's, so a segment has what those before it have left.
                context |= {"max_length": max(room, 0), "length_unit": length_unit}
                text = plain_text(segment.target)
                room -= len(text.encode() if length_unit == "byte" else text)
            found = Unit(
                id=":".join(filter(None, [unit.get("id"), segment.label])),
                key=(part.name, unit.get("id"), segment.label),
                line=self._document.places[segment.element].line,
                src=as_text(segment.source),
                mt=as_text(segment.target),
                languages=languages,
                place=(unit, segment.label),
                columns=columns | {"ppe": next(others, "")},
                context=context,
            )
            self.job.add(found, _why_left_alone(segment, translatable), segment.claims_translation)

    def _added_1(self, unit: Element, texts: Sequence[str]) -> tuple[int, str]:
        # The schema wants a tool's own elements last.
        last = [
            child
            for child in unit
            if name_of(child) in ("source", "seg-source", "target") or (name_of(child) == "note" and not is_ours(child))
        ][-1]
        notes = "".join(note_like(unit, text, f'annotates="target" from="{AUTHOR}"') for text in texts)
        return self._document.after(last), notes

    def _added_2(self, unit: Element, texts: Sequence[str]) -> tuple[int, str]:
        notes = "".join(note_like(unit, text, f'category="{AUTHOR}" appliesTo="target"') for text in texts)
        if theirs := [note for note in unit.iterfind("{*}notes/{*}note") if not is_ours(note)]:
            return self._document.after(theirs[-1]), notes
        first = next(child for child in unit if name_of(child) in ("originalData", "segment", "ignorable"))
        return self._document.places[first].start, markup_like(unit, "notes", notes)

    def _earlier_notes(self) -> Iterator[Element]:
        for element in self._document.root.iter("{*}note", "{*}notes"):
            notes = element.findall("{*}note") if name_of(element) == "notes" else [element]
            if notes and all(map(is_ours, notes)):
                yield element

    def _annotated(self, notes: Sequence[str]) -> bytes:
        by_unit: dict[Element, list[str]] = {}
        for own, note in zip(self.job.units, notes, strict=True):
            unit, label = own.place
            by_unit.setdefault(unit, []).append(f"Segment {label}: {note}" if label else note)
        add = self._added_2 if self._second else self._added_1
        return self._document.edited(self._earlier_notes(), [add(unit, texts) for unit, texts in by_unit.items()])


def read(file: Location, options: ReadOptions) -> JobFile:
    return _Xliff(file).job
