"""Every setting, with its default written once. docs/search-spaces.md explains them.

Stored runs and ensembles are read through these classes, so a new setting's default must keep the old behaviour.
"""

from collections.abc import Iterable
from dataclasses import MISSING, dataclass, field, fields, make_dataclass
from functools import cached_property
from typing import Annotated, Any, Literal

from qe_ray import plugins
from qe_ray.config.service import CONCURRENCY, TIMEOUT, Service
from qe_ray.config.values import (
    Count,
    Fraction,
    Gpus,
    Input,
    Layer,
    Method,
    Metric,
    Name,
    Names,
    Natural,
    Pair,
    Pairs,
    PluginHead,
    PluginLoss,
    Positive,
    Precision,
    SettingError,
    Tracker,
    Weight,
)
from qe_ray.errors import InputError
from qe_ray.tasks import ERROR_TASKS, ERRORS, SENTENCE_TASKS, TAG_TASKS, TASKS, loss_name
from qe_ray.text.languages import usual_pair

ANY_PAIR = "any"


def setting(default: Any = MISSING, *, structural: bool = False, inherited: bool = True) -> Any:
    """A setting, or with a class as `default` a group of them, that is more than a number to train by.

    `structural`: it decides which predictors, inputs and post-edits a trial needs.
    `inherited`: it decides the shape or meaning of the weights, so under `init` the member's value holds.
    """
    start = {"default_factory": default} if isinstance(default, type) else {"default": default}
    return field(**start, metadata={"structural": structural, "inherited": inherited})


@dataclass(frozen=True, kw_only=True)
class Adapters:
    sites: Literal["all"] | Natural = setting("all", structural=True)
    neck: Literal["thin", "same", "thick"] | Count = setting("thick")
    scale_rate: bool = False
    rank: Natural = setting(0, structural=True)
    layers: Literal["all"] | Count = setting("all", structural=True)
    rate_factor: Positive = 1.0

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
    optional_hints: bool = False
    edit_rates: bool = False
    lexicon: bool = False
    surface: bool = False
    character_forms: bool = False
    pseudo_pes: Literal["all"] | Count = "all"
    columns: Names = ()

    @property
    def counts_words(self) -> bool:
        return self.edit_rates or self.lexicon


@dataclass(frozen=True, kw_only=True)
class Context:
    width: Annotated[int, "0 or a multiple of 4", lambda n: n >= 0 and n % 4 == 0] = setting(0)
    dropout: Fraction = 0.1
    state_dropout: Fraction = 0.2
    contrast: bool = setting(False)
    peaks: bool = setting(False)
    mixed_links: bool = setting(False)


@dataclass(frozen=True, kw_only=True)
class Companion:
    """A frozen multilingual encoder, whose states the context layer reads beside the predictor's."""

    predictor: Name | None = None
    layer: Layer = -1


_DEFAULT_WEIGHTS = {task.name: task.default_weight for table in (TAG_TASKS, SENTENCE_TASKS) for task in table.values()}
_TaskWeights: Any = make_dataclass(
    "_TaskWeights",
    [(name, Weight, float(weight)) for name, weight in (_DEFAULT_WEIGHTS | {ERRORS: 0}).items()],
    frozen=True,
)


@dataclass(frozen=True, kw_only=True)
class Loss(_TaskWeights):
    """A weight for each task, under its name, and these."""

    hter_error: Literal["squared", "absolute"] = "squared"
    balance_classes: bool = True
    pairwise: Weight = 0.0
    function: Literal["standard"] | PluginLoss = "standard"

    def weight(self, task: str) -> float:
        return getattr(self, loss_name(task)) * (ERROR_TASKS[task].weight if task in ERROR_TASKS else 1)

    @property
    def tasks(self) -> list[str]:
        """Those that are learnt."""
        return [task for task in TASKS if self.weight(task)]


@dataclass(frozen=True, kw_only=True)
class Train:
    epochs: Count = 5
    batch_size: Count = 32
    batch_tokens: Count | None = None
    eval_steps: Count | None = None
    learning_rate: Positive = 1e-4
    schedule: Literal["constant", "one_cycle", "linear"] = "constant"
    beta2: Fraction = 0.999
    clip: Positive | None = None
    weight_decay: Weight = 0.0
    seed: Natural = 0
    post_edit: Literal["human", "pseudo", "mix"] = setting("human", structural=True, inherited=False)
    precision: Precision = "auto"
    pair_temperature: Annotated[float, "a number from 1", lambda x: x >= 1] = 2.0
    cache_trunks: bool = True


