"""gettext catalogues. Each plural form is a segment of its own."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import polib

from qe_ray.errors import InputError
from qe_ray.formats.jobs.units import SIGNATURE, JobFile, Unit, content_of, declared_pair
from qe_ray.scratch import Scratch
from qe_ray.storage import Location
from qe_ray.text.languages import languages_of
from qe_ray.text.markup import find_markup

_UNWRAPPED = 10**6


def _catalogue(file: Location) -> Any:
    # Given text and not a file, polib would end lines at U+2028 too.
    with Scratch() as scratch:
        (copy := Path(scratch) / "copy.po").write_bytes(content_of(file))
        try:
            return polib.pofile(str(copy), wrapwidth=_UNWRAPPED)
        except UnicodeError as error:
            raise InputError(f"{file}: its text is not in the charset that its header declares") from error
        except (OSError, ValueError) as error:
            raise InputError(f"{file}: {str(error).replace(f'{copy} ', '')}") from error


def _forms(entry: Any) -> list[tuple[str, str, str]]:
    """The label, source and translation of each."""
    if not entry.msgid_plural:
        return [("", entry.msgid, entry.msgstr)]

    def codes(text: str) -> set[str]:
        return {markup.text for markup in find_markup(text)}

    found = []
    for number, text in sorted(entry.msgstr_plural.items()):
        usual = [entry.msgid, entry.msgid_plural][:: 1 if number == 0 and len(entry.msgstr_plural) > 1 else -1]
        # Russian's first form also serves 21, and Arabic's second serves 1.
        found.append((f"[{number}]", min(usual, key=lambda source: codes(source) != codes(text)), text))
    return found


def read(file: Location, pair: str | None) -> JobFile:
    catalogue = _catalogue(file)

    def annotated(notes: Sequence[str]) -> bytes:
        for entry in catalogue:
            entry.tcomment = "\n".join(line for line in entry.tcomment.split("\n") if not line.startswith(SIGNATURE))
        for own, note in zip(job.units, notes, strict=True):
            entry, label = own.place
            entry.tcomment = "\n".join(filter(None, [entry.tcomment, SIGNATURE + f"{label} {note}".strip()]))
        return str(catalogue).encode(catalogue.encoding, "backslashreplace")

    job, about = JobFile(annotated), catalogue.metadata
    # gettext's sources are English by custom.
    source = about.get("X-Source-Language") or languages_of(pair)[0] or "en"
    for number, entry in enumerate(catalogue, 1):
        for label, src, mt in _forms(entry):
            if job.wants(src, mt, "obsolete" if entry.obsolete else None):
                own_pair = declared_pair(source, about.get("Language"), pair, str(file))
                about_unit = {"id": f"{number}{label}", "file": file.name, "line": entry.linenum}
                job.units.append(Unit(**about_unit, pair=own_pair, src=src, mt=mt, place=(entry, label)))
    return job
