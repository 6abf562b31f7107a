"""A search space: run settings, fixed trial settings and ranges over the rest."""

import difflib
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from qe_ray import plugins
from qe_ray.config.keys import build, dotted, setting_types, trial_keys
from qe_ray.config.settings import RunSettings, TrialSettings, columns_read
from qe_ray.config.values import Names, SettingError, checked
from qe_ray.tasks import TASKS

INTERVALS = ("uniform", "loguniform", "randint")
RANGES = ("choice", *INTERVALS)
# Settings that go together, such as a predictor with its input: each trial takes one group from this list.
VARIANTS = "variants"


@dataclass(frozen=True)
class Range:
    kind: str
    values: tuple[Any, ...]

    @property
    def levels(self) -> list[Any]:
        """The choices, each once."""
        return [value for at, value in enumerate(self.values) if value not in self.values[:at]]


def _trial_value(key: str, value: Any) -> Any:
    types = setting_types(TrialSettings)
    if key in setting_types(RunSettings):
        raise SettingError(key, "holds for the whole run, so it cannot vary between trials")
    if key not in types:
        known = [*types, *setting_types(RunSettings), VARIANTS]
        close = [name for name in known if name.startswith(f"{key}.") or name.endswith(f".{key}")]
        close = close or difflib.get_close_matches(key, known, n=1)
        advice = f"did you mean {' or '.join(close)}?" if close else f"if it is a plugin's, {plugins.ADVICE}"
        raise SettingError(key, f"is an unknown setting; {advice}")
    value = checked(key, value, types[key])
    return list(value) if isinstance(value, tuple) else value


def _is_range(key: str, value: Any) -> bool:
    """Some settings are lists themselves. A choice among such values is a list of lists."""
    if key == "pair" or not isinstance(value, list | dict):
        return False
    takes_list = setting_types(TrialSettings).get(key) is Names
    return not (takes_list and isinstance(value, list) and not any(isinstance(one, list) for one in value))


def _range(key: str, written: list[Any] | dict[str, Any]) -> Range:
    kind, values = ("choice", written) if isinstance(written, list) else next(iter(written.items()))
    if not isinstance(values, list) or not values:
        raise SettingError(key, f"needs a list of values for {kind}")
    if key == VARIANTS:
        if not all(isinstance(group, dict) for group in values):
            raise SettingError(key, "must be a list of groups of settings")
        return Range(kind, tuple({name: _trial_value(name, v) for name, v in group.items()} for group in values))
    values = [_trial_value(key, value) for value in values]
    if kind in INTERVALS:
        number = int if kind == "randint" else float
        if len(values) != 2 or any(type(value) is not number for value in values) or values[0] >= values[1]:
            hint = "randint is for whole-number settings, uniform and loguniform for the others"
            raise SettingError(key, f"needs [low, high] with low below high for {kind} ({hint})")
        if kind == "loguniform" and values[0] <= 0:
            raise SettingError(key, "needs a low end above 0 for loguniform")
    return Range(kind, tuple(values))


@dataclass(frozen=True)
class Space:
    run: RunSettings
    fixed: dict[str, Any]
    ranges: dict[str, Range]
    # Under `init`, the dotted settings of each member that trials start from.
    starts: tuple[Mapping[str, Any], ...] = ()

    @classmethod
    def of(cls, values: Mapping[str, Any]) -> "Space":
        """From dotted keys, whose values are plain, a list of choices, or {kind of range: values}."""
        run, fixed, ranges = {}, {}, {}
        for key, value in values.items():
            if _is_range(key, value):
                ranges[key] = _range(key, value)
            elif key in setting_types(RunSettings):
                run[key] = value
            elif key != VARIANTS or value is not None:
                fixed[key] = _trial_value(key, value)
        for group in ranges[VARIANTS].values if VARIANTS in ranges else ():
            for key in group.keys() & (fixed.keys() | ranges.keys()):
                raise SettingError(key, f"is set both under {VARIANTS} and outside it; keep one")
        space = cls(build(RunSettings, run), fixed, ranges)
        if not space.run.init:
            space.structures()
        return space

    def starting_from(self, members: Sequence[Mapping[str, Any]]) -> "Space":
        """Trials take the members in turn. Ranges over what the weights have already settled fall away."""
        starts = tuple(dotted(build(TrialSettings, member)) for member in members)
        inherited = trial_keys("inherited")
        for key, value in self.fixed.items():
            if key in inherited and all(start.get(key, False) != value for start in starts):
                raise SettingError(key, f"is {value}, but the members of {self.run.init} have {starts[0].get(key)}")
        ranges = {key: entry for key, entry in self.ranges.items() if key not in (VARIANTS, *inherited)}
        return replace(self, ranges=ranges, starts=starts)

    def check_draws(self) -> None:
        """A whole-number setting may not take every number between two that it takes."""
        for key, entry in self.ranges.items():
            if entry.kind == "randint":
                low, high = entry.values
                for value in {low + 1, min(max(low, 0), high)}:
                    try:
                        _trial_value(key, value)
                    except SettingError as error:
                        raise SettingError(
                            key, f"{error.problem}, which its range could draw; list the choices"
                        ) from error

    def dotted(self) -> dict[str, Any]:
        ranges = {key: {entry.kind: list(entry.values)} for key, entry in self.ranges.items()}
        return dotted(self.run) | self.fixed | ranges

    def trial(self, drawn: Mapping[str, Any], number: int = 0) -> TrialSettings:
        """`drawn` has a value for each range."""
        values = self.fixed | dict(drawn)
        if self.starts:
            own = {key: values[key] for key in values.keys() - trial_keys("inherited")}
            values = dict(self.starts[number % len(self.starts)]) | own
        return build(TrialSettings, values.pop(VARIANTS, {}) | values)

    def structures(self, also: tuple[str, ...] = ()) -> list[TrialSettings]:
        """A trial for each combination of predictors and inputs that the search could draw, and of the keys `also`."""
        structural = {VARIANTS, *trial_keys("structural"), *also}

        def options(key: str, values: tuple[Any, ...]) -> tuple[Any, ...]:
            if key in structural:
                return values
            # The largest weight, so that a task which some trial learns shows here.
            return (max(values),) if key.removeprefix("loss.") in TASKS else values[-1:]

        draws = itertools.product(*(options(key, entry.values) for key, entry in self.ranges.items()))
        return [
            self.trial(dict(zip(self.ranges, values, strict=True)), number)
            for values, number in itertools.product(draws, range(len(self.starts) or 1))
        ]

    @property
    def adapted_model(self) -> str | None:
        """The translator to adapt, if any trial reads its hints."""
        if not any(trial.evidence.adapted_hints for trial in self.structures()):
            return None
        if not self.run.adapted_pe.model:
            raise SettingError("evidence.adapted_hints", "needs a translation model; name one as adapted_pe.model")
        return self.run.adapted_pe.model

    @property
    def evidence_columns(self) -> tuple[str, ...]:
        return columns_read(self.structures())

    @property
    def tasks(self) -> list[str]:
        """Those that some trial could learn."""
        learnt = {task for trial in self.structures() for task in trial.loss.tasks}
        return [task for task in TASKS if task in learnt]
