"""All the rows that there are, each on its side of the split. They are kept in WORK/rows once made."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from scripts.builtin import parallel
from scripts.builtin.downloads import Downloads
from scripts.builtin.made.maker import Maker
from scripts.builtin.post_edits import critical, post_edited
from scripts.builtin.ratings import rated, samples
from scripts.builtin.rows import DEV, TEST, TRAIN, Row, cached, key_of, keys_of
from scripts.builtin.twins import twins


class Corpus:
    def __init__(self, work: Path, mirror: str | None) -> None:
        downloads = Downloads(work / "downloads", mirror)
        readers = (post_edited, critical, rated, samples, parallel.catalogues, parallel.tico)
        rows = {read: cached(work / "rows" / f"{read.__name__}.jsonl", read, downloads) for read in readers}
        self.labelled = [*rows[post_edited], *rows[critical], *rows[rated], *rows[samples]]
        self.twins = list(twins())
        made_from = parallel.from_labelled(rows[post_edited], rows[rated], self.twins)
        self.parallel = [*rows[parallel.catalogues], *rows[parallel.tico], *made_from]
        self._held: dict[str, set[str]] = {DEV: set(), TEST: set()}
        for row in (row for row in self.labelled if row["side"] != TRAIN):
            self._held[row["side"]] |= keys_of(row)
        for found in (found for found in self.twins if found["side"] != TRAIN):
            self._held[found["side"]] |= keys_of(found["forwards"][0])
        for row in (row for row in self.parallel if row["side"] != TRAIN):
            self._held[row["side"]].add(key_of(row["english"]))
        trained = {key_of(row["english"]) for row in self.parallel if row["side"] == TRAIN}
        self._trained = trained - self._held[DEV] - self._held[TEST]

    @cached_property
    def maker(self) -> Maker:
        return Maker(self.parallel)

    def may_stand(self, rows: Iterable[Row], side: str) -> bool:
        """A sentence that several data sets share counts as test if any has it there, and else as dev."""
        stricter = {TRAIN: (DEV, TEST), DEV: (TEST,), TEST: ()}[side]
        return all(self._held[other].isdisjoint(keys_of(row)) for row in rows for other in stricter)

    def is_trained_on(self, row: Row) -> bool:
        """A change can turn a held-out string into one of training's, as "Lock" into "Print"."""
        return not self._trained.isdisjoint(keys_of(row))

    def rows(self, origin: str, side: str) -> list[Row]:
        own = (row for row in self.labelled if (row["origin"], row["side"]) == (origin, side))
        return [row for row in own if self.may_stand([row], side)]
