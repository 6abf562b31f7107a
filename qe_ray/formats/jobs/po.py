"""gettext catalogues. Each plural form is a segment of its own."""

import logging
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from qe_ray.formats.cells import fuller_tag
from qe_ray.formats.jobs.catalogue import Catalogue, Entry
from qe_ray.formats.jobs.plurals import Form, forms_of, source_order
from qe_ray.formats.jobs.units import NO_SOURCE, JobFile, Unit, joined
from qe_ray.formats.reading import ReadOptions
from qe_ray.formats.siblings import naming, siblings, source_among
from qe_ray.storage import Location
from qe_ray.text.languages import parse_tag

KEYS = "with a key as their msgid (name the source's catalogue with --source FILE)"
IS_SOURCE = "in the source's own catalogue"
# Such as cart.checkout, reset_hint, errors/not-found or saveButton.
_KEY = re.compile(r"(?=.*?(?:[A-Za-z0-9][._:/-]+[A-Za-z0-9]|[a-z][A-Z]))[\w.:/-]+", re.ASCII)
log = logging.getLogger(__name__)


def _has_keys(entries: Sequence[Entry]) -> bool:
    """A name such as example.com or e-mail looks like a key too, but its translation has the same shape."""
    translated = [(e.texts["msgid"], text) for e in entries if (text := e.texts.get("msgstr") or e.forms.get(0))]
    keys = [bool(_KEY.fullmatch(msgid)) and not _KEY.fullmatch(text) for msgid, text in translated]
    return sum(keys) > len(keys) / 2


def _source_catalogue(file: Location, options: ReadOptions, has_keys: bool) -> Location | None:
    if options.source or not has_keys:
        return Location.of(options.source) if options.source else None
    family = siblings(file)
    tag = source_among(family, options.tags[0])
    return family[tag] if tag else None


def _sources(entry: Entry, by_key: Mapping[Any, Entry] | None) -> tuple[str, str]:
    """The singular and the plural: its own msgids, or else what the source's catalogue has for its key."""
    if by_key is None:
        return entry.texts["msgid"], entry.texts.get("msgid_plural", "")
    found = by_key.get(entry.key, Entry(0))
    texts = [text for _, text in sorted(found.forms.items())] or [found.texts.get("msgstr", "")]
    return texts[0], texts[-1]


def _units(entry: Entry, whole: Unit, sources: tuple[str, str], forms: Mapping[int, Form]) -> Iterator[Unit]:
    if "msgstr" in entry.texts:
        yield replace(whole, src=sources[0], mt=entry.texts["msgstr"])
    for number, text in sorted(entry.forms.items()):
        # A form that no whole number takes is for fractions.
        form, label = forms.get(number, Form()), f"[{number}]"
        src, other = source_order(form, *sources, text, only_form=len(forms) == 1)
        yield replace(
            whole,
            id=whole.id + label,
            key=(*whole.key, label),
            line=entry.lines[f"msgstr{label}"],
            src=src,
            mt=text,
            place=(entry.comment_line, label),
            context=whole.context | {"number_optional": form.number_optional, "other_source": other},
        )


def _whole(entry: Entry, number: int, languages: tuple[str | None, str | None], has_keys: bool) -> Unit:
    """What its forms have in common. `max-length:N` is Weblate's flag."""
    context: dict[str, Any] = {"formats": sorted(flag for flag in entry.flags if flag.endswith("-format"))}
    for flag in entry.flags:
        if limit := re.fullmatch(r"max-length:\s*([0-9]{1,9})", flag):
            context["max_length"] = int(limit[1])
    # A msgctxt is there to let one source have two translations.
    context["note"] = joined([entry.texts.get("msgctxt"), *entry.developer_comments])
    about = [entry.texts.get("msgctxt"), entry.texts["msgid"] if has_keys else None]
    return Unit(
        id=str(number),
        key=entry.key,
        line=entry.lines["msgid"],
        src="",
        mt="",
        languages=languages,
        place=(entry.comment_line, ""),
        columns={"context": joined(about), "note": joined(entry.developer_comments)},
        context=context,
    )


def _language(catalogue: Catalogue, file: Location, given: str = "") -> str:
    """From its header, or else as the user says, or else from its path. The later may add a script or a region."""
    named = naming(file)
    declared = parse_tag(catalogue.header.get("language", "")) or ""
    return fuller_tag(fuller_tag(declared, given), named.tag if named else "")


def read(file: Location, options: ReadOptions) -> JobFile:
    catalogue = Catalogue(file)

    def annotated(notes: Sequence[str]) -> bytes:
        comments: dict[int, list[str]] = {}
        for unit, note in zip(job.units, notes, strict=True):
            line, label = unit.place
            comments.setdefault(line, []).append(f"{label} {note}".strip())
        return catalogue.with_comments(comments)

    has_keys = _has_keys([entry for entry in catalogue.entries if not entry.obsolete])
    job = JobFile(annotated, source_file=_source_catalogue(file, options, has_keys))
    source, target = catalogue.header.get("x-source-language"), _language(catalogue, file, options.tags[1])
    by_key, reason = None, None
    if job.source_file == file:
        reason = IS_SOURCE
    elif job.source_file:
        log.info(f"{file.name}: its msgids are keys, whose texts are read from {job.source_file}")
        originals = Catalogue(job.source_file)
        by_key = {entry.key: entry for entry in originals.entries if not entry.obsolete}
        source = _language(originals, job.source_file, options.tags[0]) or source
    elif has_keys:
        log.warning(f"{file}: its msgids are keys, not text; name the source's catalogue with --source FILE")
        reason = KEYS
    # gettext's sources are English by custom.
    languages = source or options.tags[0] or "en", target
    has_plurals = any("msgid_plural" in entry.texts for entry in catalogue.entries)
    forms = forms_of(catalogue.header.get("plural-forms", ""), target, file) if has_plurals else {}
    for number, entry in enumerate(catalogue.entries, 1):
        sources = _sources(entry, by_key)
        # A source catalogue leaves a text blank where the msgid says it all.
        if not (sources[0] or has_keys):
            sources = _sources(entry, None)
        lacking = NO_SOURCE if by_key is not None and not sources[0] else None
        for unit in _units(entry, _whole(entry, number, languages, has_keys), sources, forms):
            job.add(unit, "obsolete" if entry.obsolete else reason or lacking)
    return job
