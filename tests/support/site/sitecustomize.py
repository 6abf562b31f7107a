"""With this folder on PYTHONPATH, TEST_GPU decides what qe-ray finds when it looks for a GPU.

`ray`: the stand-in, in a worker to which Ray gave a GPU. `always`: the stand-in. `forbidden`: an error.
"""

import os
import sys
from importlib.machinery import PathFinder


def find_gpu():
    mode = os.environ.get("TEST_GPU")
    assert mode != "forbidden", "this process reached for a GPU"
    if mode == "always" or (mode == "ray" and os.environ.get("CUDA_VISIBLE_DEVICES")):
        import stand_in

        return stand_in.gpu()
    return None


class PatchOnImport(PathFinder):
    """A worker can import qe-ray only once Ray has brought it."""

    @classmethod
    def find_spec(cls, name, path=None, target=None):
        if name != "qe_ray.hardware":
            return None
        spec = super().find_spec(name, path, target)
        execute = spec.loader.exec_module

        def execute_and_patch(module):
            execute(module)
            module.find_gpu = find_gpu

        spec.loader.exec_module = execute_and_patch
        return spec


sys.meta_path.insert(0, PatchOnImport)
