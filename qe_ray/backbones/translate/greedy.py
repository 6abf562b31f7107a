"""Greedy translation with any translation predictor, for pseudo-post-edits."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch

from qe_ray.backbones.batch import Subwords
from qe_ray.backbones.nn.layers import AttentionContext, KeysValues
from qe_ray.backbones.nn.packing import Packing, batches_by_length
from qe_ray.backbones.nn.transformer import Transformer
from qe_ray.backbones.pinned import PinnedModels
from qe_ray.backbones.tokenise.encoding import Tokeniser
from qe_ray.data.arrays import Ragged
from qe_ray.hardware import CPU, inference_positions, upload

_LONGEST_LOOP = 12
_CANDIDATES = 4
# A GPU steps through finished sentences for nothing, and pays for dropping them. So it drops them this many at a time.
_GPU_SHARE_TO_DROP = 0.25


def ends_in_loop(ids: Sequence[int]) -> bool:
    """A phrase three times running, or one subword six times, since numbers repeat digits."""
    if not ids or ids.count(ids[-1]) < 3:
        return False
    for size in range(1, _LONGEST_LOOP + 1):
        span = size * (6 if size == 1 else 3)
        if len(ids) >= span and ids[-span:-size] == ids[size - span :]:
            return True
    return False


def _keep_rows(context: AttentionContext, rows: list[int], device: torch.device) -> AttentionContext:
    """Finished sentences leave the batch."""
    memory = context.memory
    assert memory is not None and context.past is not None
    packings = Packing.of(memory.packing.lengths[rows]), Packing.of([1] * len(rows))
    index, (sources, steps) = upload((torch.tensor(rows), packings), device)

    def kept(cache: KeysValues, length: int | None) -> KeysValues:
        return {
            layer: (keys[:, :, :length].index_select(0, index), values[:, :, :length].index_select(0, index))
            for layer, (keys, values) in cache.items()
        }

    bias, projected = sources.key_bias(memory.bias.dtype), kept(memory.projected, sources.longest)
    memory = replace(memory, packing=sources, bias=bias, projected=projected)
    return AttentionContext(steps, memory=memory, past=kept(context.past, None))


def _decode(
    network: Transformer, tokeniser: Tokeniser, sources: list[list[int]], device: torch.device
) -> list[list[int]]:
    decoder, end, offset = network.top, tokeniser.target_end, tokeniser.target.offset
    outputs = [list(tokeniser.decoder_start) for _ in sources]
    limits = [min(tokeniser.max_length, 3 * len(source) + 10) for source in sources]
    banned = torch.tensor([token - offset for token in tokeniser.target.special - {end}], dtype=torch.long)
    source, steps = Subwords.of(Ragged.of(list(map(np.array, sources)))), Packing.of([1] * len(sources))
    source, steps, banned = upload((source, steps, banned), device)
    context = AttentionContext(steps, memory=network.encoder.encode(source), past={})
    in_batch, finished = list(range(len(sources))), set()
    for step in range(max(limits)):
        context.bias = decoder.step_bias(step, device)
        ids = upload(torch.tensor([end if row in finished else outputs[row][step] for row in in_batch]), device)
        states = decoder.finish(decoder.embedding(ids, torch.full_like(ids, step)), context)
        if step + 1 < len(tokeniser.decoder_start):
            continue
        logits = network.logits(states).index_fill_(1, banned, -torch.inf)
        for row, candidates in zip(in_batch, (logits.topk(_CANDIDATES).indices + offset).tolist(), strict=True):
            if row not in finished:
                outputs[row].append(next((c for c in candidates if not ends_in_loop([*outputs[row], c])), end))
                if outputs[row][-1] == end or step + 1 >= limits[row]:
                    finished.add(row)
        going = [at for at, row in enumerate(in_batch) if row not in finished]
        if not going:
            break
        if len(going) < len(in_batch) * (1 if device == CPU else 1 - _GPU_SHARE_TO_DROP):
            context, in_batch = _keep_rows(context, going, device), [in_batch[at] for at in going]
    return outputs


@torch.no_grad()
def translate(
    models: PinnedModels,
    name: str,
    sentences: Sequence[Sequence[str]],
    pair: str | None = None,
    tuned: Transformer | None = None,
) -> list[str]:
    """Tokenised sources of one pair to running text. `tuned` takes the place of the pretrained network."""
    models.translator(name)
    network = models.network(name) if tuned is None else tuned
    tokeniser, device = models.tokeniser(name, pair), models.compute.device
    assert isinstance(network, Transformer)
    sources = [tokeniser.source_ids(words) for words in sentences]
    texts = [""] * len(sources)
    # A step handles one position a sentence, so batches can be wider than when reading.
    positions = inference_positions(device) * (10 if device == CPU else 1)
    for batch in batches_by_length([len(source) for source in sources], positions):
        for index, output in zip(
            batch, _decode(network, tokeniser, [sources[at] for at in batch], device), strict=True
        ):
            if sentences[index]:
                texts[index] = " ".join(tokeniser.target.text(output[len(tokeniser.decoder_start) :]).split())
    return texts
