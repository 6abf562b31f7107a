"""Finding a model's files, by hub name or path, and telling whether they are the ones trained on."""

import hashlib
import logging
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from qe_ray.backbones.hub_errors import hub_trouble
from qe_ray.errors import InputError
from qe_ray.storage import Location, cache_folder

SMALL_FILES = ["*.json", "*.model", "*.spm", "*.txt"]
# Whole or in shards; safetensors where the model has them.
WEIGHT_FILES = (["model.safetensors", "model-*-of-*.safetensors"], ["pytorch_model.bin", "pytorch_model-*-of-*.bin"])
_VOCABULARIES = ("tokenizer.json", "*.model", "*.spm", "vocab*")
_WORTH_KEEPING_BYTES = 10**8
log = logging.getLogger(__name__)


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
    found = (sorted(file for pattern in patterns for file in path.glob(pattern)) for patterns in WEIGHT_FILES)
    return next(filter(None, found), [])


@cache
def _sha256(files: tuple[Path, ...], stamps: tuple[tuple[int, int, int], ...]) -> str:
    """Reading gigabytes takes seconds, so a large model's is kept on disk for as long as its files are untouched."""
    kept = cache_folder() / "fingerprints" / hashlib.sha256(repr((files, stamps)).encode()).hexdigest()
    with suppress(OSError):
        return kept.read_text()
    digest = hashlib.sha256()
    for file in files:
        with file.open("rb") as stream:
            while block := stream.read(2**22):
                digest.update(block)
    if sum(size for size, _, _ in stamps) > _WORTH_KEEPING_BYTES:
        with suppress(OSError):
            Location.of(kept).write_bytes(digest.hexdigest().encode())
    return digest.hexdigest()


def _fingerprint(path: Path) -> str:
    files = tuple(weight_files(path))
    if not files:
        raise InputError(f"{path}: holds no model.safetensors or pytorch_model.bin; for fairseq or THUMT, name the .pt")
    return _sha256(files, tuple((stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for stat in map(Path.stat, files)))


def _has_small_files(folder: Path) -> bool:
    """The hub's cache is shared, and another program may have fetched the weights alone."""
    return (folder / "config.json").is_file() and any(any(folder.glob(pattern)) for pattern in _VOCABULARIES)


def _download(name: str, revision: str | None) -> Path:
    from huggingface_hub import snapshot_download

    def snapshot(weights: list[str], offline: bool) -> Path:
        patterns = SMALL_FILES + weights
        return Path(snapshot_download(name, revision=revision, allow_patterns=patterns, local_files_only=offline))

    # A pinned commit never changes, so a cached copy needs no network.
    for offline in (True, False) if revision else (False,):
        if revision and not offline:
            log.info(f"Downloading {name} from the model hub; this happens once")
        for weights in WEIGHT_FILES:
            with suppress(*((OSError,) if offline else ())):
                if weight_files(folder := snapshot(weights, offline)) and (not offline or _has_small_files(folder)):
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
    except Exception as error:
        # The client passes on its HTTP library's errors too, which share no base class with its own.
        raise InputError(
            f"{name}: neither a local model nor one that the hub will give: {hub_trouble(error)}"
        ) from error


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
