"""The parts that plugins build on. docs/extending.md shows each in use."""

from qe_ray.backbones.families.bert import pair_tokeniser
from qe_ray.backbones.families.weights import Names, Shape, Weights
from qe_ray.backbones.nn.stack import Embedding
from qe_ray.backbones.nn.transformer import Transformer
from qe_ray.backbones.tokenise.vocabulary import load_tokenizer
from qe_ray.model.heads import LinearHeads
from qe_ray.model.loss import StandardLoss

__all__ = [
    "Embedding",
    "LinearHeads",
    "Names",
    "Shape",
    "StandardLoss",
    "Transformer",
    "Weights",
    "load_tokenizer",
    "pair_tokeniser",
]
