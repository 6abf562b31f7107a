"""Writing the submission formats of the WMT quality estimation and evaluation tasks."""

import io
import zipfile
from collections.abc import Mapping, Sequence

from qe_ray.errors import InputError
from qe_ray.formats.predictions import Predictions
from qe_ray.formats.submissions import keyed, numbered
from qe_ray.formats.submissions.common import Entrant, Folders
from qe_ray.storage import Location

__all__ = ["FORMATS", "Entrant", "formats_for", "is_submitted", "submission_files", "write_submission"]

FORMATS = (*numbered.HEADERS, *keyed.KEYS)
# None is for a file that must not be there.
Contents = dict[Location, bytes | None]
_SIGNATURE = b"qe-ray"


def formats_for(predictions: Predictions) -> list[str]:
    """From WMT25 on, a submission repeats its input's keys, so it can be made only from that year's input."""
    return [form for form in FORMATS if form not in keyed.KEYS or keyed.has_keys(predictions, form)]


def _zipped(files: Mapping[str, bytes]) -> bytes:
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as zipped:
        zipped.comment = _SIGNATURE
        for name, content in files.items():
            zipped.writestr(name, content)
    return archive.getvalue()


def _contents(folders: Folders, out: Location, all_folders: Sequence[str], all_files: Sequence[str]) -> Contents:
    contents: Contents = {}
    for folder in all_folders:
        files = {name: "".join(f"{line}\n" for line in own).encode() for name, own in folders.get(folder, {}).items()}
        # Files left by another format would be taken for part of this submission.
        contents |= {out / folder / name: files.get(name) for name in (*all_files, *files)}
        contents[out / f"{folder}.zip"] = _zipped(files) if files else None
    return contents


def is_submitted(file: Location) -> bool:
    """Whether we wrote this zip, or this file is as the zip beside its folder has it."""
    archive = file if file.suffix == ".zip" else file.parent + ".zip"
    try:
        with zipfile.ZipFile(io.BytesIO(archive.read_bytes())) as zipped:
            if file != archive:
                return zipped.read(file.name) == file.read_bytes()
            # An unsigned zip loses nothing if its files lie beside it.
            folder = file.parent / file.name.removesuffix(".zip")
            return zipped.comment == _SIGNATURE or all(
                (folder / name).read_bytes() == zipped.read(name) for name in zipped.namelist()
            )
    except (InputError, KeyError, zipfile.BadZipFile):
        return False


def submission_files(
    predictions: Predictions, form: str, out: Location, entrant: Entrant, only_task: str | None = None
) -> Contents:
    if entrant.method.split() != [entrant.method]:
        raise InputError(f"--method {entrant.method!r}: must be one word, since the files are split at white space")
    family = keyed if form in keyed.KEYS else numbered
    if not (folders := family.folders(predictions, form, entrant, only_task)):
        raise InputError(f"{predictions.file}: holds no scores that the {form} format takes")
    return _contents(folders, out, family.FOLDERS, family.FILES)


def write_submission(predictions: Predictions, form: str, out: Location, entrant: Entrant) -> None:
    """Into a new folder."""
    for file, content in submission_files(predictions, form, out, entrant).items():
        if content is not None:
            file.write_bytes(content)
