"""The frozen predictor's products in int8, on an x86 CPU."""

import threading
from functools import cached_property

import torch
from torch import Tensor, nn

from qe_ray import hardware
from qe_ray.backbones.batch import Subwords
from qe_ray.backbones.nn.layers import Attention, Dense, SelfAttention, with_rounded_rows
from qe_ray.backbones.nn.stack import Stack

_OUTLIERS = 30
# How much of a channel's size moves from the input to the weights. More than this fits the probe's noise.
_SMOOTHING = 0.25


class _Rounded:
    """A matrix with a scale for each output, and inputs with a scale and an offset for each row.

    A few of XLM-R's channels are so large that they would use up the whole range. Given `typical` inputs, those
    stay in fp32, and the others are centred and brought closer in size.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None, typical: Tensor | None) -> None:
        outputs, inputs = weight.shape
        centre, self._factor, self._outliers = torch.zeros(inputs), torch.ones(inputs), torch.arange(0)
        size = torch.ones(inputs)
        if typical is not None:
            centre, spread = typical.mean(0), typical.std(0) + 1e-6
            self._outliers = spread.topk(min(_OUTLIERS, inputs // 8)).indices
            # A feed-forward layer's inner channels fire too seldom for a probe to show their sizes.
            power = _SMOOTHING * (inputs <= outputs)
            size = (spread.clamp(min=spread.median()) / (weight.square().sum(0).sqrt() + 1e-6)) ** power
            self._factor = 1 / size
            for by_channel in (self._factor, size, centre):
                by_channel.index_fill_(0, self._outliers, 0)
        self._shift, inner = -centre * self._factor, weight * size
        # Without VNNI, two products are summed in 16 bits, which 8-bit weights would overflow.
        self._scales = torch.maximum(inner.amax(1), -inner.amin(1)).clamp_(min=1e-12) / (
            127 if hardware.has_vnni() else 63
        )
        whole = inner.div_(self._scales[:, None]).round_()
        self._packed = torch.ops.onednn.qlinear_prepack(whole.to(torch.int8), None)
        self._zeros = torch.zeros(outputs, dtype=torch.int64)
        constant = weight @ centre + (0 if bias is None else bias)
        # One small product adds the outliers, each row's offset and the bias.
        self._rest = torch.cat([weight[:, self._outliers].T, (whole.sum(1) * self._scales)[None], constant[None]])

    def _product(self, whole: Tensor) -> Tensor:
        return torch.ops.onednn.qlinear_pointwise(
            whole, 1.0, 0, self._packed, self._scales, self._zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )

    def __call__(self, x: Tensor) -> Tensor:
        even = torch.addcmul(self._shift, x, self._factor)
        low = even.amin(1, keepdim=True)
        step = (even.amax(1, keepdim=True) - low).clamp_(min=1e-12) / 255
        product = with_rounded_rows(self._product, even.sub_(low - step / 2).div_(step).to(torch.uint8))
        return product.mul_(step).addmm_(torch.cat([x[:, self._outliers], low, torch.ones_like(low)], 1), self._rest)


class Int8Dense(Dense):
    """One layer, or several side by side. It multiplies in int8 wherever no gradient has to pass.

    Each row has its own scale, so a batch's rows stay apart. Weights are rounded, and so read from disk, on first use.
    """

    def __init__(self, *exact: Dense) -> None:
        super().__init__(exact[0].weight, exact[0].bias)
        self._exact = exact
        self._probed: _Rounded | None = None
        # While set, the input is the probe's.
        self.listening = False

    def _round(self, typical: Tensor | None) -> _Rounded:
        biases = [torch.zeros(len(layer.weight)) if layer.bias is None else layer.bias for layer in self._exact]
        weight = self.weight if len(self._exact) == 1 else torch.cat([layer.weight for layer in self._exact])
        return _Rounded(weight, torch.cat(biases), typical)

    @cached_property
    def _rounded(self) -> _Rounded:
        return self._probed or self._round(None)

    def forward(self, x: Tensor) -> Tensor:
        if self.listening:
            self._probed, self.listening = self._round(x), False
        if x.requires_grad or not len(x):
            return torch.cat([layer(x) for layer in self._exact], 1)
        return self._rounded(x)


def convert(network: nn.Module) -> None:
    for attention in [module for module in network.modules() if isinstance(module, Attention)]:
        attention.skips_padding = True
        if isinstance(attention, SelfAttention):
            attention.together = Int8Dense(attention.query, attention.key, attention.value)
    for name, module in list(network.named_modules()):
        if type(module) is Dense:
            network.set_submodule(name, Int8Dense(module))


class Probe:
    """Takes a fixed text up an encoder, as far as it is read, so that no user's text decides how layers round."""

    def __init__(self, stack: Stack, text: Subwords) -> None:
        self._stack, self._text, self._context = stack, text, stack.context(text.packing)
        # The input of each block that has been reached.
        self._states, self._in_use = [stack.embed(text)], threading.Lock()

    @torch.no_grad()
    def reach(self, site: int) -> None:
        with self._in_use:
            for block in self._stack.blocks[len(self._states) - 1 : site + 1]:
                for module in block.modules():
                    if isinstance(module, Int8Dense):
                        module.listening = True
                self._states.append(block(self._states[-1], self._context))

    def branch(self, stack: Stack, site: int) -> "Probe":
        """For a stack that shares the blocks below `site` with this one's."""
        self.reach(site - 1)
        other = Probe(stack, self._text)
        other._states = self._states[: site + 1]
        return other
