"""Files that hold one text in several languages, and whose paths differ only in the language."""

import re
from typing import NamedTuple

from qe_ray.errors import InputError
from qe_ray.storage import GZIP, Location
from qe_ray.text.languages import column_tag, folder_tags, language_of, parse_tag

RESOURCES, CATALOGUE = ".json", ".po"
MESSAGES_FOLDER = "LC_MESSAGES"


class Naming(NamedTuple):
    """A path as what stands before its language, the language's tag, and what stands after."""

    before: str
    tag: str
    after: str

    @property
    def family(self) -> tuple[str, str]:
        return self.before, self.after


def _tag(text: str) -> str | None:
    """As a column's name, id and no mean something else."""
    return parse_tag(text) if text in ("id", "no") else column_tag(text)


def naming(file: Location) -> Naming | None:
    """For corpus.de, corpus.de.gz, de.json, app_de.json, de/app.json and de/LC_MESSAGES/app.po."""
    if file.suffix not in (RESOURCES, CATALOGUE):
        stem, dot, ending = file.name.removesuffix(GZIP).rpartition(".")
        tag = _tag(ending) if stem else None
        return Naming(f"{file.parent.path}/{stem}{dot}", tag, "") if tag else None
    stem = file.name[: -len(file.suffix)]
    starts = [0, *(gap.end() for gap in re.finditer(r"[._-]", stem))]
    folder = file.parent.parent if file.parent.name == MESSAGES_FOLDER else file.parent
    in_name = next((start for start in starts if _tag(stem[start:])), None)
    folder_tag = _tag(folder.name)
    # In de/sign_up_sm.json the folder is the language, and in en/de.json the name.
    if in_name is not None and (in_name == 0 or not folder_tag):
        return Naming(f"{file.parent.path}/{stem[:in_name]}", str(_tag(stem[in_name:])), file.suffix)
    return Naming(f"{folder.parent.path}/", folder_tag, file.path[len(folder.path) :]) if folder_tag else None


def family_of(scheme: str, before: str, after: str = "") -> dict[str, Location]:
    """By tag. Of a file that is there both packed and unpacked, the unpacked one counts."""
    path, _, start = before.rpartition("/")
    folder, found = Location(scheme, path or "/"), dict[str, Location]()
    for name in folder.names():
        if not name.startswith(start):
            continue
        file = folder / name + (after if after.startswith("/") else "")
        named = naming(file)
        if named and named.family == (before, after) and file.is_file():
            found.setdefault(named.tag, file)
    return found


def siblings(file: Location) -> dict[str, Location]:
    """By tag, itself among them."""
    named = naming(file)
    return family_of(file.scheme, *named.family) if named else {}


def pair_in_name(before: str) -> tuple[str, str] | None:
    """As in OPUS's Books.de-en.en."""
    found = (folder_tags(part) for part in reversed(before.rpartition("/")[2].split(".")))
    return next((tags for tags in found if tags and tags[0]), None)


def chosen(family: dict[str, Location], wanted: str) -> str | None:
    """The tag that is `wanted`, or else the only one of its language."""
    if wanted in family:
        return wanted
    fitting = [tag for tag in family if language_of(tag) == language_of(wanted)]
    if len(fitting) > 1:
        names = " or ".join(str(family[tag]) for tag in fitting)
        raise InputError(f"{names} could be the {wanted} one; say which with --source FILE, or in --pair")
    return fitting[0] if fitting else None


def source_among(family: dict[str, Location], wanted: str) -> str | None:
    """The source's tag: in the language that the user named, or else that the files' name does, or else English."""
    named = naming(next(iter(family.values()))) if family else None
    in_name = pair_in_name(named.before) if named else None
    return chosen(family, wanted or (in_name[0] if in_name else "en"))


def translation_and_source(where: Location, tags: tuple[str, str], source: str | None) -> tuple[Location, Location]:
    """From the name of either, or from the prefix of both."""
    if where.suffix == RESOURCES and not where.is_file():
        raise InputError(f"{where}: no such file")
    if source:
        if Location.of(source) == where:
            raise InputError(f"--source {where}: that is the translation too; name the file that it was made from")
        return where, Location.of(source)
    named = naming(where) if where.is_file() else None
    family = siblings(where) if named else family_of(where.scheme, f"{where.path}.")
    if len(family) < 2:
        rows = ", or if it holds rows write them as JSON Lines (.jsonl)" if where.suffix == RESOURCES else ""
        raise InputError(f"{where}: no file beside it holds another language; name its source with --source FILE{rows}")
    if (source_tag := source_among(family, tags[0])) is None:
        raise InputError(
            f"{where}: is there in {', '.join(family)}, and nothing says which is the source; "
            f"pass --pair, such as --pair {'-'.join(list(family)[:2])}, or --source FILE"
        )
    if named and named.tag != source_tag:
        return where, family[source_tag]
    others = {tag: file for tag, file in family.items() if tag != source_tag}
    # The source's own folder names a language too.
    wanted = "" if tags[1] == source_tag else tags[1]
    target_tag = chosen(others, wanted) if wanted else next(iter(others)) if len(others) == 1 else None
    if target_tag is None:
        raise InputError(
            f"{where}: has translations into {', '.join(others)}; name one by its file or in --pair, or their folder"
        )
    return others[target_tag], family[source_tag]
