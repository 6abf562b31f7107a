"""A split: line-aligned files under one prefix, or a table, read as a stream of checked segments."""

import itertools
import logging
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from qe_ray.data.aligned import aligned_files
from qe_ray.data.segment import Segment, parse_segment, without_eos
from qe_ray.errors import CellError, InputError
from qe_ray.formats import columns, tables
from qe_ray.formats.cells import CONTEXT, fuller_tag, is_blank, pair_of
from qe_ray.formats.lines import read_aligned
from qe_ray.formats.multilingual import heading_tag
from qe_ray.formats.opening import SUFFIXES, UNICODE_TEXT, open_rows
from qe_ray.formats.reading import ReadOptions
from qe_ray.formats.rows import KEY, Table
from qe_ray.formats.siblings import CATALOGUE, RESOURCES, family_of, naming, translation_and_source
from qe_ray.formats.versions import with_post_edits
from qe_ray.storage import GZIP, Location
from qe_ray.tasks import EOS, EOS_TAGS, SENTENCE_TASKS
from qe_ray.text.words import looks_untokenised

SAMPLE_ROWS = 200
_LAYOUTS = {"gaps": "words and gaps", "words": "words alone", EOS_TAGS: f"words and {EOS}"}
Cells = Iterator[tuple[int, dict[str, Any], dict[str, Any]]]
log = logging.getLogger(__name__)


def warn_if_untokenised(sample: Sequence[Mapping[str, Any]], where: object, option: str) -> None:
    if any(
        looks_untokenised([str(cells.get(name, ""))[:1000] for cells in sample[:SAMPLE_ROWS]]) for name in ("src", "mt")
    ):
        log.warning(f"{where}: the text looks untokenised (punctuation is attached to words); pass {option}")


def is_table(location: Location) -> bool:
    """data.txt may be the prefix of data.txt.src."""
    if location.name.endswith(GZIP):
        return location.format in (".tsv", ".csv", ".jsonl")
    return location.suffix in tables.SUFFIXES or (
        location.suffix in (*SUFFIXES, RESOURCES) and not (location + ".src").is_file()
    )


def _has_a_file_a_language(location: Location, options: ReadOptions) -> bool:
    """Whether it is corpus.de beside corpus.en, or their prefix, or any text file whose source the user names."""
    if (location + ".src").is_file() or (location + f".src{GZIP}").is_file():
        return False
    if is_table(location):
        return bool(options.source) and location.suffix == UNICODE_TEXT
    if location.is_file():
        return bool(options.source or naming(location))
    return len(family_of(location.scheme, f"{location.path}.")) > 1


