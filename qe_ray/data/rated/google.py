"""Google's MQM: a line for each error and rater, with the span between <v> and </v>."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from qe_ray.data.rated.rows import Error, Reading, Translation, is_error, is_non_translation

TED_SPLIT = "test-ted"
_MARK = re.compile("</?v>")
# Though the files are unquoted, some of 2020's cells have kept the quoting of a spreadsheet.
_QUOTED = re.compile(r'"[^"]*(""[^"]*)+"')
_DOUBLED = re.compile(r"\b(\w[\w ]{2,}\w)\1\b")


@dataclass(frozen=True)
class _Marked:
    text: str
    # None where nothing is marked.
    span: tuple[int, int] | None

    @staticmethod
    def of(cell: str) -> "_Marked":
        """A mark that is never closed runs to the end."""
        parts = _MARK.split(cell[1:-1].replace('""', '"') if _QUOTED.fullmatch(cell) else cell)
        return _Marked("".join(parts), (len(parts[0]), len(parts[0] + parts[1])) if len(parts) > 1 else None)


@dataclass(frozen=True, kw_only=True)
class _Line:
    source: _Marked
    target: _Marked
    category: str
    severity: str

    @property
    def is_omission(self) -> bool:
        return self.category.endswith("Omission")


def _without_doubling(lines: Sequence[_Line]) -> str:
    """One rater's target. Where two of their spans overlap, 2020's files have the shared part twice, once in each."""
    # Raters of 2020 could type what is missing into an omission's span.
    text = next((line for line in lines if not line.is_omission), lines[0]).target.text
    spans = {line.target.span for line in lines if line.target.span and line.target.text == text}
    ends = {end for _, end in spans}
    for start, end in sorted((span for span in spans if span[0] in ends), reverse=True):
        sizes = range(min(start, end - start), 0, -1)
        doubled = next((size for size in sizes if text[start - size : start] == text[start : start + size]), 0)
        text = text[:start] + text[start + doubled :]
    return text


def _true_target(raters: Sequence[Sequence[_Line]]) -> str | None:
    """None if it cannot be told. The faults add text, so of several versions the shortest is the likeliest."""
    witnesses = [lines for lines in raters if not all(line.is_omission for line in lines)] or raters
    votes = Counter(map(_without_doubling, witnesses))
    # A lone span overlaps nothing.
    undoubled = [lines[0].target.text for lines in witnesses if len(lines) == 1]
    text = min(undoubled or votes, key=lambda text: (-votes[text], len(text)))
    return text if undoubled or not _DOUBLED.search(text) else None


def _shared_start(first: str, second: str) -> int:
    differing = (at for at, (one, other) in enumerate(zip(first, second, strict=False)) if one != other)
    return next(differing, min(len(first), len(second)))


def _shared_end(first: str, second: str) -> int:
    return _shared_start(first[::-1], second[::-1])


def _place(marked: _Marked, text: str, typed_in: bool) -> tuple[int, int] | None:
    """Where the span lies in `text`, of which the line may hold a changed copy. None if that is not certain."""
    if marked.span is None or marked.text == text:
        return marked.span
    start, end = marked.span
    before, words, after = marked.text[:start], marked.text[start:end], marked.text[end:]
    if typed_in and text.startswith(before) and not text.startswith(before + words):
        # What is missing belongs at the start of the first word in which the two texts differ.
        at = _shared_start(marked.text, text)
        while at > start and text[at - 1].isalnum() and text[at : at + 1].isalnum():
            at -= 1
        return at, at
    fits = {
        found.start(): _shared_end(before, text[: found.start()])
        + _shared_start(after, text[found.start() + len(words) :])
        for found in re.finditer(f"(?={re.escape(words)})", text)
    }
    best = [at for at, fit in fits.items() if fit == max(fits.values())]
    return (best[0], best[0] + len(words)) if len(best) == 1 else None


def _errors(lines: Sequence[_Line], source: str, target: str) -> list[Error] | None:
    """None if one of them cannot be placed."""
    errors = []
    for line in lines:
        if not is_error(line.severity) or line.category == "Source_error":
            continue
        in_source = line.source.span is not None
        if is_non_translation(line.category):
            in_source, span = False, (0, len(target))
        elif placed := _place(line.source, source, False) or _place(line.target, target, line.is_omission):
            span = placed
        else:
            return None
        errors.append(
            Error(start=span[0], end=span[1], severity=line.severity, category=line.category, in_source=in_source)
        )
    return errors


def read(reading: Reading, table: bytes, pair: str, split: str | None) -> None:
    segments: dict[tuple[str, ...], dict[str, list[_Line]]] = defaultdict(lambda: defaultdict(list))
    # Some lines end in a comment that the header does not name.
    for written in table.decode().removesuffix("\n").split("\n")[1:]:
        system, doc, in_doc, number, rater, src, mt, category, severity = written.rstrip("\r").split("\t")[:9]
        line = _Line(source=_Marked.of(src), target=_Marked.of(mt), category=category, severity=severity.lower())
        segments[system, doc, in_doc, number][rater].append(line)
    for (system, doc, *_), raters in segments.items():
        source, target = next(iter(raters.values()))[0].source.text, _true_target(list(raters.values()))
        if target is None:
            reading.faults[pair, "translations left out, whose doubled text cannot be repaired"] += 1
            continue
        human = system.startswith(("Human", "ref"))
        row = Translation(lp=pair, doc=doc, system=system, src=source, mt=target, human=human, split=split)
        for rater, lines in raters.items():
            if (errors := _errors(lines, source, target)) is None:
                reading.faults[pair, "ratings left out, since a span cannot be placed"] += 1
                continue
            row.ratings[rater] = errors
            if any(line.target.text != target for line in lines):
                reading.faults[pair, "ratings repaired, whose text was doubled or typed over"] += 1
        if row.ratings:
            reading.translations.append(row)
