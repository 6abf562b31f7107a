"""Bottleneck adapter layers."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from qe_ray.backbones.nn.layers import Dense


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
