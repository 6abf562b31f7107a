"""Finding splits: in a folder with train, dev and any test*, in a folder of such folders by pair, or in one table."""

import hashlib
import heapq
import logging
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from qe_ray.data.arguments import Input, inputs_of, opened, with_sources
from qe_ray.data.folders import split_pair
from qe_ray.data.segment import Segment
from qe_ray.data.split import ReadOptions, Split, is_table
from qe_ray.errors import InputError
from qe_ray.formats import tables
from qe_ray.formats.opening import SUFFIXES
from qe_ray.storage import Location

SAMPLE = Path(__file__).parent / "sample"
# The value of `data` in a search space that stands for the bundled sample.
SAMPLE_NAME = "<sample>"
DEV_SHARE, MOST_DEV_SOURCES = 0.125, 1000
log = logging.getLogger(__name__)


def _find_splits(folder: Location) -> dict[str, Location]:
    """Spreadsheets and job files count only where nothing else does, since notes often lie beside the data."""
    return _splits_in(folder, tables.SUFFIXES) or _splits_in(folder, SUFFIXES)


def _splits_in(folder: Location, suffixes: Collection[str]) -> dict[str, Location]:
    found: dict[str, Location] = {}
    for file in (folder / name for name in folder.names()):
        name = file.name.rpartition(".")[0]
        if file.suffix in (".src", *suffixes) and (name in ("train", "dev") or name.startswith("test")):
            if name in found:
                raise InputError(f"{file}: the {name} split is also in {found[name]}; keep one")
            found[name] = folder / name if file.suffix == ".src" else file
    # A split with tags reads its tokenised twin, which is then no split of its own.
    twins = {f"{name}.tok" for name in found if (folder / f"{name}.tags").is_file()}
    return {name: location for name, location in found.items() if name not in twins}


def _splits_by_pair(folder: Location) -> dict[str, dict[str, Location]]:
    """Of the folders within that are named after a pair."""
    found: dict[str, dict[str, Location]] = {}
    for name in folder.names():
        if (pair := split_pair(name)) and (splits := _find_splits(folder / name)):
            if pair in found:
                raise InputError(f"{folder / name}: another folder here is also for {pair}; keep one")
            found[pair] = splits
    return found


def inputs_named(
    where: Location, options: ReadOptions, default_pair: str | None, without: Location | None
) -> list[Input]:
    """Where DATA has a folder a pair, DATA/dev stands for the dev split of each, and `options.pair` picks one."""
    exists = is_table(where) or where.is_file() or where.is_dir() or (where + ".src").is_file()
    by_pair = {} if exists else _splits_by_pair(where.parent)
    found = {pair: splits[where.name] for pair, splits in by_pair.items() if where.name in splits}
    if not found:
        return inputs_of(where, options, default_pair, without)
    if options.pair and options.pair not in found:
        raise InputError(f"--pair {options.pair}: {where} has {', '.join(found)}")
    pairs = [options.pair] if options.pair else list(found)
    return [Input(found[pair], replace(options, pair=pair), where.parent) for pair in pairs]


def open_splits(
    where: str | Sequence[str], options: ReadOptions, default_pair: str | None = None, without: Location | None = None
) -> list[Split]:
    """The splits of one argument or of several. A folder or a glob stands for all its files but qe-ray's own output.

    `without` is the output that is to be written now.
    """
    wheres = [Location.of(one) for one in ([where] if isinstance(where, str) else where)]
    return opened(
        [found for one, own in with_sources(wheres, options) for found in inputs_named(one, own, default_pair, without)]
    )


def find_dataset(where: str, options: ReadOptions, pairs: Collection[str] | None) -> dict[str, list[Split]]:
    """By name, the split of each pair's folder. No `pairs` means all that are there."""
    data = Location.of(SAMPLE if where == SAMPLE_NAME else where)
    if data.is_dir() and options.post_edited:
        raise InputError(f"--post-edited goes with one file as --data, and {data} is a folder")
    if not data.is_dir() and not is_table(data) and not (data + ".src").is_file():
        raise InputError(
            f"{data}: neither a folder of splits, nor a split's prefix, nor a table ({', '.join(SUFFIXES)})"
        )
    own = _find_splits(data) if data.is_dir() else {"train": data}
    folders: dict[str | None, dict[str, Location]] = {options.pair: own}
    if "train" not in own and (by_pair := _splits_by_pair(data)):
        if absent := sorted(set(pairs or ()) - by_pair.keys()):
            raise InputError(f"{data}: has no folder for {absent[0]}; it has {', '.join(by_pair)}")
        folders = {pair: splits for pair, splits in by_pair.items() if not pairs or pair in pairs}
    found: dict[str, list[Split]] = {}
    for folder_pair, locations in folders.items():
        for name, location in locations.items():
            found.setdefault(name, []).append(Split(location, replace(options, pair=folder_pair)))
    if "train" not in found:
        raise InputError(f"{data}: no train split (train.src and train.mt, or a table such as train.csv)")
    return found


def held_out(
    segments: Iterable[Segment], seed: int, share: float = DEV_SHARE, most: int = MOST_DEV_SOURCES
) -> Callable[[Segment], bool]:
    """Picks a share of each pair's sources by a seeded hash, so equal ones stay together in any row order."""

    def rank(segment: Segment) -> bytes:
        return hashlib.sha256(f"{seed} {' '.join(segment.src_tokens).lower()}".encode()).digest()

    ranks: dict[str | None, set[bytes]] = {}
    for segment in segments:
        ranks.setdefault(segment.pair, set()).add(rank(segment))
    held = {pair: set(heapq.nsmallest(min(most, round(share * len(own))), own)) for pair, own in ranks.items()}
    return lambda segment: segment.pair in held and rank(segment) in held[segment.pair]
