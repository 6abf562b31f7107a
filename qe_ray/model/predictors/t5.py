"""T5 and mT5."""

from pathlib import Path
from typing import Any

from torch import Tensor

from qe_ray.model.predictors.base import Network, Predictor
from qe_ray.model.predictors.languages import english_name
from qe_ray.model.predictors.layers import Dense, frozen
from qe_ray.model.predictors.stack import Embedding, RelativeBias, Stack
from qe_ray.model.predictors.vocabulary import hub_vocabulary, load_tokenizer
from qe_ray.model.predictors.weights import Names, Shape, Weights

TRAINED_LENGTH = 512


def _names(feed_forward: int, gated: bool) -> Names:
    last = f"block.{{n}}.layer.{feed_forward}"
    return Names(
        projections=("q", "k", "v", "o"),
        self_attention="block.{n}.layer.0.SelfAttention.{p}",
        self_norm="block.{n}.layer.0.layer_norm",
        cross_attention="block.{n}.layer.1.EncDecAttention.{p}",
        cross_norm="block.{n}.layer.1.layer_norm",
        up=f"{last}.DenseReluDense.{'wi_0' if gated else 'wi'}",
        gate=f"{last}.DenseReluDense.wi_1" if gated else "",
        down=f"{last}.DenseReluDense.wo",
        feed_forward_norm=f"{last}.layer_norm",
        final_norm="final_layer_norm",
    )


def load(folder: Path, config: Any, tensors: dict[str, Tensor], languages: tuple[str, str]) -> Predictor:
    weights = Weights(tensors, folder)
    table = frozen(weights.take("shared.weight", "encoder.embed_tokens.weight", "decoder.embed_tokens.weight"))

    def stack(side: str, layers: int) -> Stack:
        shape = Shape(
            layers=layers,
            heads=config.num_heads,
            pre_norm=True,
            activation=config.dense_act_fn,
            eps=config.layer_norm_epsilon,
            attention_scale=1.0,
        )
        buckets = weights.take(f"{side}.block.0.layer.0.SelfAttention.relative_attention_bias.weight")
        relative = RelativeBias(buckets, config.relative_attention_max_distance, both_ways=side == "encoder")
        names = _names(1 if side == "encoder" else 2, config.is_gated_act)
        return weights.stack(side, names, shape, Embedding(table), relative)

    network = Network(stack("encoder", config.num_layers), stack("decoder", config.num_decoder_layers))
    output = weights.optional("lm_head.weight")
    weights.check_all_taken(unused=r"EncDecAttention\.relative_attention_bias")
    tokenizer = load_tokenizer(folder)
    source, target = map(english_name, languages)
    # mT5 was trained on no task, so it knows no prefix.
    prefix = f"translate {source} to {target}:" if config.model_type == "t5" and source and target else ""
    vocabulary = hub_vocabulary(tokenizer)
    return Predictor(
        network=network,
        source=vocabulary,
        target=vocabulary,
        encoder_start=tokenizer.encode(prefix, add_special_tokens=False),
        source_end=[tokenizer.eos_token_id],
        target_end=tokenizer.eos_token_id,
        max_length=getattr(config, "n_positions", TRAINED_LENGTH),
        decoder_start=[getattr(config, "decoder_start_token_id", None) or tokenizer.pad_token_id],
        output=Dense(table if output is None else output, None),
        output_scale=config.d_model**-0.5 if getattr(config, "scale_decoder_outputs", False) else 1.0,
    )
