"""Writing the submission formats of the WMT quality estimation and evaluation tasks."""

import io
import zipfile
from collections.abc import Sequence

from qe_ray.errors import InputError
from qe_ray.formats.predictions import Predictions
from qe_ray.formats.submissions import keyed, numbered
from qe_ray.formats.submissions.common import Entrant, Folders
from qe_ray.storage import Location

__all__ = ["FORMATS", "Entrant", "formats_for", "write_submission"]

FORMATS = (*numbered.HEADERS, *keyed.KEYS)


def formats_for(predictions: Predictions) -> list[str]:
    """From WMT25 on, a submission repeats its input's keys, so it can be made only from that year's input."""
    return [form for form in FORMATS if form not in keyed.KEYS or keyed.has_keys(predictions, form)]


def _write(folders: Folders, out: Location, all_folders: Sequence[str], all_files: Sequence[str]) -> list[Location]:
    zips = []
    for folder in all_folders:
        files = folders.get(folder, {})
        # Files left by another format would be taken for part of this submission.
        for stale in set(all_files) & set((out / folder).names()) - files.keys():
            (out / folder / stale).delete()
        if not files:
            (out / f"{folder}.zip").delete()
            continue
        archive = io.BytesIO()
        with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as zipped:
            for file, lines in files.items():
                content = "".join(line + "\n" for line in lines).encode()
                (out / folder / file).write_bytes(content)
                zipped.writestr(file, content)
        zips.append(out / f"{folder}.zip")
        zips[-1].write_bytes(archive.getvalue())
    return zips


def write_submission(
    predictions: Predictions, form: str, out: Location, entrant: Entrant, only_task: str | None = None
) -> list[Location]:
    """Returns the zips."""
    if entrant.method.split() != [entrant.method]:
        raise InputError(f"--method {entrant.method!r}: must be one word, since the files are split at white space")
    family = keyed if form in keyed.KEYS else numbered
    if not (folders := family.folders(predictions, form, entrant, only_task)):
        raise InputError(f"{predictions.file}: holds no scores that the {form} format takes")
    return _write(folders, out, family.FOLDERS, family.FILES)
