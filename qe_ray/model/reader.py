"""Running a predictor in two parts: the frozen trunk below the lowest adapter, and each member's part above it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor, nn

from qe_ray.config.settings import TrialSettings
from qe_ray.data.segment import Segment
from qe_ray.errors import InputError
from qe_ray.model.forced import log_probs, word_attention
from qe_ray.model.hardware import device
from qe_ray.model.inputs import Encoded, Spans, encode, post_edits
from qe_ray.model.packing import Packing, Picker
from qe_ray.model.predictors.base import Network, Predictor
from qe_ray.model.predictors.layers import Frame, Memory

# One sentence's trunk: `stream` where the trunk ends, and as needed `memory`, `src`, `log_probs` and `attention`.
Trunk = dict[str, Tensor]


@dataclass(frozen=True)
class View:
    """All that decides a trunk, besides text and precision. `sites` is None when both stacks are trained throughout."""

    predictor: str
    input: str
    layer: int
    pooling: str
    sites: int | None

    @classmethod
    def of(cls, settings: TrialSettings) -> "View":
        sites = settings.adapters.sites
        trained = None if settings.fine_tune or isinstance(sites, str) else sites
        return cls(settings.predictor, settings.input, settings.layer, settings.pooling, trained)


class Reader:
    def __init__(self, predictor: Predictor, view: View) -> None:
        self.predictor, self.view = predictor, view
        layers = len(predictor.network.top.blocks) // 2
        depth = view.layer if view.layer > 0 else layers + 1 + view.layer
        if not 1 <= depth <= layers:
            raise InputError(f"layer {view.layer}: {view.predictor} has {layers} layers")
        if view.input == "forced" and not predictor.translates:
            raise InputError(f"input forced needs a translation model, and {view.predictor} has no decoder")
        if view.sites is not None and view.sites > 2 * depth:
            raise InputError(f"adapters.sites {view.sites}: there are {2 * depth} up to layer {depth}; or use `all`")
        self.last = 2 * depth - 1
        # The top stack's sites that get an adapter, and the block that ends the trunk.
        self.sites = range(0 if view.sites is None else self.last + 1 - view.sites, self.last + 1)
        self.cut = min(self.sites.start, self.last)
        self.source_on_top = view.input == "peaqe" or not predictor.translates

    @property
    def has_trunk(self) -> bool:
        return self.view.sites is not None or self.view.input == "forced"

    def encode(self, segment: Segment, kind: str) -> Encoded:
        post_edit = next(iter(post_edits(segment, kind)), []) if self.view.input == "peaqe" else []
        return encode(self.predictor, self.view.input, segment.src_tokens, segment.mt_tokens, post_edit)

    @torch.no_grad()
    def trunks(self, encoded: Sequence[Encoded]) -> list[Trunk]:
        parts = Batch(self, encoded, []).compute_trunk() if self.has_trunk else {}
        split = {name: values.split(lengths) for name, (values, lengths) in parts.items()}
        return [{name: rows[at] for name, rows in split.items()} for at in range(len(encoded))]


class Batch:
    """Sentences under one reader, with their trunks. Members that share a view share the batch."""

    def __init__(self, reader: Reader, encoded: Sequence[Encoded], trunks: Sequence[Trunk]) -> None:
        self.reader, self.encoded, self._trunks = reader, encoded, trunks
        self.top = Packing([len(sentence.top) for sentence in encoded])
        self._joined: dict[str, Tensor] = {}

    def stored(self, name: str) -> Tensor:
        if name not in self._joined:
            self._joined[name] = torch.cat([trunk[name] for trunk in self._trunks]).to(device()).float()
        return self._joined[name]

    @cached_property
    def _top_spans(self) -> list[Spans]:
        return [(e.src_spans if self.reader.source_on_top else []) + e.mt_spans for e in self.encoded]

    @cached_property
    def _picker(self) -> Picker:
        return Picker(self._top_spans, self.top.lengths, self.reader.view.pooling)

    @cached_property
    def _sides(self) -> list[Tensor]:
        """Which of the top stack's words are the source's, and which the MT's."""
        is_source = torch.tensor(
            [flag for e in self.encoded for flag in [True] * len(e.src_spans) + [False] * len(e.mt_spans)]
        )
        return [side.nonzero()[:, 0].to(device()) for side in (is_source, ~is_source)]

    @cached_property
    def _stored_memory(self) -> Memory | None:
        if "memory" not in self._trunks[0]:
            return None
        return Memory(self.stored("memory"), Packing([len(sentence.encoder) for sentence in self.encoded]))

    def _source_words(self, memory: Memory) -> Tensor:
        picker = Picker([e.src_spans for e in self.encoded], memory.packing.lengths, self.reader.view.pooling)
        return picker.pool(memory.states.index_select(0, picker.rows))

    def _frame(self, network: Network, memory: Memory | None) -> Frame:
        return network.top.frame(self.top, memory, causal=self.reader.view.input == "forced")

    def _start(self, network: Network, adapters: nn.ModuleDict | None) -> tuple[Tensor, Memory | None]:
        """The top stack's embedded input, and the encoder's output if there is a decoder."""
        predictor = self.reader.predictor
        memory = network.encoder.encode([e.encoder for e in self.encoded], adapters) if predictor.translates else None
        second_from = [e.mt_spans[0][0] for e in self.encoded] if predictor.two_token_types else []
        return network.top.embed([e.top for e in self.encoded], self.top, second_from), memory

    def _narrow(self, x: Tensor, site: int) -> Tensor:
        """After the last self-attention no position sees another, so only those that the heads read go on."""
        if site == self.reader.last - 1:
            return x.index_select(0, self._picker.rows)
        return self._picker.pool(x) if site == self.reader.last else x

    def _climb(
        self, network: Network, x: Tensor, memory: Memory | None, sites: range, adapters: nn.ModuleDict
    ) -> Tensor:
        whole = self._frame(network, memory) if sites and sites.start < self.reader.last else None
        for site in sites:
            frame = whole if site < self.reader.last else Frame(self._picker.packing, memory=memory)
            x = self._narrow(network.top.blocks[site](x, frame), site)
            if str(site) in adapters:
                x = adapters[str(site)](x)
        return x

    def attention(self, mt: Packing, src: Packing) -> Tensor:
        """[sentences, MT positions, source words], from the forced input's trunk."""
        pairs = mt.pairs_with(src)
        return torch.zeros(pairs.shape, device=device()).masked_scatter_(pairs, self.stored("attention"))

    def compute_trunk(self) -> dict[str, tuple[Tensor, list[int]]]:
        """Each part, with its length in every sentence."""
        reader, network, none = self.reader, self.reader.predictor.network, nn.ModuleDict()
        x, memory = self._start(network, None)
        frame, parts = self._frame(network, memory), {}
        frame.attention = [] if reader.view.input == "forced" else None
        widest = min(reader.cut, reader.last - 1)
        x = network.top.run(x, frame, range(widest + 1))
        if frame.attention is not None:
            encoded, final = self.encoded, network.top.finish(x, frame, widest + 1)
            subwords = Picker([e.mt_spans for e in encoded], self.top.lengths, "mean")
            parts["log_probs"] = (
                log_probs(reader.predictor, encoded, subwords, final),
                [len(e.mt_spans) for e in encoded],
            )
            pairs = [len(e.mt_spans) * len(e.src_spans) for e in encoded]
            parts["attention"] = word_attention(encoded, self.top, subwords, frame.attention), pairs
        if reader.view.sites is None:
            return parts
        x = self._climb(network, self._narrow(x, widest), memory, range(widest + 1, reader.cut + 1), none)
        narrowed = {reader.last: list(map(len, self._top_spans)), reader.last - 1: self._picker.packing.lengths}
        parts["stream"] = x, narrowed.get(reader.cut, self.top.lengths)
        if memory is not None and reader.cut < reader.last:
            parts["memory"] = memory.states, memory.packing.lengths
        if memory is not None and not reader.source_on_top:
            parts["src"] = self._source_words(memory), [len(sentence.src_spans) for sentence in self.encoded]
        return parts

    def words(
        self, network: Network, encoder_adapters: nn.ModuleDict, adapters: nn.ModuleDict
    ) -> tuple[Tensor, Tensor]:
        """States of the source's words, and of the MT's words and end tokens."""
        reader = self.reader
        if reader.view.sites is None:
            (x, memory), done = self._start(network, encoder_adapters), 0
        else:
            x, memory, done = self.stored("stream"), self._stored_memory, reader.cut + 1
            x = adapters[str(reader.cut)](x) if str(reader.cut) in adapters else x
        x = self._climb(network, x, memory, range(done, reader.last + 1), adapters)
        if reader.last == len(network.top.blocks) - 1:
            x = network.top.final_norm(x)
        if reader.source_on_top:
            return x.index_select(0, self._sides[0]), x.index_select(0, self._sides[1])
        return self.stored("src") if done or memory is None else self._source_words(memory), x
