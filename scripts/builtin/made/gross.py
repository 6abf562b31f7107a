"""Faults that nobody could miss, as `qe-ray corrupt` makes them, and paragraphs to hide a fault in."""

import random
from collections.abc import Sequence

from qe_ray.data.faults.kinds import KINDS, Donors
from qe_ray.data.segment import Segment, parse_segment
from qe_ray.text.languages import languages_of
from qe_ray.text.words import offsets
from scripts.builtin.made.strings import differing
from scripts.builtin.raw_text import detokenised
from scripts.builtin.rows import UNSPACED, Row, span_row

GROSS_KINDS = ("copy", "partial_copy", "unrelated", "truncation", "omission", "omission", "addition", "loop", "order")
# MQM's penalty for a non-translation.
_NO_TRANSLATION = {"copy": -25, "unrelated": -25}


def _segment(row: Row) -> Segment:
    return parse_segment({name: row[name] for name in ("lp", "src", "mt")}, 0, None, True)


def _space(language: str) -> str:
    return "" if language in UNSPACED else " "


def gross_fault(good: Row, others: Sequence[Row], kind: str, draw: random.Random) -> Row | None:
    segment, language = _segment(good), languages_of(good["lp"])[1]
    fault = KINDS[kind][0](segment, Donors([_segment(row) for row in others]), draw)
    if not fault or fault.mt == segment.mt_tokens:
        return None
    start, old_end, new_end = differing(segment.mt_tokens, fault.mt)
    spans = offsets(good["mt"], segment.mt_tokens)
    before = good["mt"][: spans[start - 1][1]] if start else ""
    after = good["mt"][spans[old_end][0] :] if old_end < len(spans) else ""
    # Only the new words are put together again, so that the rest keeps its own spacing.
    mt = detokenised([part for part in (before, *fault.mt[start:new_end], after) if part], language)
    mt = good["src"] if kind == "copy" else mt
    try:
        places = offsets(mt, fault.mt)
    except ValueError:
        return None
    wrong = [place for place, bad in zip(places, fault.words, strict=True) if bad]
    error = (wrong[0][0], wrong[-1][1]) if wrong else (min(len(before), len(mt)),) * 2
    row = span_row(good["lp"], good["src"], mt, [error]) | {"kind": kind}
    return row | {"mqm": _NO_TRANSLATION.get(kind, row["mqm"])}


def in_paragraph(row: Row, before: Sequence[Row], after: Sequence[Row]) -> Row:
    result = dict(row)
    for (text, spans), language in zip(
        (("src", "source_errors"), ("mt", "errors")), languages_of(row["lp"]), strict=True
    ):
        space = _space(language)
        prefix = "".join(other[text] + space for other in before)
        result[text] = prefix + space.join([row[text], *(other[text] for other in after)])
        shift = len(prefix)
        result[spans] = [span | {"start": span["start"] + shift, "end": span["end"] + shift} for span in row[spans]]
    return result


def without_sentence(good: Row, before: Sequence[Row], after: Sequence[Row]) -> Row:
    """The paragraph with `good` left untranslated."""
    whole = span_row(good["lp"], good["src"], "", [(0, 0)], [(0, len(good["src"]))])
    row = in_paragraph(whole, before, after)
    mt = _space(languages_of(good["lp"])[1]).join(other["mt"] for other in (*before, *after))
    place = min(row["errors"][0]["start"], len(mt))
    return row | {"mt": mt, "errors": [row["errors"][0] | {"start": place, "end": place}], "kind": "dropped_sentence"}
