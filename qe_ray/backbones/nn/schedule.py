"""How the learning rate changes over a training."""

import math

_WARM_UP = 0.15


def learning_rate_factor(schedule: str, progress: float) -> float:
    if schedule == "constant":
        return 1.0
    if progress < _WARM_UP:
        return progress / _WARM_UP
    return (1 + math.cos(math.pi * (progress - _WARM_UP) / (1 - _WARM_UP))) / 2
