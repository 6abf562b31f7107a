"""Which device and number format to compute with."""

from functools import cache

import torch

from qe_ray.errors import InputError

# Under int8 only the frozen predictor's matrices are rounded; all else stays in fp32.
DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "int8": torch.float32}


@cache
def device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@cache
def onednn_is_faster() -> bool:
    """torch multiplies fp32 with MKL, which leaves AVX-512 unused on AMD's CPUs and so runs at half their speed."""
    capabilities = torch.cpu.get_capabilities()
    amd = "AMD" in capabilities.get("cpu_name", "") and capabilities.get("avx512_f")
    return bool(amd and hasattr(torch.ops.mkldnn, "_linear_pointwise"))


def resolve_precision(precision: str, training: bool) -> str:
    """`auto` is bf16 where the hardware has it, except for predicting on a CPU.

    There fp32 keeps a sentence's scores the same on every machine and in every batch. Only a CPU with VNNI
    multiplies faster in int8, so elsewhere that means `auto`.
    """
    if precision not in ("auto", *DTYPES):
        raise InputError(f"precision must be auto, {' or '.join(DTYPES)}, not {precision!r}")
    if precision in ("fp32", "bf16"):
        return precision
    if device().type == "cuda":
        return "bf16" if torch.cuda.is_bf16_supported(including_emulation=False) else "fp32"
    capabilities = torch.cpu.get_capabilities()
    if precision == "int8" and capabilities.get("avx512_vnni"):
        return precision
    return "bf16" if training and capabilities.get("avx512_bf16") else "fp32"
