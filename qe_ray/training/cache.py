"""Trunks on this machine's disk, memory-mapped and shared by every trial that runs here.

A shard holds the trunks of a few hundred sentences. Workers build different shards side by side, and a kill loses
only the shard in hand.
"""

import hashlib
import json
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import torch
from filelock import FileLock, Timeout
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file

from qe_ray.errors import InputError
from qe_ray.model.features import Models, compute_trunks
from qe_ray.model.hardware import DTYPES, device
from qe_ray.model.inputs import Encoded
from qe_ray.model.reader import Reader, Trunk

SHARD_SENTENCES = 256
DEFAULT_CAP_GB = 20.0
# Raise this when the same inputs would give a different trunk.
_VERSION = 1


def folder(kind: str = "trunks") -> Path:
    return Path(os.environ.get("QE_RAY_CACHE") or Path.home() / ".cache" / "qe-ray").absolute() / kind


def cap_bytes() -> float:
    try:
        return float(os.environ.get("QE_RAY_CACHE_GB", DEFAULT_CAP_GB)) * 1e9
    except ValueError as error:
        raise InputError(f"QE_RAY_CACHE_GB must be a number, not {os.environ['QE_RAY_CACHE_GB']!r}") from error


def _shards() -> list[tuple[float, int, Path]]:
    """Last use, size and path, oldest first."""
    found = []
    for file in folder().glob("*.safetensors"):
        with suppress(FileNotFoundError):  # Another worker may evict it meanwhile.
            found.append(((stat := file.stat()).st_mtime, stat.st_size, file))
    return sorted(found)


def size_bytes() -> int:
    return sum(size for _, size, _ in _shards())


def _evict() -> None:
    """A trial that has a shard mapped keeps reading it after it is deleted."""
    excess = size_bytes() - cap_bytes()
    for _, size, file in _shards():
        if excess <= 0:
            break
        file.unlink(missing_ok=True)
        excess -= size


def _key(models: Models, reader: Reader, encoded: Sequence[Encoded]) -> str:
    """Token ids and spans stand for the text, the post-edit and the layout at once."""
    view = reader.view
    model = [_VERSION, models.sources[view.predictor].fingerprint, models.precision, device().type]
    depth = [view.input, view.pooling, reader.last, reader.cut, view.sites is None]
    text = [[e.encoder, e.decoder, e.src_spans, e.mt_spans] for e in encoded]
    return hashlib.sha256(json.dumps([model, depth, text]).encode()).hexdigest()[:32]


def _write(file: Path, trunks: list[Trunk], dtype: torch.dtype) -> None:
    tensors = {}
    for name in trunks[0]:
        tensors[name] = torch.cat([trunk[name] for trunk in trunks]).to("cpu", dtype)
        tensors[f"{name}:lengths"] = torch.tensor([len(trunk[name]) for trunk in trunks])
    partial = file.with_suffix(".partial")
    try:
        save_file(tensors, partial)
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)


def _read(file: Path) -> list[Trunk] | None:
    try:
        os.utime(file)
        tensors = load_file(file)
    except (FileNotFoundError, SafetensorError):
        return None
    parts = {name: t.split(tensors[f"{name}:lengths"].tolist()) for name, t in tensors.items() if ":" not in name}
    return [dict(zip(parts, row, strict=True)) for row in zip(*parts.values(), strict=True)]


def cached_trunks(models: Models, reader: Reader, encoded: Sequence[Encoded]) -> list[Trunk]:
    if not reader.has_trunk:
        return compute_trunks(reader, encoded)
    folder().mkdir(parents=True, exist_ok=True)
    shards = [encoded[at : at + SHARD_SENTENCES] for at in range(0, len(encoded), SHARD_SENTENCES)]
    files = [folder() / f"{_key(models, reader, shard)}.safetensors" for shard in shards]
    loaded = [_read(file) for file in files]
    # First build what nobody else is building, then wait for the rest.
    for timeout in (0, -1):
        for at, file in enumerate(files):
            if loaded[at] is not None:
                continue
            # Shards share 256 lock files, which therefore need no clearing up.
            with suppress(Timeout), FileLock(folder() / f"{file.name[:2]}.lock", timeout=timeout):
                while (trunks := _read(file)) is None:
                    _write(file, compute_trunks(reader, shards[at]), DTYPES[models.precision])
                loaded[at] = trunks
                _evict()
    return [trunk for shard in loaded for trunk in shard or []]
