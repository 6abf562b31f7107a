"""Which stretches of a source and its translation a reviewer should look at, and why."""

import itertools
from collections.abc import Iterable
from difflib import SequenceMatcher

from qe_ray.formats.results import Prediction
from qe_ray.text.languages import languages_of
from qe_ray.text.words import offsets, tokenise

# Where marks overlap, the later one shows. A suspect word comes from a model that knows no severities.
MARKS = ("minor", "suspect", "major", "omitted", "flagged", "changed")
# A stretch of text, and its mark or "".
Stretch = tuple[str, str]


def _stretches(text: str, places: Iterable[tuple[int, int, str]]) -> list[Stretch]:
    marks = [""] * len(text)
    for start, end, mark in sorted(places, key=lambda place: MARKS.index(place[2])):
        marks[start:end] = [mark] * (end - start)
    runs = itertools.groupby(zip(text, marks, strict=True), lambda both: both[1])
    return [("".join(character for character, _ in run), mark) for mark, run in runs]


def has_error_spans(prediction: Prediction) -> bool:
    return prediction.source_spans is not None


def marked_gaps(prediction: Prediction) -> list[int]:
    """Gap tags say what a post-editor would insert. Where a model learnt error spans, those are the marks."""
    return [] if has_error_spans(prediction) else prediction.omissions or []


def marked_mt(prediction: Prediction) -> list[Stretch]:
    flagged = [(flag.start or 0, flag.end or 0, "flagged") for flag in prediction.flags or ()]
    spans = [(span.start, span.end, span.severity or "suspect") for span in prediction.spans or ()]
    return _stretches(prediction.mt, spans + flagged)


def marked_source(prediction: Prediction) -> list[Stretch]:
    """Where words are missing from the MT, only the source can show which."""
    places = [(span.start, span.end, "omitted") for span in prediction.source_spans or ()]
    if marked_gaps(prediction):
        tagged = zip(offsets(prediction.src, prediction.src_tokens), prediction.src_tags or (), strict=False)
        places = [(*place, "suspect") for place, tag in tagged if tag == "BAD"]
    return _stretches(prediction.src, places)


def marked_suggestion(prediction: Prediction) -> list[Stretch]:
    """Its words that the MT lacks. Where it only drops some of the MT's, the words on either side."""
    if not (text := prediction.suggestion):
        return []
    words = tokenise(text, languages_of(prediction.lp)[1], prediction.mt_tokens)
    places, changed = offsets(text, words), []
    for edit, _, _, start, stop in SequenceMatcher(None, prediction.mt_tokens, words, autojunk=False).get_opcodes():
        if edit == "delete":
            start, stop = max(0, start - 1), min(len(words), stop + 1)
        if edit != "equal" and start < stop:
            changed.append((places[start][0], places[stop - 1][1], "changed"))
    return _stretches(text, changed)
