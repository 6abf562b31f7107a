"""What `score --out` writes, chosen by the file's ending."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from qe_ray.data.split import Split
from qe_ray.errors import InputError
from qe_ray.formats import jobs
from qe_ray.formats.carried import CarriedColumns
from qe_ray.formats.predictions import as_table, schema_for, write_predictions
from qe_ray.formats.writing import delimited
from qe_ray.model.store import Manifest
from qe_ray.review import marks, wording
from qe_ray.review.scored import ScoredJob, reasons
from qe_ray.scoring.rows import notes_in
from qe_ray.storage import Location

FOR_ANY_INPUT = (".xlsx", ".html", ".csv", ".jsonl", ".parquet")


def check_ending(out: Location, splits: Sequence[Split]) -> None:
    own = jobs.FORMATS.get(splits[0].location.suffix) if len(splits) == 1 else None
    if out.suffix not in FOR_ANY_INPUT and (own is None or jobs.FORMATS.get(out.suffix) != own):
        raise InputError(
            f"--out {out}: must end in {', '.join(FOR_ANY_INPUT)} or, for one XLIFF, TMX or PO, as it does"
        )


def _for_excel(job: ScoredJob, threshold: float | None) -> bytes:
    """Without the byte-order mark, Excel takes UTF-8 for the system's code page."""
    table = wording.review_table(job.rows, threshold)
    return delimited([table[0].keys(), *map(dict.values, table)]).encode("utf-8-sig")


def _page(job: ScoredJob, summary: Mapping[str, Any], threshold: float | None) -> bytes:
    from jinja2 import Environment, StrictUndefined

    template, script = (Path(__file__).with_name(name).read_text("utf-8") for name in ("page.html.jinja", "page.js"))
    groups = [item for name in ("by_pair", "by_file") if len(summary[name]) > 1 for item in summary[name].items()]
    page = Environment(autoescape=True, undefined=StrictUndefined).from_string(template)
    return page.render(
        vars(wording) | vars(marks) | {"notes_in": notes_in},
        legend=wording.legend(job.rows),
        name=", ".join(split.name for split in job.splits),
        groups=[("all", summary), *groups],
        several_files=len(summary["by_file"]) > 1,
        pairs=summary["by_pair"],
        left_alone=reasons(job.left_alone),
        rows=sorted(job.rows, key=lambda row: -row.risk),
        threshold=threshold,
        script=script,
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    ).encode()


def _write_predictions(job: ScoredJob, out: Location, manifest: Manifest | None, threshold: float | None) -> None:
    """With `predict`'s columns."""
    names = [name for split in job.splits for name in split.other_columns if name != "lp"]
    names += [name for name in ("input_file", "file", "ppe") if any(name in row.row for row in job.rows)]
    rows = [row.row | ({} if threshold is None else {"decision": wording.decision(row, threshold)}) for row in job.rows]
    carried = CarriedColumns(list(dict.fromkeys(names + ["decision"] * (threshold is not None))), None)
    carried.observe(rows)
    schema = schema_for(manifest.weights if manifest else (), with_pair=True, checks=True)
    table = as_table([row.prediction for row in job.rows], 0, schema)
    if wording.has_suggestion_column(job.rows):
        table = table.append_column("suggestion", pa.array([r.prediction.suggestion for r in job.rows], pa.string()))
    about = (manifest.about if manifest else {"tasks": []}) | {"checks": True, "pair_columns": {"lp": "lp"}}
    write_predictions(out, [carried.append_to(table, rows)], about)


def write_output(
    job: ScoredJob, out: Location, manifest: Manifest | None, summary: Mapping[str, Any], threshold: float | None
) -> None:
    if out.suffix == ".xlsx":
        from qe_ray.review.sheet import review_sheet

        out.write_bytes(review_sheet(job, summary, threshold))
    elif out.suffix == ".html":
        out.write_bytes(_page(job, summary, threshold))
    elif out.suffix == ".csv":
        out.write_bytes(_for_excel(job, threshold))
    elif out.suffix in FOR_ANY_INPUT:
        _write_predictions(job, out, manifest, threshold)
    else:
        table = job.splits[0].table
        assert table and table.annotated
        out.write_bytes(table.annotated([wording.note(row, threshold) for row in job.rows]))
