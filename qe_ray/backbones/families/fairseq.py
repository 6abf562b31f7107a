"""fairseq's Transformer checkpoints, read without fairseq, which cannot be imported on Python 3.11 or later."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from torch import Tensor

from qe_ray import plugins
from qe_ray.backbones.base import ModelFiles
from qe_ray.backbones.families.weights import Names, Shape, Weights, joined_table, target_offset
from qe_ray.backbones.nn.layers import Dense
from qe_ray.backbones.nn.stack import Embedding, Stack, sinusoids
from qe_ray.backbones.nn.transformer import Transformer
from qe_ray.backbones.tokenise import subwords
from qe_ray.backbones.tokenise.encoding import Tokeniser
from qe_ray.backbones.tokenise.vocabulary import Vocabulary
from qe_ray.errors import InputError

NAMES = Names(
    projections=("q", "k", "v", "out"),
    self_attention="layers.{n}.self_attn.{p}_proj",
    self_norm="layers.{n}.self_attn_layer_norm",
    cross_attention="layers.{n}.encoder_attn.{p}_proj",
    cross_norm="layers.{n}.encoder_attn_layer_norm",
    up="layers.{n}.fc1",
    down="layers.{n}.fc2",
    feed_forward_norm="layers.{n}.final_layer_norm",
    final_norm="layer_norm",
)
FIRST_POSITION = 2
END = 2
_UNLISTED = ["<s>", "<pad>", "</s>", "<unk>"]
_ARCHITECTURES = re.compile(r"transformer(_(tiny|base|iwslt_de_en|(vaswani_)?wmt_en_(de|fr)(_big)?(_t2t)?))?")
# These change the computation without leaving a tensor of their own.
_UNSUPPORTED = ("no_token_positional_embeddings", "cross_self_attention", "no_cross_attention")
_UNUSED = r"\.version$|\._float_tensor$|^encoder\.layers\.\d+\.(in_proj|out_proj|fc1|fc2)_(weight|bias)$"


def _as_dict(settings: Any) -> dict[str, Any]:
    return settings if isinstance(settings, dict) else getattr(settings, "__dict__", {})


def _settings(checkpoint: dict[str, Any]) -> dict[str, Any]:
    """In the flat form of the old `args`, whichever way the checkpoint keeps them."""
    config = _as_dict(checkpoint.get("cfg"))
    flat = _as_dict(checkpoint.get("args")) | _as_dict(config.get("task")) | _as_dict(config.get("model"))
    for side in ("encoder", "decoder"):
        flat |= {f"{side}_{key}": value for key, value in _as_dict(flat.get(side)).items()}
    return flat


def _modern_names(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    renamed: dict[str, Tensor] = {}
    for name, tensor in tensors.items():
        name = name.replace("layer_norms.0", "self_attn_layer_norm").replace("layer_norms.1", "final_layer_norm")
        if fused := re.fullmatch(r"(.*_attn)\.in_proj_(weight|bias)", name):
            renamed |= {f"{fused[1]}.{p}_proj.{fused[2]}": part for p, part in zip("qkv", tensor.chunk(3), strict=True)}
        else:
            renamed[name] = tensor
    return renamed


def _vocabulary(file: Path, language: str, other: str, rows: int, offset: int) -> Vocabulary:
    dictionary = subwords.file_for(file.parent, language, other, [f"dict.{language}.txt", "dict.txt"])
    if dictionary is None:
        raise InputError(f"{file}: dict.{language}.txt must lie beside it")
    lines = (line.removesuffix(" #fairseq:overwrite") for line in subwords.lines_of(dictionary) if line)
    tokens = _UNLISTED + [line.rpartition(" ")[0] for line in lines]
    if len(tokens) != rows:
        raise InputError(f"{dictionary}: gives {len(tokens)} tokens, but {file.name} embeds {rows}")
    splitter = subwords.splitter_beside(file, tokens, language, other)
    return subwords.dictionary_vocabulary({token: number for number, token in enumerate(tokens)}, splitter, offset)


def _tables(weights: Weights) -> tuple[Tensor, Tensor]:
    return weights.take("encoder.embed_tokens.weight"), weights.take("decoder.embed_tokens.weight")


def _max_length(settings: dict[str, Any]) -> int:
    return min(settings.get(f"max_{side}_positions") or 1024 for side in ("source", "target"))


def network(files: ModelFiles) -> Transformer:
    file, settings = files.path, _settings(files.config)
    architecture = str(settings.get("arch") or settings.get("_name"))
    if not _ARCHITECTURES.fullmatch(architecture):
        raise InputError(f"{file}: the architecture {architecture} is not one we run; fairseq's `transformer` is")
    for option in filter(settings.get, _UNSUPPORTED):
        raise InputError(f"{file}: was trained with {option}, which we do not run")
    weights = Weights(replace(files, tensors=_modern_names(files.tensors)))
    source_table, target_table = _tables(weights)
    if (width := source_table.shape[1]) != target_table.shape[1]:
        raise InputError(f"{file}: its encoder and decoder differ in width, which we do not run")
    table, offset = joined_table(source_table, target_table)
    length = _max_length(settings)

    def stack(side: str) -> Stack:
        shape = Shape(
            layers=settings[f"{side}_layers"],
            heads=settings[f"{side}_attention_heads"],
            pre_norm=bool(settings.get(f"{side}_normalize_before")),
            activation=str(settings.get("activation_fn") or "relu"),
        )
        learned = weights.optional(f"{side}.embed_positions.weight")
        positions = sinusoids(length, width, FIRST_POSITION) if learned is None else learned[FIRST_POSITION:]
        scale = 1.0 if settings.get("no_scale_embedding") else width**0.5
        norm = weights.optional_norm(f"{side}.layernorm_embedding", shape.eps)
        return weights.stack(side, NAMES, shape, Embedding(table, scale, positions, norm=norm))

    encoder, decoder = stack("encoder"), stack("decoder")
    output = weights.optional("decoder.output_projection.weight", "decoder.embed_out")
    weights.check_all_taken(_UNUSED)
    return Transformer(
        encoder, decoder, Dense(table[offset:] if output is None else output, None), target_offset=offset
    )


def tokeniser(files: ModelFiles, languages: tuple[str, str]) -> Tokeniser:
    file, settings = files.path, _settings(files.config)
    if (settings.get("target_lang"), settings.get("source_lang")) == languages:
        raise InputError(f"{file}: translates {languages[1]}-{languages[0]}, not {'-'.join(languages)}")
    source_table, target_table = _tables(Weights(files))
    offset = target_offset(source_table, target_table)
    return Tokeniser(
        source=_vocabulary(file, languages[0], languages[1], len(source_table), 0),
        target=_vocabulary(file, languages[1], languages[0], len(target_table), offset),
        encoder_start=[],
        source_end=[END],
        target_end=END + offset,
        max_length=_max_length(settings),
        decoder_start=[END + offset],
    )


@plugins.family("fairseq")
class Fairseq:
    network, tokeniser = staticmethod(network), staticmethod(tokeniser)
