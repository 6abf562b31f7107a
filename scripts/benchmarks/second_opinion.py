"""What other engines' translations add, on MQM ratings that neither trained nor chose the built-in models.

qe-ray fetch mqm all --out data/mqm
python -m scripts.benchmarks.second_opinion data/mqm [asking] [picking] [--model M] [--others N]

Of each test set, five engines are drawn. The best of the rest, by the half of the set that is not reported, plays the
service.
"""

import argparse
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import numpy as np
from scipy.stats import spearmanr

from qe_ray.cli.pick import OTHERS
from qe_ray.data.labelling import chunks
from qe_ray.data.segment import Segment, parse_segment
from qe_ray.formats.results import Prediction
from qe_ray.metrics.layouts import Array
from qe_ray.metrics.pairwise import pairwise_accuracy, pairwise_counts
from qe_ray.metrics.scores import auc
from qe_ray.metrics.significance import interval, resamples
from qe_ray.model.builtin import open_ensemble
from qe_ray.review.candidates import add_others, preference
from qe_ray.scoring.asking import set_answer
from qe_ray.scoring.scorer import REVIEW_OPTIONS, Scorer
from qe_ray.scoring.suggestions import with_suggestions
from qe_ray.services.prompt import prompt_for
from qe_ray.services.replies import Reply, vetted
from scripts.benchmarks.common import markdown
from scripts.builtin.rows import TEST, Row, major_share, read_rows, side_of

ENGINES, RESAMPLES = 5, 1000
# From each file. One pick's penalty varies so much that a few hundred are needed to tell two rules apart.
SOURCES = {"asking": 20, "picking": 100}
SHARES = (0, 0.1, 0.25, 0.5, 1)


@dataclass(frozen=True)
class Source:
    test_set: str
    # In the same order for a whole test set: the best first, by the half that is not reported.
    engines: list[Row]
    service: Row


def sources_of(file: Path) -> list[Source]:
    """The reported half's, in a seeded order. Human translations are left out."""
    penalties, reported = defaultdict(list), defaultdict(dict)
    for row in (row for row in read_rows(file) if not row["human"] and row["src"].strip()):
        if side_of(row["src"] if file.stem == "test-ted" else row["doc"], dev=50, test=50) == TEST:
            reported[row["src"]][row["system"]] = row
        else:
            penalties[row["system"]].append(-row["mqm"])
    name, draw, found = f"{file.parent.name} {file.stem}", random.Random(0), []
    # A file may hold several years, each with its own engines.
    for systems in sorted({tuple(sorted(rated)) for rated in reported.values()}, key=lambda own: (-len(own), own)):
        rated = [own for own in reported.values() if tuple(sorted(own)) == systems]
        known = sorted((system for system in systems if penalties[system]), key=lambda own: fmean(penalties[own]))
        if len(known) > ENGINES and len(rated) >= len(reported) / 10:
            drawn = sorted(draw.sample(known, ENGINES), key=known.index)
            service = next(system for system in known if system not in drawn)
            found += [Source(f"{name} {drawn[0]}", [own[one] for one in drawn], own[service]) for own in rated]
    return draw.sample(found, len(found))


def segments_of(sources: Sequence[Source]) -> list[Segment]:
    rows = (row for source in sources for row in source.engines)
    return [parse_segment({"src": row["src"], "mt": row["mt"]}, 0, row["lp"], raw=True) for row in rows]


def risks_of(predictions: Sequence[Prediction]) -> Array:
    """[source, engine]"""
    return np.array([1.0 if row.risk is None else row.risk for row in predictions]).reshape(-1, ENGINES)


def order_of(risks: Array, penalties: Array) -> float | None:
    """How often two in one row come in the raters' order."""
    rows = np.repeat(np.arange(len(risks)), risks.shape[1]).tolist()
    return pairwise_accuracy(pairwise_counts(risks.ravel(), penalties.ravel(), rows).sum(0))


def share(value: float | None) -> str:
    return "-" if value is None else f"{value:.1%}"


def spread(values: Array) -> str:
    """The mean over sources, and its 95% interval."""
    means = np.array([values[rows].mean() for (rows,) in resamples([np.arange(len(values))], RESAMPLES, seed=0)])
    low, high = interval(means)
    return f"{values.mean():.2f} ({low:.2f} to {high:.2f})"


def asking_table(sources: Sequence[Source], alone: Array, asked: Array, suggested: Array) -> Iterator[list]:
    penalties = np.array([[-row["mqm"] for row in source.engines] for source in sources])
    major = np.array([[major_share(row) >= 0.5 for row in source.engines] for source in sources])
    gains = penalties + np.array([[source.service["mqm"]] for source in sources])
    yield [
        *("asked", "`--ask-above`", "Spearman", "AUC, major errors", "order within a source"),
        *("suggestions", "better / worse", "penalty if all are taken"),
    ]
    for part in SHARES:
        above = np.quantile(alone, 1 - part) if part < 1 else -1.0
        risks, shown = np.where(alone > above, asked, alone), suggested & (alone > above)
        area = auc(risks.ravel(), major.ravel())
        yield [
            *(f"{(alone > above).mean():.0%}", f"{above:.2f}" if 0 < part < 1 else ""),
            f"{spearmanr(risks.ravel(), penalties.ravel()).statistic:.3f}",
            *("-" if area is None else f"{area:.3f}", share(order_of(risks, penalties))),
            *(shown.sum(), f"{(gains[shown] > 0).sum()} / {(gains[shown] < 0).sum()}"),
            f"{(penalties - gains * shown).mean():.2f}",
        ]


