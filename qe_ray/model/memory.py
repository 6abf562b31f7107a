"""How much GPU memory a trial needs, worked out from its settings before it runs."""

from qe_ray.backbones.plan import Architecture, TrunkPlan
from qe_ray.config.settings import TrialSettings
from qe_ray.hardware import GPU_POSITIONS

# CUDA's own context, the libraries' workspaces and the forced input's logits.
_OVERHEAD_BYTES = 2 * 2**30
# A weight, its gradient and Adam's two moments in fp32, and the weight again in the trial's precision.
_BYTES_PER_TRAINED = 20
# What a block keeps for the backward pass, in multiples of the hidden size: enough for an FFN eight times as wide.
_KEPT_PER_BLOCK = 14
# What a pass without gradients holds at once, likewise.
_HELD_IN_INFERENCE = 32
# A block's low-rank weights for each unit of rank, likewise.
_LOW_RANK_PER_BLOCK = 30
_MARGIN = 1.25


def trial_bytes(settings: TrialSettings, architecture: Architecture, longest: int) -> int:
    """A generous estimate, as if all were fp32 and a batch held only sentences of `longest` subwords."""
    plan, hidden = TrunkPlan.of(settings, architecture), architecture.hidden
    blocks = plan.last + 1 - max(0, plan.trunk_end or 0) + 2 * architecture.lower_layers * (plan.trunk_end is None)
    neck = 0 if settings.fine_tune else settings.adapters.width(hidden)
    trained = architecture.parameters * settings.fine_tune + 2 * blocks * hidden * neck
    trained += _LOW_RANK_PER_BLOCK * hidden * settings.adapters.rank * blocks
    positions = max(longest, settings.train.batch_tokens or settings.train.batch_size * longest)
    training = positions * blocks * (_KEPT_PER_BLOCK * hidden + 2 * neck)
    inference = GPU_POSITIONS * (_HELD_IN_INFERENCE * hidden + 2 * neck)
    held = 4 * (architecture.parameters + max(training, inference)) + _BYTES_PER_TRAINED * trained
    return int(_MARGIN * held) + _OVERHEAD_BYTES
