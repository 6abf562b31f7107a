"""Which device and number format to compute with."""

from functools import cache

import torch

from qe_ray.errors import InputError

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}


@cache
def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def resolve_precision(precision: str, training: bool) -> str:
    """`auto` is bf16 where the hardware has it, except for predicting on a CPU.

    There fp32 keeps a sentence's scores the same on every machine and in every batch.
    """
    if precision in DTYPES:
        return precision
    if precision != "auto":
        raise InputError(f"precision must be auto, {' or '.join(DTYPES)}, not {precision!r}")
    if device().type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
    return "bf16" if training and torch.cpu.get_capabilities().get("avx512_bf16") else "fp32"
