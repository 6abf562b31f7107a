"""A hidden note of what we wrote, for plain text files, whose content cannot show whose they are."""

import hashlib
import json
from collections.abc import Iterable

from qe_ray.storage import Location


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


class Written:
    """For one `--out`: a file or a prefix."""

    def __init__(self, out: Location) -> None:
        self.file = out.parent / f".{out.name}.qe-ray"
        self._digests = self.file.read_versioned(1).get("sha256", []) if self.file.is_file() else []

    def has(self, file: Location) -> bool:
        """Not once the user has changed it."""
        return file == self.file or (file.is_file() and _digest(file.read_bytes()) in self._digests)

    def updated(self, present: Iterable[Location], coming: Iterable[bytes]) -> bytes:
        """To be written before the files. It covers the old ones too, which a kill may leave in place."""
        contents = [*(file.read_bytes() for file in present if self.has(file)), *coming]
        return json.dumps({"format_version": 1, "sha256": sorted(set(map(_digest, contents)))}).encode()
