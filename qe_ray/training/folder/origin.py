"""An ensemble as the start of a run."""

from qe_ray.model.store import checked_file, read_manifest
from qe_ray.storage import Location
from qe_ray.training.folder.manifest import Origin, Start


def origin_of(folder: Location) -> Origin:
    manifest = read_manifest(folder)
    start = Start(
        settings=[member.settings for member in manifest.members],
        member_files=[member.file for member in manifest.members],
        edit_rates_file=manifest.edit_rates_file,
        pseudo_pe_model=manifest.pseudo_pe_model,
        adapted_model=manifest.adapted_model,
        translator_files=manifest.translator_files,
    )
    for name in start.files:
        checked_file(folder, name)
    return Origin(folder, start, manifest.models)
