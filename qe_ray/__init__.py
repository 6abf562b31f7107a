"""Machine-translation quality estimation. `__all__` and the command line are the whole public interface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from qe_ray.errors import InputError, RunError

if TYPE_CHECKING:
    from qe_ray.api import QualityEstimator, load
    from qe_ray.config.service import Service
    from qe_ray.formats.results import Prediction, Span
    from qe_ray.running import RunResult, run
    from qe_ray.text.flags import Flag

__all__ = [
    "Flag",
    "InputError",
    "Prediction",
    "QualityEstimator",
    "RunError",
    "RunResult",
    "Service",
    "Span",
    "load",
    "run",
]
__version__ = "0.3.0"

# Imported on first use, so that the command line starts without torch.
_HOMES = {
    "load": "api",
    "run": "running",
    "RunResult": "running",
    "QualityEstimator": "api",
    "Prediction": "formats.results",
    "Span": "formats.results",
    "Service": "config.service",
    "Flag": "text.flags",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'qe_ray' has no attribute {name!r}")
    return getattr(import_module(f"qe_ray.{_HOMES[name]}"), name)
