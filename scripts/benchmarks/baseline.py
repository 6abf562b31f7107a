"""What a competent user would write without qe-ray: transformers' T5 with the same adapters and heads,
batches sorted by length, one member or trial after another, on all cores."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from transformers import T5Model

from qe_ray.backbones.tokenise.encoding import Encoded
from qe_ray.data.corpus import Corpus
from qe_ray.data.segment import Segment, gold_labels
from qe_ray.features.batch import encode
from qe_ray.metrics.thresholds import dev_scores
from qe_ray.model.estimator import Estimator
from qe_ray.model.inference import Outputs
from qe_ray.model.loss import LabelStatistics, MultiTaskLoss
from qe_ray.training.batching import epoch_plan

TASKS = ("words", "gaps", "source", "hter")

TASKS = ("words", "gaps", "source", "hter")
BATCH_SIZE = 32


def _padded(rows: Sequence[list[int]]) -> tuple[Tensor, Tensor]:
    ids = pad_sequence([torch.tensor(row) for row in rows], batch_first=True)
    return ids, torch.arange(ids.shape[1]) < torch.tensor([len(row) for row in rows])[:, None]


def _encoded(member: Estimator, segments: Sequence[Segment]) -> list[Encoded]:
    return [encode(member.models, member.settings, segment) for segment in segments]


class Baseline:
    """A member lends its adapters, heads and token ids; none of its own forward pass is used."""

    def __init__(self, name: str) -> None:
        self.model = T5Model.from_pretrained(name).eval().requires_grad_(False)

    @contextmanager
    def _adapted(self, member: Estimator) -> Iterator[None]:
        def hook(adapter: nn.Module):
            def adapt(_module: nn.Module, _inputs: object, output: Tensor | tuple) -> Tensor | tuple:
                x = output[0] if isinstance(output, tuple) else output
                x = adapter(x.flatten(0, 1)).view_as(x)
                return (x, *output[1:]) if isinstance(output, tuple) else x

            return adapt

        with ExitStack() as hooks:
            for stack, adapters in (self.model.encoder, member.encoder_adapters), (self.model.decoder, member.adapters):
                for site, adapter in adapters.items():
                    layer, after_ffn = divmod(int(site), 2)
                    hooks.enter_context(stack.block[layer].layer[-after_ffn].register_forward_hook(hook(adapter)))
            yield

    def _forward(self, member: Estimator, batch: Sequence[Encoded]) -> dict[str, list[Tensor]]:
        (source, source_mask), (ids, mask) = _padded([e.encoder for e in batch]), _padded([e.decoder for e in batch])
        memory = self.model.encoder(source, source_mask).last_hidden_state
        states = self.model.decoder(ids, mask, memory, source_mask, is_causal=False, use_cache=False).last_hidden_state
        states = F.layer_norm(states, states.shape[2:])
        src_logits, mt_logits = member.heads.src(states), member.heads.mt(states)
        src = [row[[start for start, _ in e.src_spans], 0] for row, e in zip(src_logits, batch, strict=True)]
        mt = [row[[start for start, _ in e.mt_spans]] for row, e in zip(mt_logits, batch, strict=True)]
        return {
            "source": src,
            "words": [row[:-1, 0] for row in mt],
            "gaps": [row[:, 1] for row in mt],
            "hter": [row[:1, 2].sigmoid() for row in mt],
        }

    @torch.no_grad()
    def outputs(self, member: Estimator, segments: Sequence[Segment]) -> Outputs:
        encoded = _encoded(member, segments)
        order = sorted(range(len(encoded)), key=lambda at: len(encoded[at].encoder) + len(encoded[at].decoder))
        found: Outputs = {task: [None] * len(order) for task in TASKS}
        with self._adapted(member):
            for batch in (order[start : start + BATCH_SIZE] for start in range(0, len(order), BATCH_SIZE)):
                for task, rows in self._forward(member, [encoded[at] for at in batch]).items():
                    for at, row in zip(batch, rows, strict=True):
                        found[task][at] = row.item() if task == "hter" else row.numpy()
        return found

    def train(self, member: Estimator, train: Corpus, dev: Sequence[Segment]) -> list[dict]:
        """Each epoch's loss and dev scores."""
        settings, encoded, epochs = member.settings, _encoded(member, list(train)), []
        criterion = MultiTaskLoss(settings, {task: LabelStatistics.of(train.flat(task)) for task in TASKS})
        optimizer = torch.optim.Adam(member.parameters(), settings.train.learning_rate)
        for epoch in range(settings.train.epochs):
            losses = []
            with self._adapted(member):
                for batch in epoch_plan(train, settings, epoch)[1]:
                    rows = self._forward(member, [encoded[at] for at in batch])
                    targets = {
                        task: torch.from_numpy(own.values) for task, own in train.arrays.take(batch, TASKS).items()
                    }
                    loss = criterion({task: torch.cat(rows[task]) for task in TASKS}, targets)
                    optimizer.zero_grad()
                    loss.backward()
                    optimizer.step()
                    losses.append(loss.item())
            epochs.append(dev_scores(self.outputs(member, dev), gold_labels(dev), "mean") | {"loss": np.mean(losses)})
        return epochs
