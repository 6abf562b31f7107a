"""Weights on any storage, as safetensors: never a pickle."""

from collections.abc import Mapping

from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from qe_ray.errors import InputError
from qe_ray.storage import Location


def write_tensors(file: Location, tensors: Mapping[str, Tensor]) -> None:
    file.write_bytes(save({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}))


def read_tensors(file: Location) -> dict[str, Tensor]:
    try:
        return load(file.read_bytes())
    except SafetensorError as error:
        raise InputError(f"{file}: this weights file is truncated or damaged ({error})") from error
