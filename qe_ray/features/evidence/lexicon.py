"""How training's post-editors translated each source word, against how the MT did."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from qe_ray.data.segment import Segment
from qe_ray.errors import InputError
from qe_ray.features.evidence.counts import EVERYTHING, FEWEST_SOURCES, Counting, Counts, Observation, Sums, edit_odds
from qe_ray.metrics.edits import lowered
from qe_ray.metrics.layouts import Array, unfolded

LEXICON_COLUMNS = {"src": 9, "mt": 11}
LEXICON_ARRAYS = [f"{side}_lexicon" for side in LEXICON_COLUMNS]
# Each source word is counted with each target word of its sentence. This is some 50,000 sentences of 16 words.
MOST_WORD_PAIRS = 20_000_000
# A pair says nothing unless it met this often among the MTs, or among the post-edits.
_LEAST_MEETINGS = 2
# Sentences with a source word, and with it edited. Sentences with a target word in the MT, and in the post-edit.
# For the two together: in the MT, in the post-edit, with the MT word edited, and with the source word edited.
_SOURCES, _TARGETS, _PAIRS = "lexicon_source", "lexicon_target", "lexicon_pair"
# The Dice of a source word and the editors' usual translation, whether or not an MT has that.
USUAL = "lexicon_usual"


def _meetings(segment: Segment) -> list[str]:
    targets = dict.fromkeys(lowered([*segment.mt_tokens, *(segment.post_edit or ())]))
    return [f"{source} {target}" for source in dict.fromkeys(lowered(segment.src_tokens)) for target in targets]


def _share_edited(words: Sequence[str], tags: Sequence[bool] | None) -> dict[str, float]:
    counts, edited = Counter(words), Counter(word for word, bad in zip(words, tags or (), strict=False) if bad)
    # Exact in binary, so that a fold's sum can be taken from the total without a trace, and short in JSON.
    return {word: round(8 * edited[word] / count) / 8 for word, count in counts.items()}


def _observations(segment: Segment, met: Counter[str]) -> Iterator[Observation]:
    src, mt, pe = (lowered(words or ()) for words in (segment.src_tokens, segment.mt_tokens, segment.post_edit))
    known = unfolded(segment.labels)
    in_src, in_mt = _share_edited(src, known.get("source")), _share_edited(mt, known.get("words"))
    targets = {word: (word in in_mt, word in pe, in_mt.get(word, 0)) for word in dict.fromkeys(mt + pe)}
    yield from ((_TARGETS, word, counts[:2]) for word, counts in targets.items())
    yield _TARGETS, EVERYTHING, (len(in_mt), sum(in_mt.values()))
    for source, edited in in_src.items():
        yield from ((_SOURCES, key, (1, edited)) for key in (source, EVERYTHING))
        for word, counts in targets.items():
            if met[key := f"{source} {word}"] >= FEWEST_SOURCES:
                yield _PAIRS, key, (*counts, edited * counts[0])


def check_countable(train: Iterable[Segment], where: object) -> None:
    pairs = 0
    for segment in (segment for segment in train if segment.post_edit is not None):
        pairs += len(set(segment.src_tokens)) * len({*segment.mt_tokens, *(segment.post_edit or ())})
        if pairs > MOST_WORD_PAIRS:
            raise InputError(
                f"{where}, line {segment.line}: past the lexicon's limit of {MOST_WORD_PAIRS:,} pairs of a source and "
                "a target word; train on fewer rows, or set evidence.lexicon=false"
            )
    if not pairs:
        raise InputError(f"{where}: no post-edits (.pe) to count a lexicon from; set evidence.lexicon=false")


def count_lexicon(counting: Counting, train: Iterable[Segment]) -> None:
    """Of the rows that have a post-edit. A first pass finds the many pairs that are too rare to keep sums for."""
    met = Counter(key for segment in train if segment.post_edit is not None for key in _meetings(segment))
    for segment in (segment for segment in train if segment.post_edit is not None):
        counting.add(segment, _observations(segment, met))


def with_usual_translations(sums: Sums) -> Sums:
    """Buckets cannot list a word's translations, so the best of them is found while the words are still known."""
    usual: dict[str, list[float]] = {}
    for key, entry in sums.get(_PAIRS, {}).items():
        in_mt, in_post_edit = entry[:2]
        if max(in_mt, in_post_edit) >= _LEAST_MEETINGS:
            source, _, target = key.partition(" ")
            apart = sums[_SOURCES].get(source, [0])[0] + sums[_TARGETS].get(target, [0, 0])[1]
            usual[source] = max(usual.get(source, [0.0]), [2 * in_post_edit / (apart + 2)])
    return sums | {USUAL: usual} if usual else sums


def lexicon_arrays(segment: Segment, counts: Counts) -> dict[str, Array]:
    """A word's partner is the word on the other side with which it most shares its sentences, by Dice's measure."""
    # An empty word on each side gives every word a partner, and stands for the MT's end token.
    src, mt = [*lowered(segment.src_tokens), ""], [*lowered(segment.mt_tokens), ""]
    sources, targets = counts.of(_SOURCES, src), counts.of(_TARGETS, mt)
    pairs = counts.of(_PAIRS, [f"{source} {word}" for source in src for word in mt], 4).reshape(len(src), -1, 4)
    # Two words cannot meet more often than either occurs: such counts are those of another pair in the bucket.
    possible = (pairs[:, :, :2] <= np.minimum(sources[:, None, :1], targets)).all(2, keepdims=True)
    pairs *= possible & (pairs[:, :, :2].max(2, keepdims=True) >= _LEAST_MEETINGS)
    # [source, MT, (among MT, among post-edits)]
    dice = 2 * pairs[:, :, :2] / (sources[:, None, :1] + targets + 2)
    best, strongest = counts.largest(USUAL, src), dice.max(2)
    partners = {"src": (np.arange(len(src)), strongest.argmax(1)), "mt": (strongest.argmax(0), np.arange(len(mt)))}
    overall = {side: counts.of(table, [EVERYTHING])[0] for side, table in (("src", _SOURCES), ("mt", _TARGETS))}
    columns = {}
    for side, other_axis, edited in (("src", 1, 3), ("mt", 0, 2)):
        met, source = pairs[partners[side]], partners[side][0]
        columns[side] = [
            *2 * dice.max(other_axis).T,
            2 * (dice[partners[side]][:, 1] - best[source]),
            np.log((met[:, 1] + 1) / (met[:, 0] + 1)),
            *(met[:, :2] / (sources[source, :1] + 1)).T,
            *edit_odds(met[:, [0, edited]], overall[side]),
        ]
    columns["src"].append(np.log1p(sources[:, 0]) / 4)
    columns["mt"] += [
        np.log((targets[:, 1] + 2) / (targets[:, 0] + 2)),
        *edit_odds(sources[partners["mt"][0]], overall["src"]),
    ]
    src_columns, mt_columns = (np.array(columns[side], np.float32).T for side in LEXICON_COLUMNS)
    return dict(zip(LEXICON_ARRAYS, (src_columns[:-1], mt_columns), strict=True))
