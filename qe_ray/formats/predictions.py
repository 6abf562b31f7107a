"""Predictions as Parquet, JSON Lines or CSV."""

import json
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import pyarrow as pa

from qe_ray.errors import CellError, InputError
from qe_ray.formats.carried import as_json
from qe_ray.formats.cells import PAIR_FIELDS, is_readable, parse_number, parse_tags, row_pair, tag_names
from qe_ray.formats.columns import candidates, plain_name
from qe_ray.formats.lines import DEFAULT_ENCODING
from qe_ray.formats.results import Prediction, Span
from qe_ray.formats.tables import open_table
from qe_ray.formats.writing import FORMULA, write_tables
from qe_ray.storage import Location
from qe_ray.tasks import ERRORS, HTER, SENTENCE_TASKS, TAG_TASKS
from qe_ray.text.flags import Flag

FORMAT_VERSION = 3
SUFFIXES = (".parquet", ".jsonl", ".csv")
_SPAN = pa.struct(
    {"start": pa.int64(), "end": pa.int64(), "text": pa.string(), "probability": pa.float64(), "severity": pa.string()}
)
_TAG_COLUMNS = (
    dict.fromkeys(["src_tokens", "mt_tokens", "mt_tags", "gap_tags", "src_tags"], pa.list_(pa.string()))
    | dict.fromkeys(["mt_probs", "gap_probs", "src_probs"], pa.list_(pa.float64()))
    | {"spans": pa.list_(_SPAN), "omissions": pa.list_(pa.int64())}
)
_FLAG = pa.struct({"kind": pa.string(), "message": pa.string(), "start": pa.int64(), "end": pa.int64()})
_RECORDS = {"spans": Span, "source_spans": Span, "flags": Flag}
_METADATA_KEY = b"qe_ray"


@dataclass(frozen=True)
class Predictions:
    file: Location
    rows: list[Prediction]
    # What `submit` needs: model_bytes, parameters, members and, for rows that name none, the pair. Empty if lost.
    about: dict[str, Any]

    @property
    def pairs(self) -> list[str | None]:
        return [row.lp or self.about.get("pair") for row in self.rows]


def schema_for(tasks: Collection[str] = (), with_pair: bool = False, checks: bool = False) -> pa.Schema:
    """HTER and the tags always have their columns; the other tasks only if the ensemble has them.

    `risk` comes with the checks, or where it says more than HTER does.
    """
    scores = [name for task in SENTENCE_TASKS.values() if task is HTER or task.name in tasks for name in task.columns]
    return pa.schema(
        {"id": pa.int64()}
        | dict.fromkeys([*["lp"] * with_pair, "src", "mt"], pa.string())
        | dict.fromkeys(["risk"] * (checks or "critical" in tasks or ERRORS in tasks) + scores, pa.float64())
        | dict.fromkeys(["flags"] * checks, pa.list_(_FLAG))
        | _TAG_COLUMNS
        | dict.fromkeys(["source_spans"] * (ERRORS in tasks), pa.list_(_SPAN))
        | {"error": pa.string()}
    )


def check_suffix(file: Location) -> None:
    if file.suffix not in SUFFIXES:
        raise InputError(f"{file}: a predictions file must end in {', '.join(SUFFIXES)}")


def as_table(predictions: Sequence[Prediction], first_id: int, schema: pa.Schema) -> pa.Table:
    columns: dict[str, Any] = {name: [getattr(row, name) for row in predictions] for name in schema.names[1:]}
    for name in columns.keys() & _RECORDS.keys():
        columns[name] = [found and list(map(vars, found)) for found in columns[name]]
    return pa.table({"id": range(first_id, first_id + len(predictions))} | columns, schema)


def write_predictions(file: Location, tables: Iterable[pa.Table], about: Mapping[str, Any]) -> None:
    meta = {"format_version": FORMAT_VERSION, **about}
    with file.writing() as stream:
        rows = write_tables(stream, file.suffix, tables, {_METADATA_KEY: as_json(meta)})
        if file.suffix != ".parquet":
            # Unlike Parquet, these formats cannot show by themselves that they were truncated at the end of a line.
            (file + ".meta.json").write_json(meta | {"rows": rows})


def _from_csv(name: str, cell: str) -> Any:
    if name in (*_TAG_COLUMNS, *_RECORDS):
        return json.loads(cell) if cell else None
    text = cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell
    return text if text or name in ("src", "mt") else None


