"""Which device and number format to compute with, and how data reaches that device."""

import copy
import re
import socket
import sys
from collections.abc import Callable
from dataclasses import dataclass, is_dataclass
from functools import cache, partial
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.nn import functional as F

from qe_ray.errors import InputError, first_line

# Under int8 only the frozen predictor's matrices are rounded; all else stays in fp32.
DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "int8": torch.float32}
CPU, MPS = torch.device("cpu"), torch.device("mps")
GPU_POSITIONS = 32_768
# Apple's GPU shares the memory of a laptop.
_POSITIONS = {"cpu": 768, "mps": 8192}
_DEVICE = re.compile(r"auto|cpu|mps|cuda(:[1-9]?[0-9])?")
# The fused kernels want each tensor to start at a multiple of this many bytes.
_ALIGNMENT = 256
Held = TypeVar("Held")
# No variable hides Apple's GPU from a process, so a worker that was not given it switches this off.
may_take_mps = True


@dataclass(frozen=True, kw_only=True)
class Gpu:
    device: torch.device
    name: str
    memory_bytes: int
    has_bf16: bool


def gpu_count() -> int:
    """Counting GPUs takes hold of none."""
    return torch.cuda.device_count() or int(torch.backends.mps.is_available())


def _cuda_gpu(device: torch.device) -> Gpu:
    # cuDNN's attention plans anew for each shape, of which a trial has hundreds, and can give NaN under a mask.
    torch.backends.cuda.enable_cudnn_sdp(False)
    about = torch.cuda.get_device_properties(device)
    # Earlier GPUs only emulate bf16.
    native = bool(torch.version.hip) or about.major >= 8
    return Gpu(device=device, name=about.name, memory_bytes=about.total_memory, has_bf16=native)


def _small_step(device: torch.device) -> Tensor:
    """One step of training, through the kinds of operation that a backend is most likely to lack or get wrong."""
    states = torch.linspace(-1, 1, 64).sin().view(1, 2, 4, 8)
    states, mask, words = upload((states, torch.ones(4, 4).tril() > 0, torch.tensor([0, 0, 1, 1] * 2)), device)
    weight = torch.eye(8).to(device).requires_grad_()
    attended = F.scaled_dot_product_attention(states @ weight, states, states, mask).reshape(8, 8)
    pooled = attended.new_zeros(2, 8).index_add(0, words, attended)
    peaks = pooled.scatter_reduce(0, words[:, None].expand(8, 8), attended, "amax", include_self=False)
    (pooled + peaks).square().sum().backward()
    torch.optim.AdamW([weight], lr=0.1, eps=0.1, fused=True).step()
    return torch.cat([pooled, peaks, weight]).detach().cpu()


def _mps_problem() -> str | None:
    if not torch.backends.mps.is_available():
        return f"torch {torch.__version__} finds no Apple GPU here"
    try:
        with torch.inference_mode(False), torch.enable_grad():
            agrees = torch.allclose(_small_step(MPS), _small_step(CPU), atol=1e-3)
    except (RuntimeError, TypeError) as error:
        return f"MPS fails under torch {torch.__version__} ({first_line(error)}); update macOS and torch"
    return None if agrees else f"MPS computes wrongly under torch {torch.__version__}; update macOS and torch"


def _mps_gpu() -> Gpu:
    """Only the newest of Apple's chips gain from bf16, so it must be asked for."""
    return Gpu(device=MPS, name="Apple GPU (MPS)", memory_bytes=torch.mps.recommended_max_memory(), has_bf16=False)


@cache
def find_gpu() -> Gpu | None:
    """Takes hold of the GPU, so only a process that computes may call this: never a cluster's driver."""
    if torch.cuda.is_available():
        return _cuda_gpu(torch.device("cuda"))
    return _mps_gpu() if may_take_mps and not _mps_problem() else None


def _failure(find: Callable[[], Gpu | None]) -> str | None:
    try:
        if gpu := find():
            # A build without kernels for this GPU fails only here.
            torch.ones(1, device=gpu.device).add(1).item()
    except (RuntimeError, torch.cuda.DeferredCudaCallError) as error:
        cure = "free its memory" if is_out_of_memory(error) else "install a build of torch that supports this GPU"
        return f"CUDA fails under torch {torch.__version__} ({first_line(error)}); {cure}"
    return None


