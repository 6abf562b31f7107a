"""Every setting, with its default written once. docs/search-spaces.md explains them.

Stored runs and ensembles are read through these classes, so a new setting's default must keep the old behaviour.
"""

import re
import sys
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, field, fields, is_dataclass, make_dataclass
from functools import cache, cached_property
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from qe_ray.errors import InputError
from qe_ray.tasks import SENTENCE_TASKS, TAG_TASKS, TASKS

ANY_PAIR = "any"
METRICS = (
    "mean",
    *(metric for task in SENTENCE_TASKS.values() for metric in task.ranking_metrics),
    *(f"mcc_{name}" for name in ("target", *TAG_TASKS, "eos")),
)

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
Input = Literal["baseline", "peaqe", "forced"]
Metric = Annotated[str, " or ".join(METRICS), METRICS.__contains__]
# Settings are stored with the run, so a password must come from MLflow's own variables.
_is_address = re.compile(r"(?![^/]*//[^/]*:[^/]*@).+").fullmatch
Tracker = Annotated[str, "MLflow's tracking address or a folder, without a password", _is_address]
Precision = Literal["auto", "fp32", "bf16", "int8"]


class SettingError(InputError):
    """Carries the key, so that the reader of a search space can add the file and line."""

    def __init__(self, key: str, problem: str = "") -> None:
        super().__init__(key, problem)
        self.key, self.problem = key, problem

    def __str__(self) -> str:
        return f"{self.key} {self.problem}"


