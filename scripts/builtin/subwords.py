"""What XLM-R makes of words: how many subwords a row costs, and which words lie close."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from safetensors import safe_open
from sentencepiece import SentencePieceProcessor

from scripts.builtin.rows import Row

_MODEL = "FacebookAI/xlm-roberta-large"


@cache
def _tokeniser() -> Any:
    return SentencePieceProcessor(hf_hub_download(_MODEL, "sentencepiece.bpe.model"))


@cache
def _count(text: str) -> int:
    return len(_tokeniser().encode(text))


def subwords(rows: Iterable[Row]) -> int:
    """In XLM-R's vocabulary."""
    return sum(_count(row.get(name, "")) for row in rows for name in ("src", "mt", "ppe"))


def nearest_words(words: Sequence[str], count: int) -> dict[str, list[str]]:
    """Among those of `words` that are one subword, by the cosine of their embeddings, the nearest first."""
    whole = {word: pieces[0] for word in words if len(pieces := _tokeniser().encode(word)) == 1}
    with safe_open(hf_hub_download(_MODEL, "model.safetensors"), "np") as tensors:
        table = tensors.get_slice("roberta.embeddings.word_embeddings.weight")
        # The model numbers the subwords one higher than SentencePiece does.
        vectors = np.concatenate([table[piece + 1 : piece + 2] for piece in whole.values()]).astype(np.float64)
    vectors -= vectors.mean(axis=0)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    names, order = list(whole), np.argsort(-vectors @ vectors.T, axis=1)[:, 1 : count + 1]
    return {word: [names[at] for at in nearest] for word, nearest in zip(names, order, strict=True)}
