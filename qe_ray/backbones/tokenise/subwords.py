"""Vocabularies kept as a plain dictionary beside BPE codes or a SentencePiece model."""

import html
import itertools
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from qe_ray.backbones.tokenise.vocabulary import Vocabulary
from qe_ray.errors import InputError
from qe_ray.formats.lines import read_lines
from qe_ray.storage import Location

Splitter = Callable[[str], list[str]]
END_OF_WORD, CONTINUES, WORD_START = "</w>", "@@", "▁"
_SPECIAL = ("<s>", "<pad>", "</s>", "<eos>", "<unk>")
_MOSES_ESCAPES = str.maketrans(
    {"&": "&amp;", "|": "&#124;", "<": "&lt;", ">": "&gt;", "'": "&apos;", '"': "&quot;", "[": "&#91;", "]": "&#93;"}
)


def lines_of(file: Path) -> list[str]:
    return list(read_lines(Location.of(file)))


def bpe(codes: Path) -> Splitter:
    """Reads fastBPE's codes and both versions of subword-nmt's."""
    merges = [tuple(line.split(" ")[:2]) for line in lines_of(codes) if line and not line.startswith("#version")]
    ranks = {pair: rank for rank, pair in reversed(list(enumerate(merges)))}
    end_stands_alone = any(pair[-1] == END_OF_WORD for pair in merges)

    def split(word: str) -> list[str]:
        symbols = [*word, END_OF_WORD] if end_stands_alone else [*word[:-1], word[-1] + END_OF_WORD]
        while known := [pair for pair in itertools.pairwise(symbols) if pair in ranks]:
            best, at = min(known, key=ranks.__getitem__), 0
            while (at := at + 1) < len(symbols):
                if (symbols[at - 1], symbols[at]) == best:
                    symbols[at - 1 : at + 1] = ["".join(best)]
        *inner, last = filter(None, [*symbols[:-1], symbols[-1].removesuffix(END_OF_WORD)])
        return [*(piece + CONTINUES for piece in inner), last]

    return split


def sentencepiece(model: Path) -> Splitter:
    from sentencepiece import SentencePieceProcessor

    try:
        processor = SentencePieceProcessor(model_file=str(model))
    except (OSError, RuntimeError) as error:
        raise InputError(f"{model}: not a SentencePiece model") from error
    return lambda word: processor.encode(word, out_type=str)


def file_for(folder: Path, language: str, other: str, patterns: Sequence[str]) -> Path | None:
    """The one file that fits: this language's own, or else one that both languages share."""
    files = sorted({file for pattern in patterns for file in folder.glob(pattern) if file.is_file()})

    def names(file: Path, code: str) -> bool:
        return code in re.split(r"[._-]", file.name)

    own = [file for file in files if names(file, language) and not names(file, other)]
    fitting = own or [file for file in files if names(file, language) == names(file, other)]
    if len(fitting) > 1:
        raise InputError(
            f"{folder}: {' and '.join(file.name for file in fitting)} could each serve {language}; keep one"
        )
    return fitting[0] if fitting else None


def splitter_beside(checkpoint: Path, tokens: Sequence[str], language: str, other: str) -> Splitter:
    """The dictionary's own marks say which kind of subwords it holds."""
    read: Callable[[Path], Splitter]
    if any(token.endswith(CONTINUES) for token in tokens):
        read, patterns = bpe, ["*code*", "bpe.*", "*.bpe", "merges.txt"]
    elif any(token.startswith(WORD_START) for token in tokens):
        read, patterns = sentencepiece, ["*.model", "*.spm"]
    else:
        return lambda word: [word]
    if file := file_for(checkpoint.parent, language, other, patterns):
        return read(file)
    wanted = "BPE codes" if read is bpe else "SentencePiece model"
    raise InputError(
        f"{checkpoint}: its dictionary holds subwords, but no {wanted} ({', '.join(patterns)}) is beside it"
    )


def dictionary_vocabulary(
    index: Mapping[str, int],
    splitter: Splitter,
    offset: int = 0,
    normalise: Callable[[str], str] = str,
    running_text: bool = False,
) -> Vocabulary:
    tokens = {number: token for token, number in index.items()}
    unknown = index["<unk>"]
    # Moses' escapes and split hyphens show in the dictionary of a model that was trained with them.
    escaped, hyphens_split = "&quot;" in index or "&apos;s" in index, "@-@" in index

    def split(word: str) -> list[int]:
        text = normalise(word)
        text = re.sub(r"(?<=[^\W_])-(?=[^\W_])", " @-@ ", text) if hyphens_split else text
        parts = (text.translate(_MOSES_ESCAPES) if escaped else text).split()
        return [index.get(piece, unknown) for part in parts for piece in splitter(part)]

    def join(ids: list[int]) -> str:
        pieces = [tokens[number] for number in ids if number in tokens]
        if WORD_START in index or any(piece.startswith(WORD_START) for piece in pieces):
            text = "".join(pieces).replace(WORD_START, " ")
        else:
            text = (" ".join(pieces) + " ").replace(f"{CONTINUES} ", "").replace(" @-@ ", "-")
        return (html.unescape(text) if escaped else text).strip()

    special = [index[token] for token in _SPECIAL if token in index]
    # Dictionaries are sorted by frequency, and only running text has more full stops without a space than with one.
    spaced = [index[token] for token in (WORD_START, f"{WORD_START}.") if token in index]
    running_text = running_text or index.get(".", len(index)) < min(spaced, default=0)
    return Vocabulary(split, join, unknown, special, running_text, offset)
