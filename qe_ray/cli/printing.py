"""Results on standard output."""

import json
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from qe_ray.reports.headlines import FLATTERY, Rows, gain_rows, gain_verdict, headlines, score_rows
from qe_ray.tasks import SENTENCE_TASKS

if TYPE_CHECKING:
    from rich.console import Console

    from qe_ray.formats.results import Prediction

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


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


def print_marked(console: "Console", row: "Prediction", name: str = "") -> None:
    """The MT with its errors in red or, without colour, in brackets. A caret marks an omission.

    With a `name`, the row is one of a review, and shows its risk.
    """
    from rich.text import Text

    if row.error:
        console.print(Text(f"  -   {harmless(row.error)}"), soft_wrap=True)
        return
    coloured = console.color_system is not None and not console.no_color
    text, marks = Text(harmless(row.mt)), [(offset, 1, "^") for offset in row.omissions or []]
    for span in row.spans or []:
        text.stylize("bold red", span.start, span.end)
        marks += [] if coloured else [(span.start, 2, "["), (span.end, 0, "]")]
    for offset, _, mark in sorted(marks, reverse=True):
        text = Text.assemble(text[:offset], (mark, "bold red"), text[offset:])
    if name:
        console.print(Text(harmless(name), "bold"), soft_wrap=True)
    console.print(Text(f"      {harmless(row.src)}", "dim"), soft_wrap=True)
    scores = ["risk"] * bool(name or row.flags is not None) + list(SENTENCE_TASKS)
    score = next((value for task in scores if (value := getattr(row, task)) is not None), None)
    console.print(Text.assemble("  -   " if score is None else f"{score:<5.2f} ", text), soft_wrap=True)
    for flag in row.flags or []:
        console.print(Text(harmless(f"      {flag.kind}: {flag.message}"), "red"), soft_wrap=True)


@contextmanager
def resumable(work: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        print(f"\nStopped. The same command resumes the {work}.", file=sys.stderr)
        raise
