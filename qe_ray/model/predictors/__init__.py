"""Pretrained models, a file a family, all loaded into one Transformer implementation."""

from functools import cache
from pathlib import Path

from qe_ray.errors import InputError
from qe_ray.model.hardware import DTYPES, device
from qe_ray.model.predictors import bartlike, bert, fairseq, t5, thumt
from qe_ray.model.predictors.base import Predictor
from qe_ray.model.predictors.layers import Dense, Int8Dense
from qe_ray.model.predictors.sources import ModelSource, verified_path, weight_files
from qe_ray.model.predictors.weights import read_checkpoint
from qe_ray.storage import Location

_HUB_FAMILIES = {
    "t5": t5.load,
    "mt5": t5.load,
    "bert": bert.load,
    "roberta": bert.load,
    "xlm-roberta": bert.load,
    "fsmt": bartlike.load,
    "marian": bartlike.load,
    "m2m_100": bartlike.load,
    "mbart": bartlike.load,
}


def _from_folder(folder: Path, languages: tuple[str, str]) -> Predictor:
    family = Location.of(folder / "config.json").read_json().get("model_type")
    if family not in _HUB_FAMILIES:
        raise InputError(f"{folder}: the architecture {family} is not one we run ({', '.join(_HUB_FAMILIES)})")
    from transformers import AutoConfig

    config = AutoConfig.from_pretrained(folder, trust_remote_code=False, local_files_only=True)
    tensors = {name: tensor for file in weight_files(folder) for name, tensor in read_checkpoint(file).items()}
    return _HUB_FAMILIES[family](folder, config, tensors, languages)


def _from_checkpoint(file: Path, languages: tuple[str, str]) -> Predictor:
    checkpoint = read_checkpoint(file)
    if not isinstance(checkpoint.get("model"), dict):
        raise InputError(f"{file}: neither a fairseq nor a THUMT checkpoint; for a hub model, name its folder")
    family = fairseq if checkpoint.keys() & {"args", "cfg"} else thumt
    return family.load(file, checkpoint, languages)


@cache
def load_predictor(source: ModelSource, pair: str, precision: str, /) -> Predictor:
    """Loaded once a process, however many trials or members use it."""
    path = verified_path(source)
    source_language, _, target_language = pair.partition("-")
    predictor = (_from_checkpoint if path.is_file() else _from_folder)(path, (source_language, target_language))
    for name, module in list(predictor.named_modules()):
        if isinstance(module, Dense) and precision == "int8":
            predictor.set_submodule(name, Int8Dense(module))
        elif isinstance(module, Dense) and precision == "bf16":
            module.freeze_as(DTYPES[precision])
    return predictor.to(device())
