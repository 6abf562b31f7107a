"""Counting over the training rows, and keeping the counts without the words."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from qe_ray.data.segment import Segment, fold_of
from qe_ray.metrics.layouts import Array

FOLDS = 10
# No token begins with a space, so this key is no word. It has a table's overall counts.
EVERYTHING = " all "
# What stands in the rows of fewer distinct sources is forgotten.
FEWEST_SOURCES = 3
# A table has from this many to twice as many buckets as keys, so about one unknown key in 8 to 16 finds counts too.
BUCKETS_A_KEY = 8
_FEWEST_BUCKETS = 256
# So many that no two keys share one.
EXACT_BUCKETS = 2**64
# Every key counts as having been seen this often at the overall rate.
_SMOOTHING = 3
# A table, a key, and what to add to its sums.
Observation = tuple[str, str, Sequence[float]]
# By table and key, a few sums.
Sums = dict[str, dict[str, list[float]]]


def edit_odds(counts: Array, overall: Array) -> list[Array]:
    """From [keys, (seen, edited)]: the log odds against the overall rate, and the log count."""
    (seen, edited), bad = counts.T, _SMOOTHING * (overall[1] + 1) / (overall[0] + 2)
    good = _SMOOTHING - bad
    return [np.log((edited + bad) * good / ((seen - edited).clip(min=0) + good) / bad), np.log1p(seen) / 4]


def digest(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).digest())


def _bucket(salt: str, key: str, size: int) -> str:
    """Alike for every table, and sizes are powers of two: asking more tables about one word tells nothing more."""
    return key if key == EVERYTHING else f"{digest(salt + key) % size:x}"


class Counting:
    """The sums under their words, which stay in memory. Each fold has its own."""

    def __init__(self) -> None:
        self._sums: list[dict[tuple[str, str], list[float]]] = [{} for _ in range(FOLDS)]
        # The first few sources in which a key stood. No source is in two folds.
        self._sources: list[dict[tuple[str, str], tuple[int, ...]]] = [{} for _ in range(FOLDS)]
        self._all_sources: set[int] = set()

    def add(self, segment: Segment, observations: Iterable[Observation]) -> None:
        fold, source = fold_of(segment, FOLDS), digest(" ".join(segment.src_tokens).lower())
        sums, sources = self._sums[fold], self._sources[fold]
        self._all_sources.add(source)
        for table, key, amounts in observations:
            entry = sums.setdefault(place := (table, key), [0] * len(amounts))
            for at, amount in enumerate(amounts):
                entry[at] += amount
            if len(known := sources.get(place, ())) < FEWEST_SOURCES and source not in known:
                sources[place] = (*known, source)

    @property
    def salt(self) -> str:
        """Differs between corpora, so two ensembles' buckets cannot be matched, yet a run can be repeated."""
        return f"{digest(str(sum(self._all_sources))):016x}"

    def _by_table(self) -> Iterator[tuple[str, list[str], Array, Array]]:
        """The keys that are frequent enough, their sums [keys, folds, width] and their sources [keys, folds]."""
        counts: Counter[tuple[str, str]] = Counter()
        for sources in self._sources:
            counts.update(place for place, known in sources.items() for _ in known)
        tables = defaultdict(list)
        for (table, key), count in counts.items():
            if count >= FEWEST_SOURCES or key == EVERYTHING:
                tables[table].append(key)
        for table, keys in tables.items():
            places = [(table, key) for key in keys]
            zeros = [0] * max(len(own.get(places[0], ())) for own in self._sums)
            sums = np.array([[own.get(place, zeros) for own in self._sums] for place in places], float)
            yield table, keys, sums, np.array([[len(own.get(place, ())) for own in self._sources] for place in places])

    def sums(self) -> Iterator[Sums]:
        """Of all rows, and then without each fold, whose rows so find their own rare words missing, as new rows do."""
        tables = list(self._by_table())
        for left_out in (None, *range(FOLDS)):
            found, folds = {}, np.arange(FOLDS) != left_out
            for table, keys, sums, sources in tables:
                rows = zip(keys, sums[:, folds].sum(1).tolist(), sources[:, folds].sum(1).tolist(), strict=True)
                found[table] = {key: own for key, own, count in rows if count >= FEWEST_SOURCES or key == EVERYTHING}
            yield found


def bucket_counts(sums: Sums) -> dict[str, int]:
    wanted = {table: max(_FEWEST_BUCKETS, BUCKETS_A_KEY * len(entries)) for table, entries in sums.items()}
    return {table: 1 << (count - 1).bit_length() for table, count in wanted.items()}


@dataclass(frozen=True)
class Buckets:
    """One corpus's counts, as they are stored."""

    salt: str
    # By table, how many buckets it has.
    sizes: dict[str, int]
    # By table and bucket.
    sums: Sums

    @classmethod
    def of(cls, sums: Sums, salt: str, sizes: dict[str, int], maxima: Iterable[str]) -> "Buckets":
        """Keys that share a bucket add up, but in the tables of `maxima` the largest holds."""
        hashed: Sums = {}
        for table, entries in sums.items():
            join: Any = max if table in maxima else sum
            own: dict[str, list[float]] = {}
            for key, entry in entries.items():
                earlier = own.get(bucket := _bucket(salt, key, sizes[table]))
                own[bucket] = list(map(join, zip(earlier, entry, strict=True))) if earlier else entry
            # In the order of counting, the buckets would spell out the first sentences.
            hashed[table] = dict(sorted(own.items()))
        return cls(salt, sizes, hashed)

    def find(self, table: str, keys: Sequence[str], width: int) -> Array:
        """[keys, width]"""
        if not (entries := self.sums.get(table)):
            return np.zeros((len(keys), width))
        zeros, size = [0.0] * width, self.sizes[table]
        return np.array([entries.get(_bucket(self.salt, key, size), zeros) for key in keys], float).reshape(-1, width)


@dataclass(frozen=True)
class Counts:
    """What a row may look up: the buckets of each corpus that the model was trained on in turn."""

    corpora: Sequence[Buckets]

    def of(self, table: str, keys: Sequence[str], width: int = 2) -> Array:
        """[keys, width]"""
        return sum((own.find(table, keys, width) for own in self.corpora), np.zeros((len(keys), width)))

    def largest(self, table: str, keys: Sequence[str]) -> Array:
        """[keys]"""
        return np.max([np.zeros(len(keys)), *(own.find(table, keys, 1)[:, 0] for own in self.corpora)], axis=0)
