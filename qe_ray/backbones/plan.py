"""Where a trial reads a predictor, and where the frozen trunk ends."""

from dataclasses import dataclass

from qe_ray.config.settings import Adapters, TrialSettings
from qe_ray.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Architecture:
    """A predictor's shape. The top stack is the decoder if there is one, and else the encoder."""

    name: str
    hidden: int
    top_layers: int
    parameters: int
    # 0 for an encoder-only model.
    lower_layers: int = 0
    # A model that transformers runs cannot be entered between its blocks.
    top_site_only: bool = False

    @property
    def translates(self) -> bool:
        return self.lower_layers > 0


def neck_sites(adapters: Adapters, last: int) -> range:
    return range(0 if isinstance(adapters.sites, str) else last + 1 - adapters.sites, last + 1)


def low_rank_blocks(adapters: Adapters, last: int) -> range:
    first = 0 if isinstance(adapters.layers, str) else last + 1 - 2 * adapters.layers
    return range(first, last + 1) if adapters.rank else range(0)


def _check(settings: TrialSettings, architecture: Architecture, depth: int) -> None:
    name, adapters, translates = architecture.name, settings.adapters, architecture.translates
    if not 1 <= depth <= architecture.top_layers:
        raise InputError(f"layer {settings.layer}: {name} has {architecture.top_layers} layers")
    if settings.input == "forced" and not translates:
        raise InputError(f"input forced needs a translation model, and {name} has no decoder")
    if settings.running_text and settings.input == "forced":
        raise InputError("input forced scores the MT a word at a time, so it cannot go with running_text")
    if architecture.top_site_only and (settings.fine_tune or settings.apart_layers or adapters.sites not in (0, 1)):
        raise InputError(
            f"{name} runs through transformers, so it takes only adapters.sites=1 or 0, "
            "and neither fine_tune nor apart_layers"
        )
    if settings.whiten and (translates or settings.fine_tune or adapters.sites not in (0, 1)):
        raise InputError("whiten needs an encoder-only predictor with adapters.sites=1 or 0, and no fine_tune")
    if translates and (settings.apart_layers or settings.input == "optional_pe"):
        raise InputError(f"apart_layers and input optional_pe need an encoder-only predictor, and {name} has a decoder")
    if settings.apart_layers >= depth:
        raise InputError(f"apart_layers {settings.apart_layers}: the texts must meet by layer {depth}, which is read")
    if neck_sites(adapters, 2 * depth - 1).start < 0 and not settings.fine_tune:
        raise InputError(f"adapters.sites {adapters.sites}: there are {2 * depth} up to layer {depth}; or use `all`")
    if low_rank_blocks(adapters, 2 * depth - 1).start < 0:
        raise InputError(f"adapters.layers {adapters.layers}: only {depth} layers are read; or use `all`")


@dataclass(frozen=True, kw_only=True)
class TrunkPlan:
    """All that decides a trunk, besides the text, the weights and the precision.

    A layer has two blocks, self-attention and the rest, and a site for an adapter follows each block.
    """

    input: str
    running_text: bool = False
    pooling: str
    translates: bool
    # The site that the heads read, and the one where the trunk ends: -1 for the embedding, or None for no trunk.
    last: int
    trunk_end: int | None
    # The blocks, from the bottom, in which each text sees only itself.
    apart: int = 0

    @classmethod
    def of(cls, settings: TrialSettings, architecture: Architecture) -> "TrunkPlan":
        depth = settings.layer if settings.layer > 0 else architecture.top_layers + 1 + settings.layer
        _check(settings, architecture, depth)
        last, adapters = 2 * depth - 1, settings.adapters
        # A neck follows its block, whereas low-rank adapters are within theirs.
        ends = [last, *neck_sites(adapters, last)[:1], *(site - 1 for site in low_rank_blocks(adapters, last)[:1])]
        whole = settings.fine_tune or adapters.sites == "all" or (architecture.top_site_only and adapters.rank)
        return cls(
            input=settings.input,
            running_text=settings.running_text,
            pooling=settings.pooling,
            translates=architecture.translates,
            last=last,
            trunk_end=None if whole else min(ends),
            apart=2 * settings.apart_layers,
        )

    @property
    def forced(self) -> bool:
        return self.input == "forced"

    @property
    def has_trunk(self) -> bool:
        return self.trunk_end is not None or self.forced

    @property
    def source_on_top(self) -> bool:
        return self.input == "peaqe" or not self.translates
