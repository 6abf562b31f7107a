"""Inputs brought to one scale, by statistics of the training data that are saved with the weights."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from qe_ray.model.loss import LabelStatistics

_DIRECTIONS = 48
# A wild number at prediction must not drown all else.
_MOST_DEVIATIONS = 10


class Whitening(nn.Module):
    """One of XLM-R's channels is sixty times the usual size, and a few directions say little but the language.

    Left so, they decide every cosine, and dropout on them drowns all the rest.
    """

    def __init__(self, hidden: int) -> None:
        super().__init__()
        count = min(_DIRECTIONS, hidden // 4)
        self.centre, self.factor, self.directions, self.shrinkage = (
            nn.Parameter(start, requires_grad=False)
            for start in (torch.zeros(hidden), torch.ones(hidden), torch.zeros(hidden, count), torch.zeros(count))
        )

    @torch.no_grad()
    def fit(self, states: Tensor) -> None:
        """`states` is [words, hidden], on the host."""
        centre, factor = states.mean(0), 1 / (states.std(0, correction=0) + 1e-4)
        even, count = (states - centre) * factor, len(self.shrinkage)
        variances, directions = torch.linalg.eigh(even.T @ even / len(even))
        fitted = centre, factor, directions[:, -count:], 1 - variances[-count:].clamp(min=1).rsqrt()
        for parameter, values in zip(self.parameters(), fitted, strict=True):
            parameter.copy_(values)

    def forward(self, states: Tensor) -> Tensor:
        even = (states - self.centre) * self.factor
        return even.addmm_(even @ self.directions * self.shrinkage, self.directions.T, alpha=-1)


class Standardiser(nn.Module):
    """For the user's own columns, which lie at `place` among the evidence. A missing number counts as the mean."""

    def __init__(self, place: slice) -> None:
        super().__init__()
        self._place, count = place, place.stop - place.start
        self.mean, self.spread = (
            nn.Parameter(start, requires_grad=False) for start in (torch.zeros(count), torch.ones(count))
        )

    def fit(self, columns: Sequence[LabelStatistics]) -> None:
        self.mean.copy_(torch.tensor([column.mean for column in columns]))
        self.spread.copy_(torch.tensor([column.spread for column in columns]))

    def forward(self, evidence: Tensor) -> Tensor:
        even = (
            ((evidence[:, self._place] - self.mean) / self.spread)
            .nan_to_num()
            .clamp(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
        )
        return evidence.slice_scatter(even, 1, self._place.start, self._place.stop)
