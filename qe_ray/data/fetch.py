"""Download a release of MLQE-PE (Fomicheva et al., 2020; CC0) as a folder of splits."""

import csv
import hashlib
import http.client
import io
import logging
import re
import tarfile
import urllib.request
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from qe_ray.errors import InputError, RunError
from qe_ray.storage import Location

BASE_URL = "https://github.com/sheffieldnlp/mlqe-pe/raw"
_CATALOGUE = Path(__file__).with_name("mlqe_pe.tsv")
_SPLIT_FILE = re.compile(r"(train|dev|test\d*)\.[\w.-]+")
_MOST_BYTES = 2**27
log = logging.getLogger(__name__)


def _archives(release: str, pair: str) -> dict[str, dict[str, str]]:
    """The catalogue's entries by split."""
    entries = list(csv.DictReader(_CATALOGUE.read_text("utf-8").splitlines(), delimiter="\t"))
    pairs: dict[str, dict[str, dict[str, str]]] = {}
    for entry in entries:
        if entry["release"] == release:
            its_pair, _, split = PurePosixPath(entry["path"]).name.removesuffix(".tar.gz").rpartition("-")
            pairs.setdefault(its_pair, {})["test20" if split == "test" else split] = entry
    if pair not in pairs:
        raise InputError(f"{release} has no pair {pair}; it has {', '.join(sorted(pairs))}")
    return pairs[pair]


def _download(url: str, sha256: str) -> bytes:
    log.info(f"Downloading {url}")
    try:
        with urllib.request.urlopen(url, timeout=60) as response:
            content = response.read(_MOST_BYTES)
    except (OSError, ValueError, http.client.HTTPException) as error:
        raise RunError(f"{url}: download failed ({error}); nothing was written") from error
    if hashlib.sha256(content).hexdigest() != sha256:
        raise RunError(f"{url}: the SHA-256 checksum is not the pinned {sha256}; nothing was written")
    return content


def unpack(archive: bytes, split: str) -> dict[str, bytes]:
    """Plain files by their base name alone, so that no path or link in the archive is ever followed."""
    files = {}
    with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
        for member in tar:
            name = PurePosixPath(member.name).name
            if member.isfile() and _SPLIT_FILE.fullmatch(name) and (content := tar.extractfile(member)):
                files[f"{split}.{name.partition('.')[2]}"] = content.read()
    if f"{split}.src" not in files:
        raise RunError(f"the archive for {split} holds no .src file; nothing was written")
    return files


def fetch(release: str, pair: str, out: Location, base_url: str, splits: Sequence[str]) -> list[str]:
    """Writes only once every archive has been verified. No `splits` means all of them."""
    archives = _archives(release, pair)
    for split in set(splits) - archives.keys():
        raise InputError(f"{release} {pair} has no split {split}; it has {', '.join(archives)}")
    files: dict[str, bytes] = {}
    for split in splits or archives:
        entry = archives[split]
        files |= unpack(_download(f"{base_url.rstrip('/')}/{entry['commit']}/{entry['path']}", entry["sha256"]), split)
    for name, content in files.items():
        if (out / name).is_file() and (out / name).read_bytes() != content:
            raise InputError(f"{out / name}: already there with other content; fetch into another folder")
    # A split is recognised by its .src file, so that goes last.
    for name in sorted(files, key=lambda name: name.endswith(".src")):
        (out / name).write_bytes(files[name])
    return sorted(files)
