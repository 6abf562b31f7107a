"""Downloading the shared tasks' data, at pinned commits and checksums, as folders of splits."""

import csv
import hashlib
import http.client
import logging
import urllib.request
from collections.abc import Sequence
from pathlib import Path

from qe_ray.data.releases import Files, add_download
from qe_ray.errors import InputError, RunError
from qe_ray.formats.cells import checked_pair
from qe_ray.storage import Location

ALL_PAIRS = "all"
_CATALOGUE = Path(__file__).with_name("downloads.tsv")
_MOST_BYTES = 2**27
_NOTES = {
    "wmt22": (
        "WMT22's dev sets are WMT21's test21, and its training sets for MLQE-PE's seven pairs include test20: "
        "a model that saw them must not be scored on those. `fetch wmt21` has the seven pairs. "
        "WMT22's own files state no licence"
    ),
    "critical": "These are Wikipedia comments, and some are offensive",
}
Entry = dict[str, str]
log = logging.getLogger(__name__)


def catalogue() -> list[Entry]:
    """A split's text comes before the scores that are added to it."""
    return list(csv.DictReader(_CATALOGUE.read_text("utf-8").splitlines(), delimiter="\t"))


def _entries(release: str, pair: str, splits: Sequence[str]) -> list[Entry]:
    entries = [entry for entry in catalogue() if entry["release"] == release]
    if pair != ALL_PAIRS:
        pairs, pair = sorted({entry["pair"] for entry in entries}), str(checked_pair(pair, "PAIR"))
        if pair not in pairs:
            raise InputError(f"{release} has no pair {pair}; it has {', '.join(pairs)}")
        entries = [entry for entry in entries if entry["pair"] == pair]
    present = list(dict.fromkeys(entry["split"] for entry in entries))
    for split in set(splits) - set(present):
        raise InputError(f"{release} {pair} has no split {split}; it has {', '.join(present)}")
    return [entry for entry in entries if not splits or entry["split"] in splits]


def _download(entry: Entry, mirror: str | None) -> bytes:
    base = mirror.rstrip("/") if mirror else f"https://github.com/{entry['repository']}/raw"
    log.info(f"Downloading {(url := '/'.join([base, entry['commit'], entry['path']]))}")
    try:
        with urllib.request.urlopen(url, timeout=60) as response:
            content = response.read(_MOST_BYTES)
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise RunError(f"{url}: download failed ({error}); nothing was written. --split picks fewer files") from error
    if hashlib.sha256(content).hexdigest() != entry["sha256"]:
        raise RunError(f"{url}: the SHA-256 checksum is not the pinned {entry['sha256']}; nothing was written")
    return content


def fetch(release: str, pair: str, out: Location, mirror: str | None, splits: Sequence[str]) -> list[Location]:
    """Writes only once every download has been verified. No `splits` means all; `all` pairs get a folder each."""
    if release in _NOTES:
        log.warning(_NOTES[release])
    by_split: dict[tuple[str, str], Files] = {}
    for entry in _entries(release, pair, splits):
        own = by_split.setdefault((entry["pair"], entry["split"]), {})
        add_download(own, entry["kind"], entry["path"], _download(entry, mirror), entry["pair"])
    files = {
        (out / its_pair if pair == ALL_PAIRS else out) / f"{split}.{ending}": content
        for (its_pair, split), own in by_split.items()
        for ending, content in own.items()
    }
    for file, content in files.items():
        if file.is_file() and file.read_bytes() != content:
            raise InputError(f"{file}: already there with other content; fetch into another folder")
    # A split is recognised by its .src file, so that goes last.
    for file in sorted(files, key=lambda file: file.suffix == ".src"):
        file.write_bytes(files[file])
    return sorted(files, key=str)
