"""Word-level edit alignment of a translation with a post-edit or reference."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, NamedTuple

# TER's search over shifts grows steeply with length. Real sentences stay under half of this.
MAX_TER_WORDS = 300
# sacrebleu's edit distance is exact only within this distance of the diagonal.
_TER_BEAM = 25


class Edit(NamedTuple):
    """`hyp` and `ref` are word positions; a word with no partner gets the position of the gap on the other side."""

    kind: Literal["match", "substitute", "extra", "missing"]
    hyp: int
    ref: int


def lowered(words: Sequence[str]) -> list[str]:
    return [word.lower() for word in words]


def distance_matrix(hyp: Sequence[str], ref: Sequence[str]) -> list[list[int]]:
    """Cell [i][j] is the unit-cost distance between the first i words of `hyp` and the first j of `ref`."""
    rows = [list(range(len(ref) + 1))]
    for i, word in enumerate(hyp, 1):
        above, row, cost = rows[-1], [i], i
        for other, diagonal, up in zip(ref, above, above[1:], strict=False):
            cost = diagonal if word == other else min(diagonal, up, cost) + 1
            row.append(cost)
        rows.append(row)
    return rows


def align(hyp: Sequence[str], ref: Sequence[str]) -> list[Edit]:
    """A cheapest edit script. Ties break as in the released WMT labels; other orders miss 5-17% of sentences."""
    cost = distance_matrix(hyp, ref)
    i, j = len(hyp), len(ref)
    edits = []
    while i or j:
        if i and j and cost[i][j] == cost[i - 1][j - 1] + (hyp[i - 1] != ref[j - 1]):
            i, j = i - 1, j - 1
            edits.append(Edit("match" if hyp[i] == ref[j] else "substitute", i, j))
        elif i and cost[i][j] == cost[i - 1][j] + 1:
            i -= 1
            edits.append(Edit("extra", i, j))
        else:
            j -= 1
            edits.append(Edit("missing", i, j))
    return edits[::-1]


def distance(edits: Sequence[Edit]) -> int:
    return sum(edit.kind != "match" for edit in edits)


def unordered_errors(hyp: Sequence[str], ref: Sequence[str]) -> int:
    """The edits that remain when word order is free."""
    return max(len(hyp), len(ref)) - (Counter(hyp) & Counter(ref)).total()


def ter_edits(hyp: Sequence[str], ref: Sequence[str], plain_distance: int) -> int:
    """Edits with shifts, as sacrebleu counts them. `plain_distance` is the distance without shifts."""
    # A shift costs 1 and cannot beat free word order, so when that saves at most 1 there is nothing to search for.
    within_beam = plain_distance + abs(len(hyp) - len(ref)) < _TER_BEAM - 1
    if not ref or (within_beam and plain_distance <= unordered_errors(hyp, ref) + 1):
        return plain_distance
    from sacrebleu.metrics.lib_ter import translation_edit_rate

    return translation_edit_rate(list(hyp), list(ref))[0]


def rate(errors: int, reference_words: int) -> float:
    """Errors per reference word; any error against an empty reference counts as 1."""
    return errors / reference_words if reference_words else float(errors > 0)
