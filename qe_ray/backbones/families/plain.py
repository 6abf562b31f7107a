"""Any other masked-language-model encoder, such as DeBERTa, RemBERT or ModernBERT, run whole by transformers."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from qe_ray.backbones.base import ModelFiles, Trunk
from qe_ray.backbones.batch import SubwordBatch
from qe_ray.backbones.families.bert import pair_tokeniser
from qe_ray.backbones.nn.matrices import Changes, Matrix, with_replaced
from qe_ray.backbones.plan import Architecture
from qe_ray.backbones.tokenise.encoding import Tokeniser
from qe_ray.backbones.tokenise.vocabulary import load_tokenizer
from qe_ray.errors import InputError
from qe_ray.hardware import Compute

# Some families start their positions after the padding id, and only their tokenisers know.
_RESERVED_POSITIONS = 2


def can_run(files: ModelFiles) -> bool:
    from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES

    return files.config.model_type in MODEL_FOR_MASKED_LM_MAPPING_NAMES and not files.config.is_encoder_decoder


class PlainNetwork:
    def __init__(self, model: nn.Module) -> None:
        self._model = model

    @property
    def parameter_count(self) -> int:
        return sum(parameter.numel() for parameter in self._model.parameters())

    def _states(self, batch: SubwordBatch) -> Tensor:
        packing = batch.top.packing
        inputs = {"input_ids": packing.pad(batch.top.ids), "attention_mask": packing.mask.long()}
        if batch.top.token_types is not None:
            inputs["token_type_ids"] = packing.pad(batch.top.token_types)
        # The first of these is the embedding.
        states = self._model(**inputs, output_hidden_states=True).hidden_states[(batch.plan.last + 1) // 2]
        return batch.top_words.words_of(packing.pack(states).float())

    @torch.no_grad()
    def trunk(self, batch: SubwordBatch) -> Trunk:
        return Trunk({"stream": self._states(batch)} if batch.plan.has_trunk else {})

    def words(
        self, batch: SubwordBatch, trunk: Trunk, encoder_adapters: nn.ModuleDict, adapters: nn.ModuleDict
    ) -> tuple[Tensor, Tensor]:
        site, states = str(batch.plan.last), trunk.parts["stream"] if batch.plan.has_trunk else self._states(batch)
        return batch.split_sides(adapters[site](states) if site in adapters else states)

    def matrices(self, blocks: range) -> dict[str, Matrix]:
        model: Any = self._model
        lists = (
            path
            for path, own in model.named_modules()
            if isinstance(own, nn.ModuleList) and len(own) == model.config.num_hidden_layers
        )
        if (layers := next(lists, None)) is None:
            raise InputError(f"{model.name_or_path}: its layers share their weights, so it takes no adapters.rank")
        return {
            path: Matrix(layer, [layer])
            for n in range(blocks.start // 2, blocks.stop // 2)
            for path, layer in model.get_submodule(f"{layers}.{n}").named_modules(prefix=f"{layers}.{n}")
            if isinstance(layer, nn.Linear)
        }

    def with_layers(self, layers: Mapping[str, nn.Module]) -> "PlainNetwork":
        return PlainNetwork(with_replaced(self._model, layers))

    def with_changes(self, changes: Changes) -> "PlainNetwork":
        layers = {}
        for path, matrix in self.matrices(changes.blocks).items():
            layers[path] = linear = nn.Linear(*matrix.shape[::-1], device="meta")
            linear.weight, linear.bias = (
                nn.Parameter(own.to(matrix.parts[0].weight.dtype), requires_grad=False)
                for own in matrix.plus(changes.by_path[path]())
            )
        return self.with_layers(layers)


class PlainPredictor:
    def __init__(self, name: str, files: ModelFiles) -> None:
        self._files = files
        self.architecture = Architecture(
            name=name,
            hidden=files.config.hidden_size,
            top_layers=files.config.num_hidden_layers,
            parameters=sum(tensor.numel() for tensor in files.tensors.values()),
            top_site_only=True,
        )

    def tokeniser(self, languages: tuple[str, str]) -> Tokeniser:
        config, tokenizer = self._files.config, load_tokenizer(self._files.path)
        if tokenizer.cls_token_id is None or tokenizer.sep_token_id is None:
            raise InputError(f"{self._files.path}: its tokeniser has no tokens to start and separate two texts")
        positions = getattr(config, "max_position_embeddings", tokenizer.model_max_length)
        length = (
            tokenizer.model_max_length if tokenizer.model_max_length <= positions else positions - _RESERVED_POSITIONS
        )
        # In a byte-level vocabulary, the space before a word is part of its first subword.
        lead = " " if "Ġ" in tokenizer.get_vocab() else ""
        return pair_tokeniser(tokenizer, length, getattr(config, "type_vocab_size", 0), lead)

    def network(self, compute: Compute) -> PlainNetwork:
        from transformers import AutoModel

        model, loading = AutoModel.from_pretrained(
            self._files.path,
            dtype=compute.dtype,
            trust_remote_code=False,
            local_files_only=True,
            weights_only=True,
            output_loading_info=True,
        )
        # transformers would fill these with random numbers.
        for name in sorted(name for name in loading["missing_keys"] if "pooler" not in name):
            raise InputError(f"{self._files.path}: lacks the tensor {name}")
        return PlainNetwork(model.eval().requires_grad_(False).to(compute.device))
