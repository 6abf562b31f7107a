"""One kind of path for local folders, shared mounts and object stores, with all-or-nothing writes."""

import errno
import json
import os
import re
import stat
import uuid
from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import IO, Any

from pyarrow import ArrowInvalid, Buffer, CompressedInputStream, fs, memory_map

from qe_ray.errors import InputError
from qe_ray.scratch import Scratch

PARTIAL, GZIP = ".partial", ".gz"
# The scheme of the package's own models, which lie at another path on each node of a cluster.
BUILT_IN = "builtin"
_MODELS = Path(__file__).with_name("models")
# An object store renames by copying, which is slow, and which Amazon refuses past 5 GiB.
MOST_RENAMED_BYTES = 2**28


def cache_folder() -> Path:
    return Path(os.environ.get("QE_RAY_CACHE") or Path.home() / ".cache" / "qe-ray").absolute()


@cache
def _filesystem(scheme: str, bucket: str) -> fs.FileSystem:
    if not scheme:
        return fs.LocalFileSystem()
    if scheme == BUILT_IN:
        return fs.SubTreeFileSystem(str(_MODELS), fs.LocalFileSystem())
    if scheme == "s3" and (endpoint := os.environ.get("AWS_ENDPOINT_URL")):
        # from_uri would ask Amazon for the region of a bucket that is not Amazon's.
        return fs.S3FileSystem(endpoint_override=endpoint, region=os.environ.get("AWS_DEFAULT_REGION", "us-east-1"))
    try:
        return fs.FileSystem.from_uri(f"{scheme}://{bucket}")[0]
    except (ArrowInvalid, OSError) as error:
        raise InputError(f"{scheme}://{bucket}: cannot be reached: {error}") from error


def _copy_permissions(old: Path, new: Path) -> None:
    found = old.stat()
    if hasattr(os, "chown"):
        # Only root may give a file away, but any member of the group may keep that.
        for owner in (-1, found.st_uid):
            with suppress(OSError):
                os.chown(new, owner, found.st_gid)
    # What the old group was allowed, another must not be.
    withheld = 0 if new.stat().st_gid == found.st_gid else stat.S_IRWXG
    with suppress(OSError):  # Some mounts have no modes.
        new.chmod(stat.S_IMODE(found.st_mode) & ~withheld)