def gpu_is_broken() -> bool:
    """After an illegal access or a failed assertion, CUDA fails every later call of the process."""
    return _failure(find_gpu) is not None


def _why_no_cuda() -> str:
    if torch.version.cuda is None:
        return f"its torch {torch.__version__} was built without CUDA; install a CUDA build of torch there"
    return (
        f"its torch {torch.__version__} cannot start CUDA {torch.version.cuda}; update the NVIDIA driver there, "
        "or install a torch built for the CUDA version that nvidia-smi shows"
    )


def gpu_problem() -> str | None:
    """Why torch cannot compute on the GPU that this machine is said to have, and the cure.

    Ray counts a GPU on every Apple Silicon Mac. Where MPS does not work there, the CPU serves.
    """
    return _failure(find_gpu) or (None if find_gpu() or sys.platform == "darwin" else _why_no_cuda())


def require_gpu(node: str | None = None) -> None:
    if problem := gpu_problem():
        raise InputError(
            f"{node or socket.gethostname()} has a GPU that torch cannot use: {problem}. "
            "To do without it, pass --set resources.gpus=0 or --gpus-per-actor 0"
        )


def check_device(device: str) -> None:
    """Only its name, which takes hold of nothing."""
    if not (isinstance(device, str) and _DEVICE.fullmatch(device)):
        raise InputError(f"device must be auto, cpu, cuda, cuda:N or mps, not {device!r}")


def _checked_gpu(device: str) -> Gpu | None:
    find: Callable[[], Gpu | None] = find_gpu
    problem = None
    if device == "mps":
        find, problem = _mps_gpu, _mps_problem()
    elif device != "auto":
        index, count = int(device.partition(":")[2] or 0), torch.cuda.device_count()
        find = partial(_cuda_gpu, torch.device(device))
        if not torch.cuda.is_available():
            problem = _why_no_cuda()
        elif index >= count:
            problem = f"torch sees {count} there, numbered from cuda:0"
    if problem := problem or _failure(find):
        raise InputError(
            f"device {device}: {socket.gethostname()} cannot compute on a GPU: {problem}. "
            "To do without it, choose the device cpu, or set CUDA_VISIBLE_DEVICES=-1"
        )
    return find()


def is_out_of_memory(error: Exception) -> bool:
    """Only CUDA's own allocator has a class for it."""
    signs = ("out of memory", "can't allocate memory", "CUBLAS_STATUS_ALLOC_FAILED", "Invalid buffer size")
    return isinstance(error, torch.OutOfMemoryError) or any(sign in str(error) for sign in signs)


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
    def here(cls, precision: str = "auto", training: bool = False, device: str = "auto") -> "Compute":
        """`auto` is bf16 where the hardware has it, except for predicting on a CPU.

        There fp32 keeps a sentence's scores the same on every machine and in every batch. Our int8 kernel needs an
        x86 CPU with AVX2, so elsewhere that means `auto`.
        """
        check_precision(precision)
        check_device(device)
        gpu, capabilities = None if device == "cpu" else _checked_gpu(device), torch.cpu.get_capabilities()
        has_int8 = not gpu and capabilities.get("avx2") and torch.backends.mkldnn.is_available()
        if precision == "auto" or (precision == "int8" and not has_int8):
            fast = gpu.has_bf16 if gpu else training and capabilities.get("avx512_bf16")
            precision = "bf16" if fast else "fp32"
        return cls(gpu.device, precision, gpu.name) if gpu else cls(CPU, precision)

    @property
    def dtype(self) -> torch.dtype:
        return DTYPES[self.precision]

    @property
    def low_rank_dtype(self) -> torch.dtype:
        """While adapters learn. Beside int8's products, theirs in fp32 would take a quarter of a step."""
        in_bf16 = self.precision == "int8" and torch.cpu.get_capabilities().get("avx512_bf16")
        return torch.bfloat16 if in_bf16 else self.dtype


def inference_positions(device: torch.device) -> int:
    """A CPU is fastest while a batch's activations fit its cache; a GPU needs far more to be busy."""
    return _POSITIONS.get(device.type, GPU_POSITIONS)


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
    # MPS has no pinned memory, and might read the block only after it has been freed.
    arrived = iter(places(block.to(device, non_blocking=device.type != "mps")))
    return _with_tensors(held, lambda _: next(arrived))
