"""Translation memories. A unit with several languages gives a segment for each but its source."""

from collections import Counter
from collections.abc import Sequence

from qe_ray.formats.cells import pair_of
from qe_ray.formats.jobs.inline import as_text, pieces_of
from qe_ray.formats.jobs.units import NO_SOURCE, NO_TARGET, SIGNATURE, JobFile, Unit, joined
from qe_ray.formats.jobs.xml import LANG, Document, Element, note_like, text_of
from qe_ray.formats.reading import ReadOptions
from qe_ray.storage import Location
from qe_ray.text.languages import language_of, parse_tag


def _text(variant: Element) -> str:
    return as_text(pieces_of(variant.find("{*}seg")))


def _tag(variant: Element) -> str:
    """TMX 1.1 has a plain `lang`."""
    return parse_tag(variant.get(LANG) or variant.get("lang") or "") or ""


def _is_ours(note: Element) -> bool:
    return (note.text or "").startswith(SIGNATURE)


def _notes(owner: Element) -> str:
    return joined(text_of(note) for note in owner.iterfind("{*}note") if not _is_ours(note))


def _ranks(root: Element, own_language: str) -> dict[str, int]:
    """Where any language may be the source, it is the commonest. Ties go to the file's own, and then to English."""
    counts = Counter(
        language for unit in root.iter("{*}tu") for language in {language_of(_tag(v)) for v in unit.iterfind("{*}tuv")}
    )
    order = sorted(
        counts, key=lambda language: (-counts[language], language != own_language, language != "en", language)
    )
    return {language: rank for rank, language in enumerate(order)}


def _source(variants: Sequence[Element], wanted: str | None, ranks: dict[str, int]) -> Element | None:
    if not wanted:
        return min(variants, key=lambda variant: (ranks[language_of(_tag(variant))], _tag(variant)), default=None)
    same_language = [variant for variant in variants if language_of(_tag(variant)) == language_of(wanted)]
    return min(same_language, key=lambda variant: _tag(variant) != wanted, default=None)


def read(file: Location, options: ReadOptions) -> JobFile:
    root = (document := Document(file, "tmx")).root

    def annotated(notes: Sequence[str]) -> bytes:
        added = [
            (document.places[unit.place.find("{*}seg")].start, note_like(unit.place, SIGNATURE + text))
            for unit, text in zip(job.units, notes, strict=True)
        ]
        return document.edited(filter(_is_ours, root.iter("{*}note")), added)

    job, header = JobFile(annotated), next((dict(own.attrib) for own in root.iterfind("{*}header")), {})
    ranks = _ranks(root, language_of(parse_tag(header.get("adminlang", "")) or ""))
    to_language = language_of(options.direction[1]) if options.pair else ""
    unwanted = f"not in {pair_of(options.direction)}"
    for number, unit in enumerate(root.iter("{*}tu"), 1):
        variants = unit.findall("{*}tuv")
        source = _source(
            variants, options.direction[0] or parse_tag(unit.get("srclang", header.get("srclang", ""))), ranks
        )
        targets = [variant for variant in variants if variant is not source]
        if source is None or not targets:
            lacking = NO_SOURCE if source is None else NO_TARGET
            job.left_alone[unwanted if options.pair else lacking] += max(1, len(variants) - 1)
            continue
        src, on_unit = _text(source), joined([_notes(unit), _notes(source)])
        for target in targets:
            found = Unit(
                id=unit.get("tuid") or str(number),
                key=(unit.get("tuid"), _tag(target)),
                line=document.places[unit].line,
                src=src,
                mt=_text(target),
                languages=(_tag(source), _tag(target)),
                place=target,
                columns={"note": joined([on_unit, _notes(target)])},
            )
            job.add(found, None if to_language in ("", language_of(_tag(target))) else unwanted)
    return job
