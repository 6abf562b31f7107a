"""A split as memory-mapped Arrow shards, so that no process holds more of it than the rows in hand."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa

from qe_ray.data.arrays import ArrayStore, Shard, joined, write_shard
from qe_ray.data.labelling import chunks
from qe_ray.data.segment import Segment
from qe_ray.errors import InputError
from qe_ray.metrics.layouts import Array, unfolded
from qe_ray.tasks import EOS_TAGS, ERROR_TASKS, SENTENCE_TASKS, TAG_TASKS, output_count

SHARD_ROWS = 8192
_READ_ROWS = 512
_WORDS = pa.list_(pa.string())
_LABELS = dict.fromkeys([*TAG_TASKS, EOS_TAGS], pa.list_(pa.bool_())) | dict.fromkeys(SENTENCE_TASKS, pa.float64())
_LABELS |= dict.fromkeys(ERROR_TASKS, pa.list_(pa.float64()))
_SPANS = pa.list_(pa.struct({"start": pa.int64(), "end": pa.int64(), "severity": pa.string(), "rater": pa.string()}))
_SCHEMA = pa.schema(
    {"line": pa.int64(), "raw": pa.bool_(), "labels": pa.struct(_LABELS)}
    | dict.fromkeys(["pseudo_pes", "adapted_pes"], pa.list_(_WORDS))
    | dict.fromkeys(["src", "mt", "pair", "error"], pa.string())
    | dict.fromkeys(["src_tokens", "mt_tokens", "post_edit"], _WORDS)
    | {"mt_errors": _SPANS, "source_errors": _SPANS, "raters": pa.int64()}
    | {"evidence": pa.map_(pa.string(), pa.list_(pa.float64()))}
)
# By column, its field of Segment. The name `errors` is taken by that task's targets.
_FIELDS = {name: "errors" if name == "mt_errors" else name for name in _SCHEMA.names}


def targets_of(segment: Segment, tasks: Iterable[str]) -> dict[str, Array]:
    """By task, a value for each of the model's outputs. NaN stands for a missing label."""
    words, labels = (len(segment.src_tokens), len(segment.mt_tokens)), unfolded(segment.labels)
    return {task: np.full(output_count(task, *words), labels.get(task, np.nan), np.float32) for task in tasks}


class Corpus:
    def __init__(self, files: Sequence[Path]) -> None:
        self.files, self._shards = list(files), []
        for file in files:
            try:
                self._shards.append(Shard(file))
            except pa.ArrowInvalid as error:
                raise InputError(f"{file}: truncated or damaged; delete it, and run the command again") from error
        self._starts = np.cumsum([0, *map(len, self._shards)])

    @classmethod
    def write(
        cls, prefix: Path, segments: Iterable[Segment], arrays: Callable[[Segment], Mapping[str, Array]] = lambda _: {}
    ) -> "Corpus":
        """`arrays` gives what is stored with a segment, for `Corpus.arrays` to read."""
        files = []
        for number, chunk in enumerate(chunks(segments, SHARD_ROWS)):
            columns = pa.record_batch(
                {name: [getattr(s, own) for s in chunk] for name, own in _FIELDS.items()}, _SCHEMA
            )
            files.append(prefix.with_name(f"{prefix.name}-{number:05d}.arrow"))
            write_shard(files[-1], joined(list(map(arrays, chunk))), columns)
        return cls(files)

    def __len__(self) -> int:
        return int(self._starts[-1])

    def segments(self, start: int, stop: int) -> list[Segment]:
        found = []
        stop = min(stop, len(self))
        for number in range(self._starts.searchsorted(start, "right") - 1, self._starts.searchsorted(stop)):
            first, batch = max(start, self._starts[number]), self._shards[number].batch
            batch = batch.select([name for name in _FIELDS if name in batch.schema.names])
            for row in batch.slice(first - self._starts[number], stop - first).to_pylist():
                row["labels"] = {task: label for task, label in row["labels"].items() if label is not None}
                row["evidence"] = dict(row.get("evidence", ()))
                found.append(Segment(**{_FIELDS[name]: value for name, value in row.items()}))
        return found

    def __iter__(self) -> Iterator[Segment]:
        for start in range(0, len(self), _READ_ROWS):
            yield from self.segments(start, start + _READ_ROWS)

    @cached_property
    def word_counts(self) -> Array:
        """[sentences, (source, MT)]"""
        sides = ([shard.batch[name].value_lengths() for shard in self._shards] for name in ("src_tokens", "mt_tokens"))
        return np.stack([np.concatenate(side) for side in sides], 1).astype(np.int64)

    @cached_property
    def _pairs(self) -> pa.DictionaryArray:
        pairs = pa.chunked_array([shard.batch["pair"] for shard in self._shards], pa.string())
        return pairs.combine_chunks().dictionary_encode(null_encoding="encode")

    @property
    def pairs(self) -> list[str | None]:
        return self._pairs.dictionary.to_pylist()

    @property
    def pair_numbers(self) -> Array:
        """Each sentence's place in `pairs`."""
        return self._pairs.indices.to_numpy()

    @cached_property
    def source_numbers(self) -> Array:
        """Equal for the sentences that have the same pair and source."""
        texts = pa.chunked_array([shard.batch["src"] for shard in self._shards]).cast(pa.large_string())
        sources = texts.combine_chunks().dictionary_encode().indices.to_numpy().astype(np.int64)
        return np.unique(sources * len(self.pairs) + self.pair_numbers, return_inverse=True)[1]

    @cached_property
    def arrays(self) -> ArrayStore:
        shards = np.repeat(np.arange(len(self._shards)), np.diff(self._starts))
        return ArrayStore(self._shards, np.stack([shards, np.arange(len(self)) - self._starts[shards]], 1))

    def flat(self, name: str) -> Iterator[Array]:
        """All values of one of the stored arrays, a shard at a time."""
        return (shard.arrays[name][0] for shard in self._shards)
