"""What every family of predictors provides."""

import torch
from torch import Tensor, nn

from qe_ray.model.predictors.layers import Dense, frozen
from qe_ray.model.predictors.stack import Stack
from qe_ray.model.predictors.vocabulary import Vocabulary


class Network(nn.Module):
    """The part that fine-tuning copies. An encoder-only model has no decoder."""

    def __init__(self, encoder: Stack, decoder: Stack | None = None) -> None:
        super().__init__()
        self.encoder, self.decoder = encoder, decoder

    @property
    def top(self) -> Stack:
        return self.encoder if self.decoder is None else self.decoder


class Predictor(nn.Module):
    """A frozen Transformer with its vocabularies and the special tokens that go around a sentence."""

    def __init__(
        self,
        *,
        network: Network,
        source: Vocabulary,
        target: Vocabulary,
        encoder_start: list[int],
        source_end: list[int],
        target_end: int,
        max_length: int,
        decoder_start: list[int] | None = None,
        output: Dense | None = None,
        output_scale: float = 1.0,
        two_token_types: bool = False,
    ) -> None:
        super().__init__()
        self.network, self.source, self.target, self.max_length = network, source, target, max_length
        self.encoder_start, self.decoder_start = encoder_start, decoder_start or []
        self.source_end, self.target_end = source_end, target_end
        self.output, self.output_scale, self.two_token_types = output, output_scale, two_token_types

    @property
    def translates(self) -> bool:
        return self.network.decoder is not None

    @property
    def hidden(self) -> int:
        return self.network.encoder.embedding.table.shape[1]

    def logits(self, states: Tensor) -> Tensor:
        """Over the target vocabulary, whose ids lie `target.offset` higher."""
        assert self.output is not None
        return self.output(states * self.output_scale).float()


def joined_table(source: Tensor, target: Tensor) -> tuple[nn.Parameter, int]:
    """One table for both stacks, and the offset of the target's ids in it.

    With separate vocabularies, each segment of an input thus goes through its own rows, in either stack.
    """
    if torch.equal(source, target):
        return frozen(source), 0
    return frozen(torch.cat([source, target])), len(source)