@dataclass(frozen=True, kw_only=True)
class Adapters:
    sites: Literal["all"] | Count = "all"
    neck: Literal["thin", "same", "thick"] | Count = "thick"
    scale_rate: bool = False

    def width(self, hidden: int) -> int:
        if isinstance(self.neck, int):
            return self.neck
        return {"thin": max(1, hidden // 8), "same": hidden, "thick": 2 * hidden}[self.neck]

    def rate_share(self, hidden: int) -> float:
        """Adam moves an adapter's output in proportion to its neck: this holds a wide one to a thin one's pace."""
        return min(1.0, Adapters(neck="thin").width(hidden) / self.width(hidden)) if self.scale_rate else 1.0


@dataclass(frozen=True, kw_only=True)
class Evidence:
    edit_hints: bool = False
    adapted_hints: bool = False
    edit_rates: bool = False
    lexicon: bool = False
    surface: bool = False
    character_forms: bool = False
    pseudo_pes: Literal["all"] | Count = "all"
    columns: Names = ()

    @property
    def counts_words(self) -> bool:
        """Then the ensemble holds words of the training text."""
        return self.edit_rates or self.lexicon


@dataclass(frozen=True, kw_only=True)
class Context:
    width: Annotated[int, "0 or a multiple of 4", lambda n: n >= 0 and n % 4 == 0] = 0
    dropout: Fraction = 0.1
    state_dropout: Fraction = 0.2
    contrast: bool = False
    peaks: bool = False
    mixed_links: bool = False


@dataclass(frozen=True, kw_only=True)
class Companion:
    """A frozen multilingual encoder, whose states the context layer reads beside the predictor's."""

    predictor: Name | None = None
    layer: Layer = -1


_TaskWeights: Any = make_dataclass(
    "_TaskWeights", [(name, Weight, float(task.default_weight)) for name, task in TASKS.items()], frozen=True
)


@dataclass(frozen=True, kw_only=True)
class Loss(_TaskWeights):
    """A weight for each task, under its name, and these."""

    hter_error: Literal["squared", "absolute"] = "squared"
    balance_classes: bool = True

    @property
    def tasks(self) -> list[str]:
        """Those that are learnt."""
        return [task for task in TASKS if getattr(self, task)]


@dataclass(frozen=True, kw_only=True)
class Train:
    epochs: Count = 5
    batch_size: Count = 32
    learning_rate: Positive = 1e-4
    schedule: Literal["constant", "one_cycle"] = "constant"
    weight_decay: Weight = 0.0
    seed: Natural = 0
    post_edit: Literal["human", "pseudo", "mix"] = "human"
    precision: Precision = "auto"
    pair_temperature: Annotated[float, "a number from 1", lambda x: x >= 1] = 2.0


@dataclass(frozen=True, kw_only=True)
class TrialSettings:
    """What one trial trains. The search may range over any of these."""

    predictor: Name
    input: Input = "peaqe"
    running_text: bool = False
    layer: Layer = -1
    pooling: Literal["first", "mean"] = "first"
    hter_pooling: Literal["first", "mean"] = "first"
    whiten: bool = False
    fine_tune: bool = False
    adapters: Adapters = field(default_factory=Adapters)
    companion: Companion = field(default_factory=Companion)
    evidence: Evidence = field(default_factory=Evidence)
    context: Context = field(default_factory=Context)
    loss: Loss = field(default_factory=Loss)
    train: Train = field(default_factory=Train)

    def __post_init__(self) -> None:
        if not self.loss.tasks:
            raise SettingError("loss.words", "and the other loss weights are all 0, so nothing would be learnt")
        if self.companion.predictor and not self.context.width:
            raise SettingError("companion.predictor", "is read by the context layer, so context.width must be above 0")

    @cached_property
    def companion_trial(self) -> "TrialSettings | None":
        """A trial that reads the companion alone. The two share its trunk."""
        if not self.companion.predictor:
            return None
        reading = {"input": "baseline", "running_text": True, "pooling": "mean", "adapters.sites": 1}
        return build(TrialSettings, asdict(self.companion) | reading)

    @property
    def reads_post_edit(self) -> bool:
        return self.input == "peaqe" or self.evidence.edit_hints


def columns_read(trials: Iterable[TrialSettings]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for trial in trials for name in trial.evidence.columns))


def with_companions(trials: Iterable[TrialSettings]) -> list[TrialSettings]:
    """One for each reading of a pretrained model that these trials need."""
    return [reading for trial in trials for reading in (trial, trial.companion_trial) if reading]


@dataclass(frozen=True, kw_only=True)
class Search:
    trials: Count = 28
    minutes: Positive | None = None
    metric: Metric = "mean"
    seed: Natural = 0
    random_trials: Count = 8
    grace_epochs: Count = 2
    reduction_factor: Annotated[float, "a number above 1", lambda x: x > 1] = 2.0
    mlflow: Tracker | None = None


@dataclass(frozen=True, kw_only=True)
class Selection:
    size: Count = 5
    method: Method = "top"
    rescale: bool = False
    precision: Precision = "auto"


@dataclass(frozen=True, kw_only=True)
class Augment:
    post_edits: Annotated[float, "a share from 0 to 1", lambda x: 0 <= x <= 1] = 0.0
    faults: Annotated[float, "a number from 0 to 100", lambda x: 0 <= x <= 100] = 0.0


@dataclass(frozen=True, kw_only=True)
class AdaptedPe:
    model: Name | None = None
    folds: Annotated[int, "a whole number from 2 to 10", lambda n: 2 <= n <= 10] = 2
    epochs: Count = 1
    learning_rate: Positive = 7e-4


@dataclass(frozen=True, kw_only=True)
class Resources:
    cpus: Count = 1
    gpus: Literal["auto"] | Gpus = "auto"


@dataclass(frozen=True, kw_only=True)
class RunSettings:
    """What holds for a whole run."""

    pair: Pair | Pairs | Literal["any"]
    data: Annotated[str, "a folder or table", bool] | None = None
    pseudo_pe_model: Name | None = None
    adapted_pe: AdaptedPe = field(default_factory=AdaptedPe)
    aligner: Name | None = None
    init: Annotated[str, "an ensemble folder", bool] | None = None
    count_edits: bool = True
    augment: Augment = field(default_factory=Augment)
    search: Search = field(default_factory=Search)
    ensemble: Selection = field(default_factory=Selection)
    resources: Resources = field(default_factory=Resources)

    @property
    def only_pair(self) -> str | None:
        """None for a run over several pairs."""
        return self.pair if isinstance(self.pair, str) and self.pair != ANY_PAIR else None

    @property
    def listed_pairs(self) -> list[str] | None:
        """None for whichever pairs the data have."""
        return None if self.pair == ANY_PAIR else [self.pair] if isinstance(self.pair, str) else self.pair


@cache
def setting_types(group: Any) -> dict[str, Any]:
    """The type of each dotted key."""
    types: dict[str, Any] = {}
    for entry in fields(group):
        if is_dataclass(entry.type):
            inner: Any = entry.type
            types |= {f"{entry.name}.{key}": kind for key, kind in setting_types(inner).items()}
        else:
            types[entry.name] = entry.type
    return types


def _alternatives(kind: Any) -> tuple[Any, ...]:
    return get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)


def _describe(kind: Any) -> str:
    if get_origin(kind) is Literal:
        return " or ".join(get_args(kind))
    return get_args(kind)[1] if get_origin(kind) is Annotated else {bool: "true or false", type(None): "null"}[kind]


def checked(key: str, value: Any, kind: Any) -> Any:
    """`value` as `kind` wants it, or a SettingError that says what would do."""
    for option in _alternatives(kind):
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


def build(group: Any, values: Mapping[str, Any], prefix: str = "") -> Any:
    """Settings from dotted keys."""
    if not prefix and (unknown := sorted(values.keys() - setting_types(group).keys())):
        raise SettingError(unknown[0], "is not a setting that this qe-ray knows")
    given = {}
    for entry in fields(group):
        key = prefix + entry.name
        if is_dataclass(entry.type):
            given[entry.name] = build(entry.type, values, f"{key}.")
        elif key in values:
            given[entry.name] = checked(key, values[key], entry.type)
        elif not hasattr(group, entry.name):
            raise SettingError(key, "is missing, and has no default")
    return group(**given)


def dotted(settings: Any) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in asdict(settings).items():
        flat |= {f"{name}.{key}": inner for key, inner in value.items()} if isinstance(value, dict) else {name: value}
    return flat
