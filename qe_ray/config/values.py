"""The kinds of value that a setting can take, and checking one."""

import re
import sys
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from qe_ray import plugins
from qe_ray.errors import InputError
from qe_ray.tasks import SENTENCE_TASKS, TAG_TASKS

METRICS = (
    "mean",
    *(metric for task in SENTENCE_TASKS.values() for metric in task.ranking_metrics),
    *(f"mcc_{name}" for name in ("target", *TAG_TASKS, "eos")),
    "f1_errors",
    "auc_major",
)
_PLAIN = {bool: "true or false", int: "a whole number", float: "a number", str: "text", type(None): "null"}

Number = Annotated[float, "a number", lambda x: True]
Count = Annotated[int, "a whole number from 1", lambda n: n >= 1]
Natural = Annotated[int, "a whole number from 0", lambda n: 0 <= n < 2**31]
Layer = Annotated[int, "a layer from 1, or from the top as -1, -2, ...", lambda n: n != 0]
Weight = Annotated[float, "a number from 0", lambda x: x >= 0]
Positive = Annotated[float, "a number above 0", lambda x: x > 0]
Fraction = Annotated[float, "a number from 0 to below 1", lambda x: 0 <= x < 1]
Gpus = Annotated[float, "a share of one GPU, from 0 to 1", lambda x: 0 <= x <= 1]
Name = Annotated[str, "a model's hub name or path", lambda text: bool(text.strip())]
Names = Annotated[tuple, "a list of names", lambda names: all(isinstance(name, str) and name for name in names)]
_is_pair = re.compile(r"[a-z]{2,3}-[a-z]{2,3}").fullmatch
Pair = Annotated[str, "a language pair such as en-de", _is_pair]
Pairs = Annotated[list, "a list of them", lambda pairs: pairs and all(_is_pair(str(pair)) for pair in pairs)]
Method = Literal["top", "greedy", "stack"]
Input = Literal["baseline", "peaqe", "optional_pe", "forced"]
Metric = Annotated[str, " or ".join(METRICS), METRICS.__contains__]
# Settings are stored with the run, so a password must come from MLflow's own variables.
_is_address = re.compile(r"(?![^/]*//[^/]*:[^/]*@).+").fullmatch
Tracker = Annotated[str, "MLflow's tracking address or a folder, without a password", _is_address]
Precision = Literal["auto", "fp32", "bf16", "int8"]
PluginHead = Annotated[str, f"a plugin's head ({plugins.ADVICE})", lambda name: name in plugins.head.users]
PluginLoss = Annotated[str, f"a plugin's loss ({plugins.ADVICE})", lambda name: name in plugins.loss.users]


class SettingError(InputError):
    """Carries the key, so that the reader of a search space can add the file and line."""

    def __init__(self, key: str, problem: str = "") -> None:
        super().__init__(key, problem)
        self.key, self.problem = key, problem

    def __str__(self) -> str:
        return f"{self.key} {self.problem}"


def _alternatives(kind: Any) -> tuple[Any, ...]:
    return get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)


def _describe(kind: Any) -> str:
    if get_origin(kind) is Literal:
        return " or ".join(map(str, get_args(kind)))
    return get_args(kind)[1] if get_origin(kind) is Annotated else _PLAIN.get(kind, str(kind))


def checked(key: str, value: Any, kind: Any) -> Any:
    """`value` as `kind` wants it, or a SettingError that says what would do."""
    for option in _alternatives(kind):
        option = Number if option is float else option
        value = [value] if option is Names and isinstance(value, str) else value
        if get_origin(option) is Literal:
            if value in get_args(option):
                return value
        elif get_origin(option) is Annotated:
            base, _, accepts = get_args(option)
            fits = type(value) is base or (type(value), base) in ((int, float), (list, tuple))
            if fits and (base is not float or abs(value) <= sys.float_info.max) and accepts(value):
                return base(value)
        elif type(value) is option:
            return value
    raise SettingError(key, f"must be {' or '.join(map(_describe, _alternatives(kind)))}, not {value!r:.80}")


def gpu_slots(present: float, each: float) -> int:
    """A share cannot span two GPUs, so 0.4 fits twice on each."""
    return int(present) * int(1 / each + 1e-6) if each < 1 else int(present / each)
