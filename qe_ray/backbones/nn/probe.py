"""Quantising an encoder block by block, by what a fixed text shows of its channels. The result is kept on disk."""

import hashlib
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from qe_ray import cache, hardware
from qe_ray.backbones.batch import Subwords
from qe_ray.backbones.nn.int8 import Int8Dense, Kernel, Quantised
from qe_ray.backbones.nn.stack import Stack
from qe_ray.backbones.tensors import write_tensors
from qe_ray.storage import Location

# Raise this when the same weights would be quantised in another way.
_VERSION = 1
# By the path of a layer in its block.
Matrices = dict[str, Quantised]


def _read(file: Path) -> Matrices | None:
    try:
        tensors = load_file(file)
    except (SafetensorError, OSError):
        return None
    with suppress(OSError):
        os.utime(file)
    paths = {name.rpartition(".")[0] for name in tensors}
    return {path: Quantised(*(tensors[f"{path}.{part}"] for part in Quantised._fields)) for path in paths}


def _write(file: Path, matrices: Matrices) -> None:
    tensors = {f"{path}.{part}": own for path, matrix in matrices.items() for part, own in matrix._asdict().items()}
    # A full or read-only disk costs only time.
    with suppress(OSError):
        write_tensors(Location.of(file), tensors)
        cache.Evictor().added(file)


class Probe:
    """Takes a fixed text up an encoder, as far as it is read, so that no user's text decides how layers round.

    `fingerprint` tells these weights from all others. Without one, nothing is kept.
    """

    def __init__(self, stack: Stack, text: Callable[[], Subwords], fingerprint: str | None, ready: int = 0) -> None:
        self._stack, self._text, self._fingerprint, self._ready = stack, text, fingerprint, ready
        # The text, its states, and how many blocks they have passed. They stay behind while the disk serves.
        self._passed: tuple[Subwords, Tensor, int] | None = None
        self._in_use = threading.Lock()

    def _file(self, site: int) -> Path | None:
        key = hashlib.sha256(repr((_VERSION, self._fingerprint, hardware.has_vnni())).encode()).hexdigest()[:32]
        return cache.folder(cache.INT8) / f"{key}-{site}.safetensors" if self._fingerprint else None

    def _quantise(self, site: int, layers: dict[str, Int8Dense]) -> Matrices:
        text, states, passed = self._passed or (first := self._text(), self._stack.embed(first), 0)
        matrices: Matrices = {}
        for path, layer in layers.items():
            layer.listener = partial(matrices.__setitem__, path)
        states = self._stack.run(states, self._stack.context(text.packing), range(passed, site + 1))
        self._passed = text, states, site + 1
        return matrices

    @torch.no_grad()
    def reach(self, last: int) -> None:
        with self._in_use:
            for site in range(self._ready, last + 1):
                modules, file = self._stack.blocks[site].named_modules(), self._file(site)
                layers = {path: module for path, module in modules if isinstance(module, Int8Dense)}
                if file and (kept := _read(file)):
                    for path, matrix in kept.items():
                        layers[path].probed = Kernel(matrix)
                elif (matrices := self._quantise(site, layers)) and file:
                    _write(file, matrices)
                self._ready = site + 1

    def branch(self, stack: Stack, blocks: range, fingerprint: str) -> "Probe":
        """For a stack that differs from this one's in these blocks. `fingerprint` is that of the difference."""
        self.reach(blocks.start - 1)
        other = Probe(
            stack, self._text, self._fingerprint and f"{self._fingerprint} {blocks} {fingerprint}", blocks.start
        )
        other.reach(blocks.stop - 1)
        return other
