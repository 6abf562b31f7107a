"""The faults of the data sets with error spans, each on a small made-up case."""

import json

import pytest

from qe_ray.data.rated import bio, google
from qe_ray.data.rated.rows import Reading, Translation, by_split, json_lines


def written(reading):
    return [json.loads(line) for line in json_lines(reading.translations).splitlines()]


def marked(row, name="errors", side="mt"):
    return [(span["rater"], span["start"], row[side][span["start"] : span["end"]]) for span in row[name]]


def from_google(*lines):
    """Each line is a rater, a target, a category, a severity and perhaps a source."""
    table = ["header"]
    for rater, target, category, severity, *source in lines:
        table.append("\t".join(["ref.A", "d", "1", "1", rater, *(source or ["ab cd"]), target, category, severity]))
    google.read(reading := Reading(), "\n".join(table).encode(), "zh-en", None)
    return reading


def test_text_that_overlapping_spans_doubled_is_single_again():
    (row,) = written(
        from_google(
            ("1", "the cat saw <v>the dog</v>dog run", "Fluency/Grammar", "Minor"),
            ("1", "the cat saw the dog<v>dog run</v>", "Style/Awkward", "Major"),
            ("1", "the cat saw the dogdog <v>run</v>", "Style/Awkward", "Neutral"),
        )
    )
    assert (row["mt"], row["mqm"], row["human"]) == ("the cat saw the dog run", -6, True)
    assert marked(row) == [("1", 12, "the dog"), ("1", 16, "dog run")]


def test_an_omission_is_marked_where_it_was_typed_in_or_in_the_source():
    (row,) = written(
        from_google(
            ("1", "the <v>mad cat</v> met", "Accuracy/Omission", "Major"),
            ("2", "the cat met", "Accuracy/Omission", "Minor", "ab<v> cd"),
            ("3", "the cat met", "Source_error", "Major", "<v>ab</v> cd"),
        )
    )
    assert (row["mt"], row["raters"], row["mqm"]) == ("the cat met", 3, -2)
    assert (marked(row), marked(row, "source_errors", "src")) == ([("1", 4, "")], [("2", 3, "cd")])


@pytest.mark.parametrize(
    ("category", "severity", "mqm", "text"),
    [
        ("Fluency/Punctuation", "Minor", -0.1, '"'),
        ("Fluency/Punctuation", "Major", -5, '"'),
        ("Non-translation!", "Major", -25, 'a "b"'),
        ("Non_translation", "Major", -25, 'a "b"'),
    ],
)
def test_penalties_in_a_quoted_cell(category, severity, mqm, text):
    (row,) = written(from_google(("1", '"a <v>""</v>b"""', category, severity)))
    assert (row["mt"], row["mqm"], marked(row)[0][2]) == ('a "b"', mqm, text)


def test_a_rating_whose_span_is_not_in_the_text_is_counted_and_left_out():
    reading = from_google(("1", "a cat", "no-error", "no-error"), ("2", "a <v>tiger</v>", "Other", "Major"))
    assert [(row["raters"], row["mqm"]) for row in written(reading)] == [(1, 0)] and reading.faults.total() == 1


def test_bio_mqms_ends_are_inclusive_and_a_term_must_be_at_its_offsets():
    def entry(rater, term, start, end, severity="Critical"):
        span = {"term": term, "startIndex": start, "endIndex": end, "severity": severity}
        span |= {"error_category": "Accuracy", "error_subcategory": "Mistranslation"}
        texts = {"source": "x", "target": "the cat (Tom) ran off", "source_errors": [], "target_errors": [span]}
        return {"SEG_ID": "1", "DOC_ID": "doc1", "MT_Engine": "A", "Annotator_ID": rater} | texts

    entries = [
        entry("exact", "cat", 4, 6),
        entry("slipped", "Tom", 8, 12),
        entry("neutral", "cat", 4, 6, "Neutral"),
        entry("of another segment", "off", 0, 2),
    ]
    bio.read(reading := Reading(), json.dumps(entries).encode("utf-8-sig"), "de-en", {("de-en", "doc1")})
    (row,) = written(reading)
    assert marked(row) == [("exact", 4, "cat"), ("slipped", 9, "Tom")]
    assert (row["raters"], row["mqm"], row["errors"][0]["severity"]) == (3, pytest.approx(-20 / 3, abs=1e-4), "major")
    assert (reading.translations[0].split, reading.faults.total()) == ("test", 1)


def test_no_source_is_in_two_splits_whatever_its_pair():
    def row(pair, doc, src, split=None):
        return Translation(lp=pair, doc=doc, system="A", src=src, mt="x", human=False, split=split)

    rows = [row(pair, f"d{at}", src) for pair in ("en-de", "en-fr") for at in range(8) for src in (f"s{at}", "Thanks")]
    splits = by_split(Reading([*rows, row("en-it", "t", "S0", "test")]))
    sources = [
        {one.src.lower() for (_, split), own in splits.items() if split == name for one in own}
        for name in ("train", "dev", "test")
    ]
    assert sum(map(len, sources)) == len(set().union(*sources)) == 9 and "thanks" in sources[1]
