"""Our own Transformer, which runs every family that has a file here and can be split at any block."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

from qe_ray.backbones.base import ModelFiles, Trunk
from qe_ray.backbones.batch import SubwordBatch, Subwords
from qe_ray.backbones.nn import int8
from qe_ray.backbones.nn.forced import log_probs, word_attention
from qe_ray.backbones.nn.layers import Attention, AttentionContext, Dense, FeedForward, Memory, SelfAttention
from qe_ray.backbones.nn.matrices import Changes, Matrix, SideBySide, with_replaced
from qe_ray.backbones.nn.packing import WordPicker
from qe_ray.backbones.nn.probe import Probe
from qe_ray.backbones.nn.stack import Stack
from qe_ray.backbones.plan import Architecture
from qe_ray.backbones.tokenise.encoding import Tokeniser
from qe_ray.data.arrays import Ragged
from qe_ray.errors import InputError
from qe_ray.hardware import Compute

# Shows which of an encoder's channels run large. Any ordinary text would do.
_PROBE = (
    ("The ferry left 20 minutes late, so nobody saw the sunset.", "Die Fähre legte 20 Minuten zu spät ab."),
    ("Не закрывайте окно до конца загрузки!", "Do not close the window until the download ends!"),
    ("Where did Ana (the pilot) keep her maps?", "飞行员安娜把地图放在哪里了？"),
    ("Save", "Enregistrer"),
    ("Take one tablet (2.5 mg) twice a day, with water.", "1日2回、1錠（2.5 mg）を水で服用してください。"),
    ("El ayuntamiento aprobó ayer el presupuesto de 2019.", "Yesterday the town council rejected the budget."),
    ("Farmers in the north expect a poor harvest; prices may rise.", "يتوقع المزارعون في الشمال حصادًا ضعيفًا."),
    ("मेरा भाई हर सुबह साइकिल से काम पर जाता है।", "“My brother cycles to work every morning,” she said."),
)


def _narrowed(x: Tensor, site: int, batch: SubwordBatch) -> Tensor:
    """To the subwords that the heads read after the last self-attention, and to words after the last block."""
    if site == batch.plan.last - 1:
        return x.index_select(0, batch.top_words.rows)
    return batch.top_words.pool(x) if site == batch.plan.last else x


class Transformer(nn.Module):
    """An encoder-only model has neither decoder nor output layer. Target ids lie `target_offset` above its outputs."""

    def __init__(
        self,
        encoder: Stack,
        decoder: Stack | None = None,
        output: Dense | None = None,
        output_scale: float = 1.0,
        target_offset: int = 0,
    ) -> None:
        super().__init__()
        self.encoder, self.decoder, self.output = encoder, decoder, output
        self.output_scale, self.target_offset = output_scale, target_offset
        self.probe: Probe | None = None

    @property
    def top(self) -> Stack:
        return self.encoder if self.decoder is None else self.decoder

    @property
    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in Transformer(self.encoder, self.decoder).parameters())

    def logits(self, states: Tensor) -> Tensor:
        assert self.output is not None
        return self.output(states * self.output_scale).float()

    def _prepare(self, batch: SubwordBatch) -> None:
        if self.probe:
            self.probe.reach(batch.plan.last)

    def _start(self, batch: SubwordBatch, adapters: nn.ModuleDict | None) -> tuple[Tensor, Memory | None]:
        """The top stack's embedded input, and the encoder's output if there is a decoder."""
        self._prepare(batch)
        return self.top.embed(batch.top), self.encoder.encode(batch.lower, adapters) if batch.lower else None

    def _run_apart(
        self, x: Tensor, batch: SubwordBatch, sites: range, adapters: nn.ModuleDict | None
    ) -> tuple[Tensor, range]:
        """Through those of `sites` that read each text on its own. Also gives the rest."""
        if batch.distinct is None or not (own := range(sites.start, min(sites.stop, batch.plan.apart))):
            return x, sites
        x = self.top.run(
            x.index_select(0, batch.distinct.from_rows), self.top.context(batch.distinct.packing), own, adapters
        )
        return x.index_select(0, batch.distinct.to_rows), range(own.stop, sites.stop)

    def _climb(
        self, x: Tensor, batch: SubwordBatch, memory: Memory | None, sites: range, adapters: nn.ModuleDict
    ) -> Tensor:
        last, context, (x, sites) = batch.plan.last, None, self._run_apart(x, batch, sites, adapters)
        if sites and sites.start < last:
            context = self.top.context(batch.top.packing, memory, causal=batch.plan.forced)
        for site in sites:
            if site == last:
                context = AttentionContext(batch.top_words.packing, memory=memory)
            x = _narrowed(self.top.blocks[site](x, context), site, batch)
            if str(site) in adapters:
                x = adapters[str(site)](x)
        return x

    @torch.no_grad()
    def trunk(self, batch: SubwordBatch) -> Trunk:
        plan, parts = batch.plan, {}
        if not plan.has_trunk:
            return Trunk({})
        x, memory = self._start(batch, None)
        context = self.top.context(batch.top.packing, memory, causal=plan.forced)
        context.attention = [] if plan.forced else None
        widest = min(plan.trunk_end or 0, plan.last - 1)
        x, joined = self._run_apart(x, batch, range(widest + 1), None)
        x = self.top.run(x, context, joined)
        if context.attention is not None:
            final = self.top.finish(x, context, widest + 1)
            parts["log_probs"] = log_probs(batch, final, self.logits, self.target_offset)
            parts["attention"] = word_attention(batch, context.attention)
        if plan.trunk_end is not None:
            sites = range(widest + 1, plan.trunk_end + 1)
            parts["stream"] = self._climb(_narrowed(x, widest, batch), batch, memory, sites, nn.ModuleDict())
            if memory and plan.trunk_end < plan.last:
                parts["memory"] = memory.states
            if memory and isinstance(batch.sides, WordPicker):
                parts["src"] = batch.sides.words_of(memory.states)
        return Trunk(parts)

    def words(
        self, batch: SubwordBatch, trunk: Trunk, encoder_adapters: nn.ModuleDict, adapters: nn.ModuleDict
    ) -> tuple[Tensor, Tensor]:
        trunk_end, last, memory = batch.plan.trunk_end, batch.plan.last, None
        if trunk_end is None:
            x, memory = self._start(batch, encoder_adapters)
        else:
            if trunk_end < last:
                self._prepare(batch)
            x = adapters[str(trunk_end)](trunk.parts["stream"]) if str(trunk_end) in adapters else trunk.parts["stream"]
            if batch.lower and "memory" in trunk.parts:
                memory = self.top.memory(trunk.parts["memory"], batch.lower.packing, trunk.projected)
        x = self._climb(x, batch, memory, range(0 if trunk_end is None else trunk_end + 1, last + 1), adapters)
        if last == len(self.top.blocks) - 1:
            x = self.top.final_norm(x)
        if not isinstance(batch.sides, WordPicker):
            return batch.split_sides(x)
        return batch.sides.words_of(memory.states) if memory and trunk_end is None else trunk.parts["src"], x

    def matrices(self, blocks: range) -> dict[str, Matrix]:
        found, top = {}, "encoder" if self.decoder is None else "decoder"
        for site in blocks:
            for path, branch in self.top.blocks[site].named_modules(prefix=f"{top}.blocks.{site}"):
                layers = dict(branch.named_children()) if isinstance(branch, Attention | FeedForward) else {}
                if isinstance(branch, SelfAttention):
                    parts = [layers.pop(name) for name in ("query", "key", "value")]
                    found[f"{path}.together"] = Matrix(layers.pop("together", SideBySide(parts)), parts)
                found |= {f"{path}.{name}": Matrix(layer, [layer]) for name, layer in layers.items()}
        return found

    def with_layers(self, layers: Mapping[str, nn.Module]) -> "Transformer":
        return with_replaced(self, layers)

    def with_changes(self, changes: Changes) -> "Transformer":
        layers: dict[str, nn.Module] = {}
        for path, matrix in self.matrices(changes.blocks).items():
            if isinstance(matrix.layer, int8.Int8Dense):
                layers[path] = int8.Int8Dense(*matrix.parts, change=changes.by_path[path])
            else:
                layers[path] = dense = Dense(*matrix.plus(changes.by_path[path]()))
                dense.freeze_as(matrix.parts[0].dtype)
        changed = with_replaced(self, layers)
        changed.probe = self.probe and self.probe.branch(changed.encoder, changes.blocks, changes.fingerprint)
        return changed


class Family(Protocol):
    """Checkpoints that keep their tensors under the same names. See `plugins.family`."""

    def network(self, files: ModelFiles) -> Transformer: ...

    def tokeniser(self, files: ModelFiles, languages: tuple[str, str]) -> Tokeniser: ...


class TransformerPredictor:
    def __init__(self, name: str, family: Family, files: ModelFiles, fingerprint: str | None = None) -> None:
        """With the `fingerprint` of its weights, they are quantised once on this machine."""
        self.family, self._files, self._fingerprint = family, files, fingerprint
        self._tokenisers: dict[tuple[str, str], Tokeniser] = {}
        # Built of tensors without content, it costs nothing and yet shows whether the checkpoint is one that we run.
        empty = family.network(replace(files, tensors={key: t.to("meta") for key, t in files.tensors.items()}))
        self.architecture = Architecture(
            name=name,
            hidden=empty.encoder.embedding.table.shape[1],
            top_layers=len(empty.top.blocks) // 2,
            lower_layers=0 if empty.decoder is None else len(empty.encoder.blocks) // 2,
            parameters=empty.parameter_count,
        )

    def tokeniser(self, languages: tuple[str, str]) -> Tokeniser:
        if languages not in self._tokenisers:
            self._tokenisers[languages] = self.family.tokeniser(self._files, languages)
        return self._tokenisers[languages]

    def _probe_text(self) -> Subwords:
        tokeniser = self.tokeniser(("", ""))
        rows = [tokeniser.encode("baseline", a.split(), b.split()).encoder[: tokeniser.max_length] for a, b in _PROBE]
        return Subwords.of(Ragged(np.concatenate(rows), np.array(list(map(len, rows)))))

    def network(self, compute: Compute, tuned: Mapping[str, Tensor] | None = None) -> Transformer:
        """`tuned` holds weights that replace the pretrained ones."""
        network = self.family.network(self._files)
        replaced = {key: weight.float() for key, weight in (tuned or {}).items()}
        if network.load_state_dict(replaced, strict=False, assign=True).unexpected_keys:
            raise InputError(f"{self.architecture.name}: the adapted translator's weights do not fit it")
        if compute.precision == "int8":
            int8.convert(network)
            if not self.architecture.translates:
                network.probe = Probe(network.encoder, self._probe_text, None if tuned else self._fingerprint)
        for module in network.modules():
            if isinstance(module, Dense) and compute.precision == "bf16":
                module.freeze_as(compute.dtype)
        return network.to(compute.device)

    def trainable_copy(self, compute: Compute) -> Transformer:
        """Weights in fp32, where small updates are not lost; products in the trial's precision."""
        frozen = self.family.network(self._files)
        network = copy.deepcopy(Transformer(frozen.encoder, frozen.decoder))
        for module in network.modules():
            if isinstance(module, Dense):
                module.dtype = compute.dtype
        return network.requires_grad_()

    def trainable_translator(self, compute: Compute) -> Transformer:
        """With its output layer, which stays frozen, as do the embeddings."""
        frozen, layers = self.family.network(self._files), self.trainable_copy(compute)
        assert frozen.output is not None and layers.decoder is not None
        for stack in (layers.encoder, layers.decoder):
            stack.embedding.requires_grad_(False)
        frozen.output.freeze_as(compute.dtype)
        whole = Transformer(layers.encoder, layers.decoder, frozen.output, frozen.output_scale, frozen.target_offset)
        return whole.to(compute.device)
