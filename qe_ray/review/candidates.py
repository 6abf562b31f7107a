"""Several translations of one source: each as the others' second opinion, and the choice of the best."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from statistics import fmean

from qe_ray.data.segment import Segment
from qe_ray.formats.results import Prediction
from qe_ray.review.scored import Scored, ScoredJob
from qe_ray.scoring.risk import FLAGGED


def by_source(segments: Sequence[Segment]) -> list[list[int]]:
    """The places of each distinct source's segments, in the order of first appearance."""
    groups: dict[tuple[str | None, str], list[int]] = {}
    for at, segment in enumerate(segments):
        groups.setdefault((segment.pair, " ".join(segment.src.split())), []).append(at)
    return list(groups.values())


def _most_typical_first(translations: Sequence[list[str]]) -> list[list[str]]:
    """By the words that each shares with all. The order in which they came plays no part."""
    counts = Counter(word for words in translations for word in set(words))
    usual = fmean(len(set(words)) for words in translations) if translations else 0

    def agreement(words: list[str]) -> float:
        return sum(counts[word] for word in set(words)) / (len(set(words)) + usual)

    return sorted(translations, key=lambda words: (-agreement(words), words))


def add_others(candidates: Sequence[Segment], most: int) -> None:
    """Each gets up to `most` of the others, after any pseudo-PE of its own. A predictor reads only the first.

    An engine that agrees with it counts too: that is the best evidence there is.
    """
    ranked = _most_typical_first([segment.mt_tokens for segment in candidates if segment.mt_tokens])
    for segment in candidates:
        others = ranked[: most + 1]
        if segment.mt_tokens in others:
            others.remove(segment.mt_tokens)
        segment.pseudo_pes = [*filter(None, segment.pseudo_pes), *others[:most]] or segment.pseudo_pes


def preference(row: Prediction) -> tuple[bool, float]:
    """Lower is better. Risk is about the worst error alone, so the expected number of BAD tags multiplies it.

    That takes source tags, without which a candidate would gain by leaving words out.
    """
    risk = 1.0 if row.risk is None else row.risk
    if risk >= FLAGGED or row.src_probs is None or row.mt_probs is None:
        return risk >= FLAGGED, risk
    return False, risk * sum([*row.src_probs, *row.mt_probs, *(row.gap_probs or ())])


def _labelled(row: Scored, file: str, texts: Iterable[str | None]) -> Scored:
    own = {"input_file" if name == "file" else name: v for name, v in row.row.items() if name not in texts}
    if own.get("input_file") in (row.file, file):
        del own["input_file"]
    return replace(row, file=file, row={"src": row.segment.src, "mt": row.segment.mt, "file": file} | own)


def picked(files: Sequence[str], jobs: Sequence[ScoredJob]) -> ScoredJob:
    """For each source the best candidate; of equals, the first."""
    rows = []
    for file, job in zip(files, jobs, strict=True):
        texts = {split.columns.get(side, side) for split in job.splits for side in ("src", "mt")}
        rows += [_labelled(row, file if len(job.splits) == 1 else row.path, texts) for row in job.rows]
    groups = by_source([row.segment for row in rows])
    best = [min((rows[at] for at in group), key=lambda row: preference(row.prediction)) for group in groups]
    left_alone = sum((job.left_alone for job in jobs), Counter[str]())
    return ScoredJob([split for job in jobs for split in job.splits], best, left_alone)
