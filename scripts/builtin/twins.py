"""The model-written twins in text/: a source, its good translation, and one with a single fault."""

import csv
import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from pathlib import Path

from qe_ray.text.languages import languages_of
from qe_ray.text.words import offsets, tokenise
from scripts.builtin.rows import TEST, Row, Span, side_of, span_row

TEXT = Path(__file__).with_name("text")
ORIGIN = "model-written"
# ⟦ ⟧ marks the source words that the fault concerns.
_MARKS = re.compile("[⟦⟧]")
# With these, the faulty text is as good a source as any, and the English is then its wrong translation.
_REVERSIBLE = ("opposite", "negation", "number", "name", "roles", "word", "gender", "tense", "modality")


def read_text(file: Path) -> list[Row]:
    return list(csv.DictReader(file.read_text("utf-8").splitlines(), delimiter="\t", quoting=csv.QUOTE_NONE))


def _marked(text: str) -> list[Span]:
    places = [mark.start() - before for before, mark in enumerate(_MARKS.finditer(text))]
    return list(zip(places[::2], places[1::2], strict=True))


def changed_spans(good: str, faulty: str, language: str) -> list[Span]:
    """The words of `faulty` that `good` lacks, or else the places where it lacks some of `good`."""
    old, new = tokenise(good, language), tokenise(faulty, language)
    spans, places = offsets(faulty, new), []
    matcher = SequenceMatcher(None, [word.lower() for word in old], [word.lower() for word in new], autojunk=False)
    for change, _, _, start, end in matcher.get_opcodes():
        if change != "equal":
            gap = spans[start - 1][1] if start else 0
            places.append((spans[start][0], spans[end - 1][1]) if start < end else (gap, gap))
    return [(start, end) for start, end in places if start < end] or places


def _twins(entry: Row) -> Row:
    pair, source, marked = entry["lp"], _MARKS.sub("", entry["src"]), _marked(entry["src"])
    errors = changed_spans(entry["good"], entry["faulty"], languages_of(pair)[1])
    omitted = marked if all(start == end for start, end in errors) else []
    severity = "minor" if entry["kind"] == "grammar" else "major"
    rows = [span_row(pair, source, entry["good"]), span_row(pair, source, entry["faulty"], errors, omitted, severity)]
    backwards = "-".join(reversed(languages_of(pair)))
    if marked and entry["kind"] in _REVERSIBLE and len(source.split()) > 2:
        rows += [span_row(backwards, entry["good"], source), span_row(backwards, entry["faulty"], source, marked)]
    kinds = ["good", entry["kind"], "good", f"{entry['kind']} in source"]
    rows = [row | {"origin": ORIGIN, "kind": kind} for row, kind in zip(rows, kinds, strict=False)]
    return {"forwards": rows[:2], "backwards": rows[2:], "side": side_of(source)}


def twins() -> Iterator[Row]:
    """Each holds its good and its faulty row under `forwards`, and perhaps two more under `backwards`."""
    for file in sorted(TEXT.glob("*.tsv")):
        for found in map(_twins, read_text(file)):
            if found["forwards"][1]["mqm"]:
                yield found | {"file": file.stem} | ({"side": TEST} if file.stem.startswith("test") else {})
