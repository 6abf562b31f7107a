"""A run's splits, read once into scratch shards: checked, labelled, and with dev held out where there is none."""

import logging
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from qe_ray.config.settings import RunSettings
from qe_ray.data.corpus import Corpus
from qe_ray.data.dataset import held_out
from qe_ray.data.labelling import labelled
from qe_ray.data.prose import for_training
from qe_ray.data.segment import Segment
from qe_ray.data.split import Split
from qe_ray.errors import InputError
from qe_ray.features.limits import Limits, warn_of_truncation
from qe_ray.formats.columns import OPTIONAL_LABELS, SPAN_FIELDS
from qe_ray.tasks import ERRORS, HTER

TRAINED_ON = ("train", "dev")
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Part:
    """The rows of a corpus that a split keeps. It can be iterated again and again."""

    corpus: Corpus
    keeps: Callable[[Segment], bool] = lambda _: True

    def __iter__(self) -> Iterator[Segment]:
        return filter(self.keeps, self.corpus)

    def where(self, condition: Callable[[Segment], bool]) -> "Part":
        return Part(self.corpus, lambda segment: self.keeps(segment) and condition(segment))


@dataclass(frozen=True, kw_only=True)
class SplitReader:
    settings: RunSettings
    tasks: Collection[str]
    limits: Limits
    skip_invalid: bool

    def _checked(self, split: Split, trained_on: bool) -> Iterator[Segment]:
        listed, others, truncated = self.settings.listed_pairs, Counter[str](), 0
        unread = [name for name in OPTIONAL_LABELS if (ERRORS if name in SPAN_FIELDS else name) not in self.tasks]
        for segment, _ in split.rows(without=unread):
            if not segment.pair:
                where = split.where(segment.line)
                raise InputError(f"{where}: has no pair; add an lp column, or put each pair in a folder of its name")
            if trained_on and listed and segment.pair not in listed:
                others[segment.pair] += 1
                if not self.settings.only_pair:
                    continue
                segment.pair = self.settings.only_pair
            segment = for_training(segment) if trained_on else segment
            self.limits.mark(segment, split.where_too_long(segment), self.skip_invalid)
            truncated += self.limits.truncates_pseudo_pe(segment)
            yield segment
        warn_of_truncation(split.location, truncated)
        if others:
            fate = f"are read as {self.settings.pair}" if self.settings.only_pair else "are left out"
            log.warning(
                f"{split.location}: {others.total():,} rows of {', '.join(sorted(others))} {fate}; "
                "to train on several pairs, list them in `pair`, or --set pair=any"
            )

    def _segments(self, name: str, splits: Sequence[Split]) -> Iterator[Segment]:
        for split in splits:
            if "pe" in split.fields and not {"tags", HTER.name} <= set(split.fields):
                log.info(f"{split.location.name}: deriving the missing labels from the post-edits")
            yield from labelled(split, self._checked(split, name in TRAINED_ON))

    def part(self, name: str, splits: Sequence[Split], scratch: Path) -> Part:
        return Part(Corpus.write(scratch / name, self._segments(name, splits)))


def _hold_out(parts: dict[str, Part], name: str, share: float, seed: int, scratch: Path) -> None:
    """From train, for each pair that lacks such a split."""
    given = list(parts.get(name, ()))
    covered, whole = {segment.pair for segment in given}, parts["train"]
    if covered >= set(whole.corpus.pairs):
        return
    is_held = held_out(whole.where(lambda segment: segment.pair not in covered), seed, share)
    if held := list(whole.where(is_held)):
        pairs = ", ".join(sorted({str(segment.pair) for segment in held}))
        log.info(f"No {name} split for {pairs}: holding out {len(held):,} rows by a hash of their source")
        parts["train"] = whole.where(lambda segment: not is_held(segment))
        parts[name] = Part(Corpus.write(scratch / f"held-{name}", given + held))
    if len(held) < 2 and not given:
        raise InputError(f"no {name} split, and {len(whole.corpus)} rows are too few to hold one out")


def read_parts(
    splits: Mapping[str, Sequence[Split]], reader: SplitReader, shares: Mapping[str, float], scratch: Path
) -> dict[str, Part]:
    """`shares` names the splits to hold out of train where they are missing. A test split keeps its overlong rows."""
    parts = {name: reader.part(name, own, scratch) for name, own in splits.items()}
    for name, share in shares.items():
        _hold_out(parts, name, share, reader.settings.search.seed, scratch)
    for name in TRAINED_ON:
        if invalid := reader.skip_invalid and sum(bool(segment.error) for segment in parts[name]):
            log.warning(f"{name}: leaving out {invalid} sentences that are past a length limit")
            parts[name] = parts[name].where(lambda segment: not segment.error)
        if name not in parts or not any(parts[name]):
            where = splits.get(name, splits["train"])[0].location
            raise InputError(f"{where}: no {name} sentence is of the run's pairs and within the length limits")
    return parts
