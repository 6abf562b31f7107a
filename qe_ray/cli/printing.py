"""Results on standard output."""

import json
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from qe_ray.reports.headlines import FLATTERY, Rows, gain_rows, gain_verdict, headlines, score_rows
from qe_ray.tasks import SENTENCE_TASKS

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

    from qe_ray.formats.results import Prediction, Span

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_RED = "bold red"
# The style, and how many brackets.
_SEVERITIES: dict[str | None, tuple[str, int]] = {"major": (_RED, 2), "minor": ("yellow", 1)}


def harmless(text: str) -> str:
    """Users' text must not steer the terminal. The length stays, so offsets hold."""
    return _CONTROL.sub(" ", text)


def cell(value: Any) -> str:
    if isinstance(value, list):
        return " ".join(map(cell, value))
    if isinstance(value, dict):
        # A group within, such as a variant, shows as its own settings.
        return " ".join(
            cell(inner)
            if isinstance(inner, dict)
            else f"{key}={inner:.3g}"
            if isinstance(inner, float)
            else f"{key}={inner}"
            for key, inner in value.items()
        )
    return "-" if value is None else f"{value:.4f}" if isinstance(value, float) else harmless(str(value))


def print_table(rows: Sequence[Sequence[Any]]) -> None:
    cells = [list(map(cell, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print("  ".join(map(str.ljust, row, widths)).rstrip())


def print_paths(paths: Iterable[object]) -> None:
    """As they are for a program that reads them, and made harmless for a terminal."""
    for path in map(str, paths):
        print(harmless(path) if sys.stdout.isatty() else path)


def print_json(value: Any) -> None:
    print(json.dumps(value, allow_nan=False))


def print_figures(figures: Mapping[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(figures)
    else:
        print_table(list(figures.items()))


def print_scores(rows: Rows, titles: Mapping[str, str]) -> None:
    print_table([["", *titles.values()], *([name, *map(scores.get, titles)] for name, scores in rows.items())])


def print_selection(summary: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(summary)
        return
    print(harmless(f"{len(summary['members'])} members in {summary['ensemble']}"))
    print_table(
        [["trial", "score", "settings drawn"], *([m["trial"], m["score"], m["drawn"]] for m in summary["members"])]
    )
    print()
    print_scores(score_rows(summary), headlines(score_rows(summary)))
    print(FLATTERY)
    if rows := gain_rows(summary):
        print()
        print_table(rows)
        print(gain_verdict(summary))
        print()
        sizes = ([size, scores["score"], f"{scores['gflop']:.4g}"] for size, scores in enumerate(summary["by_size"], 1))
        print_table([["members", "dev score", "GFLOP a sentence"], *sizes])


def print_left_alone(counts: Counter[str], where: str = "") -> None:
    from qe_ray.review.scored import reasons

    if counts:
        print(harmless(f"Left alone{where}: {reasons(counts)}"))


def _with_marks(text: str, spans: Sequence["Span"], gaps: Sequence[int], bracketed: bool) -> "Text":
    from rich.text import Text

    marked, marks = Text(harmless(text)), [(offset, 1, "^", _RED) for offset in gaps]
    for span in spans:
        style, brackets = _SEVERITIES.get(span.severity, (_RED, 1))
        marked.stylize(style, span.start, span.end)
        marks += [(span.start, 2, "[" * brackets, style), (span.end, 0, "]" * brackets, style)] * bracketed
    for offset, _, mark, style in sorted(marks, reverse=True):
        marked = Text.assemble(marked[:offset], (mark, style), marked[offset:])
    return marked


def print_marked(console: "Console", row: "Prediction", name: str = "") -> None:
    """The MT with its errors in red or, without colour, in brackets. A caret marks an omission.

    Error spans always have brackets: [[major]], [minor], and in the source what is [omitted]. With a `name`, the row
    is one of a review, and shows its risk.
    """
    from rich.text import Text

    from qe_ray.review.marks import has_error_spans, marked_gaps

    if name:
        console.print(Text(harmless(name), "bold"), soft_wrap=True)
    if row.error:
        console.print(Text(f"  -   {harmless(row.error)}"), soft_wrap=True)
        return
    bracketed = has_error_spans(row) or console.color_system is None or console.no_color
    omitted = [replace(span, severity=None) for span in row.source_spans or ()]
    console.print(Text.assemble("      ", _with_marks(row.src, omitted, [], True), style="dim"), soft_wrap=True)
    scores = ["risk"] * bool(name or row.flags is not None or has_error_spans(row)) + list(SENTENCE_TASKS)
    score = next((value for task in scores if (value := getattr(row, task)) is not None), None)
    text = _with_marks(row.mt, row.spans or [], marked_gaps(row), bracketed)
    console.print(Text.assemble("  -   " if score is None else f"{score:<5.2f} ", text), soft_wrap=True)
    for flag in row.flags or []:
        console.print(Text(harmless(f"      {flag.kind}: {flag.message}"), "red"), soft_wrap=True)
    if row.suggestion:
        console.print(Text(harmless(f"      suggestion: {row.suggestion}"), "green"), soft_wrap=True)


@contextmanager
def resumable(work: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        print(f"\nStopped. The same command resumes the {work}.", file=sys.stderr)
        raise
