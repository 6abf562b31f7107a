"""Where a trial reads a predictor, and where the frozen trunk ends."""

from dataclasses import dataclass

from qe_ray.config.settings import TrialSettings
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


@dataclass(frozen=True, kw_only=True)
class TrunkPlan:
    """All that decides a trunk, besides the text, the weights and the precision.

    A layer has two blocks, self-attention and the rest, and a site for an adapter follows each block.
    """

    input: str
    running_text: bool = False
    pooling: str
    translates: bool
    # The site that the heads read, and the one where the trunk ends: None if the whole network is trained.
    last: int
    trunk_end: int | None

    @classmethod
    def of(cls, settings: TrialSettings, architecture: Architecture) -> "TrunkPlan":
        name, layer, sites = architecture.name, settings.layer, settings.adapters.sites
        depth = layer if layer > 0 else architecture.top_layers + 1 + layer
        if not 1 <= depth <= architecture.top_layers:
            raise InputError(f"layer {layer}: {name} has {architecture.top_layers} layers")
        if settings.input == "forced" and not architecture.translates:
            raise InputError(f"input forced needs a translation model, and {name} has no decoder")
        if settings.running_text and settings.input == "forced":
            raise InputError("input forced scores the MT a word at a time, so it cannot go with running_text")
        if architecture.top_site_only and (settings.fine_tune or sites != 1):
            raise InputError(f"{name} runs through transformers, so it takes only adapters.sites=1, and no fine_tune")
        if settings.whiten and (architecture.translates or settings.fine_tune or sites != 1):
            raise InputError("whiten needs an encoder-only predictor with adapters.sites=1, and no fine_tune")
        trunk_end = None if settings.fine_tune or isinstance(sites, str) else 2 * depth - sites
        if trunk_end is not None and trunk_end < 0:
            raise InputError(f"adapters.sites {sites}: there are {2 * depth} up to layer {depth}; or use `all`")
        return cls(
            input=settings.input,
            running_text=settings.running_text,
            pooling=settings.pooling,
            translates=architecture.translates,
            last=2 * depth - 1,
            trunk_end=trunk_end,
        )

    @property
    def adapter_sites(self) -> range:
        return range(self.trunk_end or 0, self.last + 1)

    @property
    def forced(self) -> bool:
        return self.input == "forced"

    @property
    def has_trunk(self) -> bool:
        return self.trunk_end is not None or self.forced

    @property
    def source_on_top(self) -> bool:
        return self.input == "peaqe" or not self.translates
