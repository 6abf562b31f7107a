"""Ensembles on the Hugging Face hub. They are strangers' files, and may point nowhere on this machine."""

import re
from pathlib import Path

from qe_ray.backbones.hub_errors import hub_trouble
from qe_ray.errors import InputError
from qe_ray.model.store import MANIFEST, Manifest, read_manifest
from qe_ray.storage import Location

_PART = r"\w[\w.-]*"
HUB_NAME = re.compile(rf"(?P<repository>(?P<owner>{_PART})/{_PART})(@(?P<revision>{_PART}(/{_PART})*))?", re.ASCII)
_MODEL_NAME = re.compile(rf"({_PART}/)?{_PART}", re.ASCII)
_COMMIT, _FILE = re.compile("[0-9a-f]{40}"), re.compile(r"[\w-]+\.(safetensors|json)", re.ASCII)


def _is_on_the_hub(name: str, manifest: Manifest) -> bool:
    if source := manifest.models.get(name):
        return bool(_MODEL_NAME.fullmatch(str(source.name)) and _COMMIT.fullmatch(str(source.revision)))
    # A model that is not pinned is looked for on this machine first.
    return bool(_MODEL_NAME.fullmatch(str(name))) and not Path(name).exists()


def _own_files(manifest: Manifest, repository: str) -> list[str]:
    for name in filter(None, [*manifest.models, manifest.pseudo_pe_model]):
        if not _is_on_the_hub(name, manifest):
            raise InputError(
                f"{repository}: its model {name!r:.80} is a local file, which an ensemble from the hub may not read. "
                "If you trust it, download it into a folder, and name that"
            )
    names = [*(member.file for member in manifest.members), manifest.edit_rates_file, *manifest.translator_files]
    if strange := [name for name in names if name and not _FILE.fullmatch(str(name))]:
        raise InputError(f"{repository}: its {MANIFEST} names {strange[0]!r:.80}, which is no file of an ensemble")
    return [name for name in names if name]


def download_ensemble(repository: str, revision: str | None, refusal: str) -> Location:
    """Only the manifest and the files that it names, into the hub's cache. Offline, that cache serves."""
    from huggingface_hub import hf_hub_download

    def download(name: str, revision: str | None) -> Path:
        try:
            return Path(hf_hub_download(repository, name, revision=revision))
        except Exception as error:
            raise InputError(
                f"{refusal}, and the Hugging Face hub gave no {name} for {repository}: {hub_trouble(error)}"
            ) from error

    # The folder is named after the commit, so a push in the meantime cannot mix two versions.
    folder = download(MANIFEST, revision).parent
    for name in _own_files(read_manifest(Location.of(folder)), repository):
        download(name, folder.name)
    return Location.of(folder)
