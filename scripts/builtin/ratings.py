"""Professionals' error spans: those to train on, and those that serve only to choose and to measure."""

import csv
import statistics
from collections.abc import Iterable, Iterator, Sequence

from qe_ray.data.split import ReadOptions, Split
from qe_ray.formats.spans import parse_spans
from scripts.builtin.downloads import Downloads
from scripts.builtin.rows import DEV, PENALTIES, TEST, TRAIN, Row, by_source, read_rows, side_of

_SPANS = ("errors", "source_errors")


def _merged(ratings: Sequence[Row]) -> Row:
    """Engines often agree on a translation, and then it has been rated several times."""
    first = ratings[0]
    row = {name: first[name] for name in ("lp", "src", "mt", "origin", "side")}
    for name in _SPANS:
        row[name] = [
            {key: span[key] for key in ("start", "end", "severity")} | {"rater": f"{at}.{span.get('rater', '')}"}
            for at, rating in enumerate(ratings)
            for span in rating[name]
        ]
    raters = [rating["raters"] for rating in ratings]
    mqm = statistics.fmean([rating["mqm"] for rating in ratings], raters)
    return row | {"raters": sum(raters), "mqm": round(mqm, 4), "human": all(rating["human"] for rating in ratings)}


def _distinct(rows: Iterable[Row]) -> Iterator[Row]:
    for engines in by_source(row for row in rows if row["src"].strip() and row["mt"].strip()):
        for mt in dict.fromkeys(row["mt"] for row in engines):
            yield _merged([row for row in engines if row["mt"] == mt])


def _half(source: str) -> str:
    """One half is for choosing, and the other for reporting."""
    return side_of(source, dev=50, test=50)


def _rated(downloads: Downloads, release: str) -> Iterator[Row]:
    for file in sorted(downloads.release(release).glob("*/*.jsonl")):
        for row in read_rows(file):
            if file.stem == "test-ted":
                yield row | {"origin": "ted", "side": _half(row["src"])}
            else:
                # Bio-MQM's own test documents are three quarters of it, so they are trained on, and never reported.
                yield row | {"origin": release, "side": _half(row["doc"]) if file.stem == DEV else TRAIN}


def _wmt22_engines(downloads: Downloads) -> Iterator[Row]:
    """From WMT23's span task."""
    for file in downloads.wmt23("task_2"):
        for _, cells in Split(str(file), ReadOptions()).rows():
            errors = [dict(span) for span in parse_spans("errors", cells["errors"])]
            row = {name: cells[name] for name in ("lp", "src", "mt")} | {"errors": errors, "source_errors": []}
            row |= {"raters": 1, "mqm": -sum(PENALTIES[str(span["severity"])] for span in errors)}
            yield row | {"human": False, "origin": "wmt22", "side": _half(row["src"])}


def rated(downloads: Downloads) -> Iterator[Row]:
    for rows in (_rated(downloads, "mqm"), _rated(downloads, "bio-mqm"), _wmt22_engines(downloads)):
        yield from _distinct(rows)


def samples(downloads: Downloads) -> Iterator[Row]:
    """WMT23's direct assessments of Gujarati, which training lacks, and WMT22's word tags from MQM."""
    for file in downloads.wmt23("task_1"):
        for cells in csv.DictReader(file.read_text("utf-8").splitlines(keepends=True), delimiter="\t"):
            row = {"lp": "en-gu", "src": cells["original"], "mt": cells["translation"], "da": float(cells["z_mean"])}
            yield row | {"origin": "wmt23", "side": TEST}
    folder = downloads.release("wmt22", "en-de", DEV)
    for _, cells, _ in Split(str(folder / DEV), ReadOptions(pair="en-de")).cells():
        row = {"lp": "en-de"} | {name: cells[name] for name in ("src", "mt", "tags")}
        yield row | {"origin": "wmt22 tags", "side": _half(row["src"])}
