"""What the user says about how to read a file."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from qe_ray.formats.cells import checked_pair, fuller_tag
from qe_ray.formats.columns import HEADER
from qe_ray.formats.lines import DEFAULT_ENCODING
from qe_ray.text.languages import language_of, languages_of, parse_pair_tags, parse_tag


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    # For the rows that name none.
    pair: str | None = None
    # For a table that gives only each row's target language.
    source_language: str = ""
    # The same languages with their scripts and regions. A locale's folder gives the target's alone.
    source_tag: str | None = None
    target_tag: str | None = None
    # Whether the user asked for a folder's pair the other way round.
    turned: bool | None = None
    # A later version of the file, whose translations are the post-edits.
    post_edited: str | None = None
    # The file that holds the sources, for one that holds only translations.
    source: str | None = None
    raw: bool = False
    encoding: str = DEFAULT_ENCODING
    # As `columns.parse_mapping` gives it.
    columns: Mapping[str, str] = field(default_factory=dict)
    tsv_quotes: str = "auto"
    # The user's own numeric columns, which the model reads.
    evidence_columns: tuple[str, ...] = ()

    @classmethod
    def for_pair(cls, written: str | None, **others: Any) -> "ReadOptions":
        """From --pair as it was typed. A lone language is the source's, for a file that gives the target's."""
        tags = parse_pair_tags(written or "")
        if not tags and (source := parse_tag(written or "")):
            return cls(source_language=language_of(source), source_tag=_unless_bare(source), **others)
        source_tag, target_tag = map(_unless_bare, tags or ("", ""))
        return cls(pair=checked_pair(written, "--pair"), source_tag=source_tag, target_tag=target_tag, **others)

    @property
    def tags(self) -> tuple[str, str]:
        """The source's and the target's, each empty if unknown."""
        source, target = languages_of(self.pair)
        return (
            fuller_tag(source or self.source_language, self.source_tag or ""),
            fuller_tag(target, self.target_tag or ""),
        )

    @property
    def direction(self) -> tuple[str, str]:
        """The tags for a file that names its languages, and so can be read either way."""
        return self.tags[::-1] if self.turned else self.tags

    @property
    def mapping(self) -> dict[str, str]:
        """The column that the user chose for each field."""
        return {name: column for name, column in self.columns.items() if name != HEADER}

    @property
    def header(self) -> list[str] | None:
        """The columns' names, for a table that has none."""
        return self.columns[HEADER].split(",") if HEADER in self.columns else None


def _unless_bare(tag: str) -> str | None:
    return None if tag == language_of(tag) else tag