class Split:
    def __init__(
        self, where: str | Location, options: ReadOptions, needs: Collection[str] = ("src", "mt"), name: str = ""
    ) -> None:
        self.location, self.options = Location.of(where), options
        # What results call it: its path below the folder that the user gave.
        self.name = name or self.location.name
        # Beside others, a file may have nothing to score.
        self.may_be_empty = False
        self.table: Table | None = None
        # For each field, its file or its column.
        self.files: dict[str, Location] = {}
        self.columns: dict[str, str] = {}
        if _has_a_file_a_language(self.location, options):
            self._pair_files(needs)
        elif is_table(self.location):
            self._open_table(needs)
        else:
            self.files = aligned_files(self.location, options, needs)

    def _find_source(self) -> Location:
        """From here on the split goes by its translation's file, whichever the user named."""
        named, options = self.location, self.options
        self.location, source = translation_and_source(named, options.direction, options.source)
        self.name = self.location.path[len(named.path) - len(self.name) :]
        if self.location.parent != named.parent:
            self.name = f"{self.location.parent.name}/{self.location.name}"
        log.info(f"{self.name}: reading it as a translation of {source}")
        own = (found.tag if (found := naming(file)) else "" for file in (source, self.location))
        source_tag, target_tag = map(fuller_tag, own, options.direction)
        pair = pair_of((source_tag, target_tag)) if source_tag and target_tag else None
        self.options = replace(
            options, pair=pair, source_tag=source_tag, target_tag=target_tag, turned=None, source=str(source), raw=True
        )
        return source

    def _pair_files(self, needs: Collection[str]) -> None:
        if self.options.post_edited or "pe" in needs or self.options.evidence_columns:
            raise InputError(f"{self.location}: to add post-edits or evidence, name the files .src and .mt")
        source = self._find_source()
        self.files = {"src": source, "mt": self.location}

    def _open_table(self, needs: Collection[str]) -> None:
        if self.location.suffix == RESOURCES:
            self._find_source()
        elif self.options.source and self.location.suffix != CATALOGUE:
            raise InputError(f"--source is for PO, JSON and plain text; {self.location} holds its own sources")
        options = self.options
        self.table = open_rows(self.location, options, self.name)
        mapping = {} if self.table.resolved else options.mapping
        top = itertools.islice((row for _, row in self.table.rows()), SAMPLE_ROWS)
        strangers = columns.misleading(self.table.header, mapping, lambda: list(top), self.location)
        header = [column for column in self.table.header if column not in strangers]
        self.columns = columns.resolve(header, mapping, str(self.location))
        self._take_languages_from_headings()
        if options.post_edited and {"src", "mt"} <= self.columns.keys():
            later = Split(options.post_edited, replace(options, post_edited=None))
            if later.table is None:
                raise InputError(f"--post-edited {later.location}: must be a job file or a table")
            self.table = with_post_edits(self.table, self.columns, later.table, later.columns, later.location)
            self.columns["pe"] = "pe"
        if name := next((name for name in needs if name not in self.columns), ""):
            raise InputError(
                f"{self.location}: no {name} column among {self.table.header}; name it with --columns {name}=COLUMN"
            )
        for name in options.evidence_columns:
            self.columns[columns.evidence_field(name)] = columns.evidence_column(self.table.header, name, self.location)
        taken = ", ".join(f"{column!r} as {name}" for name, column in self.columns.items())
        if not self.table.resolved:
            log.info(f"{self.name}: reading column {taken}")

    def _take_languages_from_headings(self) -> None:
        """With --columns src=English,mt=zh-Hant, the columns' names add what the options leave open."""
        headings = (heading_tag(self.columns.get(side, "")) or "" for side in ("src", "mt"))
        source, target = tags = tuple(map(fuller_tag, self.options.tags, headings))
        if source and target and tags != self.options.tags:
            self.options = replace(self.options, pair=pair_of(tags), source_tag=source, target_tag=target)

    @property
    def fields(self) -> list[str]:
        return list(self.columns or self.files)

    @property
    def all_files(self) -> list[Location]:
        """Each file that it is read from."""
        others = (self.options.post_edited, self.table and self.table.source_file)
        return [*(self.files.values() or [self.location]), *(Location.of(file) for file in others if file)]

    def part_of(self, row: Mapping[str, Any]) -> str:
        """Its name, with the row's sheet or, in an XLIFF, the document that was translated."""
        part = row.get("document") if self.table and self.table.annotated else row.get("sheet")
        return f"{self.name}: {part}" if part and part != self.location.name else self.name

    @property
    def pseudo_pe_fields(self) -> list[str]:
        return columns.pseudo_pe_fields(self.fields)

    @property
    def other_columns(self) -> list[str]:
        """What predictions carry through."""
        own = (self.columns.get("src"), self.columns.get("mt"))
        return [column for column in self.table.header if column not in own] if self.table else []

    @property
    def tokenised_twin(self) -> bool:
        """Whether it reads the organisers' tokens from beside the raw text, which then need no --raw."""
        return "src" in self.files and self.files["src"].name.startswith(f"{self.location.name}.tok.")

    @property
    def is_raw(self) -> bool:
        """Whatever the format implies, tags refer to the words between spaces."""
        implied = bool(self.table and self.table.raw) and not {"tags", "source_tags"} & set(self.fields)
        return (self.options.raw or implied) and not self.tokenised_twin

    def where_too_long(self, segment: Segment) -> str:
        return self.where(segment.line, "src" if len(segment.src) > len(segment.mt) else "mt")

    def where(self, line: int, name: str = "mt") -> str:
        if self.table is None:
            return f"{self.files.get(name) or self.files['src']}, line {line}"
        return f"{self.location}, {self.table.place} {line}"

    def cells(self, without: Collection[str] = ()) -> Cells:
        """Each row's line, its fields as they are written, and its table row."""
        names = [name for name in self.fields if name not in without]
        tags = zip(("source_tag", "target_tag"), self.options.tags, strict=True)
        context = {name: tag for name, tag in tags if "-" in tag}
        shared = {CONTEXT: context} if context else {}
        if self.table is None:
            files = {name: file for name, file in self.files.items() if name in names}
            yield from ((line, cells | shared, {}) for line, cells in read_aligned(files, self.options.encoding))
            return
        taken = {name: column for name, column in self.columns.items() if name in names}
        optional = columns.pseudo_pe_fields(names)
        for line, row in self.table.rows():
            cells = {name: row.get(column) for name, column in taken.items()} | shared
            row.pop(KEY, None)
            if CONTEXT in row:
                cells[CONTEXT] = row.pop(CONTEXT)
            # A blank cell is no pseudo-PE, unless there was nothing to translate.
            for name in optional:
                if is_blank(cells[name]):
                    cells[name] = "" if is_blank(cells.get("src")) else None
            yield line, cells, row

    def table_rows(self) -> Iterator[dict[str, Any]]:
        """One for each segment, without parsing any; empty for line-aligned files."""
        return (row for _, _, row in self.cells())

    def _check_layout(self, segment: Segment, first: dict[str | None, tuple[str, int]]) -> None:
        """A row whose tags fit only another layout than its neighbours' has lost or gained a word."""
        layout = next((layout for layout in _LAYOUTS if layout in segment.labels), None)
        if layout and segment.mt_tokens and without_eos(segment.mt) == segment.mt:
            usual, line = first.setdefault(segment.pair, (layout, segment.line))
            if layout != usual:
                count = sum(len(segment.labels.get(name, ())) for name in _LAYOUTS)
                raise CellError(
                    "tags",
                    f"{count} tags, but the MT's {len(segment.mt_tokens)} words need tags for {_LAYOUTS[usual]}, "
                    f"as on line {line}",
                )

    def rows(self, without: Collection[str] = ()) -> Iterator[tuple[Segment, dict[str, Any]]]:
        """Each segment with its table row. Fields named in `without` are neither read nor checked."""
        options, raw = self.options, self.is_raw
        stream = self.cells(without)
        sample = list(itertools.islice(stream, SAMPLE_ROWS))
        if not sample and not self.may_be_empty:
            others = self.table.left_alone.items() if self.table else ()
            raise InputError(
                "; ".join([f"{self.location}: holds no sentences", *(f"{n:,} {why}" for why, n in others)])
            )
        if not raw:
            warn_if_untokenised([cells for _, cells, _ in sample], self.location, "--raw")
        # On a line of its own, a blank post-edit says that the post-editor deleted everything.
        optional = ["tags", *SENTENCE_TASKS, *(["pe"] if self.table else [])]
        blanks: Counter[str] = Counter()
        sourceless = 0
        layouts: dict[str | None, tuple[str, int]] = {}
        for line, cells, row in itertools.chain(sample, stream):
            blank = [name for name in optional if name in cells and is_blank(cells[name])]
            blanks.update(blank)
            try:
                filled = {name: value for name, value in cells.items() if name not in blank}
                segment = parse_segment(filled, line, options.pair, raw)
                self._check_layout(segment, layouts)
            except CellError as error:
                raise InputError(f"{self.where(line, error.name)}: {error}") from error
            sourceless += not (segment.src_tokens or segment.error)
            yield segment, row
        if sourceless:
            log.warning(f"{self.location}: {sourceless:,} rows have an empty source, so their scores mean little")
        if blanks:
            counts = ", ".join(f"{count:,} rows have no {name}" for name, count in blanks.items())
            log.warning(f"{self.location}: {counts}; a blank counts as no label")

    def segments(self, without: Collection[str] = ()) -> Iterator[Segment]:
        """Like `rows`, for work that cannot pass over an overlong line."""
        for segment, _ in self.rows(without):
            if segment.error:
                raise InputError(f"{self.where_too_long(segment)}: {segment.error}")
            yield segment
