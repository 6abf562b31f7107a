"""Words to subword ids, one word at a time, which makes the word-to-subword map exact for every tokeniser."""

import hashlib
import threading
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from qe_ray import cache
from qe_ray.backbones.sources import SMALL_FILES
from qe_ray.errors import InputError
from qe_ray.storage import Location

_CLOSING = ".,;:!?)]%'"
_FIRST_CJK = "\u2e80"
_REMEMBERED_WORDS = 100_000
# A text's subword ids, and the characters that each stands for.
Located = tuple[list[int], list[tuple[int, int]]]


class Vocabulary:
    """One language's side of a predictor. Ids index the predictor's embedding table, `offset` rows in.

    `running_text` says that the model was trained on untokenised text, with subwords that mark spaces.
    """

    def __init__(
        self,
        split: Callable[[str], list[int]],
        join: Callable[[list[int]], str],
        unknown: int,
        special: Collection[int],
        running_text: bool = False,
        offset: int = 0,
        locate: Callable[[str], Located] | None = None,
    ) -> None:
        self._split, self._join, self._running_text = split, join, running_text
        self._locate = locate
        self.offset, self.unknown = offset, unknown + offset
        self.special = {token + offset for token in special}
        self.ids = lru_cache(_REMEMBERED_WORDS)(self._ids)
        # A hub tokeniser changes its own state as it works.
        self._in_use = threading.Lock()

    def _pieces(self, word: str) -> list[int]:
        if self._running_text and (word[0] in _CLOSING or word[0] >= _FIRST_CJK):
            # In running text these words have no space before them, so they are split as if joined to another.
            before, joined = self._split("a"), self._split(f"a{word}")
            if joined[: len(before)] == before:
                return joined[len(before) :]
        return self._split(word)

    def _ids(self, word: str) -> list[int]:
        """Never empty, and never a special token, whatever was typed."""
        with self._in_use:
            shifted = [piece + self.offset for piece in self._pieces(word)]
        return [self.unknown if i in self.special else i for i in shifted] or [self.unknown]

    def located(self, text: str) -> Located:
        """Of a whole text, for which the same holds as for a word."""
        if self._locate is None:
            raise InputError("running_text needs a tokeniser that gives offsets, as one in tokenizer.json does")
        with self._in_use:
            ids, places = self._locate(text)
        shifted = [self.unknown if piece + self.offset in self.special else piece + self.offset for piece in ids]
        return (shifted, places) if ids else ([self.unknown], [(0, len(text))])

    def text(self, ids: list[int]) -> str:
        with self._in_use:
            return self._join([token - self.offset for token in ids if token not in self.special])


def load_tokenizer(folder: Path) -> Any:
    from transformers import AutoTokenizer

    try:
        tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False, local_files_only=True)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"{folder}: its tokeniser cannot be loaded: {error}") from error
    # Given no files, transformers makes a tokeniser that knows only its special tokens.
    if not any((folder / name).is_file() for name in ("tokenizer.json", *tokenizer.vocab_files_names.values())):
        raise InputError(f"{folder}: holds no tokeniser files")
    return tokenizer


def kept_tokenizer(folder: Path) -> Any:
    """transformers takes seconds to rebuild a large vocabulary, so what it built is kept. Its class is not."""
    import transformers

    digest = hashlib.sha256(transformers.__version__.encode())
    for file in sorted(file for pattern in SMALL_FILES for file in folder.glob(pattern)):
        digest.update(file.read_bytes())
    built, special = (
        cache.folder(cache.TOKENISERS) / f"{digest.hexdigest()[:32]}{end}.json" for end in ("", "-special")
    )
    # Missing or damaged, for which the tokenizers library has no class of error.
    with suppress(Exception):
        return transformers.PreTrainedTokenizerFast(tokenizer_file=str(built), **Location.of(special).read_json())
    if (tokenizer := load_tokenizer(folder)).is_fast:
        tokens = tokenizer.special_tokens_map | {"extra_special_tokens": tokenizer.all_special_tokens}
        with suppress(OSError):
            Location.of(special).write_json(tokens)
            Location.of(built).write_bytes(tokenizer.backend_tokenizer.to_str().encode())
    return tokenizer


def hub_vocabulary(tokenizer: Any, lead: str = "") -> Vocabulary:
    """`lead` is put before each word."""

    def split(word: str) -> list[int]:
        return tokenizer.encode(lead + word, add_special_tokens=False, split_special_tokens=True, verbose=False)

    def locate(text: str) -> Located:
        options = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
        found = tokenizer(text, return_offsets_mapping=True, **options)
        return found["input_ids"], found["offset_mapping"]

    marks_spaces = bool(lead) or tokenizer.convert_tokens_to_ids("▁") not in (None, tokenizer.unk_token_id)
    special = tokenizer.unk_token_id, tokenizer.all_special_ids
    return Vocabulary(split, tokenizer.decode, *special, marks_spaces, locate=locate if tokenizer.is_fast else None)
