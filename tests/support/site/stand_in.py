"""A second device for a CPU build of torch. Like a GPU it refuses to mix with host tensors, and it counts each time
that the host would have to wait for it. It cannot be unloaded, and says nothing about speed."""

from collections import Counter

import torch
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

_setup_privateuseone_for_python_backend("standin")
# Else moving a module would give each user of a tied table its own copy.
torch.__future__.set_swap_module_params_on_conversion(True)

NAME, DEVICE, aten = "Stand-in GPU", torch.device("standin", 0), torch.ops.aten
# By operator. `waits` has the blocking copies too, and `uploads` the others.
calls, waits, uploads = Counter(), Counter(), Counter()
# Their result, or its size, must be on the host before anything else can be queued.
_NEED_THE_RESULT = {
    aten._local_scalar_dense,
    aten.nonzero,
    aten.masked_select,
    aten.equal,
    aten.repeat_interleave,
    aten._unique2,
    aten.bincount,
}
_TAKE_HOST_INDICES = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}


class OnDevice(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, content):
        layout = {"strides": content.stride(), "storage_offset": content.storage_offset(), "dtype": content.dtype}
        return torch.Tensor._make_wrapper_subclass(cls, content.shape, device=DEVICE, **layout)

    def __init__(self, content):
        self.content = content

    def __repr__(self):
        return f"OnDevice({self.content})"

    def tolist(self):
        return self.cpu().tolist()

    @classmethod
    def __torch_dispatch__(cls, operator, types, arguments=(), options=None):
        return _compute(operator, *arguments, **(options or {}))


def _on_host(value):
    return isinstance(value, torch.Tensor) and not isinstance(value, OnDevice)


def _watch(operator, arguments, options):
    kind, operands = operator.overloadpacket, tree_leaves((arguments, options))
    if kind in (aten.copy_, aten._copy_from):
        if _on_host(arguments[0]) != _on_host(arguments[1]):
            queued = arguments[2:] == (True,) and _on_host(arguments[kind is aten.copy_])
            (uploads if queued else waits)[str(kind)] += 1
        return
    if kind in _TAKE_HOST_INDICES:
        indices, operands = [index for index in arguments[1] if index is not None], [arguments[0], *arguments[2:]]
        waits[str(kind)] += any(_on_host(index) or index.dtype == torch.bool for index in indices)
    if any(_on_host(operand) and operand.dim() for operand in operands):
        raise RuntimeError(f"{operator}: got tensors on both the host and the stand-in device")
    if any(isinstance(operand, OnDevice) and operand.dtype == torch.float64 for operand in operands):
        raise TypeError(f"{operator}: like Apple's GPU, the stand-in has no float64")
    if kind in _NEED_THE_RESULT:
        waits[str(kind)] += 1


def _compute(operator, *arguments, **options):
    calls[str(operator.overloadpacket)] += 1
    _watch(operator, arguments, options)
    to_host = options.get("device") is not None and torch.device(options["device"]).type == "cpu"
    waits["download"] += to_host and operator is aten._to_copy.default
    plain, settings = tree_map_only(OnDevice, lambda tensor: tensor.content, (arguments, options))
    if operator is aten._copy_from.default:
        plain[1].copy_(plain[0])
        return arguments[1]
    result = operator(*plain, **settings | ({"device": torch.device("cpu")} if "device" in settings else {}))
    if operator._schema.is_mutable and isinstance(result, torch.Tensor):
        return options.get("out", arguments[0])
    return result if to_host else tree_map_only(torch.Tensor, OnDevice, result)


# These have no device tensor among their arguments, through which they would reach the class.
_library = torch.library.Library("aten", "IMPL")
for _operator in (
    *(aten.empty.memory_format, aten.empty_strided.default, aten._copy_from.default),
    *(aten.arange.default, aten.arange.start, aten.arange.start_step),
):
    _library.impl(_operator, lambda *a, operator=_operator, **k: _compute(operator, *a, **k), "PrivateUse1")


def gpu(has_bf16=True):
    from qe_ray.hardware import Gpu

    return Gpu(device=DEVICE, name=NAME, memory_bytes=80 * 10**9, has_bf16=has_bf16)
