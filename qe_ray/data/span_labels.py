"""From raters' error spans to what the heads learn: the share of the raters who marked each word."""

from collections.abc import Iterable, Sequence

from qe_ray.formats.spans import ErrorSpan
from qe_ray.tasks import ERRORS
from qe_ray.text.words import offsets


def _shares(text: str, tokens: Sequence[str], spans: Iterable[ErrorSpan], raters: int) -> list[float]:
    """A span that covers no word, such as a space or a place where something is missing, marks the word after it."""
    places = offsets(text, tokens)
    marked: list[set[str]] = [set() for _ in places]
    for span in spans:
        later = [at for at, (_, end) in enumerate(places) if end > span["start"]]
        for at in [at for at in later if places[at][0] < span["end"]] or later[:1] or range(len(places))[-1:]:
            marked[at].add(span["rater"])
    return [len(own) / raters for own in marked]


def span_labels(
    src: tuple[str, Sequence[str]],
    mt: tuple[str, Sequence[str]],
    errors: Sequence[ErrorSpan],
    source_errors: Sequence[ErrorSpan],
    raters: int,
) -> dict[str, list[float]]:
    """`src` and `mt` are each a text with its tokens."""
    major = [span for span in errors if span["severity"] == "major"]
    alarmed = {span["rater"] for span in (*errors, *source_errors) if span["severity"] == "major"}
    return {
        ERRORS: _shares(*mt, errors, raters),
        "major_words": _shares(*mt, major, raters),
        "omitted": _shares(*src, source_errors, raters),
        "major": [len(alarmed) / raters],
    }
