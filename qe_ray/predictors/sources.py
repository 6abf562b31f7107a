"""Finding a model's files, by hub name or path, and telling whether they are the ones trained on."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from qe_ray.errors import InputError

_SMALL_FILES = ["*.json", "*.model", "*.spm", "*.txt"]
# Whole or in shards; safetensors where the model has them.
_WEIGHTS = (["model.safetensors", "model-*-of-*.safetensors"], ["pytorch_model.bin", "pytorch_model-*-of-*.bin"])


@dataclass(frozen=True)
class ModelSource:
    """`name` is an absolute path, or a hub name with its commit. The fingerprint is the weight files' SHA-256."""

    name: str
    revision: str | None
    fingerprint: str
    bytes: int


def weight_files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    found = (sorted(file for pattern in patterns for file in path.glob(pattern)) for patterns in _WEIGHTS)
    return next(filter(None, found), [])


@cache
def _sha256(files: tuple[Path, ...], stamps: tuple[tuple[int, int], ...]) -> str:
    digest = hashlib.sha256()
    for file in files:
        with file.open("rb") as stream:
            while block := stream.read(2**22):
                digest.update(block)
    return digest.hexdigest()


def _fingerprint(path: Path) -> str:
    files = tuple(weight_files(path))
    if not files:
        raise InputError(f"{path}: holds no model.safetensors or pytorch_model.bin; for fairseq or THUMT, name the .pt")
    return _sha256(files, tuple((file.stat().st_size, file.stat().st_mtime_ns) for file in files))


def _download(name: str, revision: str | None) -> Path:
    from huggingface_hub import snapshot_download

    def snapshot(weights: list[str], offline: bool) -> Path:
        patterns = _SMALL_FILES + weights
        return Path(snapshot_download(name, revision=revision, allow_patterns=patterns, local_files_only=offline))

    # A pinned commit never changes, so a cached copy needs no network.
    for offline in (True, False) if revision else (False,):
        for weights in _WEIGHTS:
            with suppress(*((OSError,) if offline else ())):
                if weight_files(folder := snapshot(weights, offline)):
                    return folder
    raise InputError(f"{name}: has no model.safetensors or pytorch_model.bin")


def _locate(name: str, revision: str | None) -> Path:
    if revision is None and Path(name).expanduser().exists():
        return Path(name).expanduser().absolute()
    if name.startswith(("/", ".", "~")) or name.endswith(".pt"):
        raise InputError(f"{name}: no such model file or folder; if an ensemble's has moved, name it with --predictor")
    try:
        return _download(name, revision)
    except InputError:
        raise
    except (OSError, ValueError) as error:
        cause = str(error).strip().splitlines()[0]
        raise InputError(f"{name}: neither a local model nor one that the hub will give ({cause})") from error


def pin(name: str) -> ModelSource:
    path = _locate(name, None)
    size = sum(file.stat().st_size for file in weight_files(path))
    if Path(name).expanduser().exists():
        return ModelSource(str(path), None, _fingerprint(path), size)
    return ModelSource(name, path.name, _fingerprint(path), size)


def verified_path(source: ModelSource) -> Path:
    path = _locate(source.name, source.revision)
    if _fingerprint(path) != source.fingerprint:
        raise InputError(f"{source.name}: this predictor's weights differ from those trained on (SHA-256 mismatch)")
    return path
