"""How the learning rate changes over a training."""

import math

_WARM_UP = {"one_cycle": 0.15, "linear": 0.04}


def learning_rate_factor(schedule: str, progress: float) -> float:
    if schedule == "constant":
        return 1.0
    if progress < (warm_up := _WARM_UP[schedule]):
        return progress / warm_up
    decayed = (progress - warm_up) / (1 - warm_up)
    return 1 - decayed if schedule == "linear" else (1 + math.cos(math.pi * decayed)) / 2
