"""Which models a run would download, and stand-ins with which to check and time it before they are here."""

import json
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from qe_ray.backbones.hub_errors import hub_trouble
from qe_ray.backbones.sources import SMALL_FILES, WEIGHT_FILES, ModelSource, pin
from qe_ray.errors import InputError
from qe_ray.scratch import Scratch

_WEIGHT_SPREAD = 0.02


def _missing_bytes(name: str, revision: str | None) -> int:
    """Of a hub model's weights. Whatever keeps the hub from answering, opening the model will report."""
    from huggingface_hub import snapshot_download

    if Path(name).expanduser().exists():
        return 0
    with suppress(Exception):
        for patterns in WEIGHT_FILES:
            if files := snapshot_download(name, revision=revision, allow_patterns=patterns, dry_run=True):
                return sum(file.file_size or 0 for file in files if file.will_download)
    return 0


def _write_random_model(name: str, revision: str | None, folder: Path) -> None:
    """The real tokeniser and architecture, with random weights."""
    import transformers
    from huggingface_hub import snapshot_download

    try:
        shutil.copytree(snapshot_download(name, revision=revision, allow_patterns=SMALL_FILES), folder)
        config = transformers.AutoConfig.from_pretrained(folder, trust_remote_code=False)
    except Exception as error:
        raise InputError(f"{name}: its configuration cannot be read: {hub_trouble(error)}") from error
    named = json.loads((folder / "config.json").read_bytes()).get("architectures") or [""]
    build: Any = getattr(transformers, named[0], transformers.AutoModel.from_config)
    # Initialising each layer in its own way takes many times as long.
    with torch.device("meta"):
        model = build(config)
    model.to_empty(device="cpu").tie_weights()
    with torch.no_grad():
        for weight in model.parameters():
            weight.uniform_(-_WEIGHT_SPREAD, _WEIGHT_SPREAD)
    model.save_pretrained(folder)


class Downloads:
    """Finds a model's source as a run does, but downloads no weights."""

    def __init__(self) -> None:
        # By name, for the models that are not here yet.
        self.bytes: dict[str, int] = {}
        # Spent on making stand-ins, which a real run does not.
        self.seconds = 0.0
        self._stand_ins: dict[str, ModelSource] = {}
        self._scratch = Scratch()

    def __call__(self, name: str, known: ModelSource | None) -> ModelSource:
        if name in self._stand_ins:
            return self._stand_ins[name]
        where = (known.name, known.revision) if known else (name, None)
        if not (size := _missing_bytes(*where)):
            return known or pin(name)
        started = time.perf_counter()
        _write_random_model(*where, folder := Path(self._scratch.name) / str(len(self.bytes)))
        self.bytes[name], self._stand_ins[name] = size, pin(str(folder))
        self.seconds += time.perf_counter() - started
        return self._stand_ins[name]
