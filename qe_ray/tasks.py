"""What a model can learn to predict. Readers, heads, losses, metrics and columns all follow this one table."""

from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True, kw_only=True)
class TagTask:
    """OK or BAD at each position of one side, learnt with cross entropy and scored with MCC."""

    name: str
    # Predictions have the columns PREFIX_tags and PREFIX_probs.
    prefix: str
    default_weight: float = 1.0


@dataclass(frozen=True, kw_only=True)
class SentenceTask:
    """One value a sentence. Labels come in the column NAME, and predictions in NAME and NAME_std.

    A `rate` lies from 0 to 1 and a `real` anywhere; both are learnt by regression. A `class` is one of two labels,
    learnt with cross entropy and predicted as the probability of the second.
    """

    name: str
    title: str
    kind: Literal["rate", "real", "class"]
    higher_is_better: bool
    default_weight: float = 0.0
    # What the shared tasks' files call its labels.
    other_columns: tuple[str, ...] = ()
    classes: tuple[str, ...] = ()
    # Its metrics go by their bare names: `pearson`, not `pearson_hter`.
    bare_metrics: bool = False

    @property
    def columns(self) -> tuple[str, str]:
        return self.name, f"{self.name}_std"

    def metric(self, measure: str) -> str:
        return measure if self.bare_metrics else f"{measure}_{self.name}"

    @property
    def headline(self) -> str:
        """The metric that ranks trials."""
        return self.metric({"rate": "pearson", "real": "spearman", "class": "auc"}[self.kind])

    @property
    def ranking_metrics(self) -> list[str]:
        return [self.metric(name) for name in (("auc", "mcc") if self.kind == "class" else ("pearson", "spearman"))]


@dataclass(frozen=True, kw_only=True)
class ErrorTask:
    """Part of what error spans teach. Its label at each position is the share of a row's raters who marked it."""

    name: str
    # Whose words its positions are. A sentence has one position.
    side: Literal["mt", "src", "sentence"]
    # Of `loss.errors`, which they all share.
    weight: float


TAG_TASKS = {
    task.name: task
    for task in (
        TagTask(name="words", prefix="mt"),
        TagTask(name="gaps", prefix="gap"),
        TagTask(name="source", prefix="src"),
    )
}
# The paper's own sentence task: post-edits give its labels, and the MT's head has an output for it.
HTER = SentenceTask(name="hter", title="HTER", kind="rate", higher_is_better=False, default_weight=1, bare_metrics=True)
SENTENCE_TASKS = {
    task.name: task
    for task in (
        HTER,
        SentenceTask(name="da", title="DA", kind="real", higher_is_better=True, other_columns=("z_mean",)),
        SentenceTask(name="mqm", title="MQM", kind="real", higher_is_better=True, other_columns=("zscore", "z_score")),
        SentenceTask(name="critical", title="critical", kind="class", higher_is_better=False, classes=("NOT", "ERR")),
    )
}
ERRORS = "errors"
ERROR_TASKS = {
    task.name: task
    for task in (
        ErrorTask(name=ERRORS, side="mt", weight=1.0),
        ErrorTask(name="major_words", side="mt", weight=1.0),
        ErrorTask(name="omitted", side="src", weight=0.5),
        ErrorTask(name="major", side="sentence", weight=0.25),
    )
}
TASKS: dict[str, TagTask | SentenceTask | ErrorTask] = {**TAG_TASKS, **SENTENCE_TASKS, **ERROR_TASKS}
# Labels, but no task: WMT22's N+1 tags, in which a BAD token also stands for an omission to its left.
EOS_TAGS, EOS = "eos", "<EOS>"


def is_logit(task: str) -> bool:
    """Whether a model gives this task as logits, which become probabilities only through calibration."""
    return task not in SENTENCE_TASKS or SENTENCE_TASKS[task].kind == "class"


def side_of(task: str) -> str:
    """What it has an output for: each word of `mt` or `src`, each `gap`, or the `sentence`."""
    if task in ERROR_TASKS:
        return ERROR_TASKS[task].side
    return "sentence" if task in SENTENCE_TASKS else TAG_TASKS["gaps" if task == EOS_TAGS else task].prefix


def output_count(task: str, src_words: Any, mt_words: Any) -> Any:
    """For one sentence or, given arrays, for each."""
    return {"src": src_words, "mt": mt_words, "gap": mt_words + 1, "sentence": mt_words * 0 + 1}[side_of(task)]


def loss_name(task: str) -> str:
    """Its weight is the setting loss.NAME."""
    return ERRORS if task in ERROR_TASKS else task