@dataclass(frozen=True, kw_only=True)
class TrialSettings:
    """What one trial trains. The search may range over any of these."""

    predictor: Name = setting(structural=True)
    input: Input = setting("peaqe", structural=True)
    running_text: bool = setting(False, structural=True)
    layer: Layer = setting(-1, structural=True)
    apart_layers: Natural = setting(0, structural=True)
    pooling: Literal["first", "mean"] = setting("first")
    hter_pooling: Literal["first", "mean"] = setting("first")
    whiten: bool = setting(False, structural=True)
    fine_tune: bool = setting(False)
    head: Literal["auto"] | PluginHead = setting("auto", structural=True)
    adapters: Adapters = field(default_factory=Adapters)
    companion: Companion = setting(Companion, structural=True)
    evidence: Evidence = setting(Evidence, structural=True)
    context: Context = field(default_factory=Context)
    loss: Loss = field(default_factory=Loss)
    train: Train = field(default_factory=Train)
    # The dotted keys and values of the plugins that this trial uses.
    plugin_values: tuple[tuple[str, Any], ...] = ()

    def __post_init__(self) -> None:
        if not self.loss.tasks:
            raise SettingError("loss.words", "and the other loss weights are all 0, so nothing would be learnt")
        if self.companion.predictor and not self.context.width:
            raise SettingError("companion.predictor", "is read by the context layer, so context.width must be above 0")
        if self.fine_tune and self.adapters.rank:
            raise SettingError("adapters.rank", "adapts frozen matrices, so it cannot go with fine_tune")

    @property
    def user_plugins(self) -> list[tuple[plugins.Registry, str]]:
        """Those of the user's that it uses, but for a predictor's family."""
        used = [
            (plugins.evidence, name)
            for name in plugins.evidence.users
            if (f"evidence.{name}", True) in self.plugin_values
        ]
        chosen = ((plugins.head, self.head), (plugins.loss, self.loss.function))
        return used + [(registry, name) for registry, name in chosen if name in registry.users]

    def plugin(self, registry: plugins.Registry, name: str, group: Any = None) -> Any:
        """An instance with this trial's values for its settings. Ours keep theirs in a `group` of this class."""
        cls, values = registry[name], dict(self.plugin_values)
        if plugins.is_ours(cls):
            return cls(**{own.name: getattr(group, own.name) for own in fields(cls)})
        return cls(**{own.name: values[f"{name}.{own.name}"] for own in fields(cls)})

    @cached_property
    def companion_trial(self) -> "TrialSettings | None":
        """A trial that reads the companion alone. The two share its trunk."""
        if not self.companion.predictor:
            return None
        return TrialSettings(
            predictor=self.companion.predictor,
            layer=self.companion.layer,
            input="baseline",
            running_text=True,
            pooling="mean",
            adapters=Adapters(sites=1),
        )

    @property
    def shows_post_edit(self) -> bool:
        """To the predictor, where a row has one."""
        return self.input in ("peaqe", "optional_pe")

    @property
    def reads_post_edit(self) -> bool:
        """Then every row needs one."""
        return self.input == "peaqe" or self.evidence.edit_hints

    @property
    def uses_pseudo_pe(self) -> bool:
        """Whether one can change a row's scores. A plugin's evidence may read it."""
        by_plugin = any(registry is plugins.evidence for registry, _ in self.user_plugins)
        return self.reads_post_edit or self.shows_post_edit or self.evidence.optional_hints or by_plugin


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
class ServiceSettings:
    """A run folder stores no `url`, so that nothing stored can cause a request."""

    url: str | None = None
    model: Annotated[str, "the service's name for a model", lambda text: bool(text.strip())] | None = None
    concurrency: Count = CONCURRENCY
    timeout: Positive = TIMEOUT

    def __post_init__(self) -> None:
        if self.url is not None and not self.model:
            raise SettingError("service.url", "needs service.model, the service's name for the model to ask")
        try:
            self.named()
        except InputError as error:
            raise SettingError("service.url", f"cannot be used: {error}") from None

    def named(self) -> Service | None:
        return None if self.url is None else Service(self.url, str(self.model), self.concurrency, self.timeout)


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
    service: ServiceSettings = field(default_factory=ServiceSettings)
    adapted_pe: AdaptedPe = field(default_factory=AdaptedPe)
    aligner: Name | None = None
    init: Annotated[str, "an ensemble folder", bool] | None = None
    count_edits: bool = True
    dev_share: Fraction = 0.125
    augment: Augment = field(default_factory=Augment)
    search: Search = field(default_factory=Search)
    ensemble: Selection = field(default_factory=Selection)
    resources: Resources = field(default_factory=Resources)

    def __post_init__(self) -> None:
        """As rows spell them, so that eng-deu is en-de."""
        if self.pair != ANY_PAIR:
            spelt = usual_pair(self.pair) if isinstance(self.pair, str) else list(map(usual_pair, self.pair))
            object.__setattr__(self, "pair", spelt)

    @property
    def only_pair(self) -> str | None:
        """None for a run over several pairs."""
        return self.pair if isinstance(self.pair, str) and self.pair != ANY_PAIR else None

    @property
    def listed_pairs(self) -> list[str] | None:
        """None for whichever pairs the data have."""
        return None if self.pair == ANY_PAIR else [self.pair] if isinstance(self.pair, str) else self.pair
