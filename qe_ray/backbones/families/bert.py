"""Encoder-only models: BERT, mBERT, multilingual MiniLM, RoBERTa and XLM-R."""

from typing import Any

from qe_ray import plugins
from qe_ray.backbones.base import ModelFiles
from qe_ray.backbones.families.weights import Names, Shape, Weights
from qe_ray.backbones.nn.stack import Embedding
from qe_ray.backbones.nn.transformer import Transformer
from qe_ray.backbones.tokenise.encoding import Tokeniser
from qe_ray.backbones.tokenise.vocabulary import hub_vocabulary, kept_tokenizer

NAMES = Names(
    projections=("self.query", "self.key", "self.value", "output.dense"),
    self_attention="layer.{n}.attention.{p}",
    self_norm="layer.{n}.attention.output.LayerNorm",
    up="layer.{n}.intermediate.dense",
    down="layer.{n}.output.dense",
    feed_forward_norm="layer.{n}.output.LayerNorm",
)


def _first_position(config: Any) -> int:
    return 0 if config.model_type == "bert" else config.pad_token_id + 1


def network(files: ModelFiles) -> Transformer:
    config, weights = files.config, Weights(files, prefix=r"(bert|roberta)\.")
    embedding = Embedding(
        weights.take("embeddings.word_embeddings.weight"),
        positions=weights.take("embeddings.position_embeddings.weight")[_first_position(config) :],
        segments=weights.take("embeddings.token_type_embeddings.weight"),
        norm=weights.norm("embeddings.LayerNorm", config.layer_norm_eps),
    )
    shape = Shape(
        layers=config.num_hidden_layers,
        heads=config.num_attention_heads,
        pre_norm=False,
        activation=config.hidden_act,
        eps=config.layer_norm_eps,
    )
    encoder = weights.stack("encoder", NAMES, shape, embedding)
    weights.check_all_taken(unused=r"^(pooler|cls|lm_head|classifier)\.|_ids$")
    return Transformer(encoder)


def pair_tokeniser(tokenizer: Any, max_length: int, token_types: int, lead: str = "") -> Tokeniser:
    # The tokeniser's own pair of texts shows how many separators it writes, and whether it marks the second.
    example = tokenizer("a", "a", return_token_type_ids=True)
    separators, vocabulary = (
        max(1, example["input_ids"].count(tokenizer.sep_token_id) - 1),
        hub_vocabulary(tokenizer, lead),
    )
    return Tokeniser(
        source=vocabulary,
        target=vocabulary,
        encoder_start=[tokenizer.cls_token_id],
        source_end=[tokenizer.sep_token_id] * separators,
        target_end=tokenizer.sep_token_id,
        max_length=max_length,
        two_token_types=token_types > 1 and any(example["token_type_ids"]),
    )


def tokeniser(files: ModelFiles, languages: tuple[str, str]) -> Tokeniser:
    length = files.config.max_position_embeddings - _first_position(files.config)
    return pair_tokeniser(kept_tokenizer(files.path), length, files.config.type_vocab_size)


@plugins.family("bert", "roberta", "xlm-roberta")
class Bert:
    network, tokeniser = staticmethod(network), staticmethod(tokeniser)
