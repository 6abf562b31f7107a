"""evaluate, compare and mt-metrics."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from qe_ray.cli import options
from qe_ray.cli.printing import print_figures, print_json, print_scores, print_table
from qe_ray.errors import InputError
from qe_ray.reports.headlines import headlines

if TYPE_CHECKING:
    from qe_ray.data.split import ReadOptions
    from qe_ray.reports.evaluation import Scored

System = Annotated[str, Argument(metavar="PREDICTIONS", help="A predictions file, or a submission's folder or file.")]
Gold = Annotated[str, Option(metavar="SPLIT", help="A split with labels or post-edits; DATA/dev for every pair's.")]
Task = Annotated[str | None, Option(help="What a submission's sentence scores are: hter, da, mqm or critical.")]
Picked = Annotated[str | None, Option(help="Score only this pair, which is also that of rows that name none.")]
SpanScore = Annotated[
    Literal["wmt23", "wmt25", "wmt26"] | None,
    Option(help="Whose score span_f1 is. Default: wmt26 for WMT26's files, else wmt23."),
]
Samples = Annotated[int, Option(min=1, help="Bootstrap samples.")]
Seed = Annotated[int, Option(min=0, help="The bootstrap's seed.")]


def _scored(
    systems: Sequence[str], split: str, task: str | None, span_score: str | None, reading: "ReadOptions"
) -> "Scored":
    from qe_ray.data.dataset import open_splits
    from qe_ray.data.labelling import labelled
    from qe_ray.reports import answers, evaluation
    from qe_ray.storage import Location

    task, splits = options.sentence_task(task), open_splits(split, reading)
    segments = [segment for one in splits for segment in labelled(one, one.segments(without=one.pseudo_pe_fields))]
    rows = [row for one in splits for row in one.table_rows()]
    gold = answers.Gold(segments=segments, rows=rows, encoding=reading.encoding, pair=reading.pair, task=task)
    return evaluation.score_systems(map(Location.of, systems), gold, span_score)


@options.reads_files("raw")
def evaluate(
    reading: "ReadOptions",
    predictions: System,
    gold: Gold,
    samples: Samples = 1000,
    seed: Seed = 0,
    as_json: options.Json = False,
    task: Task = None,
    pair: Picked = None,
    span_score: SpanScore = None,
) -> None:
    """Score predictions or a submission, with 95% confidence intervals."""
    from qe_ray.metrics.significance import confidence_intervals

    scored = _scored([predictions], gold, task, span_score, reading)
    (tally,), floor = scored.tallies, scored.trivial_floor
    by_pair = {pair: own | {"sentences": len(tally.pairs[pair])} for pair, own in tally.by_pair().items() if pair}
    scores, intervals = tally.scores(), confidence_intervals(tally, samples, seed)
    extra = {"sentences": len(tally)} | ({"mcc_target_floor": floor} if "mcc_target" in scores else {})
    if as_json:
        whose = {"span_score": scored.span_score} if "span_f1" in scores else {}
        print_json(scores | extra | whose | {"intervals": intervals, "by_pair": by_pair})
        return
    rows: list[list[Any]] = [[name, value, intervals.get(name, "")] for name, value in (scores | extra).items()]
    print_table([["", "score", "95% interval"], *rows])
    if "mcc_target" in scores:
        print("mcc_target pools words and gaps; its floor is what tagging every word BAD and every gap OK scores.")
    if "span_f1" in scores:
        print(f"The spans are scored as in {scored.span_score.upper()}.")
    if len(by_pair) > 1:
        print("\nThose are the means of each pair's scores:")
        spans = {"span_f1": "span F1"} if "span_f1" in scores else {}
        print_scores(dict(by_pair), {"sentences": "sentences"} | headlines(dict(by_pair)) | spans)


@options.reads_files("raw")
def compare(
    reading: "ReadOptions",
    a: System,
    b: System,
    gold: Gold,
    samples: Samples = 1000,
    seed: Seed = 0,
    as_json: options.Json = False,
    task: Task = None,
    pair: Picked = None,
    span_score: SpanScore = None,
) -> None:
    """Test whether two systems differ: a paired bootstrap on each metric, and Williams' test on Pearson."""
    from qe_ray.metrics.significance import paired_bootstrap, williams_between

    first, second = _scored([a, b], gold, task, span_score, reading).tallies
    if not (results := paired_bootstrap(first, second, samples, seed)):
        raise InputError(f"{a} and {b} have no metric in common")
    test = williams_between(first, second)
    if as_json:
        print_json(results | {"williams": test})
        return
    rows = (
        [name, *list(result.values())[:-1], "yes" if result["significant"] else "no"]
        for name, result in results.items()
    )
    print_table([["", "a", "b", "b - a", "95% interval", "p", "significant"], *rows])
    if test:
        verdict = "significant" if test["significant"] else "not significant"
        print(f"Williams' test on Pearson: t = {test['t']:.3f}, p = {test['p_value']:.4f}, {verdict}")


def _explain(hyp: list[str], ref: list[str]) -> None:
    from qe_ray.metrics import edits, reference

    print("Edit distance, with the hypothesis across and the reference down:")
    matrix = edits.distance_matrix(ref, hyp)
    print_table([["", "", *hyp], *([word, *row] for word, row in zip(["", *ref], matrix, strict=True))])
    print("\nEdits:")
    steps = [[k, "" if k == "missing" else hyp[i], "" if k == "extra" else ref[j]] for k, i, j in edits.align(hyp, ref)]
    print_table([["", "hypothesis", "reference"], *steps])
    counts = reference.count(hyp, ref)
    print("\nN-gram precisions:", *map("{}/{}".format, counts.matched, counts.total), end="\n\n")
    print_figures(reference.scores(counts), as_json=False)


def mt_metrics(
    hyp: Annotated[str, Option(metavar="FILE", help="Translations, one a line.")],
    ref: Annotated[str, Option(metavar="FILE", help="References or post-edits, one a line.")],
    per_sentence: Annotated[bool, Option("--per-sentence", help="Also score each line.")] = False,
    explain: Annotated[bool, Option("--explain", help="Show the matrix, edits and precisions of a line.")] = False,
    line: Annotated[int, Option(min=1, help="The line to explain.")] = 1,
    as_json: options.Json = False,
    raw: options.Raw = False,
    pair: options.Pair = None,
    encoding: options.Encoding = "utf-8",
) -> None:
    """PER, WER, TER, standard BLEU and the classroom BLEU-1 to 4."""
    from qe_ray.data.parallel import read_parallel
    from qe_ray.metrics import reference

    pairs = read_parallel(hyp, ref, options.read_options(pair, raw=raw, encoding=encoding))
    if explain:
        if line > len(pairs):
            raise InputError(f"--line {line}: {hyp} has {len(pairs)} lines")
        _explain(*pairs[line - 1])
        return
    counts = [reference.count(*both) for both in pairs]
    corpus = reference.scores(reference.summed(counts))
    if not per_sentence:
        print_figures(corpus, as_json)
    elif as_json:
        print_json(corpus | {"sentences": list(map(reference.scores, counts))})
    else:
        rows = ([number, *reference.scores(one).values()] for number, one in enumerate(counts, 1))
        print_table([["line", *corpus], *rows, ["all", *corpus.values()]])
