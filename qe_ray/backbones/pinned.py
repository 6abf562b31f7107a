"""Opening pinned models. A process opens each once and keeps it, however many trials, members or threads use it."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import SimpleNamespace

from qe_ray import plugins
from qe_ray.backbones.base import ModelFiles, Network, Predictor
from qe_ray.backbones.families import plain
from qe_ray.backbones.families.weights import read_checkpoint
from qe_ray.backbones.nn.transformer import TransformerPredictor
from qe_ray.backbones.plan import Architecture, TrunkPlan
from qe_ray.backbones.sources import ModelSource, verified_path, weight_files
from qe_ray.backbones.tokenise.encoding import Tokeniser
from qe_ray.config.settings import TrialSettings
from qe_ray.errors import InputError
from qe_ray.hardware import Compute
from qe_ray.storage import Location
from qe_ray.text.languages import languages_of

_OPENING = threading.RLock()


def _from_folder(source: ModelSource, folder: Path) -> Predictor:
    from transformers import AutoConfig

    written = Location.of(folder / "config.json").read_json()
    kind, known = written.get("model_type"), plugins.family.classes
    refusal = InputError(
        f"{folder}: the architecture {kind} is not one we run ({', '.join(known)}, a masked-language-model encoder "
        "that transformers knows, or a plugin's family)"
    )
    try:
        config = AutoConfig.from_pretrained(folder, trust_remote_code=False, local_files_only=True)
    except ValueError as error:
        if kind not in plugins.family.users:
            raise refusal from error
        config = SimpleNamespace(**written)
    tensors = {key: tensor for file in weight_files(folder) for key, tensor in read_checkpoint(file).items()}
    files = ModelFiles(folder, config, tensors)
    if kind in known:
        # What a plugin makes of the same files may change with any edit.
        fingerprint = None if kind in plugins.family.users else f"{source.fingerprint} {written}"
        return TransformerPredictor(source.name, known[kind](), files, fingerprint)
    if not plain.can_run(files):
        raise refusal
    return plain.PlainPredictor(source.name, files)


def _from_checkpoint(name: str, file: Path) -> Predictor:
    checkpoint = read_checkpoint(file)
    if not isinstance(checkpoint.get("model"), dict):
        raise InputError(f"{file}: neither a fairseq nor a THUMT checkpoint; for a hub model, name its folder")
    settings = {key: checkpoint[key] for key in ("args", "cfg") if key in checkpoint}
    family = plugins.family["fairseq" if settings else "thumt"]()
    return TransformerPredictor(name, family, ModelFiles(file, settings, checkpoint["model"]))


@cache
def _predictor(source: ModelSource) -> Predictor:
    path = verified_path(source)
    return _from_checkpoint(source.name, path) if path.is_file() else _from_folder(source, path)


@cache
def _tokeniser(source: ModelSource, pair: str | None) -> Tokeniser:
    return _predictor(source).tokeniser(languages_of(pair))


@cache
def _network(source: ModelSource, compute: Compute) -> Network:
    return _predictor(source).network(compute)


@dataclass(frozen=True)
class PinnedModels:
    """The pretrained models of a run or ensemble, under the names that its settings use."""

    sources: Mapping[str, ModelSource]
    # A model of one pair reads every row as of that pair, as it was trained to. None lets each row's own pair decide.
    pair: str | None
    compute: Compute = field(default_factory=Compute)

    def predictor(self, name: str) -> Predictor:
        with _OPENING:
            return _predictor(self.sources[name])

    def architecture(self, name: str) -> Architecture:
        return self.predictor(name).architecture

    def plan(self, settings: TrialSettings) -> TrunkPlan:
        return TrunkPlan.of(settings, self.architecture(settings.predictor))

    def tokeniser(self, name: str, pair: str | None = None) -> Tokeniser:
        with _OPENING:
            # An encoder spells all languages alike.
            return _tokeniser(self.sources[name], self.pair or pair if self.architecture(name).translates else None)

    def network(self, name: str) -> Network:
        with _OPENING:
            return _network(self.sources[name], self.compute)

    def user_families(self, name: str) -> dict[str, type]:
        """The plugin's family that runs this model, if any."""
        own = type(getattr(self.predictor(name), "family", None))
        return {kind: cls for kind, cls in plugins.family.users.items() if cls is own}

    def translator(self, name: str) -> TransformerPredictor:
        if (
            not isinstance(predictor := self.predictor(name), TransformerPredictor)
            or not predictor.architecture.translates
        ):
            raise InputError(f"{name}: has no decoder, so it cannot translate a pseudo-PE")
        return predictor
