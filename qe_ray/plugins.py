"""Evidence, heads, losses and predictor families by name: ours and the user's. See docs/extending.md.

Nothing that qe-ray stores can load a plugin. Only the user does: by option, environment variable or entry point.
"""

import hashlib
import importlib
import inspect
import os
import sys
import threading
from collections.abc import Callable, Iterable
from dataclasses import MISSING, dataclass, fields, is_dataclass
from functools import cache
from importlib.metadata import entry_points
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from qe_ray.errors import InputError

ENVIRONMENT, ENTRY_POINTS = "QE_RAY_PLUGINS", "qe_ray.plugins"
ADVICE = "load it with --plugin FILE|MODULE, or in Python with qe_ray.plugins.load"
Registered = TypeVar("Registered", bound=type)
_LOADING = threading.RLock()


@dataclass(frozen=True)
class Plugin:
    """`spec` is a file's absolute path or a module's name, and `path` that file or the module's top package."""

    spec: str
    path: Path


_loaded: dict[str, Plugin] = {}


def _import_file(file: Path) -> ModuleType:
    """Under its own name, by which a worker that was sent the file imports it."""
    if known := sys.modules.get(file.stem):
        if Path(getattr(known, "__file__", None) or "").resolve() != file:
            raise ImportError(f"a module named {file.stem} is in use already; rename the file")
        return known
    spec = spec_from_file_location(file.stem, file)
    assert spec and spec.loader
    module = sys.modules[file.stem] = module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[file.stem]
        raise
    return module


def load(spec: str | os.PathLike[str]) -> None:
    """Imports a .py file or a module, which registers what it has."""
    name = os.fspath(spec)
    file = Path(name).expanduser().resolve() if name.endswith(".py") else None
    try:
        with _LOADING:
            module = _import_file(file) if file else importlib.import_module(name)
    except Exception as error:
        raise InputError(f"the plugin {name} cannot be loaded: {type(error).__name__}: {error}") from error
    top = module if file else sys.modules[name.partition(".")[0]]
    path = next(iter(getattr(top, "__path__", ())), None) or str(top.__file__)
    _loaded[str(file or name)] = Plugin(str(file or name), Path(path))


def loaded() -> list[Plugin]:
    _load_installed()
    return list(_loaded.values())


@cache
def _specs_to_load() -> list[str]:
    specs = [point.module for point in entry_points(group=ENTRY_POINTS)]
    return specs + list(filter(None, os.environ.get(ENVIRONMENT, "").split(os.pathsep)))


def _load_installed() -> None:
    with _LOADING:
        # Taken off the list first, since a plugin may itself look up a name.
        while waiting := _specs_to_load():
            load(waiting.pop(0))


def is_ours(kind: type) -> bool:
    return kind.__module__.startswith("qe_ray.")


class Registry:
    """Call it with a name to decorate a class. The class's annotated attributes are its settings."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self._classes: dict[str, type] = {}

    def __call__(self, *names: str) -> Callable[[Registered], Registered]:
        def register(cls: Registered) -> Registered:
            if not is_dataclass(cls):
                dataclass(frozen=True)(cls)
            if lacking := [own.name for own in fields(cls) if own.default is MISSING]:
                raise InputError(f"the setting {lacking[0]} of the {self.kind} {names[0]} needs a default")
            for name in names:
                # A notebook's cell may run twice.
                earlier = self._classes.get(name, cls)
                if "." in name or earlier.__module__ != cls.__module__:
                    raise InputError(f"the {self.kind} {name!r} needs another name: one that is free, without a dot")
                self._classes[name] = cls
            return cls

        return register

    @property
    def classes(self) -> dict[str, type]:
        _load_installed()
        return self._classes

    @property
    def users(self) -> dict[str, type]:
        return {name: cls for name, cls in self.classes.items() if not is_ours(cls)}

    def __getitem__(self, name: str) -> Any:
        if name not in self.classes:
            raise InputError(f"the {self.kind} {name!r} needs a plugin; {ADVICE}")
        return self._classes[name]


evidence, head, loss, family = REGISTRIES = tuple(map(Registry, ("evidence", "head", "loss", "family")))


def _missing(needed: Iterable[str]) -> list[str]:
    """Each is a kind and a name, as in "head gru"."""
    present = {f"{registry.kind} {name}" for registry in REGISTRIES for name in registry.classes}
    return [name for name in needed if name not in present]


def has(needed: Iterable[str]) -> bool:
    return not _missing(needed)


def require(needed: Iterable[str], where: object) -> None:
    if missing := _missing(needed):
        raise InputError(f"{where}: needs a plugin that registers the {' and the '.join(missing)}; {ADVICE}")


def code_version(cls: type) -> str:
    """Goes into the keys of what is cached from a plugin, whose author edits it between runs."""
    return "" if is_ours(cls) else hashlib.sha256(Path(inspect.getfile(cls)).read_bytes()).hexdigest()[:16]
