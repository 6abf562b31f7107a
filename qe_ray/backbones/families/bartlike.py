"""The hub's families that keep fairseq's tensor names: FSMT, Marian, M2M100, NLLB and mBART-50."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch import Tensor

from qe_ray import plugins
from qe_ray.backbones.base import ModelFiles
from qe_ray.backbones.families.fairseq import FIRST_POSITION, NAMES
from qe_ray.backbones.families.weights import Shape, Weights, joined_table, target_offset
from qe_ray.backbones.nn.layers import Dense
from qe_ray.backbones.nn.stack import Embedding, Stack, sinusoids
from qe_ray.backbones.nn.transformer import Transformer
from qe_ray.backbones.tokenise import subwords
from qe_ray.backbones.tokenise.encoding import Tokeniser
from qe_ray.backbones.tokenise.vocabulary import Vocabulary, hub_vocabulary, load_tokenizer
from qe_ray.errors import InputError
from qe_ray.text.languages import language_token

_LANGUAGE_TOKEN = re.compile(r"__[a-z]{2,3}__|[a-z]{2}_[A-Z]{2}|[a-z]{3}_[A-Z][a-z]{3}")


@dataclass
class _Text:
    source: Vocabulary
    target: Vocabulary
    source_language: list[int] = field(default_factory=list)
    target_language: list[int] = field(default_factory=list)


def _index(file: Path) -> dict[str, int]:
    return json.loads("".join(subwords.lines_of(file)))


def _fsmt_text(folder: Path, config: Any, languages: tuple[str, str], offset: int) -> _Text:
    """transformers' own tokeniser would encode the target with the source's vocabulary."""
    from sacremoses import MosesPunctNormalizer

    if tuple(config.langs) != languages:
        raise InputError(f"{folder}: translates {'-'.join(config.langs)}, not {'-'.join(languages)}")
    splitter = subwords.bpe(folder / "merges.txt")

    def fairseq_spelling(token: str) -> str:
        if token in ("<s>", "<pad>", "</s>", "<unk>"):
            return token
        return token.removesuffix(subwords.END_OF_WORD) if token.endswith(subwords.END_OF_WORD) else token + "@@"

    def side(name: str, language: str, offset: int) -> Vocabulary:
        index = {fairseq_spelling(token): number for token, number in _index(folder / name).items()}
        normaliser = MosesPunctNormalizer(language, pre_replace_unicode_punct=True, post_remove_control_chars=True)
        return subwords.dictionary_vocabulary(index, splitter, offset, normaliser.normalize)

    return _Text(side("vocab-src.json", languages[0], 0), side("vocab-tgt.json", languages[1], offset))


def _marian_text(folder: Path, config: Any, languages: tuple[str, str], offset: int) -> _Text:
    index = _index(folder / "vocab.json")
    target_index = _index(folder / "target_vocab.json") if (folder / "target_vocab.json").is_file() else index
    source, target = (
        subwords.dictionary_vocabulary(known, subwords.sentencepiece(folder / name), shift, running_text=True)
        for known, name, shift in ((index, "source.spm", 0), (target_index, "target.spm", offset))
    )
    # A model with several target languages is told which one at the start of the source.
    codes = [token for token in index if re.fullmatch(r">>\w+<<", token)]
    return _Text(source, target, [index[language_token(languages[1], codes, folder)]] if codes else [])


def _multilingual_text(folder: Path, config: Any, languages: tuple[str, str], offset: int) -> _Text:
    tokenizer = load_tokenizer(folder)
    if config.model_type == "mbart" and "50" not in type(tokenizer).__name__:
        raise InputError(f"{folder}: of the mBART models, only mBART-50 is supported")
    known = tokenizer.get_vocab() | getattr(tokenizer, "lang_token_to_id", {})
    codes = {token: number for token, number in known.items() if _LANGUAGE_TOKEN.fullmatch(token)}
    vocabulary = hub_vocabulary(tokenizer)
    vocabulary.special.update(codes.values())
    source, target = (codes[language_token(language, codes, folder)] for language in languages)
    return _Text(vocabulary, vocabulary, [source], [target])


_TEXT: dict[str, Callable[[Path, Any, tuple[str, str], int], _Text]] = {
    "fsmt": _fsmt_text,
    "marian": _marian_text,
    "m2m_100": _multilingual_text,
    "mbart": _multilingual_text,
}
_OUTPUTS = ("lm_head.weight", "decoder.output_projection.weight")


def _tables(weights: Weights) -> tuple[Tensor, Tensor]:
    encoder, decoder = "encoder.embed_tokens.weight", "decoder.embed_tokens.weight"
    source = weights.take(encoder, "shared.weight", decoder, *_OUTPUTS)
    return source, weights.take(decoder, "shared.weight", *_OUTPUTS, encoder)


def network(files: ModelFiles) -> Transformer:
    config, weights = files.config, Weights(files, prefix=r"model\.")
    family, width, length = config.model_type, config.d_model, config.max_position_embeddings
    table, offset = joined_table(*_tables(weights))

    def stack(side: str) -> Stack:
        if family == "mbart":
            positions = weights.take(f"{side}.embed_positions.weight")[FIRST_POSITION:]
        elif family == "marian":
            positions = sinusoids(length, width, steps=width // 2)
        else:
            positions = sinusoids(length, width, FIRST_POSITION)
        shape = Shape(
            layers=getattr(config, f"{side}_layers"),
            heads=getattr(config, f"{side}_attention_heads"),
            pre_norm=family in ("m2m_100", "mbart"),
            activation=config.activation_function,
        )
        norm = weights.optional_norm(f"{side}.layernorm_embedding", shape.eps)
        scale = width**0.5 if config.scale_embedding else 1.0
        return weights.stack(side, NAMES, shape, Embedding(table, scale, positions, norm=norm))

    encoder, decoder = stack("encoder"), stack("decoder")
    output, bias = weights.optional(*_OUTPUTS), weights.optional("final_logits_bias")
    weights.check_all_taken(unused=r"\.embed_positions\.")
    logits = Dense(table[offset:] if output is None else output, None if bias is None else bias.flatten())
    return Transformer(encoder, decoder, logits, target_offset=offset)


def tokeniser(files: ModelFiles, languages: tuple[str, str]) -> Tokeniser:
    config, offset = files.config, target_offset(*_tables(Weights(files, prefix=r"model\.")))
    text = _TEXT[config.model_type](files.path, config, languages, offset)
    start = config.pad_token_id if config.model_type == "marian" else config.eos_token_id
    return Tokeniser(
        source=text.source,
        target=text.target,
        encoder_start=text.source_language,
        source_end=[config.eos_token_id],
        target_end=config.eos_token_id + offset,
        max_length=config.max_position_embeddings,
        decoder_start=[start + offset, *text.target_language],
    )


@plugins.family(*_TEXT)
class BartLike:
    network, tokeniser = staticmethod(network), staticmethod(tokeniser)
