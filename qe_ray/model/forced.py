"""What a translation model thinks of the MT when made to produce it: how surprised it is, and where it looks."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from qe_ray.model.hardware import device
from qe_ray.model.inputs import Encoded
from qe_ray.model.packing import Packing, Picker
from qe_ray.model.predictors.base import Predictor

LOG_PROB_FEATURES = 7
# Few enough that the logits stay under the size at which malloc maps fresh pages for every block.
_LOGIT_ROWS = 128


def log_probs(predictor: Predictor, encoded: Sequence[Encoded], subwords: Picker, final: Tensor) -> Tensor:
    """Per MT word, log-scaled: the first, worst and mean surprisal of its subwords and of the best candidates."""
    ids = torch.tensor([token for sentence in encoded for token in sentence.decoder], device=device())
    wanted, parts = ids[subwords.rows, None] - predictor.target.offset, []
    # A subword is predicted at the step before its own.
    for states, targets in zip(final[subwords.rows - 1].split(_LOGIT_ROWS), wanted.split(_LOGIT_ROWS), strict=True):
        scores = predictor.logits(states).log_softmax(1)
        parts.append(-torch.cat([scores.gather(1, targets), scores.amax(1, keepdim=True)], 1))
    surprisal = torch.cat(parts)
    first = surprisal[subwords.sizes.cumsum(0) - subwords.sizes]
    worst = first.scatter_reduce(0, subwords.words[:, None].expand_as(surprisal), surprisal, "amax")
    return (torch.cat([first, worst, subwords.pool(surprisal), subwords.sizes[:, None]], 1) + 0.01).log() / 2


def word_attention(encoded: Sequence[Encoded], top: Packing, subwords: Picker, layers: Sequence[Tensor]) -> Tensor:
    """Each sentence's [MT positions, source words] of log-scaled cross-attention, flattened and packed.

    `layers` holds each layer's [sentences, decoder positions, encoder positions]. The upper half align best.
    """
    attention = torch.stack(list(layers[len(layers) // 2 :])).mean(0)
    mt, src = Packing([len(e.mt_spans) for e in encoded]), Packing([len(e.src_spans) for e in encoded])
    running = F.pad(mt.pad(subwords.pool(top.pack(attention)[subwords.rows - 1])).cumsum(2), (1, 0))
    spans = torch.tensor([span for e in encoded for span in e.src_spans], dtype=torch.long, device=device()).view(-1, 2)
    starts, ends = (running.gather(2, edge[:, None].expand(-1, mt.longest, -1)) for edge in src.pad(spans).unbind(2))
    return ((ends - starts)[mt.pairs_with(src)] + 1e-4).log() / 6
