"""Encoder-only models: BERT, mBERT, multilingual MiniLM, RoBERTa and XLM-R."""

from pathlib import Path
from typing import Any

from torch import Tensor

from qe_ray.model.predictors.base import Network, Predictor
from qe_ray.model.predictors.stack import Embedding
from qe_ray.model.predictors.vocabulary import hub_vocabulary, load_tokenizer
from qe_ray.model.predictors.weights import Names, Shape, Weights

NAMES = Names(
    projections=("self.query", "self.key", "self.value", "output.dense"),
    self_attention="layer.{n}.attention.{p}",
    self_norm="layer.{n}.attention.output.LayerNorm",
    up="layer.{n}.intermediate.dense",
    down="layer.{n}.output.dense",
    feed_forward_norm="layer.{n}.output.LayerNorm",
)


def load(folder: Path, config: Any, tensors: dict[str, Tensor], languages: tuple[str, str]) -> Predictor:
    weights = Weights(tensors, folder, prefix=r"(bert|roberta)\.")
    first_position = 0 if config.model_type == "bert" else config.pad_token_id + 1
    positions = weights.take("embeddings.position_embeddings.weight")[first_position:]
    token_types = weights.take("embeddings.token_type_embeddings.weight")
    embedding = Embedding(
        weights.take("embeddings.word_embeddings.weight"),
        positions=positions,
        segments=token_types,
        norm=weights.norm("embeddings.LayerNorm", config.layer_norm_eps),
    )
    shape = Shape(
        layers=config.num_hidden_layers,
        heads=config.num_attention_heads,
        pre_norm=False,
        activation=config.hidden_act,
        eps=config.layer_norm_eps,
    )
    network = Network(weights.stack("encoder", NAMES, shape, embedding))
    weights.check_all_taken(unused=r"^(pooler|cls|lm_head|classifier)\.|_ids$")
    tokenizer = load_tokenizer(folder)
    vocabulary = hub_vocabulary(tokenizer)
    # The tokeniser's own pair of texts shows how many separators it writes, and whether it marks the second.
    example = tokenizer("a", "a", return_token_type_ids=True)
    separators = max(1, example["input_ids"].count(tokenizer.sep_token_id) - 1)
    return Predictor(
        network=network,
        source=vocabulary,
        target=vocabulary,
        encoder_start=[tokenizer.cls_token_id],
        source_end=[tokenizer.sep_token_id] * separators,
        target_end=tokenizer.sep_token_id,
        max_length=len(positions),
        two_token_types=len(token_types) > 1 and any(example["token_type_ids"]),
    )