def _prediction(row: dict[str, Any], own: Sequence[str], from_csv: bool) -> Prediction:
    given = {name: _from_csv(name, row[name]) if from_csv else row[name] for name in own if name in row}
    for task in SENTENCE_TASKS.values():
        for name in (name for name in task.columns if given.get(name) is not None):
            given[name] = parse_number(name, given[name], task.title)
    src, mt = (given.get(f"{side}_tokens") or (given.get(side) or "").split() for side in ("src", "mt"))
    for name, tokens, extra in (("src_tags", src, 0), ("mt_tags", mt, 0), ("gap_tags", mt, 1)):
        if given.get(name) is not None:
            expected = len(tokens) + extra if tokens else None
            given[name] = tag_names(parse_tags(name, given[name], expected, f"its words need, in {name},"))
    if given.get("risk") is not None:
        given["risk"] = parse_number("risk", given["risk"])
    for name, kind in _RECORDS.items():
        if given.get(name):
            given[name] = [kind(**found) for found in given[name]]
    values: dict[str, Any] = {"src": "", "mt": ""} | given | {"src_tokens": src, "mt_tokens": mt}
    return _as_written(Prediction(**values))


def _as_written(row: Prediction) -> Prediction:
    """Some programs save accents apart from their letters, which leaves the offsets behind."""
    spans = row.spans or []
    if all(row.mt[span.start : span.end] == span.text for span in spans):
        return row
    composed = partial(unicodedata.normalize, "NFC")
    mt, spans = composed(row.mt), [replace(span, text=composed(span.text)) for span in spans]
    fits = all(mt[span.start : span.end] == span.text for span in spans)
    return replace(row, mt=mt, mt_tokens=list(map(composed, row.mt_tokens)), spans=spans) if fits else row


def _read_about(file: Location, schema: pa.Schema | None) -> dict[str, Any]:
    meta: dict[str, Any] = {}
    if schema is not None:
        meta = json.loads((schema.metadata or {}).get(_METADATA_KEY, "{}"))
    elif (file + ".meta.json").is_file():
        meta = (file + ".meta.json").read_json()
    if meta.get("format_version", 0) > FORMAT_VERSION:
        raise InputError(f"{file}: format version {meta['format_version']} is newer than this qe-ray reads; upgrade it")
    return meta


def _predicted_tasks(header: Collection[str], about: Mapping[str, Any]) -> list[str]:
    """A column named after a task may be the input's gold label, carried through. Ours come with their _std."""
    if about:
        return about.get("tasks", [])
    ours = HTER.columns[1] in header
    return [task.name for task in SENTENCE_TASKS.values() if task.columns[ours] in header]


def read_predictions(file: Location, encoding: str = DEFAULT_ENCODING) -> Predictions:
    check_suffix(file)
    known = set(schema_for(SENTENCE_TASKS, True).names)
    table = open_table(file, encoding, "auto", lambda names: len(set(map(plain_name, names)) & known))
    about, header = _read_about(file, table.schema), list(map(plain_name, table.header))
    own = schema_for(_predicted_tasks(header, about), checks=bool(about.get("checks"))).names[1:]
    by_name = {name: found[0] for name, found in candidates(header, {}).items() if name in PAIR_FIELDS}
    pair_columns = {name: plain_name(title) for name, title in about.get("pair_columns", by_name).items()}
    rows: list[Prediction] = []
    # By column, the first line that lacks a score, and the first that has one.
    scored = [*SENTENCE_TASKS, *(f"{task.prefix}_tags" for task in TAG_TASKS.values())]
    first_lines: dict[str, dict[bool, int]] = {name: {} for name in scored}
    for line, cells in table.rows():
        row = {plain_name(name): value for name, value in cells.items()}
        try:
            languages = {name: row[title] for name, title in pair_columns.items() if is_readable(name, row.get(title))}
            pair = row_pair(languages, about.get("pair")) if languages else None
            rows.append(replace(_prediction(row, own, file.suffix == ".csv"), lp=pair))
        except (CellError, json.JSONDecodeError, TypeError) as error:
            raise InputError(f"{file}, line {line}: {error}") from error
        if str(row.get("id", len(rows) - 1)).strip().removesuffix(".0") != str(len(rows) - 1):
            raise InputError(f"{file}, line {line}: id is {row['id']}, not {len(rows) - 1}; rows were moved or removed")
        for name, lines in first_lines.items() if not rows[-1].error else ():
            lines.setdefault(getattr(rows[-1], name) is not None, line)
            if len(lines) > 1:
                raise InputError(f"{file}, line {lines[False]}: {name} is empty, though line {lines[True]} has it")
    if not rows:
        raise InputError(f"{file}: holds no predictions")
    if (written := about.pop("rows", len(rows))) != len(rows):
        raise InputError(f"{file}: has {len(rows):,} rows, but {written:,} were written, as its .meta.json says")
    return Predictions(file, rows, about)
