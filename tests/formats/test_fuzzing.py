"""Damaged job files are read or refused, never a crash, and the work grows with their length alone."""

import re
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.files import catalogue, splits_of, texts, trans_unit, write, xliff_1, xliff_2

from qe_ray.errors import InputError
from qe_ray.formats.columns import parse_mapping

JOBS = {file.name: file.read_text("utf-8") for file in (Path(__file__).parents[1] / "fixtures" / "jobs").iterdir()}
JOBS["de.json"] = '{"a": {"b": "Eins", "c": ["x", 2]}, "d_few": "Zwei \\" \\u00e4", "e": null}'
ENGLISH = '{"a.b": "One", "d_other": "Two", "e": "Three"}'
_PIECE = re.compile(r'<(\w+)[^<>]*>[^<>]*</\1>|<[^<>]*>|\w+="[^"]*"|"[^"\n]*"|\w+|.', re.DOTALL)
_STRAY = ["", "\\", '"', "\n", "#~ ", "\\377", "\\x", "<ph/>", '<mrk mtype="seg"/>', "<notes/>", "<seg/>", "\0", "[9]"]
EDITS = st.lists(
    st.tuples(st.integers(0, 999), st.integers(0, 999) | st.sampled_from(_STRAY), st.booleans()), max_size=3
)


@settings(max_examples=400)
@given(st.sampled_from(sorted(JOBS)), EDITS)
def test_a_damaged_job_is_refused_or_comes_back_whole(tmp_path_factory, name, edits):
    pieces = [piece[0] for piece in _PIECE.finditer(JOBS[name])]
    for at, new, replaces in edits:
        at %= len(pieces)
        pieces[at : at + replaces] = [new if isinstance(new, str) else pieces[new % len(pieces)]]
    file, split = write(tmp_path_factory.getbasetemp() / "fuzz", {name: "".join(pieces), "en.json": ENGLISH}), None
    with suppress(InputError):
        (split,) = splits_of(file)
    if split and split.table.annotated:
        rows = list(split.table_rows())
        file.write_bytes(written := split.table.annotated(["a note"] * len(rows)))
        (again,) = splits_of(file)
        assert list(again.table_rows()) == rows and again.table.annotated(["a note"] * len(rows)) == written


@given(
    st.text("ab,;\t\"\n\r' ", max_size=30),
    st.sampled_from(["", "src,mt\n", "en;de\n"]),
    st.sampled_from(["csv", "tsv"]),
)
def test_any_delimited_text_is_refused_or_gives_texts(tmp_path_factory, text, header, ending):
    file = write(tmp_path_factory.getbasetemp(), {f"fuzz.{ending}": header + text})
    with suppress(InputError):
        rows = texts(file, "en-de", columns={} if header else parse_mapping(["src,mt"]))
        assert all(set(src + mt) <= set(text) for _, src, mt in rows)


def repeated(template, count):
    return "".join(template.replace("#", str(number)) for number in range(count))


def segmented(count):
    marks = repeated('<mrk mtype="seg" mid="#">a</mrk>', count)
    others = repeated('<alt-trans mid="#"><target>b</target></alt-trans><note>c</note>', count)
    return xliff_1(trans_unit("a", marks, more=f"<seg-source>{marks}</seg-source>{others}"))


LONG = {
    "units.xlf": lambda count: xliff_1("<group>" + repeated(trans_unit("a", "b", 'id="#"'), count) + "</group>"),
    "segments.xlf": segmented,
    "codes.xlf": lambda count: xliff_2(
        '<unit id="u">'
        + repeated('<segment><source>a<ph id="#"/></source><target>b</target></segment>', count)
        + "</unit>"
    ),
    "languages.tmx": lambda count: "<tmx><tu>" + '<tuv xml:lang="en"><seg>a</seg></tuv>' * count + "</tu></tmx>",
    "entries.po": lambda count: catalogue(repeated('msgid "a #"\nmsgstr "b"\n', count)),
    "strings.po": lambda count: catalogue('msgid "a"\nmsgstr "b"' + ' "\\t"\n' * count),
    "de.json": lambda count: "{" + repeated('"k#": "a",\n', count) + '"e": "b"}',
}


def steps_for(file):
    """The calls made in reading it and in writing it back."""
    steps = 0

    def count(*_):
        nonlocal steps
        steps += 1

    sys.setprofile(count)
    try:
        (split,) = splits_of(file)
        notes = ["a note" for _ in split.cells()]
        if split.table.annotated:
            split.table.annotated(notes)
    finally:
        sys.setprofile(None)
    return steps


@pytest.mark.parametrize("name", LONG)
def test_ten_times_the_length_takes_ten_times_the_steps(name, tmp_path):
    # The first reading loads tables of languages.
    _, short, long = (steps_for(write(tmp_path, {name: LONG[name](n), "en.json": ENGLISH})) for n in (40, 40, 400))
    assert long < 11 * short
