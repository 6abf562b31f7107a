"""What the built-in models' data needs beyond `qe-ray fetch`, each file pinned by its checksum."""

import csv
import hashlib
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from qe_ray.data.fetch import _Downloader, fetch
from qe_ray.storage import Location

# Both are under the BSD licence.
WHEELS = {
    "django": ("5.2.7", "59a13a6515f787dec9d97a0438cd2efac78c8aca1c80025244b0fe507fe0754b"),
    "wagtail": ("7.0.3", "6c4925f7b56b8ce0275da03b219b4b382f17aa7f8517a2487e48c3b7ee9c2b1c"),
}
_WMT23 = Path(__file__).with_name("held_out_downloads.tsv")


class Downloads:
    def __init__(self, folder: Path, mirror: str | None) -> None:
        self.folder, self._mirror = folder, mirror

    def release(self, name: str, pair: str = "all", *splits: str) -> Path:
        out = self.folder / name if pair == "all" else self.folder / name / pair
        if not (done := out / "fetched").exists():
            fetch(name, pair, Location.of(out), self._mirror, splits)
            done.touch()
        return out

    def file(self, entry: dict[str, str]) -> bytes:
        """`entry` is a line of a catalogue."""
        return _Downloader(self._mirror).download({"release": ""} | entry)

    def wmt23(self, task: str) -> Iterator[Path]:
        """Its samples state no licence, and so serve only to measure."""
        for entry in csv.DictReader(_WMT23.read_text("utf-8").splitlines(), delimiter="\t"):
            if entry["path"].startswith(task):
                (file := self.folder / Path(entry["path"]).name).write_bytes(self.file(entry))
                yield file

    def wheel(self, name: str) -> Path:
        version, checksum = WHEELS[name]
        if not (file := self.folder / f"{name}-{version}-py3-none-any.whl").is_file():
            options = ["--no-deps", "--only-binary", ":all:", "--dest", str(self.folder)]
            subprocess.run([sys.executable, "-m", "pip", "download", *options, f"{name}=={version}"], check=True)
        if hashlib.sha256(file.read_bytes()).hexdigest() != checksum:
            raise SystemExit(f"{file}: the SHA-256 checksum is not the pinned {checksum}")
        return file
