"""A random translation model in fairseq's layout, and labelled sentences for it, made on the spot."""

import itertools
from dataclasses import dataclass
from pathlib import Path

import torch

from qe_ray.backbones.families.fairseq import NAMES
from qe_ray.data.dataset import SAMPLE

_UNLISTED_TOKENS = 4


@dataclass(frozen=True, kw_only=True)
class Size:
    hidden: int
    layers: int
    encoder_ffn: int
    decoder_ffn: int
    vocabulary: int


def _sample(ending: str) -> list[str]:
    return (SAMPLE / f"train.{ending}").read_text("utf-8").splitlines()


def write_predictor(folder: Path, size: Size) -> Path:
    """Each word of the bundled sample is one token."""
    random, hidden = torch.Generator().manual_seed(0), size.hidden

    def matrix(rows: int, columns: int) -> torch.Tensor:
        return torch.randn(rows, columns, generator=random) * columns**-0.5

    table, tensors = matrix(size.vocabulary, hidden), {}
    settings: dict[str, object] = {"arch": "transformer"}
    for side, ffn in (("encoder", size.encoder_ffn), ("decoder", size.decoder_ffn)):
        settings |= {f"{side}_layers": size.layers, f"{side}_attention_heads": max(1, hidden // 64)}
        tensors[f"{side}.embed_tokens.weight"] = table
        attentions = [(NAMES.self_attention, NAMES.self_norm), (NAMES.cross_attention, NAMES.cross_norm)]
        attentions = attentions[: 1 + (side == "decoder")]
        for n in range(size.layers):
            shapes = {name.format(n=n, p=p): (hidden, hidden) for name, _ in attentions for p in NAMES.projections}
            shapes |= {NAMES.up.format(n=n): (ffn, hidden), NAMES.down.format(n=n): (hidden, ffn)}
            for name, shape in shapes.items():
                tensors |= {f"{side}.{name}.weight": matrix(*shape), f"{side}.{name}.bias": torch.zeros(shape[0])}
            for name in (norm.format(n=n) for norm in (NAMES.feed_forward_norm, *(norm for _, norm in attentions))):
                tensors |= {f"{side}.{name}.weight": torch.ones(hidden), f"{side}.{name}.bias": torch.zeros(hidden)}
    words = sorted({word for ending in ("src", "mt", "pe") for line in _sample(ending) for word in line.split()})
    tokens = itertools.islice(
        itertools.chain(words, map("filler{}".format, itertools.count())), size.vocabulary - _UNLISTED_TOKENS
    )
    folder.mkdir(parents=True)
    (folder / "dict.txt").write_text("".join(f"{token} 1\n" for token in tokens), "utf-8")
    torch.save({"cfg": {"model": settings}, "model": tensors}, folder / "model.pt")
    return folder / "model.pt"


def write_data(folder: Path, joined: int = 2, **sentences: int) -> Path:
    """A split for each count. Two of the sample's sentences are about as long as one of WMT's."""
    folder.mkdir(parents=True)
    for ending, taken_from in {"src": "src", "mt": "mt", "pe": "pe", "ppe": "pe", "source_tags": "source_tags"}.items():
        lines = itertools.cycle(" ".join(parts) + "\n" for parts in itertools.permutations(_sample(taken_from), joined))
        for split, count in sentences.items():
            with (folder / f"{split}.{ending}").open("w", encoding="utf-8") as file:
                file.writelines(itertools.islice(lines, count))
    return folder
