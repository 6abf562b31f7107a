"""A JSON resource file, nested or flat, paired by key with the one in the source's language."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from qe_ray.errors import InputError
from qe_ray.formats.jobs.units import NO_SOURCE, NO_TARGET, NO_TEXT, JobFile, Unit, check_size
from qe_ray.formats.lines import read_lines
from qe_ray.formats.reading import ReadOptions
from qe_ray.formats.rows import MAX_NESTING
from qe_ray.formats.siblings import naming
from qe_ray.storage import Location

_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')
# i18next's endings for plural forms.
_PLURAL_FORM = re.compile(r"_(zero|one|two|few|many|other)$")
# Browser extensions and FormatJS keep each text in an object, with its description.
_TEXT_KEYS, _DESCRIPTION_KEYS = {"message", "defaultMessage"}, {"description", "placeholders"}


class _Object(list[tuple[str, Any]]):
    """Its members in order, with any key that is repeated."""


class _Message(NamedTuple):
    line: int
    # None for a number, a truth value or a null.
    text: str | None
    note: str = ""


def _leaves(
    value: Any, path: tuple[str, ...], lines: Iterator[int], line: int
) -> Iterator[tuple[tuple[str, ...], _Message]]:
    """`lines` gives the line of each string in the file, in order, keys included."""
    if len(path) > MAX_NESTING:
        raise RecursionError
    if isinstance(value, _Object):
        for key, member in value:
            yield from _leaves(member, (*path, key), lines, next(lines))
    elif isinstance(value, list):
        for at, member in enumerate(value):
            yield from _leaves(member, (*path, str(at)), lines, line)
    else:
        yield path, _Message(next(lines), value) if isinstance(value, str) else _Message(line, None)


def _parsed(file: Location, encoding: str) -> list[tuple[tuple[str, ...], _Message]]:
    check_size(file)
    lines = list(read_lines(file, encoding))
    string_lines = (number for number, line in enumerate(lines, 1) for _ in _STRING.finditer(line))
    try:
        top = json.loads("\n".join(lines), object_pairs_hook=_Object)
        leaves = list(_leaves(top, (), string_lines, 1))
    except json.JSONDecodeError as error:
        advice = "a file with an object on each line must end in .jsonl" if error.msg == "Extra data" else error.msg
        raise InputError(f"{file}, line {error.lineno}: not valid JSON ({advice})") from error
    except RecursionError as error:
        raise InputError(f"{file}: nested past the limit of {MAX_NESTING} levels") from error
    except ValueError as error:
        raise InputError(f"{file}: a number has too many digits") from error
    if not isinstance(top, _Object):
        raise InputError(f"{file}: expected an object of keys and texts; write rows as JSON Lines, in a .jsonl file")
    return leaves


def _messages(file: Location, encoding: str, left_alone: Counter[str]) -> dict[str, _Message]:
    """A nested key is joined by dots, so that it pairs with a flat one."""
    leaves = _parsed(file, encoding)
    # A file whose every entry has a `message` keeps its texts there. In any other, that is a key like the rest.
    described = {path[0] for path, _ in leaves} == {p[0] for p, _ in leaves if len(p) == 2 and p[1] in _TEXT_KEYS}
    if described and all(len(path) > 1 and path[1] in _TEXT_KEYS | _DESCRIPTION_KEYS for path, _ in leaves):
        notes = {path[0]: message.text or "" for path, message in leaves if path[1:] == ("description",)}
        leaves = [(p, m._replace(note=notes.get(p[0], ""))) for p, m in leaves if p[1] in _TEXT_KEYS]
    messages = {".".join(path): message for path, message in leaves}
    if len(messages) < len(leaves):
        left_alone["replaced by a later one with the same key"] += len(leaves) - len(messages)
    return messages


def _plural_context(key: str, sources: dict[str, _Message]) -> dict[str, Any]:
    form = _PLURAL_FORM.search(key)
    plural = sources.get(_PLURAL_FORM.sub("_other", key))
    if not form or not plural or form[1] == "other":
        return {}
    return {"number_optional": form[1] in ("zero", "one", "two"), "other_source": plural.text or ""}


def read(file: Location, options: ReadOptions) -> JobFile:
    """`options.source` is the source's file."""
    source_file = Location.of(str(options.source))
    job = JobFile(source_file=source_file)
    targets = _messages(file, options.encoding, job.left_alone)
    sources = _messages(source_file, options.encoding, Counter())
    source_tag, target_tag = (named.tag if (named := naming(own)) else None for own in (source_file, file))
    for key, target in targets.items():
        # A language may have more plural forms than the source's.
        source = sources.get(key) or sources.get(_PLURAL_FORM.sub("_other", key))
        if source is None or source.text is None:
            job.left_alone[NO_SOURCE if target.text is not None else NO_TEXT] += 1
            continue
        unit = Unit(
            id=key,
            key=(key,),
            line=target.line,
            src=source.text,
            mt=target.text or "",
            languages=(source_tag, target_tag),
            columns={"note": source.note},
            context=_plural_context(key, sources),
        )
        job.add(unit)
    job.left_alone += Counter(NO_TARGET if sources[key].text else NO_TEXT for key in sources.keys() - targets.keys())
    return job
