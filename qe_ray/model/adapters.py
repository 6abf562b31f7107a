"""Bottleneck adapters between the blocks, and low-rank adapters on the matrices within them."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from qe_ray.backbones.nn.layers import Dense, with_rounded_rows
from qe_ray.backbones.nn.matrices import Matrix
from qe_ray.hardware import Compute

# About the size of XLM-R's weights, on which the learning rates were found.
_USUAL_WEIGHT = 0.05


class Adapter(nn.Module):
    """Two linear layers around a non-linearity, with a residual. It starts as the identity.

    It works relative to the size of its input. T5's states grow from 10 to 10,000 with depth and BERT's stay near 1,
    yet one learning rate must suit every site.
    """

    def __init__(self, hidden: int, neck: int, dtype: torch.dtype) -> None:
        super().__init__()
        self.down, self.up = Dense.trainable(hidden, neck, dtype), Dense.trainable(neck, hidden, dtype)
        for parameter in self.up.parameters():
            nn.init.zeros_(parameter)

    def forward(self, x: Tensor) -> Tensor:
        size = torch.linalg.vector_norm(x.detach(), dim=-1, keepdim=True) * x.shape[-1] ** -0.5 + 1e-6
        return torch.addcmul(x, self.up(F.relu(self.down(x / size))), size)


def adapters_at(sites: range, hidden: int, neck: int, dtype: torch.dtype) -> nn.ModuleDict:
    return nn.ModuleDict({str(site): Adapter(hidden, neck, dtype) for site in sites})


class LowRank(nn.Module):
    """A change to a frozen matrix, as the product of two narrow ones. It starts as no change.

    It is relative to the size of the frozen weights, which in T5 differ tenfold between a query and a value.
    """

    def __init__(self, matrix: Matrix, rank: int) -> None:
        super().__init__()
        outputs, inputs = matrix.shape
        self.down, self.up = (
            nn.Parameter(torch.randn(rank, inputs) * inputs**-0.5),
            nn.Parameter(torch.zeros(outputs, rank)),
        )
        self.scale = nn.Parameter(torch.ones(outputs, 1), requires_grad=False)

    def fit(self, matrix: Matrix) -> None:
        sizes = [part.weight.float().square().mean().sqrt().expand(len(part.weight)) for part in matrix.parts]
        self.scale.copy_(torch.cat(sizes)[:, None] / _USUAL_WEIGHT)

    def change(self) -> Tensor:
        return (self.up * self.scale) @ self.down


class AdaptedLayer(nn.Module):
    """Stands in for a frozen linear layer, which it shares with the other members."""

    def __init__(self, frozen: nn.Module, low_rank: LowRank, compute: Compute) -> None:
        super().__init__()
        self.frozen, self.low_rank = frozen, low_rank
        self.dtype, self._learning_dtype = compute.dtype, compute.low_rank_dtype

    def _product(self, x: Tensor) -> Tensor:
        dtype = self._learning_dtype if torch.is_grad_enabled() else self.dtype
        down, up = self.low_rank.down.to(dtype), (self.low_rank.up * self.low_rank.scale).to(dtype)
        frozen, narrow = self.frozen(x), F.linear(x.to(dtype), down)
        return torch.addmm(frozen, narrow, up.T) if dtype == self.dtype else frozen + F.linear(narrow, up)

    def forward(self, x: Tensor) -> Tensor:
        rows = x.to(self.dtype).flatten(0, -2)
        return (with_rounded_rows(self._product, rows) if x.is_cpu else self._product(rows)).unflatten(0, x.shape[:-1])
