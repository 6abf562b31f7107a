"""Translation memories. A unit with several languages gives a segment for each but its source."""

from collections.abc import Sequence

from qe_ray.formats.jobs.units import NO_TARGET, SIGNATURE, JobFile, Unit, declared_pair
from qe_ray.formats.jobs.xml import LANG, Document, Element, flattened, remove, sibling_of, tag_for
from qe_ray.storage import Location
from qe_ray.text.languages import languages_of


def _text(variant: Element) -> str:
    return flattened(variant.find("{*}seg"), ("hi",), tag_for)


def _tag(variant: Element) -> str:
    """TMX 1.1 has a plain `lang`."""
    return (variant.get(LANG) or variant.get("lang") or "").lower().replace("_", "-")


def _source(variants: Sequence[Element], wanted: str) -> Element | None:
    if wanted in ("", "*all*"):
        return next(iter(variants), None)
    same_language = [variant for variant in variants if _tag(variant).partition("-")[0] == wanted.partition("-")[0]]
    return min(same_language, key=lambda variant: _tag(variant) != wanted, default=None)


def read(file: Location, pair: str | None) -> JobFile:
    root = (document := Document(file, "tmx")).root

    def annotated(notes: Sequence[str]) -> bytes:
        for old in [note for note in root.iter("{*}note") if (note.text or "").startswith(SIGNATURE)]:
            remove(old)
        for own, text in zip(job.units, notes, strict=True):
            own.place.insert(own.place.index(own.place.find("{*}seg")), note := sibling_of(own.place, "note"))
            note.text = SIGNATURE + text
        return document.content()

    job, (from_language, to_language) = JobFile(annotated), languages_of(pair)
    declared = next((header.get("srclang", "") for header in root.iterfind("{*}header")), "")
    for number, unit in enumerate(root.iter("{*}tu"), 1):
        variants = unit.findall("{*}tuv")
        source = _source(variants, from_language or unit.get("srclang", declared).lower().replace("_", "-"))
        targets = [v for v in variants if v is not source and to_language in ("", _tag(v).partition("-")[0])]
        if source is None or not targets:
            job.left_alone[f"not in {pair}" if pair else "without a source" if source is None else NO_TARGET] += 1
            continue
        for target in (target for target in targets if job.wants(_text(source), _text(target))):
            job.units.append(
                Unit(
                    id=unit.get("tuid") or str(number),
                    file=file.name,
                    pair=declared_pair(_tag(source), _tag(target), pair, f"{file}, line {unit.sourceline}"),
                    src=_text(source),
                    mt=_text(target),
                    line=unit.sourceline,
                    place=target,
                )
            )
    return job