@dataclass(frozen=True)
class Location:
    """Local paths are absolute, because Ray workers do not share the driver's working folder."""

    scheme: str
    path: str

    @classmethod
    def of(cls, where: "str | os.PathLike[str] | Location") -> "Location":
        if isinstance(where, Location):
            return where
        text = os.fspath(where).removeprefix("file://")
        scheme, found, rest = text.partition("://")
        if found:
            return cls(scheme, rest.rstrip("/"))
        path = Path(text).expanduser().absolute()
        # After a link, `..` leads to the parent of its target.
        if last := max((at for at, part in enumerate(path.parts) if part == ".."), default=0):
            path = Path(os.path.realpath(Path(*path.parts[: last + 1])), *path.parts[last + 1 :])
        # Arrow takes forward slashes on Windows too.
        return cls("", os.path.normpath(path).replace(os.sep, "/"))

    def __str__(self) -> str:
        return f"{self.scheme}://{self.path}" if self.scheme else self.path

    def __truediv__(self, name: str) -> "Location":
        return Location(self.scheme, f"{self.path}/{name}")

    def __add__(self, ending: str) -> "Location":
        return Location(self.scheme, self.path + ending)

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def suffix(self) -> str:
        return Path(self.name).suffix.lower()

    @property
    def format(self) -> str:
        """Its ending, under any .gz."""
        return Path(self.name.removesuffix(GZIP)).suffix.lower()

    @property
    def parent(self) -> "Location":
        return Location(self.scheme, self.path.rpartition("/")[0] or "/")

    @property
    def _fs(self) -> fs.FileSystem:
        return _filesystem(self.scheme, self.path.partition("/")[0])

    def is_file(self) -> bool:
        return self._fs.get_file_info(self.path).type == fs.FileType.File

    def is_dir(self) -> bool:
        return self._fs.get_file_info(self.path).type == fs.FileType.Directory

    def size(self) -> int:
        return self._fs.get_file_info(self.path).size

    def resolved(self) -> "Location":
        """Where its links lead."""
        if self.scheme == BUILT_IN:
            return Location.of(_MODELS / self.path).resolved()
        return self if self.scheme else Location.of(os.path.realpath(self.path))

    def identity(self) -> Hashable:
        """Equal for all paths to one file, hard links too."""
        real = self.resolved()
        if real.scheme or not real.is_file():
            return real
        found = Path(real.path).stat()
        return (found.st_dev, found.st_ino) if found.st_ino else real

    def make_private_folder(self) -> None:
        """For work in progress, which must be no easier to read than the file that it will replace."""
        if not self.scheme:
            Path(self.path).mkdir(0o700, parents=True, exist_ok=True)

    def names(self) -> list[str]:
        """What the folder holds; nothing if there is no such folder."""
        if not self.is_dir():
            return []
        return sorted(info.base_name for info in self._fs.get_file_info(fs.FileSelector(self.path)))

    def files_below(self) -> list["Location"]:
        found = self._fs.get_file_info(fs.FileSelector(self.path, allow_not_found=True, recursive=True))
        return [Location(self.scheme, path) for path in sorted(info.path for info in found if info.is_file)]

    def stamps(self) -> dict["Location", list[int]]:
        """The size and time of each file in this folder."""
        found = self._fs.get_file_info(fs.FileSelector(self.path, allow_not_found=True))
        return {self / info.base_name: [info.size, info.mtime_ns] for info in found if info.is_file}

    def open_unpacked(self) -> IO[bytes]:
        return CompressedInputStream(self.open(), "gzip") if self.name.endswith(GZIP) else self.open()

    def open(self) -> IO[bytes]:
        if not self.is_file():
            raise InputError(f"{self}: no such file")
        return self._fs.open_input_file(self.path)

    def read_bytes(self) -> bytes:
        with self.open() as file:
            return file.read()

    def read_json(self) -> Any:
        try:
            return json.loads(self.read_bytes())
        except (ValueError, RecursionError) as error:
            raise InputError(f"{self}: damaged, not valid JSON ({error})") from error

    def read_versioned(self, newest: int) -> dict[str, Any]:
        document = self.read_json()
        version = document.get("format_version") if isinstance(document, dict) else None
        if not isinstance(version, int):
            raise InputError(f"{self}: has no format_version, so qe-ray did not write it")
        if version > newest:
            raise InputError(f"{self}: format version {version} is newer than this qe-ray reads ({newest}); upgrade it")
        return document

    def refuse_unless_file(self) -> None:
        if self.is_dir():
            raise InputError(f"{self}: is a folder; name a file")
        if self._fs.get_file_info(self.path).type == fs.FileType.Unknown:
            raise InputError(f"{self}: is a device or a pipe; name a file")

    @contextmanager
    def _renamed_into_place(self) -> Iterator[IO[bytes]]:
        """A link stays, and its target is replaced."""
        target = self if self.scheme else self.resolved()
        if not self.scheme:
            self._fs.create_dir(target.parent.path)
        partial = target.parent / f".{target.name}.{uuid.uuid4().hex[:8]}{PARTIAL}"
        try:
            if replacing := not self.scheme and target.is_file():
                Path(partial.path).touch(0o600)
            with self._fs.open_output_stream(partial.path, compression=None) as file:
                if replacing:
                    _copy_permissions(Path(target.path), Path(partial.path))
                yield file
            self._fs.move(partial.path, target.path)
        except BaseException as error:
            with suppress(OSError):
                partial.delete()
            if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT) and not error.filename:
                raise OSError(error.errno, os.strerror(error.errno), str(self)) from error
            raise

    def _upload(self, content: bytes | Buffer) -> None:
        """An object appears only once its upload is closed. So a large one needs no rename, if sent in one call."""
        large = len(content) > MOST_RENAMED_BYTES
        with self._fs.open_output_stream(self.path, compression=None) if large else self._renamed_into_place() as file:
            file.write(content)

    @contextmanager
    def writing(self) -> Iterator[IO[bytes]]:
        """The file appears, or replaces an earlier one, only if the block ends without an error."""
        self.refuse_unless_file()
        if not self.scheme:
            with self._renamed_into_place() as file:
                yield file
            return
        # Arrow cannot abandon an upload, so none begins until the content is whole.
        with Scratch() as scratch:
            with (whole := Path(scratch) / "whole").open("wb") as file:
                yield file
            with memory_map(str(whole)) as mapped:
                self._upload(mapped.read_buffer())

    def write_bytes(self, content: bytes) -> None:
        if self.scheme:
            self.refuse_unless_file()
            self._upload(content)
            return
        with self.writing() as file:
            file.write(content)

    def write_json(self, value: Any, indent: int | None = 1) -> None:
        self.write_bytes(json.dumps(value, indent=indent, ensure_ascii=False, allow_nan=False).encode() + b"\n")

    def sweep_partial(self) -> None:
        """Deletes what killed writers left beside this file, or anywhere in this folder. No writer may be alive."""
        real = self.resolved()
        own, files = (".+", real.files_below()) if real.is_dir() else (re.escape(real.name), real.parent.stamps())
        for file in files:
            if re.fullmatch(rf"\.{own}\.[0-9a-f]{{8}}{re.escape(PARTIAL)}", file.name):
                file.delete()

    def delete(self) -> None:
        if self.is_dir():
            self._fs.delete_dir(self.path)
        else:
            with suppress(FileNotFoundError):
                self._fs.delete_file(self.path)
