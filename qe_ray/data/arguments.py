"""The splits that a command's arguments stand for."""

import posixpath
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from qe_ray.data.folders import is_pattern, options_for, top_of
from qe_ray.data.inputs import find_inputs, name_below
from qe_ray.data.split import Split, is_table
from qe_ray.formats.reading import ReadOptions
from qe_ray.formats.siblings import CATALOGUE, RESOURCES, chosen, naming, siblings, source_among
from qe_ray.storage import Location


class Input(NamedTuple):
    location: Location
    options: ReadOptions
    # The folder below which it is named.
    top: Location


def inputs_of(where: Location, options: ReadOptions, default_pair: str | None, without: Location | None) -> list[Input]:
    """A file, a prefix, or all that a folder or a glob holds."""
    if (where.is_dir() and not (where + ".src").is_file()) or is_pattern(where):
        found, top = find_inputs(where, without, options), top_of(where)
        return [Input(one, options_for(one, _for_file(one, top, options), default_pair, where), top) for one in found]
    # Only raw text needs languages, so only then does a lone file's folder count.
    if options.raw or options.source_language:
        return [Input(where, options_for(where, options, default_pair, where), where.parent)]
    return [Input(where, replace(options, pair=options.pair or default_pair), where.parent)]


def _for_file(file: Location, top: Location, options: ReadOptions) -> ReadOptions:
    """In a folder, --source does not concern the files that hold their own, and may be a folder of the same layout."""
    if not options.source or (is_table(file) and file.suffix not in (RESOURCES, CATALOGUE)):
        return replace(options, source=None)
    source = Location.of(options.source)
    return replace(options, source=str(source / name_below(top, file))) if source.is_dir() else options


def _source_of(files: Sequence[Location], options: ReadOptions) -> Location | None:
    """Among several files of one text, unless it is another beside them."""
    by_tag = {named.tag: file for file in files if (named := naming(file))}
    if by_tag and options.tags[0]:
        return by_tag.get(chosen(by_tag, options.tags[0]) or "")
    # A shell lists *.json in alphabetical order, which says nothing of the direction.
    if by_tag and (len(files) > 2 or files[0].suffix == RESOURCES) and (tag := source_among(siblings(files[0]), "")):
        return by_tag.get(tag)
    return files[0]


def with_sources(wheres: Sequence[Location], options: ReadOptions) -> list[tuple[Location, ReadOptions]]:
    """Arguments such as en.json de.json, or corpus.en corpus.de, are one input: the translation, with its source."""
    if options.source:
        return [(where, options) for where in wheres if len(wheres) == 1 or where != Location.of(options.source)]
    families: dict[object, list[Location]] = {}
    for where in wheres:
        if where.is_file() and (where.suffix == RESOURCES or (naming(where) and not is_table(where))):
            families.setdefault(named.family if (named := naming(where)) else None, []).append(where)
    sources: dict[Location, Location] = {}
    for files in families.values():
        if len(files) > 1 and (source := _source_of(files, options)):
            sources |= dict.fromkeys(files, source)
    return [
        (where, replace(options, source=str(sources[where])) if where in sources else options)
        for where in wheres
        if sources.get(where) != where
    ]


def opened(inputs: Sequence[Input]) -> list[Split]:
    """Each once, under a name that no other has. One that holds nothing to score is no error beside one that does."""
    inputs = list({(one.location, one.options.pair): one for one in inputs}.values())
    names = [name_below(one.top, one.location) for one in inputs]
    if len(set(names)) < len(names):
        common = posixpath.commonpath([one.top.path.lstrip("/") for one in inputs])
        names = [one.location.path.lstrip("/")[len(common) :].lstrip("/") for one in inputs]
    splits = [Split(one.location, one.options, name=name) for one, name in zip(inputs, names, strict=True)]
    if len(splits) > 1 and any(next(split.cells(), None) for split in splits):
        for split in splits:
            split.may_be_empty = True
    return splits
