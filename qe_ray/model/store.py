"""The stored ensemble: a folder of JSON and safetensors that needs nothing from its run."""

import hashlib
import json
import logging
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from qe_ray import plugins
from qe_ray.backbones.sources import ModelSource, pin
from qe_ray.config.keys import build
from qe_ray.config.settings import TrialSettings, columns_read
from qe_ray.config.values import SettingError
from qe_ray.errors import InputError
from qe_ray.features.evidence.edit_rates import EditRates
from qe_ray.model.calibration import Decisions
from qe_ray.storage import Location
from qe_ray.text.languages import usual_pair

FORMAT_VERSION = 3
MANIFEST = "ensemble.json"
OWN_FILE = re.compile(r"(member-\d+|translator-\d+|edit_rates)-[0-9a-f]{16}\.(safetensors|json)")
Weights = dict[str, list[float]]
log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Member:
    trial: int
    file: str
    settings: dict[str, Any]
    dev: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Manifest(Decisions):
    # The pair of a model for one, which serves the rows that name none; and all the pairs that it was trained on.
    pair: str | None
    pairs: list[str]
    members: list[Member]
    models: dict[str, ModelSource]
    # Per task, each member's share.
    weights: Weights
    edit_rates_file: str | None
    pseudo_pe_model: str | None
    # Mean and standard deviation of the edit rate between dev's MT and pseudo-PE.
    pseudo_pe_distance: list[float] | None
    parameters: int
    bytes: int
    dev: dict[str, Any]
    # Of a model meant for any pair of these, not only for those that it was trained on.
    languages: list[str] | None = None
    # The translation model that was adapted to the training post-edits, and its weights for each fold.
    adapted_model: str | None = None
    translator_files: list[str] = field(default_factory=list)
    # What plugins must have registered, such as "head gru".
    plugins: list[str] = field(default_factory=list)

    @property
    def settings(self) -> list[TrialSettings]:
        return [build(TrialSettings, member.settings) for member in self.members]

    @property
    def reads_post_edit(self) -> bool:
        return any(settings.reads_post_edit for settings in self.settings)

    @property
    def uses_pseudo_pe(self) -> bool:
        return any(settings.uses_pseudo_pe for settings in self.settings)

    @property
    def evidence_columns(self) -> tuple[str, ...]:
        return columns_read(self.settings)

    @property
    def default_pair(self) -> str | None:
        return self.pair or (self.pairs[0] if len(self.pairs) == 1 else None)

    @property
    def digest(self) -> str:
        """Members' file names hold a digest of their weights. A predictor counts by its weights, wherever they lie."""
        model = asdict(self) | {"models": sorted(source.fingerprint for source in self.models.values())}
        return hashlib.sha256(json.dumps(model, sort_keys=True).encode()).hexdigest()

    @property
    def about(self) -> dict[str, Any]:
        """What its predictions must carry with them for a submission."""
        sizes = {"model_bytes": self.bytes, "parameters": self.parameters, "members": len(self.members)}
        return {"pair": self.default_pair, "tasks": list(self.weights)} | sizes

    def with_moved(self, paths: Sequence[str]) -> "Manifest":
        """Each path takes the place of the model that has its fingerprint."""
        models = dict(self.models)
        for moved in map(pin, paths):
            names = [name for name, source in models.items() if source.fingerprint == moved.fingerprint]
            if not names:
                trained_on = " or ".join(self.models)
                raise InputError(f"{moved.name}: this predictor's weights differ from those trained on ({trained_on})")
            models |= dict.fromkeys(names, moved)
        return replace(self, models=models)

    def with_translator(self) -> "Manifest":
        """For input without pseudo-PEs. A model that the run never had to call is pinned only now."""
        if not self.pseudo_pe_model or self.pseudo_pe_model in self.models:
            return self
        return replace(self, models=self.models | {self.pseudo_pe_model: pin(self.pseudo_pe_model)})


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def add_content(folder: Location, content: bytes, stem: str, suffix: str) -> tuple[str, int]:
    """Its name and size. Names hold a digest of the content, so a new ensemble overwrites nothing of an earlier one."""
    name = f"{stem}-{_digest(content)}{suffix}"
    (folder / name).write_bytes(content)
    return name, len(content)


def add_file(folder: Location, source: Location, stem: str) -> tuple[str, int]:
    return add_content(folder, source.read_bytes(), stem, source.suffix)


def checked_file(folder: Location, name: str) -> Location:
    if not OWN_FILE.fullmatch(name) or f"-{_digest((folder / name).read_bytes())}." not in name:
        raise InputError(f"{folder / name}: this file is truncated or damaged; copy the ensemble again")
    return folder / name


def ensemble_files(folder: Location) -> list[Location]:
    """Without what the user keeps beside them."""
    return [folder / name for name in folder.names() if name == MANIFEST or OWN_FILE.fullmatch(name)]


def commit(folder: Location, manifest: Manifest) -> None:
    """Writing the manifest is the one step that turns the earlier ensemble into the new one."""
    (folder / MANIFEST).write_json({"format_version": FORMAT_VERSION} | asdict(manifest))
    used = {member.file for member in manifest.members} | {manifest.edit_rates_file, *manifest.translator_files}
    for name in filter(OWN_FILE.fullmatch, set(folder.names()) - used):
        (folder / name).delete()


def read_manifest(folder: Location) -> Manifest:
    file = folder / MANIFEST
    if not file.is_file():
        hint = f"; did you mean {folder / 'ensemble'}?" if (folder / "ensemble" / MANIFEST).is_file() else ""
        raise InputError(f"{folder}: not an ensemble (it has no {MANIFEST}){hint}")
    content = file.read_versioned(FORMAT_VERSION)
    try:
        if content.pop("format_version") == 1:
            content = {key: value for key, value in content.items() if key != "text"} | {"pairs": [content["pair"]]}
        content |= {
            "pair": content["pair"] and usual_pair(content["pair"]),
            "pairs": list(map(usual_pair, content["pairs"])),
        }
        for name in ("thresholds_by_pair", "calibration_by_pair"):
            content[name] = {usual_pair(pair): own for pair, own in content.get(name, {}).items()}
        content["members"] = [Member(**member) for member in content["members"]]
        content["models"] = {name: ModelSource(**source) for name, source in content["models"].items()}
        manifest = Manifest(**content)
        plugins.require(manifest.plugins, folder)
        if not manifest.settings:
            raise InputError(f"{file}: lists no members")
    except (KeyError, TypeError, SettingError) as error:
        raise InputError(f"{file}: damaged, or written by a newer qe-ray ({error})") from error
    return manifest


def warn_of_training_words(folder: Location, inherited: bool = False) -> None:
    """Of what can still give training text away. `inherited` translators learnt nothing in this run."""
    if (manifest := read_manifest(folder)).translator_files and not inherited:
        log.warning(
            f"{folder}: its adapted translators learnt from the training post-edits, and can repeat parts of them. "
            "To share one without them, train with evidence.adapted_hints=false"
        )
    if (name := manifest.edit_rates_file) and EditRates((folder / name).read_json()).confirms_words:
        log.warning(
            f"{folder / name} keeps the exact counts of an earlier release, so a guess at one of their training words "
            "can be confirmed. To share a model without them, train it anew"
        )
