"""Translation through CTranslate2 in int8, for the case that it was measured to speed up: T5 on a CPU."""

import json
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

import torch
from filelock import FileLock

from qe_ray.backbones.pinned import PinnedModels
from qe_ray.backbones.sources import ModelSource, verified_path
from qe_ray.backbones.translate.greedy import ends_in_loop, most_steps, running_text, translate
from qe_ray.hardware import CPU
from qe_ray.storage import Location

_BATCH_SENTENCES = 64


def can_speed_up(models: PinnedModels, name: str) -> bool:
    config = Location.of(verified_path(models.sources[name]) / "config.json")
    usable = models.compute.device == CPU and find_spec("ctranslate2") is not None
    return usable and config.is_file() and config.read_json().get("model_type") == "t5"


def _converted(source: ModelSource, cache: Path) -> Path:
    from ctranslate2.converters import TransformersConverter

    cache.mkdir(parents=True, exist_ok=True)
    folder = cache / source.fingerprint
    with FileLock(folder.with_suffix(".lock")):
        if not folder.is_dir():
            partial = folder.with_suffix(".partial")
            TransformersConverter(str(verified_path(source))).convert(str(partial), quantization="int8", force=True)
            partial.rename(folder)
    return folder


class FastTranslator:
    """CTranslate2 has no guard against loops, so a sentence that goes astray there is translated again by ours."""

    def __init__(self, models: PinnedModels, name: str, cache: Path) -> None:
        from ctranslate2 import Translator

        folder = _converted(models.sources[name], cache)
        self._models, self._name, self._tokeniser = models, name, models.tokeniser(name)
        self._engine = Translator(str(folder), intra_threads=torch.get_num_threads())
        self._pieces = json.loads((folder / "shared_vocabulary.json").read_bytes())
        self._ids = {piece: at for at, piece in enumerate(self._pieces)}

    def _text(self, pieces: list[str]) -> str | None:
        ids, tokeniser = [self._ids[piece] for piece in pieces], self._tokeniser
        whole = ids[-1:] == [tokeniser.target_end] and tokeniser.target.special.isdisjoint(ids[:-1])
        looped = any(ends_in_loop(ids[:end]) for end in range(len(ids)))
        return running_text(tokeniser, ids) if whole and not looped else None

    def __call__(self, sentences: Sequence[Sequence[str]]) -> list[str]:
        sources = [self._tokeniser.source_ids(words) for words in sentences]
        results = self._engine.translate_batch(
            [[self._pieces[at] for at in source] for source in sources],
            beam_size=1,
            max_batch_size=_BATCH_SENTENCES,
            max_input_length=0,
            max_decoding_length=max(most_steps(self._tokeniser, source) for source in sources),
            return_end_token=True,
        )
        texts = [self._text(r.hypotheses[0]) if words else "" for r, words in zip(results, sentences, strict=True)]
        astray = [words for words, text in zip(sentences, texts, strict=True) if text is None]
        again = iter(translate(self._models, self._name, astray))
        return [next(again) if text is None else text for text in texts]
