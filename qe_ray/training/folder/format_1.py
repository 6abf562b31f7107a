"""Migrating a run that began in format 1, which read its data in another way and kept no training rows.

The first command to go on with it reads train and dev as format 1 did, and writes them into the run's corpus. From then
on the corpus holds its rows, and the files are only checked for change.
"""

import copy
import hashlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from qe_ray.data.segment import MAX_CHARACTERS, Segment, parse_segment
from qe_ray.data.split import Split
from qe_ray.errors import CellError, InputError
from qe_ray.formats.cells import PAIR_FIELDS
from qe_ray.storage import Location
from qe_ray.text.languages import languages_of
from qe_ray.text.words import moses_words

_UNKNOWN_THEN = (*PAIR_FIELDS, "errors", "source_errors", "raters")


def upgraded(content: dict[str, Any], version: int, folder: Location) -> dict[str, Any]:
    """The content of run.json. Format 2 marked such a run with a key, and did not migrate it."""
    if version == 1:
        scored = [name.removesuffix(".jsonl") for name in (folder / "data").names() if name.endswith(".jsonl")]
        kept = {key: content[key] for key in ("space", "tasks", "models", "data")}
        # It had one pair, and named its pseudo-PEs as later formats name those made in fp32.
        implied = {"pairs": [content["pair"]], "scored": dict.fromkeys(scored), "pseudo_pe_precision": "fp32"}
        return kept | implied | {"migrated_from": {}}
    return content | {"migrated_from": {}} if content.pop("began_in_format", version) == 1 else content


class _Split(Split):
    """No pair column, no markup, <EOS> a word, a blank post-edit an empty one, and Moses' rules for any language."""

    def _segment(self, line: int, cells: dict[str, Any]) -> Segment:
        source, target = languages_of(self.options.pair)
        texts = {name: str(cells[name] or "") for name in ("src", "mt", "pe") if name in cells}
        if any(len(text) > MAX_CHARACTERS for text in texts.values()):
            return parse_segment(cells, line, self.options.pair, False)
        words = {
            name: moses_words(text, source if name == "src" else target) if self.is_raw else text.split()
            for name, text in texts.items()
        }
        pseudo_pes = [str(cells.pop(name) or "")[:MAX_CHARACTERS] for name in self.pseudo_pe_fields if name in cells]
        # Today's parser reads the labels, for which it needs only the number of words.
        counted = {name: " ".join("x" * len(own)) for name, own in words.items()}
        return replace(
            parse_segment(cells | counted, line, self.options.pair, False),
            src=texts["src"],
            mt=texts["mt"],
            src_tokens=words["src"],
            mt_tokens=words["mt"],
            post_edit=words.get("pe"),
            pseudo_pes=[moses_words(text, target, words["mt"]) for text in pseudo_pes],
        )

    def rows(self, without: Collection[str] = ()) -> Iterator[tuple[Segment, dict[str, Any]]]:
        for line, cells, row in self.cells({*without, *_UNKNOWN_THEN}):
            try:
                segment = self._segment(line, cells)
            except CellError as error:
                raise InputError(f"{self.where(line, error.name)}: {error}") from error
            yield segment, row


def as_first_read(split: Split) -> Split:
    old = copy.copy(split)
    old.__class__ = _Split
    return old


def cell_digests(splits: Mapping[str, Sequence[Split]]) -> dict[str, str]:
    """Of each split's cells as they are written, which no change in how we read them can move."""
    digests = {name: hashlib.sha256() for name in splits}
    for name, own in splits.items():
        for split in own:
            for _, cells, _ in split.cells(_UNKNOWN_THEN):
                digests[name].update(repr(sorted(cells.items())).encode())
    return {name: digest.hexdigest()[:16] for name, digest in digests.items()}
