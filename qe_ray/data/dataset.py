"""The splits of a run: a folder with train, dev and any test*, or one table."""

import hashlib
import logging
from dataclasses import dataclass
from pathlib import Path

from qe_ray.data.segment import Segment
from qe_ray.data.split import ReadOptions, Split
from qe_ray.data.tables import SUFFIXES
from qe_ray.errors import InputError
from qe_ray.storage import Location

SAMPLE = Path(__file__).parent / "sample"
# The value of `data` in a search space that stands for the bundled sample.
SAMPLE_NAME = "<sample>"
DEV_SHARE, MOST_DEV_SOURCES = 0.125, 1000
log = logging.getLogger(__name__)


@dataclass
class Part:
    split: Split
    segments: list[Segment]


def _find_splits(folder: Location) -> dict[str, Location]:
    found: dict[str, Location] = {}
    for file in (folder / name for name in folder.names()):
        name = file.name.rpartition(".")[0]
        if file.suffix in (".src", *SUFFIXES) and (name in ("train", "dev") or name.startswith("test")):
            if name in found:
                raise InputError(f"{file}: the {name} split is also in {found[name]}; keep one")
            found[name] = folder / name if file.suffix == ".src" else file
    return found


def hold_out(segments: list[Segment], seed: int) -> tuple[list[Segment], list[Segment]]:
    """Train and dev. Sources are ranked by a seeded hash, so equal ones stay together and row order is irrelevant."""
    ranks = [hashlib.sha256(f"{seed} {' '.join(s.src_tokens).lower()}".encode()).digest() for s in segments]
    sources = sorted(set(ranks))
    held = set(sources[: min(MOST_DEV_SOURCES, round(DEV_SHARE * len(sources)))])
    train = [segment for segment, rank in zip(segments, ranks, strict=True) if rank not in held]
    return train, [segment for segment, rank in zip(segments, ranks, strict=True) if rank in held]


def read_dataset(where: str, options: ReadOptions, seed: int) -> dict[str, Part]:
    data = Location.of(SAMPLE if where == SAMPLE_NAME else where)
    if not data.is_dir() and data.suffix not in SUFFIXES:
        raise InputError(f"{data}: neither a folder of splits nor a table ({', '.join(SUFFIXES)})")
    locations = _find_splits(data) if data.is_dir() else {"train": data}
    if "train" not in locations:
        raise InputError(f"{data}: no train split (train.src and train.mt, or a table such as train.csv)")
    splits = {name: Split(location, options) for name, location in locations.items()}
    parts = {name: Part(split, [segment for segment, _ in split.rows()]) for name, split in splits.items()}
    if "dev" not in parts:
        whole = parts["train"]
        train, dev = hold_out(whole.segments, seed)
        if len(dev) < 2:
            raise InputError(f"{data}: no dev split, and {len(whole.segments)} rows are too few to hold one out")
        log.info(f"No dev split: holding out {len(dev)} of {len(whole.segments)} rows by a hash of their source")
        parts |= {"train": Part(whole.split, train), "dev": Part(whole.split, dev)}
    return parts
