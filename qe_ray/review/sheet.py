"""The review sheet: a workbook with the errors coloured within their cells."""

import io
import json
from collections.abc import Mapping
from typing import Any

import xlsxwriter

from qe_ray.errors import InputError
from qe_ray.review.marks import marked_mt, marked_source, marked_suggestion
from qe_ray.review.scored import ScoredJob, reasons
from qe_ray.review.wording import OWN_COLUMNS, legend, review_table

MOST_ROWS, LONGEST_CELL = 2**20 - 1, 32_767
_FIGURES = ("segments", "words", "flagged", "skipped", "hter", "risk")
_TEXT = {"valign": "top", "text_wrap": True, "num_format": "@"}
_RED = {"font_color": "#C00000", "bold": True}
# Each differs from the others in more than its colour. Underline 2 is the double one.
_MARKS: dict[str, dict[str, Any]] = {
    "minor": {"font_color": "#9A5B00", "underline": 1},
    "suspect": _RED,
    "major": _RED | {"underline": 2},
    "omitted": _RED | {"italic": True, "underline": 1},
    "flagged": _RED | {"italic": True},
    "changed": {"font_color": "#0B6B2E", "bold": True, "underline": 1},
}
_MARKINGS = {"src": marked_source, "mt": marked_mt, "suggestion": marked_suggestion}
_WIDTHS = dict.fromkeys(["flags", "suspect", "note", "context"], 32) | {"ppe": 55}


def _summary_sheet(book: Any, summary: Mapping[str, Any], job: ScoredJob, styles: Mapping[str, Any]) -> None:
    sheet, bold = book.add_worksheet("Summary"), book.add_format({"bold": True})
    sheet.set_column(0, 0, 44)
    sheet.set_column(1, 4, 11)
    sheet.set_column(5, 6, 11, book.add_format({"num_format": "0.00"}))
    sheet.write_row(0, 1, _FIGURES, bold)
    groups = [("all", summary), *summary["by_pair"].items(), *summary["by_file"].items()]
    for at, (name, own) in enumerate(groups, 1):
        sheet.write_string(at, 0, name, bold)
        sheet.write_row(at, 1, [own[figure] for figure in _FIGURES])
    lines = [f"Flagged for {kind}: {count:,}" for kind, count in summary["flags"].items()]
    lines += [f"Left alone: {reasons(job.left_alone)}"] if job.left_alone else []
    lines += ["Risk runs from 0 to 1, and higher is worse. Means are weighted by source words."]
    for at, line in enumerate(lines, len(groups) + 2):
        sheet.write_string(at, 0, line)
    for at, (mark, meaning) in enumerate(legend(job.rows).items(), len(groups) + len(lines) + 3):
        sheet.write_string(at, 0, meaning, styles[mark])


def review_sheet(job: ScoredJob, summary: Mapping[str, Any], threshold: float | None) -> bytes:
    if len(job.rows) > MOST_ROWS:
        raise InputError(f"{len(job.rows):,} segments are more than a sheet's {MOST_ROWS:,} rows; write .parquet")
    table, content = review_table(job.rows, threshold), io.BytesIO()
    texts = {name: name for name in _MARKINGS}
    texts |= {split.columns.get(side, side): side for split in job.splits for side in ("src", "mt")}
    with xlsxwriter.Workbook(content, {"in_memory": True, "nan_inf_to_errors": True}) as book:
        sheet, names = book.add_worksheet("Review"), list(table[0])
        plain, number = book.add_format(_TEXT), book.add_format({"valign": "top", "num_format": "0.00"})
        title = book.add_format({"bold": True, "bg_color": "#DDE3E8"})
        styles = {mark: book.add_format(_TEXT | style) for mark, style in _MARKS.items()}
        for column, name in enumerate(names):
            sheet.write_string(0, column, name, title)
            sheet.set_column(column, column, 55 if name in texts else _WIDTHS.get(name, 12))
        for at, (scored, cells) in enumerate(zip(job.rows, table, strict=True), 1):
            for column, (name, value) in enumerate(cells.items()):
                # In another of the job's files, a column of that name may hold something else.
                is_text = name in texts and value == getattr(scored.prediction, texts[name])
                stretches = _MARKINGS[texts[name]](scored.prediction) if is_text else []
                if isinstance(value, int | float) and not isinstance(value, bool):
                    sheet.write_number(at, column, value, number if name in OWN_COLUMNS else None)
                    continue
                text = value if isinstance(value, str) else "" if value is None else json.dumps(value, default=str)
                if len(text) > LONGEST_CELL:
                    raise InputError(f"{scored.file}, {scored.name}: its {name} is too long for a cell; write .jsonl")
                if len(stretches) > 1:
                    runs = [part for piece, mark in stretches for part in ([styles[mark], piece] if mark else [piece])]
                    sheet.write_rich_string(at, column, *runs, plain)
                elif text:
                    sheet.write_string(at, column, text, styles.get(stretches[0][1], plain) if stretches else plain)
        risk, ends = names.index("risk"), {"min_type": "num", "min_value": 0.2, "max_type": "num", "max_value": 1}
        colours = {"type": "2_color_scale", "min_color": "#FFFFFF", "max_color": "#F4A39A"}
        sheet.conditional_format(1, risk, len(table), risk, colours | ends)
        sheet.autofilter(0, 0, len(table), len(names) - 1)
        sheet.freeze_panes(1, 0)
        _summary_sheet(book, summary, job, styles)
    return content.getvalue()
