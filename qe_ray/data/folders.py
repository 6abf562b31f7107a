"""What the folders that a file lies in say about its languages."""

import re
from dataclasses import replace

from qe_ray.formats.cells import fuller_tag, pair_of
from qe_ray.formats.reading import ReadOptions
from qe_ray.formats.siblings import MESSAGES_FOLDER
from qe_ray.storage import Location
from qe_ray.text.languages import folder_tags, language_of, languages_of, parse_pair

_WILDCARD = re.compile(r"[*?\[]")


def is_pattern(where: Location) -> bool:
    return bool(_WILDCARD.search(where.path)) and not (where.is_file() or where.is_dir() or (where + ".src").is_file())


def top_of(where: Location) -> Location:
    """A folder itself, or the folder in which a glob begins."""
    top = where
    while is_pattern(top):
        top = top.parent
    return top


def split_pair(name: str) -> str | None:
    """The pair of a data set's folder. Here es-ar is Spanish to Arabic, and only es-AR a locale."""
    tags = folder_tags(name)
    return None if tags and not tags[0] and not name.islower() else parse_pair(name)


def _folders(file: Location, given: Location | None) -> list[Location]:
    """The nearest first, as far up as the one that the user gave."""
    top, folders = top_of(given or file), [file.parent]
    while folders[-1].name == MESSAGES_FOLDER or folders[-1].path.startswith(f"{top.path}/"):
        folders.append(folders[-1].parent)
    return folders


def _is_locale(folder: Location, tag: str, file: Location, pair: str) -> bool:
    """To overrule a pair, `it` or `hr` needs gettext's layout, or a folder of the pair's languages beside it."""
    if language_of(tag) == languages_of(pair)[0]:
        return False
    if tag != language_of(tag) or file.parent.name == MESSAGES_FOLDER:
        return True
    beside = (folder_tags(name) for name in folder.parent.names())
    return any(tags and not tags[0] and language_of(tags[1]) in languages_of(pair) for tags in beside)


def options_for(
    location: Location, options: ReadOptions, default_pair: str | None, given: Location | None = None
) -> ReadOptions:
    """A folder named after a pair gives its files that pair, and one named after a locale their target language.

    `given` is what the user named. If that is the file itself, --pair comes before its folder.
    """
    if options.pair and given == location:
        return options
    named = [(folder, tags) for folder in _folders(location, given) if (tags := folder_tags(folder.name))]
    if tags := next((tags for _, tags in named if tags[0]), None):
        source, target = map(fuller_tag, tags, options.tags)
        turned = language_of(options.tags[0]) == language_of(target) != language_of(source)
        return replace(
            options, pair=pair_of(tags), source_language="", source_tag=source, target_tag=target, turned=turned or None
        )
    pair = options.pair or (None if options.source_language else default_pair)
    for folder, (_, target) in named:
        if not pair or _is_locale(folder, target, location, pair):
            source = options.tags[0] or languages_of(default_pair)[0]
            own = pair_of((source, target)) if source else None
            return replace(options, pair=own, target_tag=fuller_tag(target, options.tags[1]))
    return replace(options, pair=options.pair or default_pair)
