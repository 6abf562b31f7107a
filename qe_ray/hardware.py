"""Which device and number format to compute with, and how data reaches that device."""

import copy
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, is_dataclass
from functools import cache
from typing import Any, TypeVar

import torch
from torch import Tensor

from qe_ray.errors import InputError

# Under int8 only the frozen predictor's matrices are rounded; all else stays in fp32.
DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "int8": torch.float32}
CPU = torch.device("cpu")
GPU_POSITIONS = 32_768
_WORDS_WORTH_THREADS = 100
# The fused kernels want each tensor to start at a multiple of this many bytes.
_ALIGNMENT = 256
Held = TypeVar("Held")


@dataclass(frozen=True, kw_only=True)
class Gpu:
    device: torch.device
    name: str
    memory_bytes: int
    has_bf16: bool


@cache
def find_gpu() -> Gpu | None:
    """Takes hold of the GPU, so only a process that computes may call this: never a cluster's driver."""
    if not torch.cuda.is_available():
        return None
    # cuDNN's attention plans anew for each shape, of which a trial has hundreds, and can give NaN under a mask.
    torch.backends.cuda.enable_cudnn_sdp(False)
    about, native = torch.cuda.get_device_properties(), torch.cuda.is_bf16_supported(including_emulation=False)
    return Gpu(device=torch.device("cuda"), name=about.name, memory_bytes=about.total_memory, has_bf16=native)


def gpu_problem() -> str | None:
    """Why torch cannot compute on the GPU that this machine is said to have, and the cure."""
    try:
        if gpu := find_gpu():
            # A build without kernels for this GPU fails only here.
            torch.ones(1, device=gpu.device).add(1).item()
            return None
    except RuntimeError as error:
        cause = str(error).strip().splitlines()[0]
        return f"CUDA fails under torch {torch.__version__} ({cause}); install a build of torch that supports this GPU"
    if torch.version.cuda is None:
        return f"its torch {torch.__version__} was built without CUDA; install a CUDA build of torch there"
    return (
        f"its torch {torch.__version__} cannot start CUDA {torch.version.cuda}; update the NVIDIA driver there, "
        "or install a torch built for the CUDA version that nvidia-smi shows"
    )


def require_gpu(node: str | None = None) -> None:
    if problem := gpu_problem():
        raise InputError(
            f"{node or socket.gethostname()} has a GPU that torch cannot use: {problem}. "
            "To do without it, pass --set resources.gpus=0 or --gpus-per-actor 0"
        )


@cache
def onednn_is_faster() -> bool:
    """torch multiplies fp32 with MKL, which leaves AVX-512 unused on AMD's CPUs and so runs at half their speed."""
    capabilities = torch.cpu.get_capabilities()
    amd = "AMD" in capabilities.get("cpu_name", "") and capabilities.get("avx512_f")
    return bool(amd and hasattr(torch.ops.mkldnn, "_linear_pointwise"))


@cache
def has_vnni() -> bool:
    return any(map(torch.cpu.get_capabilities().get, ("avx512_vnni", "avx_vnni")))


def check_precision(precision: str) -> None:
    if precision not in ("auto", *DTYPES):
        raise InputError(f"precision must be auto, {' or '.join(DTYPES)}, not {precision!r}")


@dataclass(frozen=True)
class Compute:
    """A device and a number format. Make one in the process that does the work, since only that knows its hardware."""

    device: torch.device = CPU
    precision: str = "fp32"
    name: str = "CPU"

    @classmethod
    def here(cls, precision: str = "auto", training: bool = False) -> "Compute":
        """`auto` is bf16 where the hardware has it, except for predicting on a CPU.

        There fp32 keeps a sentence's scores the same on every machine and in every batch. Our int8 kernel needs an
        x86 CPU with AVX2, so elsewhere that means `auto`.
        """
        check_precision(precision)
        gpu, capabilities = find_gpu(), torch.cpu.get_capabilities()
        has_int8 = not gpu and capabilities.get("avx2") and torch.backends.mkldnn.is_available()
        if precision == "auto" or (precision == "int8" and not has_int8):
            fast = gpu.has_bf16 if gpu else training and capabilities.get("avx512_bf16")
            precision = "bf16" if fast else "fp32"
        return cls(gpu.device, precision, gpu.name) if gpu else cls(CPU, precision)

    @property
    def dtype(self) -> torch.dtype:
        return DTYPES[self.precision]


def inference_positions(device: torch.device) -> int:
    """A CPU is fastest while a batch's activations fit its cache; a GPU needs far more to be busy."""
    return 2048 if device == CPU else GPU_POSITIONS


@contextmanager
def threads_for(words: int) -> Iterator[None]:
    """Threads meet after every small step, and on a busy machine each meeting waits for the scheduler."""
    before = torch.get_num_threads()
    if few := words < _WORDS_WORTH_THREADS and before > 1:
        torch.set_num_threads(1)
    try:
        yield
    finally:
        if few:
            torch.set_num_threads(before)


def _with_tensors(held: Any, change: Callable[[Tensor], Tensor]) -> Any:
    if isinstance(held, Tensor):
        return change(held) if held.is_cpu else held
    if isinstance(held, dict):
        return {name: _with_tensors(value, change) for name, value in held.items()}
    if isinstance(held, tuple):
        return tuple(_with_tensors(value, change) for value in held)
    if is_dataclass(held):
        held = copy.copy(held)
        vars(held).update(_with_tensors(vars(held), change))
    return held


def upload(held: Held, device: torch.device) -> Held:
    """The same dataclasses, dicts and tuples, with their tensors on `device`.

    They travel as one pinned block that the host does not wait for. A copy each would make it wait each time for
    all the work that it had queued.
    """
    if device == CPU:
        return held
    tensors: list[Tensor] = []
    starts = [0]

    def plan(tensor: Tensor) -> Tensor:
        tensors.append(tensor)
        starts.append(starts[-1] + tensor.nbytes + -tensor.nbytes % _ALIGNMENT)
        return tensor

    def places(block: Tensor) -> list[Tensor]:
        return [block[at : at + t.nbytes].view(t.dtype).view(t.shape) for at, t in zip(starts, tensors, strict=False)]

    _with_tensors(held, plan)
    block = torch.empty(starts[-1], dtype=torch.uint8, pin_memory=device.type == "cuda")
    for place, tensor in zip(places(block), tensors, strict=True):
        place.copy_(tensor)
    arrived = iter(places(block.to(device, non_blocking=True)))
    return _with_tensors(held, lambda _: next(arrived))
