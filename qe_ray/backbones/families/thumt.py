"""Checkpoints of THUMT's PyTorch Transformer."""

from pathlib import Path
from typing import Any

import torch

from qe_ray import plugins
from qe_ray.backbones.base import ModelFiles
from qe_ray.backbones.families.weights import Names, Shape, Weights
from qe_ray.backbones.nn.layers import Dense, frozen
from qe_ray.backbones.nn.stack import Embedding, Stack, sinusoids
from qe_ray.backbones.nn.transformer import Transformer
from qe_ray.backbones.tokenise import subwords
from qe_ray.backbones.tokenise.encoding import Tokeniser
from qe_ray.backbones.tokenise.vocabulary import Vocabulary
from qe_ray.errors import InputError
from qe_ray.storage import Location

NAMES = Names(
    projections=("q", "k", "v", "o"),
    self_attention="layers.{n}.self_attention.attention.{p}_transform",
    self_norm="layers.{n}.self_attention.layer_norm",
    cross_attention="layers.{n}.encdec_attention.attention.{p}_transform",
    cross_norm="layers.{n}.encdec_attention.layer_norm",
    up="layers.{n}.feed_forward.ffn_layer.input_transform",
    down="layers.{n}.feed_forward.ffn_layer.output_transform",
    feed_forward_norm="layers.{n}.feed_forward.layer_norm",
    final_norm="layer_norm",
)
END = 1
# THUMT's positions have no limit of their own; this is fairseq's.
MAX_LENGTH = 1024


def _settings(file: Path) -> dict[str, Any]:
    settings: dict[str, Any] = {}
    for beside in filter(Path.is_file, (file.with_name("params.json"), file.with_name("transformer.json"))):
        settings |= Location.of(beside).read_json()
    if settings.get("model", "transformer") != "transformer":
        raise InputError(f"{file}: the architecture {settings['model']} is not one we run; THUMT's `transformer` is")
    for key in {"num_heads", "num_encoder_layers", "num_decoder_layers"} - settings.keys():
        raise InputError(f"{file}: params.json and transformer.json must lie beside it and give {key}")
    return settings


def _vocabulary(file: Path, listed: str, language: str, other: str, rows: int, offset: int) -> Vocabulary:
    """`listed` is the path at training time, which seldom holds on another machine."""
    places = [file.parent / Path(listed).name, file.parent / listed]
    found = next(filter(Path.is_file, places), None) or subwords.file_for(file.parent, language, other, ["*vocab*"])
    if found is None:
        raise InputError(f"{file}: its {language} vocabulary ({listed or f'vocab.{language}.txt'}) must lie beside it")
    tokens = [line.strip(" \t") for line in subwords.lines_of(found)]
    if len(tokens) != rows or tokens[:3] != ["<pad>", "<eos>", "<unk>"]:
        raise InputError(f"{found}: has {len(tokens)} tokens, but {file.name} embeds {rows}, from <pad>, <eos>, <unk>")
    splitter = subwords.splitter_beside(file, tokens, language, other)
    return subwords.dictionary_vocabulary({token: number for number, token in enumerate(tokens)}, splitter, offset)


def network(files: ModelFiles) -> Transformer:
    settings, weights = _settings(files.path), Weights(files)
    source, target = (weights.take(f"{side}_embedding", "weights").float() for side in ("source", "target"))
    width, offset = source.shape[1], len(source)
    # The source's bias is folded into its rows, and a last row of zeros is the decoder's first input.
    table = frozen(torch.cat([source + weights.take("bias") / width**0.5, target, source.new_zeros(1, width)]))

    def stack(side: str) -> Stack:
        shape = Shape(
            layers=settings[f"num_{side}_layers"],
            heads=settings["num_heads"],
            pre_norm=f"{side}.layer_norm.weight" in weights.tensors,
            activation="relu",
        )
        return weights.stack(side, NAMES, shape, Embedding(table, width**0.5, sinusoids(MAX_LENGTH, width)))

    encoder, decoder = stack("encoder"), stack("decoder")
    output = weights.optional("softmax_weights")
    weights.check_all_taken(unused="^$")
    logits = Dense(table[offset:-1] if output is None else output, None)
    return Transformer(encoder, decoder, logits, target_offset=offset)


def tokeniser(files: ModelFiles, languages: tuple[str, str]) -> Tokeniser:
    file, listed = files.path, _settings(files.path).get("vocab") or ["", ""]
    source_rows, target_rows = (len(Weights(files).take(f"{s}_embedding", "weights")) for s in ("source", "target"))
    return Tokeniser(
        source=_vocabulary(file, listed[0], languages[0], languages[1], source_rows, 0),
        target=_vocabulary(file, listed[-1], languages[1], languages[0], target_rows, source_rows),
        encoder_start=[],
        source_end=[END],
        target_end=END + source_rows,
        max_length=MAX_LENGTH,
        decoder_start=[source_rows + target_rows],
    )


@plugins.family("thumt")
class Thumt:
    network, tokeniser = staticmethod(network), staticmethod(tokeniser)
