"""MLQE-PE's post-edits and critical errors, as raw text."""

import random
from collections.abc import Iterator
from pathlib import Path

from qe_ray.data.fetch import catalogue
from qe_ray.data.releases import tar_members
from qe_ray.formats.cells import tag_names
from qe_ray.metrics.layouts import interleaved
from qe_ray.text.languages import languages_of
from qe_ray.text.words import tokenise, unescaped
from scripts.builtin.downloads import Downloads
from scripts.builtin.raw_text import as_sentence, moved_tags, unspaced
from scripts.builtin.rows import DEV, TRAIN, Row, side_of

LARGE = ("en-de", "en-zh", "et-en", "ne-en", "ro-en", "ru-en", "si-en")
# These have one labelled set of 1,000 rows.
SMALL = ("en-cs", "en-ja", "km-en", "ps-en")
CRITICAL = ("en-cs", "en-de", "en-ja", "en-zh")
_FIELDS = ("src", "mt", "pe", "tags", "source_tags", "hter", "da", "critical")
# Untokenised texts, each under its characters without spaces or case.
Originals = dict[str, str]


def _lines(file: Path) -> list[str]:
    return file.read_bytes().decode().removesuffix("\n").split("\n")


def _read(prefix: Path) -> list[Row]:
    files = {name: file for name in _FIELDS if (file := Path(f"{prefix}.{name}")).is_file()}
    rows = [dict(zip(files, cells, strict=True)) for cells in zip(*map(_lines, files.values()), strict=True)]
    random.Random(0).shuffle(rows)
    return rows


def _assessed_texts(downloads: Downloads, pair: str) -> Iterator[str]:
    """The tables of direct assessments hold the sentences as their raters saw them."""
    for entry in catalogue():
        if (entry["release"], entry["pair"], entry["kind"]) == ("wmt21", pair, "da"):
            table = next(text for name, text in tar_members(downloads.file(entry)).items() if name.endswith(".tsv"))
            yield from (cell for line in table.decode().split("\n") for cell in line.split("\t")[1:3])


def _raw_text(line: str, language: str, originals: Originals) -> tuple[list[str], str]:
    tokens = [unescaped(token) for token in line.split()]
    original = originals.get(unspaced("".join(tokens)).lower())
    return tokens, original.strip() if original else as_sentence(tokens, language)


def _is_bad(tags: str) -> list[bool]:
    return [tag == "BAD" for tag in tags.split()]


def _raw_row(cells: Row, pair: str, originals: Originals) -> Row | None:
    source_language, target_language = languages_of(pair)
    row: Row = {"lp": pair}
    src, row["src"] = _raw_text(cells["src"], source_language, originals)
    mt, row["mt"] = _raw_text(cells["mt"], target_language, originals)
    if not (src and mt):
        return None
    if "critical" in cells:
        return row | {"critical": cells["critical"]}
    tags = _is_bad(cells["tags"])
    target = moved_tags(mt, tags[1::2], tags[::2], row["mt"], target_language)
    source = moved_tags(src, _is_bad(cells["source_tags"]), [], row["src"], source_language)
    if not (target and source):
        return None
    row |= {"tags": " ".join(tag_names(interleaved(*target))), "source_tags": " ".join(tag_names(source[0]))}
    row |= {name: float(cells[name]) for name in ("hter", "da") if cells.get(name)}
    return row | ({"post_edit": _raw_text(cells["pe"], target_language, originals)[1]} if cells.get("pe") else {})


def _rows(prefix: Path, origin: str, texts: list[str], dev: int = 0, test: int = 0) -> Iterator[Row]:
    originals = {unspaced(text).lower(): text for text in texts}
    for cells in _read(prefix):
        if row := _raw_row(cells, prefix.parent.name, originals):
            yield row | {"origin": origin, "side": side_of(row["src"], dev, test)}


def post_edited(downloads: Downloads) -> Iterator[Row]:
    for pair in LARGE:
        folder, texts = downloads.release("wmt21", pair, TRAIN, DEV), list(_assessed_texts(downloads, pair))
        yield from _rows(folder / TRAIN, "mlqe-pe", texts)
        yield from _rows(folder / DEV, "mlqe-pe", texts, dev=25, test=75)
    for pair in SMALL:
        folder = downloads.release("wmt21", pair, "test21")
        texts = _lines(folder / "test21.src") + _lines(folder / "test21.mt")
        yield from _rows(folder / "test21.tok", "mlqe-pe", texts, dev=12 if pair == "en-cs" else 0, test=15)


def critical(downloads: Downloads) -> Iterator[Row]:
    for pair in CRITICAL:
        folder = downloads.release("critical") / pair
        yield from _rows(folder / TRAIN, "critical", [])
        if pair not in SMALL:
            yield from _rows(folder / DEV, "critical", [], dev=25, test=75)


def as_good_row(row: Row) -> Row:
    """Its post-edit in the MT's place."""
    words = len(tokenise(row["post_edit"], languages_of(row["lp"])[1]))
    tags = {"tags": 2 * words + 1, "source_tags": len(row["source_tags"].split())}
    good = {"lp": row["lp"], "src": row["src"], "mt": row["post_edit"], "hter": 0.0}
    return (
        good
        | {name: " ".join(["OK"] * count) for name, count in tags.items()}
        | {"origin": "mlqe-pe", "kind": "post-edit"}
    )
