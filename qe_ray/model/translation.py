"""Greedy translation with any translation predictor, for pseudo-post-edits."""

from collections.abc import Sequence

import torch

from qe_ray.model.hardware import device
from qe_ray.model.inputs import append_words
from qe_ray.model.packing import Packing, batches_by_length, inference_positions
from qe_ray.model.predictors.base import Predictor
from qe_ray.model.predictors.layers import Frame, KeysValues, Memory

_LONGEST_LOOP = 12
_CANDIDATES = 4


def source_ids(predictor: Predictor, words: Sequence[str]) -> list[int]:
    ids = list(predictor.encoder_start)
    append_words(ids, words, predictor.source)
    return ids + predictor.source_end


def most_steps(predictor: Predictor, source: Sequence[int]) -> int:
    return min(predictor.max_length, 3 * len(source) + 10)


def running_text(predictor: Predictor, ids: list[int]) -> str:
    return " ".join(predictor.target.text(ids).split())


def ends_in_loop(ids: Sequence[int]) -> bool:
    """A phrase three times running, or one subword six times, since numbers repeat digits."""
    for size in range(1, _LONGEST_LOOP + 1):
        span = size * (6 if size == 1 else 3)
        if len(ids) >= span and ids[-span:-size] == ids[size - span :]:
            return True
    return False


def _keep_rows(frame: Frame, rows: list[int]) -> Frame:
    """Finished sentences leave the batch."""
    assert frame.memory is not None and frame.past is not None
    packing = Packing([frame.memory.packing.lengths[row] for row in rows])
    index = torch.tensor(rows, device=device())

    def kept(cache: KeysValues, length: int | None) -> KeysValues:
        return {
            layer: (keys[:, :, :length].index_select(0, index), values[:, :, :length].index_select(0, index))
            for layer, (keys, values) in cache.items()
        }

    projected, past = kept(frame.memory.projected, packing.longest), kept(frame.past, None)
    return Frame(Packing([1] * len(rows)), memory=Memory(frame.memory.states, packing, projected), past=past)


def _decode(predictor: Predictor, sources: list[list[int]]) -> list[list[int]]:
    decoder, end, offset = predictor.network.top, predictor.target_end, predictor.target.offset
    outputs = [list(predictor.decoder_start) for _ in sources]
    limits = [most_steps(predictor, source) for source in sources]
    banned = [token - offset for token in predictor.target.special - {end}]
    frame = Frame(Packing([1] * len(sources)), memory=predictor.network.encoder.encode(sources), past={})
    active = list(range(len(sources)))
    for step in range(max(limits)):
        if decoder.relative is not None:
            frame.bias = decoder.relative(torch.arange(-step, 1, device=device())[None])
        ids = torch.tensor([outputs[row][step] for row in active], device=device())
        states = decoder.finish(decoder.embedding(ids, torch.full_like(ids, step)), frame)
        if step + 1 < len(predictor.decoder_start):
            continue
        logits = predictor.logits(states)
        logits[:, banned] = -torch.inf
        for at, (row, best) in enumerate(zip(active, (logits.max(1).indices + offset).tolist(), strict=True)):
            if ends_in_loop([*outputs[row], best]):
                others = (logits[at].topk(_CANDIDATES).indices + offset).tolist()
                best = next((token for token in others if not ends_in_loop([*outputs[row], token])), end)
            outputs[row].append(best)
        going = [at for at, row in enumerate(active) if outputs[row][-1] != end and step + 1 < limits[row]]
        if not going:
            break
        if len(going) < len(active):
            frame, active = _keep_rows(frame, going), [active[at] for at in going]
    return outputs


@torch.no_grad()
def translate(predictor: Predictor, sentences: Sequence[Sequence[str]]) -> list[str]:
    """Tokenised sources to running text."""
    sources = [source_ids(predictor, words) for words in sentences]
    texts = [""] * len(sources)
    # A step handles one position a sentence, so batches can be wider than when reading.
    for batch in batches_by_length([len(source) for source in sources], 4 * inference_positions()):
        for index, output in zip(batch, _decode(predictor, [sources[index] for index in batch]), strict=True):
            if sentences[index]:
                texts[index] = running_text(predictor, output[len(predictor.decoder_start) :])
    return texts
