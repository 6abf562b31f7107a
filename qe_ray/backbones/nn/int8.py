"""The frozen predictor's products in int8, on an x86 CPU."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from qe_ray import hardware
from qe_ray.backbones.nn.layers import Attention, Dense, SelfAttention, with_rounded_rows
from qe_ray.backbones.nn.matrices import Matrix

# An outlier reaches this many times as far as all but a sixteenth of the channels. Each costs a pass over the output.
_OUTLIER_REACH, _MOST_OUTLIERS = 4, 4
# How much of a channel's size moves from the input to the weights, and of its excess if it still reaches far.
_SMOOTHING, _FAR_SMOOTHING, _FAR = 0.35, 0.8, 1.5


def _outliers(centred: Tensor) -> Tensor:
    reach, channels = centred.abs().amax(0).sort(descending=True)
    return channels[reach > _OUTLIER_REACH * reach[len(reach) // 16]][:_MOST_OUTLIERS]


def _channel_sizes(weight: Tensor, centred: Tensor) -> Tensor:
    """As in SmoothQuant."""
    spread = centred.std(0) + 1e-6
    size = (spread.clamp(min=spread.median()) / (torch.linalg.vector_norm(weight, dim=0) + 1e-6)) ** _SMOOTHING
    reach = centred.abs().amax(0) / size + 1e-6
    return size * (reach / (_FAR * reach.median())).clamp(min=1) ** _FAR_SMOOTHING


class Quantised(NamedTuple):
    """A matrix with a scale for each output, for inputs with a scale and an offset for each row.

    A few of XLM-R's channels are so large that they would use up the whole range. Given typical inputs, those
    `outliers` stay in fp32, and `factor` and `shift` centre the others and bring them closer in size.
    """

    weight: Tensor
    scales: Tensor
    factor: Tensor
    shift: Tensor
    outliers: Tensor
    # What a row's offset, then each outlier, adds to the outputs.
    exact: Tensor
    bias: Tensor

    @classmethod
    def of(cls, weight: Tensor, bias: Tensor, typical: Tensor | None) -> "Quantised":
        outputs, inputs = weight.shape
        centre, size, outliers = torch.zeros(inputs), torch.ones(inputs), torch.arange(0)
        if typical is not None:
            # This also spreads the many inputs near zero, which would all be rounded in the same direction.
            centre = typical.mean(0)
            outliers = _outliers(typical - centre)
            # A feed-forward layer's inner channels fire too seldom for a probe to show their sizes.
            size = _channel_sizes(weight, typical - centre) if inputs <= outputs else size
        factor = 1 / size
        for by_channel in (factor, size, centre):
            by_channel.index_fill_(0, outliers, 0)
        inner = weight * size
        # Without VNNI, two products are summed in 16 bits, which 8-bit weights would overflow.
        largest = 127 if hardware.has_vnni() else 63
        scales = torch.maximum(inner.amax(1), -inner.amin(1)).clamp_(min=1e-12) / largest
        whole = inner.div_(scales[:, None]).round_()
        exact = torch.cat([(whole.sum(1) * scales)[None], weight[:, outliers].T])
        return cls(whole.to(torch.int8), scales, factor, -centre * factor, outliers, exact, weight @ centre + bias)


class Kernel:
    """Multiplies by a quantised matrix, whose weight it keeps only in oneDNN's own layout."""

    def __init__(self, matrix: Quantised) -> None:
        # Copies, so that no file stays mapped for the sake of its small tensors.
        packed = torch.ops.onednn.qlinear_prepack(matrix.weight, None)
        self._matrix = matrix = Quantised(packed, *map(torch.clone, matrix[1:]))
        self._zeros = torch.zeros(len(matrix.scales), dtype=torch.int64)
        self._outliers, self._exact = matrix.outliers.tolist(), matrix.exact.unbind()

    def product(self, whole: Tensor) -> Tensor:
        weight, scales = self._matrix.weight, self._matrix.scales
        return torch.ops.onednn.qlinear_pointwise(
            whole, 1.0, 0, weight, scales, self._zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )

    def __call__(self, x: Tensor) -> Tensor:
        matrix, x = self._matrix, x.detach()
        # Made for embedding tables, it is the one fused kernel that rounds each row by its own range. It appends that
        # row's step and offset, as two floats.
        rounded = torch.ops.quantized.embedding_bag_byte_prepack(torch.addcmul(matrix.shift, x, matrix.factor))
        step, low = rounded[:, -8:].clone(memory_format=torch.contiguous_format).view(torch.float32).chunk(2, 1)
        product = with_rounded_rows(self.product, rounded[:, :-8].contiguous())
        torch.addcmul(matrix.bias, product, step, out=product)
        # In place, since a matrix product this narrow takes five times as long as a pass.
        for column, weights in zip([low, *(x.narrow(1, at, 1) for at in self._outliers)], self._exact, strict=True):
            product.addcmul_(column, weights)
        return product


class _BothWays(torch.autograd.Function):
    """A frozen matrix needs no gradient, and its input's is one more product, by the transpose (as in SwitchBack)."""

    @staticmethod
    def forward(context: Any, x: Tensor, kernel: Kernel, transposed: Kernel) -> Tensor:
        context.transposed = transposed
        return kernel(x)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return context.transposed(gradient), None, None


class Int8Dense(Dense):
    """One layer, or several side by side, with any `change` added.

    Each row has its own scale, so a batch's rows stay apart. Weights are rounded, and so read from disk, on first use.
    """

    def __init__(self, *exact: Dense, change: Callable[[], Tensor] | None = None) -> None:
        super().__init__(exact[0].weight, exact[0].bias)
        self._exact, self._change = exact, change
        self.probed: Kernel | None = None
        # While set, the input is the probe's, and this is told the result.
        self.listener: Callable[[Quantised], None] | None = None

    def _matrix(self) -> tuple[Tensor, Tensor]:
        return Matrix(self, self._exact).plus(self._change() if self._change else None)

    def _quantise(self, typical: Tensor | None) -> Quantised:
        return Quantised.of(*self._matrix(), typical)

    @cached_property
    def _transposed(self) -> Kernel:
        weight = self._matrix()[0].T.contiguous()
        return Kernel(Quantised.of(weight, torch.zeros(len(weight)), None))

    @cached_property
    def _blind(self) -> Kernel:
        return Kernel(self._quantise(None))

    def forward(self, x: Tensor) -> Tensor:
        if self.listener:
            self.listener(matrix := self._quantise(x))
            self.probed, self.listener = Kernel(matrix), None
        if not len(x):
            return torch.cat([layer(x) for layer in self._exact], 1)
        kernel = self.probed or self._blind
        return _BothWays.apply(x, kernel, self._transposed) if x.requires_grad else kernel(x)


def convert(network: nn.Module) -> None:
    for attention in [module for module in network.modules() if isinstance(module, Attention)]:
        attention.skips_padding = True
        if isinstance(attention, SelfAttention):
            attention.together = Int8Dense(attention.query, attention.key, attention.value)
    for name, module in list(network.named_modules()):
        if type(module) is Dense:
            network.set_submodule(name, Int8Dense(module))