def picking_tables(sources: Sequence[Source], predictions: dict[str, list[Prediction]]) -> Iterator[str]:
    penalties = np.array([[-row["mqm"] for row in source.engines] for source in sources])
    names, everyone = np.array([source.test_set for source in sources]), np.arange(len(sources))
    sets = [names == name for name in sorted({*names})]
    hindsight = np.zeros(len(sources))
    for rows in sets:
        hindsight[rows] = penalties[rows, penalties[rows].mean(0).argmin()]
    # In a seeded order, since of equal risks the first is picked, and here the first is the best engine's.
    turns = np.random.default_rng(0).permuted(np.tile(np.arange(ENGINES), (len(sources), 1)), axis=1)
    picks = {"a random pick": penalties.mean(1), "the best engine, known beforehand": penalties[:, 0]}
    picks["the best engine on these rows"] = hindsight
    risks = {name: risks_of(own) for name, own in predictions.items()}
    for name, own in predictions.items():
        keys = list(chunks(map(preference, own), ENGINES))
        chosen = [min(turn, key=key.__getitem__) for turn, key in zip(turns, keys, strict=True)]
        picks[f"`pick {name}`"] = penalties[everyone, chosen]
        lowest = turns[everyone, np.take_along_axis(risks[name], turns, 1).argmin(1)]
        picks[f"the lowest risk with `{name}`"] = penalties[everyone, lowest]
    picks["the oracle"] = penalties.min(1)
    chance = penalties.mean(1)
    yield markdown(
        ["", "mean penalty", "below a random pick", "as a share"],
        *(
            [name, f"{own.mean():.2f}", spread(chance - own), f"{1 - own.mean() / chance.mean():.0%}"]
            for name, own in picks.items()
        ),
    )

    words = np.array([max(1, len(segment.src_tokens)) for segment in segments_of(sources)[::ENGINES]])
    gold = np.array([penalties[rows].mean(0) for rows in sets])
    lines = []
    for name, own in risks.items():
        means = np.array([np.average(own[rows], 0, words[rows]) for rows in sets])
        lines.append([f"`rank {name}`", share(order_of(means, gold)), share(order_of(own, penalties))])
    yield markdown(["", f"order of engines, in {len(sets)} test sets", "order within a source"], *lines)


def picking(scorer: Scorer, sources: Sequence[Source], others: int) -> Iterator[str]:
    predictions = {}
    for most in (0, others):
        segments = segments_of(sources)
        for candidates in chunks(segments, ENGINES):
            add_others(candidates, most)
        predictions[f"--others {most}"] = scorer.predict(segments, REVIEW_OPTIONS)[0]
    return picking_tables(sources, predictions)


def asking(scorer: Scorer, sources: Sequence[Source]) -> Iterator[str]:
    alone = risks_of(scorer.predict(segments_of(sources), REVIEW_OPTIONS)[0])
    segments, texts = segments_of(sources), []
    for at, segment in enumerate(segments):
        reply = Reply(content=sources[at // ENGINES].service["mt"], finish="stop")
        texts.append([vetted(reply, prompt_for(segment), segment).text])
        set_answer(segment, texts[-1][0], scorer.manifest)
    asked = with_suggestions(scorer, segments, scorer.predict(segments, REVIEW_OPTIONS)[0], texts, REVIEW_OPTIONS)
    suggested = np.array([row.suggestion is not None for row in asked]).reshape(-1, ENGINES)
    penalty, rejected = fmean(-source.service["mqm"] for source in sources), fmean(not own for (own,) in texts)
    yield f"The service's mean penalty is {penalty:.2f}, and {rejected:.0%} of its answers are rejected."
    yield markdown(*asking_table(sources, alone, risks_of(asked), suggested))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("mqm", type=Path, help="from `qe-ray fetch mqm all`")
    parser.add_argument("parts", nargs="*", default=list(SOURCES))
    parser.add_argument("--model", default="multilingual")
    parser.add_argument("--others", type=int, default=OTHERS, help="as for pick")
    given = parser.parse_args()
    files = sorted(file for name in ("test-ted", "dev") for file in given.mqm.glob(f"*/{name}.jsonl"))
    scorer = Scorer(*open_ensemble(given.model), "int8")
    if not scorer.manifest.uses_pseudo_pe:
        print(f"{given.model} reads no pseudo-PE, so only the suggestions depend on the others.\n")
    for part in given.parts:
        sources = [source for file in files for source in sources_of(file)[: SOURCES[part]]]
        tables = picking(scorer, sources, given.others) if part == "picking" else asking(scorer, sources)
        print(f"{len(sources)} sources, {ENGINES} engines each.", *tables, sep="\n\n", flush=True)


if __name__ == "__main__":
    main()
