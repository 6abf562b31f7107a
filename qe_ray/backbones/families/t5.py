"""T5 and mT5."""

from qe_ray import plugins
from qe_ray.backbones.base import ModelFiles
from qe_ray.backbones.families.weights import Names, Shape, Weights
from qe_ray.backbones.nn.layers import Dense, frozen
from qe_ray.backbones.nn.stack import Embedding, RelativeBias, Stack
from qe_ray.backbones.nn.transformer import Transformer
from qe_ray.backbones.tokenise.encoding import Tokeniser
from qe_ray.backbones.tokenise.vocabulary import hub_vocabulary, load_tokenizer
from qe_ray.text.languages import english_name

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


def network(files: ModelFiles) -> Transformer:
    config, weights = files.config, Weights(files)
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

    encoder, decoder = stack("encoder", config.num_layers), stack("decoder", config.num_decoder_layers)
    output = weights.optional("lm_head.weight")
    weights.check_all_taken(unused=r"EncDecAttention\.relative_attention_bias")
    scale = config.d_model**-0.5 if getattr(config, "scale_decoder_outputs", False) else 1.0
    return Transformer(encoder, decoder, Dense(table if output is None else output, None), scale)


def tokeniser(files: ModelFiles, languages: tuple[str, str]) -> Tokeniser:
    config, tokenizer = files.config, load_tokenizer(files.path)
    source, target = map(english_name, languages)
    # mT5 was trained on no task, so it knows no prefix.
    prefix = f"translate {source} to {target}:" if config.model_type == "t5" and source and target else ""
    vocabulary = hub_vocabulary(tokenizer)
    return Tokeniser(
        source=vocabulary,
        target=vocabulary,
        encoder_start=tokenizer.encode(prefix, add_special_tokens=False),
        source_end=[tokenizer.eos_token_id],
        target_end=tokenizer.eos_token_id,
        max_length=getattr(config, "n_positions", TRAINED_LENGTH),
        decoder_start=[getattr(config, "decoder_start_token_id", None) or tokenizer.pad_token_id],
    )


@plugins.family("t5", "mt5")
class T5:
    network, tokeniser = staticmethod(network), staticmethod(tokeniser)
