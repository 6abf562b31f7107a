"""A split: line-aligned files under one prefix, or a table, read as a stream of checked segments."""

import itertools
import logging
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from qe_ray.data import columns
from qe_ray.data.lines import DEFAULT_ENCODING, read_aligned
from qe_ray.data.segment import CellError, Segment, parse_segment
from qe_ray.data.tables import SUFFIXES, Table, open_table
from qe_ray.data.text import looks_untokenised
from qe_ray.errors import InputError
from qe_ray.storage import Location

ALIGNMENTS_ENDING = "src-pe.alignments"
_SAMPLE_ROWS = 200
log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    pair: str | None = None
    raw: bool = False
    encoding: str = DEFAULT_ENCODING
    columns: Mapping[str, str] = field(default_factory=dict)
    tsv_quotes: str = "auto"

    def __post_init__(self) -> None:
        if self.raw and not self.pair:
            raise InputError("--raw needs the languages: add --pair, such as --pair en-de")


def warn_if_untokenised(sample: Sequence[Mapping[str, Any]], where: object, option: str) -> None:
    if any(
        looks_untokenised([str(cells.get(name, ""))[:1000] for cells in sample[:_SAMPLE_ROWS]])
        for name in ("src", "mt")
    ):
        log.warning(f"{where}: the text looks untokenised (punctuation is attached to words); pass {option}")


class Split:
    def __init__(self, where: str | Location, options: ReadOptions, needs: Collection[str] = ("src", "mt")) -> None:
        self.location, self.options = Location.of(where), options
        self.table: Table | None = None
        # For each field, its file or its column.
        self.files: dict[str, Location] = {}
        self.columns: dict[str, str] = {}
        if self.location.suffix in SUFFIXES:
            self._open_table(needs)
        else:
            self._find_files(needs)

    def _open_table(self, needs: Collection[str]) -> None:
        options = self.options
        self.table = open_table(
            self.location,
            options.encoding,
            options.tsv_quotes,
            lambda row: len(columns.candidates(row, options.columns)),
        )
        self.columns = columns.resolve(self.table.header, options.columns, str(self.location))
        for name in (name for name in needs if name not in self.columns):
            raise InputError(
                f"{self.location}: no {name} column among {self.table.header}; name it with --columns {name}=COLUMN"
            )
        taken = ", ".join(f"{column!r} as {name}" for name, column in self.columns.items())
        log.info(f"{self.location.name}: reading column {taken}")

    def _find_files(self, needs: Collection[str]) -> None:
        stem = f"{self.location.name}."
        endings = [name.removeprefix(stem) for name in self.location.parent.names() if name.startswith(stem)]
        names = ["src", "mt", *columns.LABEL_FIELDS, *columns.pseudo_pe_fields(endings)]
        wanted = {name: ALIGNMENTS_ENDING if name == "alignments" else name for name in names}
        self.files = {name: self.location + f".{ending}" for name, ending in wanted.items() if ending in endings}
        for name in (name for name in needs if name not in self.files):
            raise InputError(
                f"{self.location}.{name}: no such file. A split is the prefix of line-aligned files "
                f"(data/dev for data/dev.src and data/dev.mt), or a table ({', '.join(SUFFIXES)})"
            )

    @property
    def fields(self) -> list[str]:
        return list(self.columns or self.files)

    @property
    def pseudo_pe_fields(self) -> list[str]:
        return columns.pseudo_pe_fields(self.fields)

    @property
    def other_columns(self) -> list[str]:
        """What predictions carry through."""
        own = (self.columns.get("src"), self.columns.get("mt"))
        return [column for column in self.table.header if column not in own] if self.table else []

    def where(self, line: int, name: str = "mt") -> str:
        if self.table is None:
            return f"{self.files.get(name) or self.files['src']}, line {line}"
        return f"{self.location}, {'row' if self.location.suffix == '.parquet' else 'line'} {line}"

    def _cells(self, names: Collection[str]) -> Iterator[tuple[int, dict[str, Any], dict[str, Any]]]:
        if self.table is None:
            files = {name: file for name, file in self.files.items() if name in names}
            return ((line, cells, {}) for line, cells in read_aligned(files, self.options.encoding))
        taken = {name: column for name, column in self.columns.items() if name in names}
        return (
            (line, {name: row.get(column) for name, column in taken.items()}, row) for line, row in self.table.rows()
        )

    def rows(self, without: Collection[str] = ()) -> Iterator[tuple[Segment, dict[str, Any]]]:
        """Each segment with its table row. Fields named in `without` are neither read nor checked."""
        stream = self._cells([name for name in self.fields if name not in without])
        sample = list(itertools.islice(stream, _SAMPLE_ROWS))
        if not sample:
            raise InputError(f"{self.location}: holds no sentences")
        if not self.options.raw:
            warn_if_untokenised([cells for _, cells, _ in sample], self.location, "--raw")
        for line, cells, row in itertools.chain(sample, stream):
            try:
                segment = parse_segment(cells, line, self.options.pair, self.options.raw)
            except CellError as error:
                raise InputError(f"{self.where(line, error.name)}: {error}") from error
            yield segment, row

    def segments(self, without: Collection[str] = ()) -> Iterator[Segment]:
        """Like `rows`, for work that cannot pass over an overlong line."""
        for segment, _ in self.rows(without):
            if segment.error:
                raise InputError(f"{self.where(segment.line)}: {segment.error}")
            yield segment
