"""Downloading the shared tasks' data, at pinned commits and checksums, as folders of splits."""

import csv
import hashlib
import logging
import tarfile
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Sequence
from http import HTTPStatus
from http.client import HTTPException
from lzma import LZMAError
from pathlib import Path

from qe_ray.data.guard import write_files
from qe_ray.data.rated.sets import FOR_ALL_PAIRS, RATED, split_files
from qe_ray.data.releases import Files, add_download, tar_members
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
        "WMT22's own files state no licence, and its En-De training set has TED's non-commercial text"
    ),
    "critical": "These are Wikipedia comments, and some are offensive",
    "mqm": (
        "The text of the TED talks is for non-commercial use only. It goes to the split test-ted, never to train or "
        "dev: do not train a model for commercial use on it"
    ),
}
Entry = dict[str, str]
# By pair and split.
BySplit = dict[tuple[str, str], Files]
log = logging.getLogger(__name__)


def catalogue() -> list[Entry]:
    """A split's text comes before the scores that are added to it. A file may hold several splits."""
    return list(csv.DictReader(_CATALOGUE.read_text("utf-8").splitlines(), delimiter="\t"))


def _splits_of(entry: Entry) -> list[str]:
    return entry["split"].split()


def _entries(release: str, pair: str, splits: Sequence[str]) -> list[Entry]:
    entries = [entry for entry in catalogue() if entry["release"] == release and entry["pair"]]
    if pair != ALL_PAIRS:
        pairs, pair = sorted({entry["pair"] for entry in entries}), str(checked_pair(pair, "PAIR"))
        if pair not in pairs:
            raise InputError(f"{release} has no pair {pair}; it has {', '.join(pairs)}")
        entries = [entry for entry in entries if entry["pair"] == pair]
    present = list(dict.fromkeys(split for entry in entries for split in _splits_of(entry)))
    if unknown := [split for split in splits if split not in present]:
        raise InputError(f"{release} {pair} has no split {unknown[0]}; it has {', '.join(present)}")
    return [entry for entry in entries if not splits or set(_splits_of(entry)) & set(splits)]


def _get(url: str) -> bytes:
    log.info(f"Downloading {url}")
    with urllib.request.urlopen(url, timeout=60) as response:
        content: bytes = response.read(_MOST_BYTES)
    return content


class _Downloader:
    """From GitHub, or from a mirror that serves COMMIT/PATH.

    Bio-MQM is many files, so a mirror may hold them all as COMMIT/data.tar.xz.
    """

    def __init__(self, mirror: str | None) -> None:
        self.mirror = mirror
        self.packed: Files = {}

    def _content(self, entry: Entry, folder: str, url: str) -> bytes:
        if not self.packed:
            try:
                return _get(url)
            except urllib.error.HTTPError as error:
                error.close()
                if not (self.mirror and entry["release"] == "bio-mqm" and error.code == HTTPStatus.NOT_FOUND):
                    raise
            self.packed = tar_members(_get(f"{folder}/data.tar.xz"))
        return self.packed[entry["path"]]

    def download(self, entry: Entry) -> bytes:
        base = self.mirror.rstrip("/") if self.mirror else f"https://github.com/{entry['repository']}/raw"
        folder = f"{base}/{entry['commit']}"
        url = f"{folder}/{urllib.parse.quote(entry['path'])}"
        try:
            content = self._content(entry, folder, url)
        except (OSError, ValueError, KeyError, EOFError, LZMAError, tarfile.TarError, HTTPException) as error:
            raise RunError(
                f"{url}: download failed ({error}); nothing was written. --split picks fewer files"
            ) from error
        if hashlib.sha256(content).hexdigest() != entry["sha256"]:
            raise RunError(f"{url}: the SHA-256 checksum is not the pinned {entry['sha256']}; nothing was written")
        return content


def _line_aligned(entries: Sequence[Entry], downloader: _Downloader) -> BySplit:
    by_split: BySplit = {}
    for entry in entries:
        own = by_split.setdefault((entry["pair"], entry["split"]), {})
        add_download(own, entry["kind"], entry["path"], downloader.download(entry), entry["pair"])
    return by_split


def _rated(release: str, entries: Sequence[Entry], downloader: _Downloader, splits: Sequence[str]) -> BySplit:
    """All of a pair's files are read whatever `splits` says, since one split's sources are kept out of the others."""
    pairs = {entry["pair"] for entry in entries}
    own = [entry for entry in catalogue() if entry["release"] == release]
    needed = [entry for entry in own if entry["pair"] in pairs or entry["kind"] in FOR_ALL_PAIRS]
    files = split_files(((entry, downloader.download(entry)) for entry in needed), pairs)
    return {key: {"jsonl": content} for key, content in files.items() if not splits or key[1] in splits}


def fetch(release: str, pair: str, out: Location, mirror: str | None, splits: Sequence[str]) -> list[Location]:
    """Writes only once every download has been verified. No `splits` means all; `all` pairs get a folder each."""
    if release in _NOTES:
        log.warning(_NOTES[release])
    entries, downloader = _entries(release, pair, splits), _Downloader(mirror)
    by_split = _rated(release, entries, downloader, splits) if release in RATED else _line_aligned(entries, downloader)
    files = {
        (out / its_pair if pair == ALL_PAIRS else out) / f"{split}.{ending}": content
        for (its_pair, split), own in by_split.items()
        for ending, content in own.items()
    }
    # A split is recognised by its .src file, so that goes last.
    write_files(out, {file: files[file] for file in sorted(files, key=lambda file: file.suffix == ".src")})
    return sorted(files, key=str)
