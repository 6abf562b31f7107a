"""Settings as dotted keys, such as `train.epochs`, with those of the plugins that are loaded."""

from collections.abc import Mapping
from dataclasses import Field, asdict, fields, is_dataclass, replace
from functools import cache
from typing import Any, Literal, get_type_hints

from qe_ray import plugins
from qe_ray.config.settings import TrialSettings
from qe_ray.config.values import SettingError, checked


@cache
def _declared(group: Any) -> dict[str, tuple[Any, Mapping[str, bool]]]:
    """The type of each dotted key, and what `setting` said of it or of its group."""
    found: dict[str, tuple[Any, Mapping[str, bool]]] = {}
    for entry in _settings_in(group):
        inner: Any = entry.type
        if is_dataclass(entry.type):
            for key, (kind, traits) in _declared(inner).items():
                found[f"{entry.name}.{key}"] = kind, traits or entry.metadata
        else:
            found[entry.name] = entry.type, entry.metadata
    return found


def _settings_in(group: Any) -> list[Field]:
    return [entry for entry in fields(group) if entry.name != "plugin_values"]


def _with_plugins(group: Any) -> dict[str, tuple[Any, Mapping[str, bool]]]:
    found = dict(_declared(group))
    for registry in (plugins.evidence, plugins.head, plugins.loss) if group is TrialSettings else ():
        for name, cls in registry.users.items():
            kinds, traits = get_type_hints(cls, include_extras=True), {"inherited": registry is not plugins.loss}
            found |= {f"{name}.{own.name}": (kinds[own.name], traits) for own in fields(cls)}
            if registry is plugins.evidence:
                found[f"evidence.{name}"] = bool, traits | {"structural": True}
    return found


def setting_types(group: Any) -> dict[str, Any]:
    """The type of each dotted key. A trial's include those of the plugins that are loaded."""
    return {key: kind for key, (kind, _) in _with_plugins(group).items()}


def trial_keys(trait: Literal["structural", "inherited"]) -> set[str]:
    return {key for key, (_, traits) in _with_plugins(TrialSettings).items() if traits.get(trait)}


def _built(group: Any, values: Mapping[str, Any], prefix: str = "") -> Any:
    given = {}
    for entry in _settings_in(group):
        key = prefix + entry.name
        if is_dataclass(entry.type):
            given[entry.name] = _built(entry.type, values, f"{key}.")
        elif key in values:
            given[entry.name] = checked(key, values[key], entry.type)
        elif not hasattr(group, entry.name):
            raise SettingError(key, "is missing, and has no default")
    return group(**given)


def build(group: Any, values: Mapping[str, Any]) -> Any:
    """Settings from dotted keys."""
    types = setting_types(group)
    if unknown := sorted(values.keys() - types.keys()):
        raise SettingError(
            unknown[0], f"is not a setting that this qe-ray knows; if it is a plugin's, {plugins.ADVICE}"
        )
    built = _built(group, values)
    if group is not TrialSettings:
        return built
    given = {key: checked(key, values[key], types[key]) for key in values.keys() - _declared(group).keys()}
    # Only those of the plugins in use, so that an ensemble needs no other. Defaults too, since the code may change.
    kept: dict[str, Any] = {}
    for registry, name in replace(built, plugin_values=tuple(given.items())).user_plugins:
        kept |= {f"evidence.{name}": True} if registry is plugins.evidence else {}
        kept |= {(key := f"{name}.{own.name}"): given.get(key, own.default) for own in fields(registry[name])}
    return replace(built, plugin_values=tuple(kept.items()))


def dotted(settings: Any) -> dict[str, Any]:
    """With values as JSON gives them back."""
    flat: dict[str, Any] = {}
    for name, value in asdict(settings).items():
        flat |= {f"{name}.{key}": inner for key, inner in value.items()} if isinstance(value, dict) else {name: value}
    flat |= flat.pop("plugin_values", ())
    return {key: list(value) if isinstance(value, tuple) else value for key, value in flat.items()}
