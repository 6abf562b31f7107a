"""score."""

import logging
import math
import sys
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from qe_ray.cli import options, services
from qe_ray.cli.jobs import Model, check_share, open_job, scored
from qe_ray.cli.printing import harmless, print_json, print_left_alone, print_marked, print_table
from qe_ray.errors import InputError

if TYPE_CHECKING:
    from qe_ray.data.split import ReadOptions
    from qe_ray.model.builtin import StoredEnsemble
    from qe_ray.review.gate import Failure, Gate
    from qe_ray.review.scored import JobInput, ScoredJob
    from qe_ray.text.glossary import Glossary

_GATE = "A gate for the build"
log = logging.getLogger(__name__)


def _threshold(given: str | None, stored: "StoredEnsemble | None", with_glossary: bool) -> float | None:
    from qe_ray.formats.cells import NUMBER, parse_number
    from qe_ray.review.saved import read_threshold
    from qe_ray.storage import Location

    if given is None:
        return None
    if stored is None:
        raise InputError("--skip-below needs a model's risk, so it cannot go with --checks-only")
    if NUMBER.fullmatch(given.strip()):
        threshold = parse_number("--skip-below", given, "--skip-below")
    else:
        threshold = read_threshold(Location.of(given), stored, with_glossary)
    check_share(threshold, "--skip-below", (0, 1, math.nextafter(1, 2)))
    return threshold


def _check_terms(job: "JobInput", glossary: "Glossary | None", gate: "Gate") -> None:
    from qe_ray.scoring.flagging import missing_terms

    if "term" not in gate.kinds:
        return
    if glossary is None:
        log.warning("without --glossary, no term is checked")
    elif all(missing_terms(glossary, job.segments).values()):
        raise InputError("--fail-on term: the glossary has no terms for this job's languages, so nothing could fail")


def _print_review(job: "ScoredJob", summary: dict[str, Any], skip_below: float | None, worst: int) -> None:
    from rich.console import Console

    names = ["segments", "words", "flagged", *["skipped"] * (skip_below is not None)]
    names += [name for name in ("hter", "risk") if summary[name] is not None]
    groups = [*summary["by_file"].items(), *summary["by_pair"].items()]
    groups += [("all", summary | {"skipped": summary["below_cut"]})] * (
        min(len(summary[by]) for by in ("by_file", "by_pair")) > 1
    )
    rounded = ([f"{own[n]:.2f}" if isinstance(own[n], float) else own[n] for n in names] for _, own in groups)
    print_table([["", *names], *([title, *cells] for (title, _), cells in zip(groups, rounded, strict=True))])
    print_left_alone(job.left_alone)
    console = Console(highlight=False)
    rows = [row for row in job.rows if row.risk >= (skip_below or 0) and (row.has_risk or row.prediction.flags)]
    rows = sorted(rows, key=lambda row: -row.risk)[:worst]
    if any(row.prediction.source_spans or any(span.severity for span in row.prediction.spans or ()) for row in rows):
        print("Likely errors are [[major]] or [minor]. In a source, [brackets] hold what seems omitted.")
    for row in rows:
        print()
        print_marked(console, row.prediction, f"{row.file}, {row.name}" if len(summary["by_file"]) > 1 else row.name)


def _fail(failures: list["Failure"], as_json: bool) -> None:
    from qe_ray.review.gate import EXIT_CODE

    # Standard output holds nothing but the JSON.
    print("", *(harmless(str(failure)) for failure in failures), sep="\n", file=sys.stderr if as_json else sys.stdout)
    raise Exit(EXIT_CODE)


@options.reads_files("pair")
def score(
    reading: "ReadOptions",
    files: Annotated[list[str], Argument(metavar="FILE...", help="XLIFF, TMX, PO, XLSX, or a table such as CSV.")],
    model: Model = options.DEFAULT_MODEL,
    out: Annotated[
        str | None, Option(metavar="FILE", help=".xlsx, .html, .csv, .jsonl, .parquet, or the input's own format.")
    ] = None,
    glossary: options.GlossaryFile = None,
    skip_below: Annotated[
        str | None, Option(metavar="T|FILE", help="Lower risks need no review. A number, or the JSON of threshold.")
    ] = None,
    worst: Annotated[int, Option(min=0, help="How many of the riskiest segments to print.")] = 10,
    as_json: options.Json = False,
    checks_only: Annotated[
        bool, Option("--checks-only", help="Run the exact checks, and load no model.", rich_help_panel=_GATE)
    ] = False,
    fail_on: Annotated[
        list[str] | None,
        Option(metavar="KINDS", help="Exit 3 on these flags: tag,placeholder,term or all.", rich_help_panel=_GATE),
    ] = None,
    fail_above: Annotated[
        float | None, Option(metavar="RISK", help="Exit 3 on any higher risk.", rich_help_panel=_GATE)
    ] = None,
    service: services.Url = None,
    service_model: services.Model = None,
    service_concurrency: services.Concurrency = services.CONCURRENCY,
    service_timeout: services.Timeout = services.TIMEOUT,
    ask_above: services.AskAbove = None,
    cuts: options.Cuts = "review",
    precision: options.Precision = "int8",
    device: options.Device = "auto",
    predictor: options.MovedPredictors = None,
    plugin: options.Plugins = None,
    skip_invalid: options.SkipInvalid = False,
) -> None:
    """Score a translation job, with no training, and show the segments that most need a translator."""
    from qe_ray.data.guard import writing_file
    from qe_ray.model.builtin import open_ensemble
    from qe_ray.model.store import ensemble_files
    from qe_ray.review.gate import Gate
    from qe_ray.review.outputs import check_ending, write_output
    from qe_ray.review.scored import check_job, read_job, summary
    from qe_ray.storage import Location

    check_share(fail_above, "--fail-above", (0, 1))
    check_share(ask_above, "--ask-above", (0, 1))
    named = services.named(service, service_model, service_concurrency, service_timeout)
    if ask_above is not None and not named:
        raise InputError("--ask-above needs --service URL and --service-model NAME")
    if named and checks_only:
        raise InputError("--service needs a model to judge its answers, so it cannot go with --checks-only")
    gate, terms = Gate.of(fail_on or [], fail_above), options.glossary_from(glossary, reading)
    if checks_only and fail_above is not None:
        log.warning("with --checks-only, only flagged segments have a risk for --fail-above to find")
    stored = None if checks_only else open_ensemble(model, predictor)
    threshold = _threshold(skip_below, stored, terms is not None)
    splits = open_job(files, stored, reading, out)
    if out:
        check_ending(Location.of(out), splits)
    with writing_file(out, [*splits, glossary, skip_below, *(ensemble_files(stored.folder) if stored else [])]):
        given = read_job(splits)
        _check_terms(given, terms, gate)
        with services.asking(named, terms, ask_above) as asking:
            if stored:
                (job,) = scored(
                    [given],
                    stored,
                    precision=precision,
                    device=device,
                    glossary=terms,
                    skip_invalid=skip_invalid,
                    cuts=cuts,
                    asking=asking,
                    suggest=True,
                )
            else:
                job = check_job(given, terms, skip_invalid)
        figures = summary(job, threshold) | ({"service": asking.translator.usage.as_json()} if asking else {})
        if out:
            write_output(job, Location.of(out), stored.manifest if stored else None, figures, threshold)
            log.info(f"Wrote {Location.of(out)}")
    failures = gate.failures(job.rows)
    if as_json:
        print_json(figures | ({"failures": [failure._asdict() for failure in failures]} if gate.is_set else {}))
    else:
        _print_review(job, figures, threshold, worst)
    if failures:
        _fail(failures, as_json)
