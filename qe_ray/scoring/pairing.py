"""Which of a paragraph's sentences translate which.

Lengths alone cannot tell which sentence was left out. So they only shortlist, and the model judges the
likeliest path through the shortlist, until that path holds only groups that it has judged.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import median_low

# Source and MT sentences in a group, and what it costs for being unusual.
_SHAPES = {(1, 1): 0.0, (1, 2): 1.5, (2, 1): 1.5, (1, 3): 3.0, (3, 1): 3.0, (2, 2): 3.5, (1, 0): 3.0, (0, 1): 3.0}
# How far the logarithm of a translation's length usually strays from its source's.
_SPREAD = 0.25
# Groups on a path within this cost of the best are worth judging, up to this many for each sentence.
_DOUBT, _JUDGED_A_SENTENCE = 6.0, 2
# Sentences by which a path may stray from both the diagonal and the paths that leave out a start or an end.
_BAND = 4
# What a wholly wrong translation costs for each sentence in it, and the share of that for having no partner.
_WRONG, _UNPARTNERED = 12.0, 0.5
# Where all that was judged is worse than this, the pairing may be at fault.
_WORST_HOPE = 0.2
Point = tuple[int, int]


@dataclass(frozen=True)
class Group:
    """The sentences between two points, each of which counts the source's and the MT's sentences before it."""

    start: Point
    stop: Point

    @property
    def src(self) -> range:
        return range(self.start[0], self.stop[0])

    @property
    def mt(self) -> range:
        return range(self.start[1], self.stop[1])

    @property
    def partnered(self) -> bool:
        return bool(self.src and self.mt)


def sentence_sizes(words: Sequence[str], sentences: Sequence[range]) -> list[float]:
    from qe_ray.text.checks.shape import size

    return [size("".join(words[sentence.start : sentence.stop])) for sentence in sentences]


class Lattice:
    """All plausible groups of one paragraph, from the sizes of its sentences. It grows linearly with them."""

    def __init__(self, src_sizes: Sequence[float], mt_sizes: Sequence[float]) -> None:
        self.sizes, self._end = (src_sizes, mt_sizes), (len(src_sizes), len(mt_sizes))
        self._costs = {group: self._cost(group) for group in self._groups()}

    def _groups(self) -> Iterator[Group]:
        """In order of their starts."""
        rows, columns = self._end
        for i in range(rows + 1):
            centres = [min(i, columns), max(0, i + columns - rows), i * columns // rows]
            near = {j for centre in centres for j in range(max(0, centre - _BAND), min(columns, centre + _BAND) + 1)}
            for j in range(columns + 1) if i in (0, rows) else sorted(near):
                shapes = ((down, across) for down, across in _SHAPES if i + down <= rows and j + across <= columns)
                yield from (Group((i, j), (i + down, j + across)) for down, across in shapes)

    def _cost(self, group: Group) -> float:
        src, mt = (
            sum(sizes[at] for at in side) + 10 for sizes, side in zip(self.sizes, (group.src, group.mt), strict=True)
        )
        mismatch = (math.log(mt / src) / _SPREAD) ** 2 / 2 if group.partnered else 0.0
        return _SHAPES[len(group.src), len(group.mt)] + min(mismatch, 2 * math.sqrt(mismatch))

    def _cheapest(self, costs: Mapping[Group, float], backwards: bool) -> dict[Point, tuple[float, Group | None]]:
        """For each point, the cost of reaching it from the start or the end, and the last group on that way."""
        best: dict[Point, tuple[float, Group | None]] = {self._end if backwards else (0, 0): (0.0, None)}
        for group in reversed(list(costs)) if backwards else costs:
            start, stop = (group.stop, group.start) if backwards else (group.start, group.stop)
            if start in best and (total := best[start][0] + costs[group]) < best.get(stop, (math.inf,))[0]:
                best[stop] = total, group
        return best

    def _path(self, costs: Mapping[Group, float]) -> list[Group]:
        best, point, path = self._cheapest(costs, backwards=True), (0, 0), []
        while group := best[point][1]:
            path.append(group)
            point = group.stop
        return path

    @property
    def is_one_to_one(self) -> bool:
        """Whether lengths pair each sentence with one other."""
        return all(len(group.src) == len(group.mt) == 1 for group in self._path(self._costs))

    def shortlist(self) -> list[Group]:
        """The groups to judge. Where lengths pair the sentences off one to one, those pairs alone."""
        path = self._path(self._costs)
        if self.is_one_to_one:
            return path
        before, after = self._cheapest(self._costs, False), self._cheapest(self._costs, True)
        through = {
            group: before[group.start][0] + cost + after[group.stop][0] - after[0, 0][0]
            for group, cost in self._costs.items()
            if group.partnered and group.start in before and group.stop in after
        }
        # Single pairs are the cheapest to judge, and what a missing sentence leaves behind.
        close = sorted((g for g in through if through[g] < _DOUBT), key=lambda g: through[g] + len(g.src) + len(g.mt))
        listed = [*(group for group in path if group.partnered), *close[: _JUDGED_A_SENTENCE * sum(self._end)]]
        return list(dict.fromkeys(listed))

    def best(self, listed: Sequence[Group], wrongness: Mapping[Group, float]) -> list[Group]:
        """`wrongness` is from 0 to 1. A listed group that has none yet is hoped to be as good as the better others."""
        if len(listed) == max(self._end) == min(self._end) and all(len(g.src) == len(g.mt) == 1 for g in listed):
            return list(listed)
        hoped = min(median_low(wrongness.values() or [0.0]), _WORST_HOPE)
        shares = {group: wrongness.get(group, hoped) for group in listed}
        return self._path(
            {
                group: cost + _WRONG * shares.get(group, _UNPARTNERED) * (len(group.src) + len(group.mt))
                for group, cost in self._costs.items()
                if group in shares or not group.partnered
            }
        )
