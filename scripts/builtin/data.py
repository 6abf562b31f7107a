"""The rows that the built-in models learn from, and those kept back for their model card.

All come from MLQE-PE, which is CC0, and from the model-written files in text/.
"""

import csv
import json
import random
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from qe_ray.data.fetch import fetch
from qe_ray.formats.cells import tag_names
from qe_ray.metrics.labels import label
from qe_ray.metrics.layouts import interleaved
from qe_ray.storage import Location
from qe_ray.text.languages import languages_of
from qe_ray.text.words import offsets, on_one_line, tokenise

Row = dict[str, Any]
TEXT = Path(__file__).with_name("text")
# Training rows. They are the first of a seeded order, so raising a count keeps the trunks already cached.
POST_EDITED = {"en-de": 1600, "en-zh": 1600, "ro-en": 1200, "ne-en": 1000, "si-en": 1000, "ru-en": 800}
CRITICAL = {"en-de": 3200, "en-zh": 2750, "en-cs": 500, "en-ja": 500}
# These have one labelled set of 1,000 rows and no post-edits.
SMALL = ("en-cs", "en-ja", "km-en", "ps-en")
ZERO_SHOT = "et-en"
# The least for which a pair gets cuts of its own.
DEV_ROWS, SMALL_TEST_ROWS = 200, 150
# A post-edit costs two more rows, a good and a corrupted one, so only some are kept.
POST_EDIT_SHARE = 0.4
# Critical errors are 10% to 28% of their data, and most of what there is to learn.
CRITICAL_SHARE = 0.4
# Of the pairs that MLQE-PE lacks. The others' cuts would shift if product text were mixed into their dev rows.
TEXT_DEV_SHARE = 0.1
_FIELDS = ("src", "mt", "pe", "tags", "source_tags", "hter", "da", "critical")


def download(folder: Path, mirror: str | None) -> None:
    for pair in (*POST_EDITED, ZERO_SHOT, *SMALL):
        if not (out := folder / "wmt21" / pair).is_dir():
            fetch("wmt21", pair, Location.of(out), mirror, ["test21"] if pair in SMALL else ["train", "dev"])
    if not (out := folder / "critical").is_dir():
        fetch("critical", "all", Location.of(out), mirror, [])


def shuffled(prefix: Path) -> list[Row]:
    """A split's rows in a seeded order. Its folder is named after its pair."""
    files = {name: file for name in _FIELDS if (file := Path(f"{prefix}.{name}")).is_file()}
    columns = [file.read_text("utf-8").removesuffix("\n").split("\n") for file in files.values()]
    rows = [{"lp": prefix.parent.name} | dict(zip(files, cells, strict=True)) for cells in zip(*columns, strict=True)]
    random.Random(0).shuffle(rows)
    return rows


def _without_post_edit(row: Row) -> Row:
    return {name: value for name, value in row.items() if name != "pe"}


def mlqe_pe(folder: Path) -> dict[str, list[Row]]:
    train, dev, test = [], [], shuffled(folder / "wmt21" / ZERO_SHOT / "dev")
    for pair, count in POST_EDITED.items():
        keeps = random.Random(0)
        for row in shuffled(folder / "wmt21" / pair / "train")[:count]:
            train.append(row if keeps.random() < POST_EDIT_SHARE else _without_post_edit(row))
        rows = shuffled(folder / "wmt21" / pair / "dev")
        dev, test = dev + rows[:DEV_ROWS], test + rows[DEV_ROWS:]
    for pair in SMALL:
        rows = shuffled(folder / "wmt21" / pair / "test21.tok")
        dev, test = dev + rows[:DEV_ROWS], test + rows[DEV_ROWS:][:SMALL_TEST_ROWS]
        train += rows[DEV_ROWS + SMALL_TEST_ROWS :]
    for pair, count in CRITICAL.items():
        rows, errors = shuffled(folder / "critical" / pair / "train"), round(CRITICAL_SHARE * count)
        for verdict, wanted in (("ERR", errors), ("NOT", count - errors)):
            train += [row for row in rows if row["critical"] == verdict][:wanted]
        if pair not in SMALL:
            rows = shuffled(folder / "critical" / pair / "dev")
            dev, test = dev + rows[:DEV_ROWS], test + rows[DEV_ROWS:]
    return {"train": train, "dev": dev, "test": test}


def read_text(file: Path) -> list[Row]:
    return list(csv.DictReader(file.read_text("utf-8").splitlines(), delimiter="\t", quoting=csv.QUOTE_NONE))


def _faulty(entry: Row) -> Row:
    """⟦ ⟧ marks the source words that the fault concerns."""
    source_language, target_language = languages_of(entry["lp"])
    pieces = re.split("[⟦⟧]", entry["src"])
    source, marked = "".join(pieces), [at % 2 == 1 for at, piece in enumerate(pieces) for _ in piece]
    src = tokenise(source, source_language)
    mt, good = tokenise(entry["faulty"], target_language), tokenise(entry["good"], target_language)
    labels = label(mt, good)
    return {"lp": entry["lp"], "src": on_one_line(src), "mt": on_one_line(mt), "pe": on_one_line(good)} | {
        "tags": " ".join(tag_names(interleaved(labels.words, labels.gaps))),
        "source_tags": " ".join(tag_names([any(marked[start:end]) for start, end in offsets(source, src)])),
        "hter": f"{labels.hter:.6f}",
        "critical": "NOT" if entry["kind"] == "grammar" else "ERR",
    }


def _good(row: Row) -> Row:
    tags = {"tags": 2 * len(row["pe"].split()) + 1, "source_tags": len(row["src"].split())}
    return row | {"mt": row["pe"], "hter": "0", "critical": "NOT"} | {n: " ".join(["OK"] * k) for n, k in tags.items()}


def own_text() -> Iterator[tuple[str, Row]]:
    """The run adds the good twins of training rows itself."""
    entries = [entry for file in sorted(TEXT.glob("train-*.tsv")) for entry in read_text(file)]
    random.Random(0).shuffle(entries)
    sizes = Counter(entry["lp"] for entry in entries if entry["lp"] not in (*POST_EDITED, *SMALL))
    wanted = {pair: round(TEXT_DEV_SHARE * size) for pair, size in sizes.items()}
    tested = {entry["src"].casefold() for entry in read_text(TEXT / "test.tsv")}
    # Each label occurs in several pairs, and so cannot serve as dev. They come last, once dev is full.
    entries += read_text(TEXT / "labels.tsv")
    for entry in (entry for entry in entries if re.sub("[⟦⟧]", "", entry["src"]).casefold() not in tested):
        row = _faulty(entry)
        if wanted.get(entry["lp"]):
            wanted[entry["lp"]] -= 1
            yield from (("dev", row), ("dev", _good(row)))
        else:
            yield "train", row


def write_rows(file: Path, rows: Iterable[Row]) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows), "utf-8")


def assemble(folder: Path, mirror: str | None) -> Path:
    """The folder to train on. The rows that no choice may see go beside it, in held-out.jsonl."""
    download(folder, mirror)
    splits = mlqe_pe(folder)
    for name, row in own_text():
        splits[name].append(row)
    write_rows(folder / "held-out.jsonl", splits.pop("test"))
    for name, rows in splits.items():
        write_rows(folder / "data" / f"{name}.jsonl", rows)
    return folder / "data"
