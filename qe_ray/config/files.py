"""Search spaces as users write them: YAML files, presets and --set overrides."""

import hashlib
import itertools
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml

from qe_ray.config.space import RANGES, VARIANTS, Space
from qe_ray.config.values import SettingError
from qe_ray.errors import InputError
from qe_ray.storage import Location

MAX_BYTES, MAX_VALUES, MAX_NESTING = 100_000, 10_000, 16
_MERGE = "tag:yaml.org,2002:merge"
_PACKAGE = Path(__file__).parents[1]
# A wheel holds the presets inside the package, a checkout beside it.
PRESETS = _PACKAGE / "search_spaces" if (_PACKAGE / "search_spaces").is_dir() else _PACKAGE.parent / "search_spaces"


class _Loader(yaml.SafeLoader):
    """Reads 1e-4 as a number, which YAML 1.1 does not."""


_Loader.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"[-+]?\d+\.?\d*[eE][-+]?\d+$"), "-+0123456789")


def _expanded_size(node: yaml.Node, depth: int = 0) -> int:
    """Its values, with each alias counted as what it stands for. It gives up past either limit."""
    if depth > MAX_NESTING:
        return MAX_VALUES + 1
    inner = [] if isinstance(node, yaml.ScalarNode) else node.value
    size = 1
    for child in itertools.chain.from_iterable(inner) if isinstance(node, yaml.MappingNode) else inner:
        if (size := size + _expanded_size(child, depth + 1)) > MAX_VALUES:
            break
    return size


def _members(node: yaml.MappingNode) -> list[tuple[yaml.Node, yaml.Node]]:
    """Its own keys, after those that a merge key (<<) brings and that it does not set itself."""
    own = [(name, value) for name, value in node.value if name.tag != _MERGE]
    flat = yaml.MappingNode(node.tag, list(node.value))
    _Loader("").flatten_mapping(flat)
    merged = {str(name.value): (name, value) for name, value in flat.value}
    return [member for key, member in merged.items() if key not in {str(name.value) for name, _ in own}] + own


def _entries(node: yaml.Node, key: str, line: int) -> Iterator[tuple[str, Any, int]]:
    """Each dotted key under `node`, with its value and line."""
    if not isinstance(node, yaml.MappingNode):
        if key == VARIANTS and isinstance(node, yaml.SequenceNode):
            yield key, [{name: value for name, value, _ in _entries(group, "", line)} for group in node.value], line
        else:
            yield key, _Loader("").construct_document(node), line
    elif key and len(node.value) == 1 and node.value[0][0].value in RANGES:
        ((kind, values),) = node.value
        yield key, {kind.value: next(_entries(values, key, line))[1]}, line
    else:
        for name, inner in _members(node):
            yield from _entries(inner, f"{key}.{name.value}" if key else str(name.value), name.start_mark.line + 1)


def _parse(text: str | bytes, key: str, origin: str) -> list[tuple[str, Any, int]]:
    too_large = InputError(
        f"{origin:.200}: past the limits of {MAX_BYTES:,} bytes, {MAX_VALUES:,} values with aliases expanded, "
        f"and {MAX_NESTING} levels"
    )
    if len(text) > MAX_BYTES:
        raise too_large
    try:
        node = yaml.compose(text, _Loader)
        if node is None or not (key or isinstance(node, yaml.MappingNode)):
            raise InputError(f"{origin}: expected " + ("a value" if key else "settings, each as `key: value`"))
        if _expanded_size(node) > MAX_VALUES:
            raise too_large
        return list(_entries(node, key, 1))
    except RecursionError as error:
        raise too_large from error
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        where = f"{origin}, line {mark.line + 1}" if mark and not key else origin
        raise InputError(f"{where}: not valid YAML: {getattr(error, 'problem', None) or error}") from error
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{origin:.200}: a value cannot be read: {error!s:.80}") from error


def preset_names() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.yaml"))


def preset_version(name: str) -> str:
    """NAME@DIGEST, or nothing unless `name` stands for a preset."""
    if name not in preset_names() or Location.of(name).is_file():
        return ""
    return f"{name}@{hashlib.sha256((PRESETS / f'{name}.yaml').read_bytes()).hexdigest()[:12]}"


def as_yaml(value: Any, origin: str) -> str:
    """Python's values go through the parser too, so that they mean what they would in a file."""

    def plain(inner: Any) -> Any:
        if isinstance(inner, os.PathLike):
            return os.fspath(inner)
        # numpy's numbers and arrays have `tolist`.
        return inner.tolist() if hasattr(inner, "tolist") else dict(inner)

    try:
        return json.dumps(value, ensure_ascii=False, default=plain)
    except (TypeError, ValueError) as error:
        raise InputError(f"{origin}: may hold only text, numbers, booleans, None, paths, lists and dicts") from error


def load_space(source: str | Mapping[str, Any], overrides: Sequence[str] = ()) -> Space:
    """`source` is a YAML file, a preset, or what such a file would hold. Each override is `key=value`."""
    if not isinstance(source, str):
        entries = _parse(as_yaml(source, "the search space"), "", "the search space")
        return space_of({key: value for key, value, _ in entries}, overrides)
    file = Location.of(PRESETS / f"{source}.yaml" if preset_version(source) else source)
    if not file.is_file():
        raise InputError(f"{source}: neither a file nor a preset ({', '.join(preset_names())})")
    values: dict[str, Any] = {}
    origins: dict[str, str] = {}
    for key, value, line in _parse(file.read_bytes(), "", str(file)):
        if key in values:
            raise InputError(f"{file}, line {line}: {key} is set twice")
        values[key], origins[key] = value, f"{file}, line {line}"
    return _with_overrides(values, origins, overrides, file)


def space_of(values: Mapping[str, Any], overrides: Sequence[str]) -> Space:
    """From dotted keys that a command chose."""
    return _with_overrides(dict(values), {}, overrides, "the settings")


def _without(key: str, variants: Any) -> Any:
    """They may be a list or, as a run stores them, under `choice`. What is malformed is left for `Space` to refuse."""
    if isinstance(variants, dict):
        return {name: _without(key, inner) for name, inner in variants.items() if name != key}
    return [_without(key, group) for group in variants] if isinstance(variants, list) else variants


def _with_overrides(values: dict[str, Any], origins: dict[str, str], overrides: Sequence[str], file: object) -> Space:
    for override in overrides:
        name, found, text = override.partition("=")
        if not found or not name.strip():
            raise InputError(f"--set {override}: expected key=value")
        # An address may hold a password or a key.
        origin = f"--set {name if re.search('://.*[@?]', text) else override}"
        for key, value, _ in _parse(text, name.strip(), origin):
            values[key], origins[key] = value, origin
            if key != VARIANTS and VARIANTS in values:
                values[VARIANTS] = _without(key, values[VARIANTS])
    try:
        return Space.of(values)
    except SettingError as error:
        raise InputError(f"{origins.get(error.key, file)}: {error}") from error
