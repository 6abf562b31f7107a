"""What a translation model thinks of the MT when made to produce it: how surprised it is, and where it looks."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from qe_ray.backbones.batch import SubwordBatch

LOG_PROB_FEATURES = 7
# On a CPU, few enough that the logits stay under the size at which malloc maps fresh pages for every block.
_CPU_LOGIT_ROWS, _GPU_LOGIT_ROWS = 128, 2048


def log_probs(batch: SubwordBatch, final: Tensor, logits: Callable[[Tensor], Tensor], offset: int) -> Tensor:
    """Per MT word, log-scaled: the first, worst and mean surprisal of its subwords and of the best candidates."""
    assert batch.forced is not None
    subwords, rows = batch.forced.mt_subwords, _CPU_LOGIT_ROWS if final.is_cpu else _GPU_LOGIT_ROWS
    wanted, parts = batch.top.ids[subwords.rows, None] - offset, []
    # A subword is predicted at the step before its own.
    for states, targets in zip(final[subwords.rows - 1].split(rows), wanted.split(rows), strict=True):
        scores = logits(states).log_softmax(1)
        parts.append(-torch.cat([scores.gather(1, targets), scores.amax(1, keepdim=True)], 1))
    surprisal = torch.cat(parts)
    first = surprisal[subwords.sizes.cumsum(0) - subwords.sizes]
    worst = first.scatter_reduce(0, subwords.words[:, None].expand_as(surprisal), surprisal, "amax")
    return (torch.cat([first, worst, subwords.pool(surprisal), subwords.sizes[:, None]], 1) + 0.01).log() / 2


def word_attention(batch: SubwordBatch, layers: Sequence[Tensor]) -> Tensor:
    """Each sentence's [MT positions, source words] of log-scaled cross-attention, flattened and packed.

    `layers` holds each layer's [sentences, decoder positions, encoder positions]. The upper half align best.
    """
    assert batch.forced is not None
    subwords, mt = batch.forced.mt_subwords, batch.mt
    attention = batch.top.packing.pack(torch.stack(list(layers[len(layers) // 2 :])).mean(0))
    running = F.pad(mt.pad(subwords.pool(attention[subwords.rows - 1])).cumsum(2), (1, 0))
    edges = batch.src.pad(batch.forced.src_spans).unbind(2)
    starts, ends = (running.gather(2, edge[:, None].expand(-1, mt.longest, -1)) for edge in edges)
    return ((ends - starts).flatten().index_select(0, batch.forced.pair_slots) + 1e-4).log() / 6


def padded_attention(batch: SubwordBatch, packed: Tensor) -> Tensor:
    """What `word_attention` gave, as [sentences, MT positions, source words]."""
    assert batch.forced is not None
    padded = packed.new_zeros(*batch.mt.mask.shape, batch.src.longest)
    return padded.flatten().index_copy(0, batch.forced.pair_slots, packed).view_as(padded)
